//! Ops that make, reshape and move elements.
#![forbid(unsafe_code)]

pub mod identity;
pub mod reshape;

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[identity::OPS, reshape::OPS];
