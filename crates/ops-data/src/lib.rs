//! String, parsing, sparse, ragged and segment ops.
#![forbid(unsafe_code)]

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[];
