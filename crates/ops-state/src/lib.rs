//! Control flow, variables, collections, tables, random streams and checkpoints.
#![forbid(unsafe_code)]

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[];
