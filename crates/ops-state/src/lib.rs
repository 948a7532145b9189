//! Control flow, variables, collections, tables, random streams and checkpoints.
#![forbid(unsafe_code)]

pub mod collection;
mod files;
pub mod random;
mod table;

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] =
    &[collection::array::OPS, collection::list::OPS, files::OPS, random::OPS, table::OPS];
