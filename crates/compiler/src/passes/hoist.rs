//! Moves what every turn of a loop would compute alike to before the loop.

use rustc_hash::FxHashMap;
use tenrill_graph::Effect;
use tenrill_ops::state::control::Selector;
use tenrill_tensor::Result;

use crate::program::{BlockId, Kind, Loop, NodeId, Program, Value, Values};

pub fn hoist_invariants(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        let Kind::Loop(repeat) = program.node(id).kind.clone() else { return Ok(()) };
        hoist_from(program, repeat.cond);
        if program.nodes(repeat.body).into_iter().any(|inner| is_invariant(program, inner)) {
            before_first_turn(program, id, &repeat, |program| hoist_from(program, repeat.body));
        }
        Ok(())
    })
}

fn is_invariant(program: &Program, id: NodeId) -> bool {
    program.any_op(id).is_some_and(|op| op.effect() == Effect::None)
        && program.inputs(id).iter().all(|&input| program.is_visible(input, program.current_block()))
}

fn hoist_from(program: &mut Program, block: BlockId) {
    for id in program.nodes(block) {
        if is_invariant(program, id) {
            program.move_here(id);
        }
    }
}

/// Lets `add` put nodes where they run once, and only if the body will: they might fail when it does not.
///
/// The loop goes inside a branch on its first condition, which mostly folds away. If the condition cannot be
/// evaluated twice, nothing happens.
pub fn before_first_turn(program: &mut Program, id: NodeId, repeat: &Loop, add: impl FnOnce(&mut Program)) {
    let test = program.nodes(repeat.cond);
    if !test.iter().all(|&inner| program.any_op(inner).is_some_and(|op| op.effect() == Effect::None)) {
        return;
    }
    let (initial, outputs) = (program.node(id).inputs.clone(), program.node(id).outputs.clone());
    let mut copies: FxHashMap<Value, Value> = repeat.carried.iter().copied().zip(initial.iter().copied()).collect();
    let copy_of = |copies: &FxHashMap<Value, Value>, value: &Value| *copies.get(value).unwrap_or(value);
    for inner in test {
        let node = program.node(inner).clone();
        let inputs: Values = node.inputs.iter().map(|input| copy_of(&copies, input)).collect();
        let dtypes: Vec<_> = node.outputs.iter().map(|&output| program.dtype(output)).collect();
        let copy = program.add_node(node.op_name, node.kind, &inputs, &dtypes);
        copies.extend(node.outputs.into_iter().zip(program.node(copy).outputs.iter().copied()));
    }

    let (skipped, taken) = (program.add_block(), program.add_block());
    let dtypes: Vec<_> = outputs.iter().map(|&output| program.dtype(output)).collect();
    let first_test = copy_of(&copies, &program.results(repeat.cond)[0]);
    let branch = program.add_node("While", Kind::Branch(Selector::Truth, vec![skipped, taken]), &[first_test], &dtypes);
    for (&output, result) in outputs.iter().zip(program.node(branch).outputs.clone()) {
        program.replace(output, result);
    }
    program.set_results(skipped, &initial);
    program.set_results(taken, &outputs);
    let outer = program.enter(taken);
    add(program);
    program.move_here(id);
    program.enter(outer);
}
