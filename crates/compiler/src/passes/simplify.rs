//! Infers shapes, folds constants and shape arithmetic, drops no-ops and merges duplicates, in one walk.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrill_graph::{Dim, Effect, Fact, Op, Standalone};
use tenrill_kernels::Pool;
use tenrill_ops::math::Logical;
use tenrill_ops::state::assert::Assert;
use tenrill_ops::state::control::Selector;
use tenrill_tensor::{Bool, DType, Result, Tensor};

use super::infer::{branch_facts, loop_facts};
use super::prune::prune;
use super::reshapes::Reshapes;
use crate::import::ops::{FirstLive, known_truth};
use crate::program::{BlockId, Kind, Loop, NodeId, Program, Value, Values};

/// A folded output may have this many elements, or as many as the inputs have.
const MAX_FOLDED_LEN: usize = 1 << 20;

pub fn simplify(program: &mut Program) -> Result<()> {
    prune(program);
    Simplifier::default().block(program, Program::ROOT)?;
    prune(program);
    program.sort()
}

#[derive(Default)]
struct Simplifier {
    /// The last node seen with each op and inputs.
    seen: FxHashMap<(usize, Values), NodeId>,
    reshapes: Reshapes,
}

impl Simplifier {
    fn block(&mut self, program: &mut Program, block: BlockId) -> Result<()> {
        program.visit(block, &mut |program, id| match program.node(id).kind.clone() {
            Kind::Op(op) => self.op(program, id, op),
            Kind::Branch(selector, blocks) => self.branch(program, id, selector, &blocks),
            Kind::Loop(repeat) => self.repeat(program, id, &repeat),
            Kind::Yield | Kind::Removed => Ok(()),
        })
    }

    fn op(&mut self, program: &mut Program, id: NodeId, op: Arc<dyn Op>) -> Result<()> {
        if !program.infer(id) {
            return Ok(());
        }
        if op.effect() != Effect::None {
            if op.downcast::<Assert>().is_some() && known_truth(program.fact(program.inputs(id)[0])) == Some(true) {
                program.remove(id);
            }
        } else if let Some(values) =
            fold(program, id, &*op).or_else(|| resolve_merge(program, id)).or_else(|| repeated_operand(program, id))
        {
            program.replace_node(id, &values);
        } else if !replace_known_outputs(program, id) && !self.reshapes.simplify(program, id, &*op) {
            self.merge_duplicate(program, id);
        }
        Ok(())
    }

    fn merge_duplicate(&mut self, program: &mut Program, id: NodeId) {
        let address = |program: &Program, id| program.any_op(id).map(|op| Arc::as_ptr(op).addr());
        let node = program.node(id);
        let key = (address(program, id).unwrap_or_default(), node.inputs.clone());
        let is_usable = |twin: &&NodeId| {
            address(program, **twin) == Some(key.0) && program.is_visible(program.output(**twin), node.block)
        };
        match self.seen.get(&key).filter(is_usable) {
            Some(&twin) => program.replace_node(id, &program.node(twin).outputs.clone()),
            None => drop(self.seen.insert(key, id)),
        }
    }

    fn branch(&mut self, program: &mut Program, id: NodeId, selector: Selector, blocks: &[BlockId]) -> Result<()> {
        let chosen =
            program.constant(program.inputs(id)[0]).and_then(|value| selector.choose(value, blocks.len()).ok());
        if let Some(index) = chosen {
            self.block(program, blocks[index])?;
            program.nodes(blocks[index]).into_iter().for_each(|inner| program.move_here(inner));
            program.replace_node(id, &Values::from_slice(program.results(blocks[index])));
            return Ok(());
        }
        blocks.iter().try_for_each(|&block| self.block(program, block))?;
        for (output, fact) in program.node(id).outputs.clone().into_iter().zip(branch_facts(program, id)) {
            program.learn(output, fact);
        }
        replace_known_outputs(program, id);
        Ok(())
    }

    fn repeat(&mut self, program: &mut Program, id: NodeId, repeat: &Loop) -> Result<()> {
        for (index, fact) in loop_facts(program, id, repeat).into_iter().enumerate() {
            let (carried, output) = (repeat.carried[index], program.node(id).outputs[index]);
            program.learn(carried, fact.clone());
            program.learn(output, fact);
            let (initial, next) = (program.inputs(id)[index], program.results(repeat.body)[index]);
            if next == carried || next == initial {
                program.replace(carried, initial);
                program.replace(output, initial);
            }
        }
        self.block(program, repeat.cond)?;
        self.block(program, repeat.body)
    }
}

/// Runs an op on constants. An op that fails is left for the run to report.
fn fold(program: &mut Program, id: NodeId, op: &dyn Op) -> Option<Values> {
    let node = program.node(id);
    let inputs: Vec<Tensor> =
        node.inputs.iter().map(|&input| program.constant(input).cloned()).collect::<Option<_>>()?;
    let limit = inputs.iter().map(Tensor::len).sum::<usize>().max(MAX_FOLDED_LEN);
    let is_foldable = |&output: &Value| {
        let len = program.fact(output).dims().and_then(|dims| Dim::product(dims).size());
        // A constant list would hide the shape of its elements, and be copied by its first write.
        let dtype = program.dtype(output);
        dtype == DType::Resource || dtype != DType::Variant && len.is_none_or(|len| len <= limit)
    };
    let outputs = node.outputs.iter().all(is_foldable).then(|| op.evaluate(inputs, &Standalone(Pool::SERIAL)))?.ok()?;
    Some(outputs.into_iter().map(|tensor| program.add_constant(tensor)).collect())
}

/// The outputs of a `Merge` whose live input is known.
fn resolve_merge(program: &mut Program, id: NodeId) -> Option<Values> {
    program.op::<FirstLive>(id)?;
    let truths = program.inputs(id).iter().step_by(2).map(|&predicate| known_truth(program.fact(predicate)));
    let (index, _) =
        truths.enumerate().find(|(_, truth)| *truth != Some(false)).filter(|(_, truth)| truth.is_some())?;
    let constants = [Tensor::scalar(index as i32), Tensor::scalar(Bool::from(true))].map(|t| program.add_constant(t));
    Some([program.inputs(id)[2 * index + 1]].into_iter().chain(constants).collect())
}

/// `x and x` is `x`. A loop's condition becomes that when its two counters are merged.
fn repeated_operand(program: &Program, id: NodeId) -> Option<Values> {
    let (Logical::And | Logical::Or, &[first, second]) = (program.op(id)?, program.inputs(id)) else { return None };
    (first == second).then(|| Values::from_slice(&[first]))
}

/// Replaces the outputs that facts determine. Returns true if that was all of them.
fn replace_known_outputs(program: &mut Program, id: NodeId) -> bool {
    let mut all = true;
    for output in program.node(id).outputs.clone() {
        match known_value(program.fact(output), program.dtype(output)) {
            Some(tensor) => {
                let constant = program.add_constant(tensor);
                program.replace(output, constant);
            }
            None => all = false,
        }
    }
    all
}

fn known_value(fact: &Fact, dtype: DType) -> Option<Tensor> {
    // An op that is only known to give no elements may still have an error to report.
    if *fact == fact.like() {
        return None;
    }
    let from_integers = || Tensor::from_integers(dtype, &fact.shape.concrete()?, &fact.integers()?).ok();
    fact.constant().cloned().or_else(|| matches!(dtype, DType::I32 | DType::I64).then(from_integers)?)
}
