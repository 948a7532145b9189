//! Recurrent loops: the products of each turn's input become one product of the whole sequence, before the loop.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrill_graph::{Effect, Op};
use tenrill_ops::array::gather::Gather;
use tenrill_ops::array::row::Row;
use tenrill_ops::array::slice::{Cut, Slice};
use tenrill_ops::math::{BiasAdd, Binary};
use tenrill_ops::nn::{Linear, MatMul};
use tenrill_ops::state::collection::list::{FromTensor, GetItem};
use tenrill_tensor::Result;

use super::hoist::before_first_turn;
use crate::program::{Kind, Loop, NodeId, Origin, Program, Value, Values};

pub fn rewrite_recurrences(program: &mut Program) -> Result<()> {
    program.rewrite(read_rows_without_lists)?;
    program.rewrite(|program, id| {
        let Kind::Loop(repeat) = program.node(id).kind.clone() else { return Ok(()) };
        merge_counters(program, id, &repeat);
        let chains: Vec<_> =
            program.nodes(repeat.body).into_iter().flat_map(|id| chains(program, &repeat, id)).collect();
        if !chains.is_empty() {
            before_first_turn(program, id, &repeat, |program| chains.iter().for_each(|chain| chain.hoist(program)));
        }
        Ok(())
    })
}

/// An item of a list that was just made from a tensor is a row of that tensor.
fn read_rows_without_lists(program: &mut Program, id: NodeId) -> Result<()> {
    if let Some(&GetItem(dtype)) = program.op(id)
        && let &[list, index, _] = program.inputs(id)
        && let Origin::Node(source) = program.origin(list)
        && program.op::<FromTensor>(source).is_some()
        && program.dtype(program.inputs(source)[0]) == dtype
    {
        program.set_op(id, "Row", Arc::new(Row), &[program.inputs(source)[0], index]);
    }
    Ok(())
}

/// Variables that start alike and step alike are one. Keras and TensorFlow each count a loop's turns.
fn merge_counters(program: &mut Program, id: NodeId, repeat: &Loop) {
    let mut seen = FxHashMap::default();
    for (index, &carried) in repeat.carried.iter().enumerate() {
        let Origin::Node(step) = program.origin(program.results(repeat.body)[index]) else { continue };
        let Some(op) = program.any_op(step).filter(|op| op.effect() == Effect::None) else { continue };
        let (&[previous, amount], [_]) = (program.inputs(step), &program.node(step).outputs[..]) else { continue };
        if previous == carried {
            let twin = *seen.entry((program.inputs(id)[index], Arc::as_ptr(op).addr(), amount)).or_insert(index);
            program.replace(carried, repeat.carried[twin]);
            program.replace(program.node(id).outputs[index], program.node(id).outputs[twin]);
        }
    }
}

/// A part of a sequence, its product with weights, and the terms that are then applied to each column.
struct Chain {
    part: NodeId,
    product: NodeId,
    linear: Linear,
    terms: Vec<NodeId>,
}

fn chains(program: &Program, repeat: &Loop, part: NodeId) -> Vec<Chain> {
    if !takes_rows_of_sequence(program, repeat, part) {
        return Vec::new();
    }
    let chain = |product: NodeId| {
        let inputs = program.inputs(product);
        let linear = (program.op::<Linear>(product).cloned())
            .or_else(|| program.op::<MatMul>(product)?.as_linear(&program.facts(inputs)))?;
        let leading = program.fact(inputs[0]).rank()?.checked_sub(1)?;
        let is_plain = linear.summed.len() == 1 && linear.added.len() == 1 && linear.leading.contains(&leading);
        if !is_plain || program.constant(inputs[1]).is_none() || program.node(product).block != repeat.body {
            return None;
        }
        let terms = std::iter::successors(Some(product), |&id| column_term_after(program, id)).skip(1).collect();
        Some(Chain { part, product, linear: Linear::new(&linear.summed, &linear.added, linear.transposed), terms })
    };
    program.consumers(program.output(part)).into_iter().filter_map(chain).collect()
}

/// Whether the node picks from the leading axes of a tensor that the run computed before the loop.
fn takes_rows_of_sequence(program: &Program, repeat: &Loop, id: NodeId) -> bool {
    let (inputs, facts) = (program.inputs(id), program.facts(program.inputs(id)));
    let Some((&sequence, rank)) = inputs.first().zip(facts.first().and_then(|fact| fact.rank())) else { return false };
    // Weights are left out: a loop that looks up a few rows of a table must not multiply all of it.
    let is_weights = match program.origin(sequence) {
        Origin::Node(source) => program.effect(source) != Effect::None && program.any_op(source).is_some(),
        origin => !matches!(origin, Origin::Parameter(_)),
    };
    if is_weights || rank < 2 || !program.is_visible(sequence, program.current_block()) {
        return false;
    }
    if let Some(slice) = program.op::<Slice>(id) {
        return slice.cuts(&facts).ok().flatten().is_some_and(|cuts| keeps_last_axis(&cuts, rank));
    }
    let is_gather = program.op::<Gather>(id).is_some()
        && Gather::axis(&facts).is_some_and(|axis| (0..rank as i64 - 1).contains(&axis))
        && facts[1].rank() == Some(0)
        && repeat.carried.contains(&inputs[1]);
    is_gather || program.op::<Row>(id).is_some()
}

/// The only consumer of a node, if it applies a constant to each column.
fn column_term_after(program: &Program, id: NodeId) -> Option<NodeId> {
    let value = program.output(id);
    let next = *program.consumers(value).first().filter(|_| program.uses(value) == 1)?;
    let &[first, term] = program.inputs(next) else { return None };
    let is_term =
        program.op::<Binary>(next).is_some() || program.op::<BiasAdd>(next).is_some_and(|add| !add.channels_first);
    let keeps_shape = program.fact(value).shape.same(&program.fact(*program.node(next).outputs.first()?).shape);
    let is_beside = program.node(next).block == program.node(id).block;
    (is_term && keeps_shape && is_beside && first == value && program.constant(term)?.rank() <= 1).then_some(next)
}

impl Chain {
    /// Applies the chain to the whole sequence, and takes the same part of that.
    fn hoist(&self, program: &mut Program) {
        let part = program.node(self.part).clone();
        let apply = |program: &mut Program, id: NodeId, op: Arc<dyn Op>, whole: Value| {
            let node = program.node(id).clone();
            program.set_name(node.name);
            program.add_op(node.op_name, op, &[whole, node.inputs[1]], &[program.dtype(whole)])[0]
        };
        let mut whole = apply(program, self.product, Arc::new(self.linear.clone()), part.inputs[0]);
        for &term in &self.terms {
            whole = apply(program, term, program.any_op(term).expect("a term is an op").clone(), whole);
        }
        let inputs: Values = [whole].into_iter().chain(part.inputs[1..].iter().copied()).collect();
        let pick = program.any_op(self.part).expect("a part is an op").clone();
        program.set_op(*self.terms.last().unwrap_or(&self.product), part.op_name, pick, &inputs);
    }
}

fn keeps_last_axis(cuts: &[Cut], rank: usize) -> bool {
    let cuts = cuts.strip_suffix(&[Cut::Ellipsis]).unwrap_or(cuts);
    !cuts.iter().any(|cut| matches!(cut, Cut::NewAxis | Cut::Ellipsis))
        && cuts.get(rank - 1).is_none_or(|&cut| cut == Cut::ALL)
}
