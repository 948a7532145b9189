//! String, parsing, sparse, ragged and segment ops.
#![forbid(unsafe_code)]

mod bincount;
mod example;
mod indices;
pub mod segment;
pub mod sparse;
pub mod strings;
pub mod unique;

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[
    bincount::OPS,
    example::OPS,
    segment::OPS,
    sparse::OPS,
    strings::format::OPS,
    strings::hash::OPS,
    strings::join::OPS,
    strings::regex::OPS,
    strings::split::OPS,
    unique::OPS,
];
