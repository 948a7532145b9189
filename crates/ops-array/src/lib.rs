//! Ops that make, reshape and move elements.
#![forbid(unsafe_code)]

pub mod fill;
pub mod gather;
pub mod identity;
pub mod indices;
pub mod join;
mod operands;
pub mod pad;
pub mod repeat;
pub mod reshape;
pub mod shape;
pub mod slice;
pub mod split;
pub mod strided;
pub mod transpose;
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
    fill::OPS,
    gather::OPS,
    identity::OPS,
    join::OPS,
    pad::OPS,
    repeat::OPS,
    reshape::OPS,
    shape::OPS,
    slice::OPS,
    split::OPS,
    transpose::OPS,
];
