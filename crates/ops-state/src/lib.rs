//! Control flow, variables and optimizers, collections, queues, collectives, tables, random streams and checkpoints.
#![forbid(unsafe_code)]

pub mod assert;
pub mod calls;
mod clock;
pub mod collection;
pub mod collective;
pub mod control;
mod files;
mod optimizer;
mod queue;
pub mod random;
mod replicas;
pub mod table;
mod temporary;
pub mod transfer;
pub mod variable;
pub mod variable_edits;
pub mod variable_ops;

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[
    assert::OPS,
    calls::OPS,
    clock::OPS,
    control::OPS,
    variable_ops::OPS,
    variable_edits::OPS,
    optimizer::OPS,
    collection::array::OPS,
    collection::batched::OPS,
    collection::list::OPS,
    collection::optional::OPS,
    collection::stack::OPS,
    collection::variant::OPS,
    collective::OPS,
    files::OPS,
    queue::OPS,
    random::OPS,
    random::choice::OPS,
    random::generator::OPS,
    random::rejection::OPS,
    replicas::OPS,
    table::OPS,
    transfer::OPS,
    temporary::OPS,
];
