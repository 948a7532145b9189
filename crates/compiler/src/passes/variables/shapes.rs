//! Gives the variables that are not frozen their declared shapes.
//!
//! An assignment may change a variable's shape. So a shape is assumed only while the variable has never had another,
//! and only if each assignment in the program is then known to keep it.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use tenrill_ops::state::variable::{Snapshot, Variable};
use tenrill_ops::state::variable_ops::ReadVariable;
use tenrill_tensor::Result;

use super::{Action, variables};
use crate::passes::simplify::simplify;
use crate::program::{NodeId, Program, Values};

type Doubted = FxHashSet<*const Variable>;

/// The program is valid while the returned snapshots are current.
pub fn assume_shapes(program: &mut Program) -> Result<Vec<Snapshot>> {
    /// Each doubt may lead to another, and takes a pass over the program.
    const MAX_ATTEMPTS: usize = 4;
    let (nodes, mut doubted) = (program.descendants(Program::ROOT), Doubted::default());
    let is_opaque = |&id: &NodeId| {
        program.any_op(id).is_some_and(|op| op.calls_functions())
            || Action::of(program, id) == Some(Action::Set) && variable_of(program, id).is_none()
    };
    if nodes.iter().any(is_opaque) || !nodes.iter().any(|&id| program.op::<ReadVariable>(id).is_some()) {
        return Ok(Vec::new());
    }
    for _ in 0..MAX_ATTEMPTS {
        let mut attempt = program.clone();
        let snapshots: Vec<Snapshot> = nodes.iter().filter_map(|&id| assume(&mut attempt, id, &doubted)).collect();
        simplify(&mut attempt)?;
        doubted.extend(attempt.descendants(Program::ROOT).into_iter().filter_map(|id| may_reshape(&attempt, id)));
        if !snapshots.iter().any(|snapshot| doubted.contains(&snapshot.address())) {
            *program = attempt;
            return Ok(snapshots);
        }
    }
    Ok(Vec::new())
}

fn variable_of(program: &Program, id: NodeId) -> Option<Arc<Variable>> {
    variables(program, program.inputs(id)[0]).next()
}

fn assume(program: &mut Program, id: NodeId, doubted: &Doubted) -> Option<Snapshot> {
    let read = program.op::<ReadVariable>(id)?.clone();
    let variable = variable_of(program, id).filter(|variable| !doubted.contains(&Arc::as_ptr(variable)))?;
    let (shape, snapshot) = variable.steady_shape()?;
    let (read, inputs) = (ReadVariable { shape: Some(shape), ..read }, Values::from_slice(program.inputs(id)));
    program.set_op(id, program.node(id).op_name, Arc::new(read), &inputs);
    Some(snapshot)
}

/// The variable, if the node assigns it a value that may not have the declared shape.
fn may_reshape(program: &Program, id: NodeId) -> Option<*const Variable> {
    Action::of(program, id).filter(|&action| action == Action::Set)?;
    let variable = variable_of(program, id)?;
    (!program.fact(program.inputs(id)[1]).shape.same(variable.declared_shape())).then_some(Arc::as_ptr(&variable))
}
