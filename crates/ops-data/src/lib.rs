//! String, parsing, sparse, ragged and segment ops.
#![forbid(unsafe_code)]

mod bincount;
pub mod example;
mod indices;
mod neighbors;
mod ragged;
pub mod segment;
pub mod sparse;
pub mod strings;
pub mod unique;

pub use strings::print::add_print_listener;
use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[
    bincount::OPS,
    example::OPS,
    example::sequence::OPS,
    neighbors::OPS,
    ragged::OPS,
    ragged::to_dense::OPS,
    segment::OPS,
    sparse::OPS,
    sparse::cross::OPS,
    sparse::product::OPS,
    sparse::sets::OPS,
    strings::base64::OPS,
    strings::csv::OPS,
    strings::edit::OPS,
    strings::format::OPS,
    strings::hash::OPS,
    strings::join::OPS,
    strings::number::OPS,
    strings::packed::OPS,
    strings::print::OPS,
    strings::raw::OPS,
    strings::regex::OPS,
    strings::split::OPS,
    strings::unicode::OPS,
    unique::OPS,
];
