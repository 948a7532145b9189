//! Matrix products, convolutions, pooling and normalization.
#![forbid(unsafe_code)]

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[];
