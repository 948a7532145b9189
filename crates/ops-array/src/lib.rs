//! Ops that make, reshape and move elements.
#![forbid(unsafe_code)]

pub mod backward;
pub mod band;
mod bitcast;
pub mod blocks;
pub mod combine;
mod coordinates;
mod diagonal;
pub mod edit;
pub mod fill;
pub mod gather;
pub mod identity;
mod in_place;
pub mod indices;
pub mod join;
mod operands;
pub mod pad;
mod partition;
mod patches;
mod quantize;
pub mod repeat;
pub mod reshape;
pub mod reverse;
pub mod row;
pub mod scatter;
pub mod search;
pub mod sequence;
pub mod shape;
pub mod slice;
mod sorted;
pub mod split;
pub mod strided;
mod tensor_diagonal;
mod top_k;
pub mod transpose;
pub mod ungather;
pub mod window;

pub use fill::fill;
pub use gather::{gather, gather_nd};
pub use join::{concat, stack};
pub use pad::pad;
pub use repeat::broadcast_to;
pub use slice::slice;
use tenrill_graph::OpType;
pub use transpose::transpose;

pub static FAMILIES: &[&[OpType]] = &[
    backward::OPS,
    band::OPS,
    bitcast::OPS,
    blocks::OPS,
    coordinates::OPS,
    diagonal::OPS,
    edit::OPS,
    fill::OPS,
    gather::OPS,
    identity::OPS,
    in_place::OPS,
    join::OPS,
    pad::OPS,
    partition::OPS,
    patches::OPS,
    quantize::OPS,
    repeat::OPS,
    reshape::OPS,
    reverse::OPS,
    scatter::OPS,
    search::OPS,
    sequence::OPS,
    shape::OPS,
    slice::OPS,
    sorted::OPS,
    split::OPS,
    tensor_diagonal::OPS,
    top_k::OPS,
    top_k::VARIANT_OPS,
    transpose::OPS,
];
