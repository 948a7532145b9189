//! Control flow, variables, collections, tables, random streams and checkpoints.
#![forbid(unsafe_code)]

pub mod assert;
pub mod collection;
pub mod control;
mod files;
mod optimizer;
pub mod random;
mod replicas;
mod table;
pub mod variable;
mod variable_edits;
pub mod variable_ops;

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[
    assert::OPS,
    control::OPS,
    variable_ops::OPS,
    variable_edits::OPS,
    optimizer::OPS,
    collection::array::OPS,
    collection::list::OPS,
    collection::optional::OPS,
    collection::stack::OPS,
    collection::variant::OPS,
    files::OPS,
    random::OPS,
    random::choice::OPS,
    replicas::OPS,
    table::OPS,
];
