//! Elementwise ops and reductions.
#![forbid(unsafe_code)]

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[];
