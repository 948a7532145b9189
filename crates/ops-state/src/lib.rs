//! Control flow, variables, collections, tables, random streams and checkpoints.
#![forbid(unsafe_code)]

pub mod assert;
pub mod collection;
pub mod control;
mod files;
pub mod random;
mod replicas;
mod table;
pub mod variable;
pub mod variable_ops;

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[
    assert::OPS,
    control::OPS,
    variable_ops::OPS,
    collection::array::OPS,
    collection::list::OPS,
    files::OPS,
    random::OPS,
    random::choice::OPS,
    replicas::OPS,
    table::OPS,
];
