//! Makes constants of the variables that a program only reads.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tenrill_ops::state::variable::{Snapshot, Variable};
use tenrill_ops::state::variable_ops::ReadVariable;
use tenrill_tensor::{DType, Result, Tensor};

use super::variables;
use crate::program::{Kind, Program, Value};

/// Returns each frozen variable with its value.
pub fn freeze_variables(program: &mut Program) -> Result<Vec<(Tensor, Snapshot)>> {
    let nodes = program.descendants(Program::ROOT);
    // A handle that is fed, or a function that is not inlined, could write to any variable.
    if program
        .parameters
        .iter()
        .any(|&parameter| program.dtype(parameter) == DType::Resource && program.uses(parameter) > 0)
        || nodes.iter().any(|&id| program.any_op(id).is_some_and(|op| op.calls_functions()))
    {
        return Ok(Vec::new());
    }
    let mut constants: FxHashMap<*const Variable, Option<Value>> = FxHashMap::default();
    // A loop may be waiting for another thread to change what its condition reads.
    let test = |&id| if let Kind::Loop(repeat) = &program.node(id).kind { Some(repeat.cond) } else { None };
    let tests: FxHashSet<_> = nodes.iter().filter_map(test).collect();
    let is_polled = |id| tests.contains(&program.node(id).block);
    for &id in nodes.iter().filter(|&&id| program.op::<ReadVariable>(id).is_none() || is_polled(id)) {
        let used = program.inputs(id).iter().flat_map(|&input| variables(program, input));
        constants.extend(used.map(|variable| (Arc::as_ptr(&variable), None)));
    }

    let mut frozen = Vec::new();
    for id in nodes {
        let Some(read) = program.op::<ReadVariable>(id).cloned() else { continue };
        let mut inputs = program.node(id).inputs.clone();
        let Some(variable) = variables(program, inputs[0]).next() else { continue };
        let address = Arc::as_ptr(&variable);
        if let Entry::Vacant(entry) = constants.entry(address) {
            let state = variable.freeze()?;
            entry.insert(state.as_ref().map(|(value, _)| program.add_constant(value.clone())));
            frozen.extend(state);
        }
        let Some(constant) =
            constants[&address].filter(|&constant| read.dtype.is_none_or(|dtype| dtype == program.dtype(constant)))
        else {
            continue;
        };
        inputs[0] = constant;
        match read.then {
            Some(op) => program.set_op(id, program.node(id).op_name, op, &inputs),
            None => program.replace_node(id, &[constant]),
        }
    }
    Ok(frozen)
}
