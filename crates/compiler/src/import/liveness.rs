//! `Switch` and `Merge` without dead tensors.
//!
//! Each tensor is live under a conjunction of `Switch` predicates. Nodes with the same conjunction gather in a guard:
//! a branch with nothing on its other side. So no pass and no kernel knows that a tensor can be dead.

use std::sync::Arc;

use smallvec::SmallVec;
use tenrill_graph::PortType;
use tenrill_ops::state::control::Selector;
use tenrill_tensor::{DType, Result};

use super::body::Imported;
use super::ops::{Conjunction, FirstLive, IsChosen, RequireLive, known_truth};
use super::{Edge, Importer};
use crate::program::{BlockId, Kind, NodeId, Value, Values};

/// Predicates with the values that they must have, sorted. With none it always holds.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Live(SmallVec<[(Value, bool); 2]>);

impl Live {
    fn add(&mut self, term: (Value, bool)) {
        if let Err(position) = self.0.binary_search(&term) {
            self.0.insert(position, term);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|&term| self.add(term));
    }

    /// The conjunction that holds when either does, if they are the two sides of one predicate.
    fn rejoin(&self, other: &Self) -> Option<Self> {
        let (shared, own): (SmallVec<_>, SmallVec<[_; 2]>) = self.0.iter().copied().partition(|t| other.0.contains(t));
        let &[(predicate, side)] = own.as_slice() else { return None };
        (other.0.len() == self.0.len() && other.0.contains(&(predicate, !side))).then_some(Self(shared))
    }
}

/// The block being filled, with those of its guards that can still take nodes.
pub(super) struct Level {
    pub block: BlockId,
    open: Vec<(Live, BlockId)>,
    /// The branch node of each guard's block.
    guards: rustc_hash::FxHashMap<BlockId, NodeId>,
}

impl Level {
    pub fn new(block: BlockId) -> Self {
        Self { block, open: Vec::new(), guards: Default::default() }
    }

    pub fn close_guards(&mut self) {
        self.open.clear();
    }
}

impl Importer<'_> {
    /// Moves to where a node that runs under `live` belongs, and returns its inputs as they are known there.
    pub(super) fn place(&mut self, live: &Live, inputs: &[Value], has_effect: bool) -> Values {
        let block = match self.level.open.iter().find(|(open, _)| open == live) {
            _ if live.0.is_empty() => self.level.block,
            Some(&(_, block)) => block,
            None => self.open_guard(live),
        };
        if has_effect {
            // Adding to another guard could now reorder effects.
            self.level.open.retain(|&(_, open)| open == block);
        }
        let inputs = inputs.iter().map(|&input| self.visible(input, block)).collect();
        self.program.enter(block);
        inputs
    }

    /// Runs `fill` with `block` as the place for nodes that are always live.
    pub(super) fn within<R>(&mut self, block: BlockId, fill: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let outer = (std::mem::replace(&mut self.level.block, block), std::mem::take(&mut self.level.open));
        let outer_cursor = self.program.enter(block);
        let result = self.deeper(fill);
        (self.level.block, self.level.open) = outer;
        self.program.enter(outer_cursor);
        result
    }

    fn open_guard(&mut self, live: &Live) -> BlockId {
        let predicate = self.predicate(live);
        let (skipped, taken) = (self.program.add_block(), self.program.add_block());
        let guard =
            self.program.add_node("Switch", Kind::Branch(Selector::Truth, vec![skipped, taken]), &[predicate], &[]);
        self.level.guards.insert(taken, guard);
        self.level.open.push((live.clone(), taken));
        taken
    }

    /// Makes a value that a guard hides a result of that guard.
    fn visible(&mut self, value: Value, block: BlockId) -> Value {
        if self.level.guards.is_empty() || self.program.is_visible(value, block) {
            return value;
        }
        if let Some(&export) = self.exports.get(&value) {
            return export;
        }
        let (home, dtype) = (self.program.home(value), self.program.dtype(value));
        let guard = self.level.guards[&home];
        let absent = self.program.add_absent(dtype);
        for (branch, result) in self.program.blocks(guard).into_iter().zip([absent, value]) {
            self.program.add_input(self.program.end(branch), result);
        }
        // What is added to the guard from now on might depend on this result.
        self.level.open.retain(|&(_, open)| open != home);
        let export = self.program.add_output(guard, dtype);
        self.exports.insert(value, export);
        export
    }

    pub(super) fn predicate(&mut self, live: &Live) -> Value {
        let (predicates, wanted): (Values, _) = live.0.iter().copied().unzip();
        self.emit("Switch", Arc::new(Conjunction(wanted)), &predicates, &[DType::Bool], &Live::default())[0]
    }

    pub(super) fn switch(&mut self, data: &Edge, predicate: Value) -> Vec<Edge> {
        let side = |wanted| {
            let mut edge = data.clone();
            if known_truth(self.program.fact(predicate)) != Some(wanted) {
                edge.live.add((predicate, wanted));
            }
            edge
        };
        vec![side(false), side(true)]
    }

    pub(super) fn switch_by_index(&mut self, data: &Edge, index: Value, sides: usize) -> Vec<Edge> {
        let is_chosen = self.emit("Switch", Arc::new(IsChosen(sides)), &[index], &vec![DType::Bool; sides], &data.live);
        is_chosen.into_iter().map(|predicate| self.switch(data, predicate).remove(1)).collect()
    }

    pub(super) fn merge(&mut self, inputs: Vec<Edge>, ports: &[PortType]) -> Imported {
        let inputs: Vec<_> =
            inputs.into_iter().map(|e| if ports[0].is_ref { e } else { self.dereference(e) }).collect();
        let pairs: Values = inputs.iter().flat_map(|input| [self.predicate(&input.live), input.value]).collect();
        let dtypes = [self.program.dtype(inputs[0].value), DType::I32, DType::Bool];
        let merged = self.emit("Merge", Arc::new(FirstLive), &pairs, &dtypes, &Live::default());
        let exact = match inputs.as_slice() {
            [only] => Some(only.live.clone()),
            [first, second] => first.live.rejoin(&second.live),
            _ => None,
        };
        let live = exact.unwrap_or_else(|| Live(SmallVec::from_slice(&[(merged[2], true)])));
        let edge = |value, reference| Edge { value, reference, live: live.clone() };
        Imported {
            outputs: vec![edge(merged[0], inputs[0].reference), edge(merged[1], None)],
            live,
            ..Imported::default()
        }
    }

    /// A tensor as a result of the current block: read if it is a reference, and an error if it is dead.
    pub(super) fn result(&mut self, edge: Edge) -> Value {
        let edge = self.dereference(edge);
        self.live_value(&edge)
    }

    pub(super) fn live_value(&mut self, edge: &Edge) -> Value {
        if edge.live.0.is_empty() {
            return self.visible(edge.value, self.level.block);
        }
        let (inputs, dtype) = ([edge.value, self.predicate(&edge.live)], self.program.dtype(edge.value));
        self.emit("result", Arc::new(RequireLive), &inputs, &[dtype], &Live::default())[0]
    }
}
