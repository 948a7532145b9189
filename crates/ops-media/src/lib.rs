//! Signal, audio and image ops.
#![forbid(unsafe_code)]

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[];
