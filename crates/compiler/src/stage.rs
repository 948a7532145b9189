//! A run as stages, which pass tensors by `Send` and `Recv`. Most runs have one stage.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;
use tenrill_ops::state::transfer::{Receiver, Sender};
use tenrill_proto::NameAttrList;

use crate::program::{BlockId, Kind, NodeId, Origin, Program, Value, Values};

/// The first stage takes the run's feeds, and the last gives its fetches.
pub struct Stage<T> {
    pub work: T,
    /// An index among the session's devices.
    pub device: usize,
    /// The earlier stages that must be done first, in order.
    pub after: Vec<usize>,
}

impl<T> Stage<T> {
    pub fn with<U>(&self, work: U) -> Stage<U> {
        Stage { work, device: self.device, after: self.after.clone() }
    }
}

/// The rendezvous key of a tensor that goes from one stage to another, or in or out of a partial run.
pub fn channel(kind: &str, index: usize) -> Arc<str> {
    format!("\0{kind} {index}").into()
}

/// A call, inside a branch or loop, of a function that has stages of its own. The executor takes turns among them.
pub struct StagedCall {
    pub function: NameAttrList,
    pub device: usize,
}

impl Op for StagedCall {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        bail!(Internal, "a staged call runs only as a step of a plan")
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }

    fn calls_functions(&self) -> bool {
        true
    }
}

impl Program {
    pub(crate) fn receive(&mut self, channel: Arc<str>, dtype: DType) -> Value {
        self.add("_Recv", Waiting::new(Receiver { key: channel, dtype }), &[], dtype)
    }

    pub(crate) fn send(&mut self, channel: Arc<str>, value: Value) {
        self.add_op("_Send", Arc::new(Sender(channel)), &[value], &[]);
    }
}

/// Gives each stage a program with the nodes that `stage_of` assigns to it.
pub(crate) fn split(mut whole: Program, stages: &[Stage<()>], stage_of: &[usize]) -> Result<Vec<Stage<Program>>> {
    let parts = stages.iter().map(|stage| stage.with(Program::default())).collect();
    let nodes = whole.nodes(Program::ROOT);
    nodes.iter().for_each(|&id| _ = whole.infer(id));
    let mut splitter = Splitter { whole: &whole, parts, stage_of, copies: <_>::default(), channels: 0 };
    for &parameter in &whole.parameters {
        let copy = splitter.parts[0].work.add_parameter(Program::ROOT, whole.dtype(parameter));
        splitter.parts[0].work.parameters.push(copy);
        splitter.record(0, parameter, copy);
    }
    nodes.into_iter().for_each(|id| splitter.copy_root_node(id));
    let last = stages.len() - 1;
    let results = splitter.values(last, whole.results(Program::ROOT));
    splitter.parts[last].work.set_results(Program::ROOT, &results);
    splitter.parts.iter_mut().try_for_each(|part| part.work.sort())?;
    Ok(splitter.parts)
}

struct Splitter<'a> {
    whole: &'a Program,
    parts: Vec<Stage<Program>>,
    stage_of: &'a [usize],
    /// What each value of the whole is in each stage that has it.
    copies: FxHashMap<(usize, Value), Value>,
    channels: usize,
}

impl Splitter<'_> {
    fn record(&mut self, stage: usize, value: Value, copy: Value) {
        // Symbols mean nothing in another program.
        let size = |dim: &Dim| dim.value().map_or(Dim::UNKNOWN, Dim::new);
        let dims = self.whole.fact(value).dims().map(|dims| dims.iter().map(size).collect());
        self.parts[stage].work.learn(copy, Fact::new(PartialShape(dims)));
        self.copies.insert((stage, value), copy);
    }

    fn values(&mut self, stage: usize, values: &[Value]) -> Values {
        values.iter().map(|&value| self.value(stage, value)).collect()
    }

    fn value(&mut self, stage: usize, value: Value) -> Value {
        if let Some(&copy) = self.copies.get(&(stage, value)) {
            return copy;
        }
        let dtype = self.whole.dtype(value);
        let copy = match (self.whole.origin(value), self.whole.constant(value)) {
            (_, Some(tensor)) => self.parts[stage].work.add_constant(tensor.clone()),
            (Origin::Absent, _) => self.parts[stage].work.add_absent(dtype),
            (origin, _) => {
                let source = if let Origin::Node(id) = origin { self.stage_of[id.index()] } else { 0 };
                self.channels += 1;
                self.parts[source].work.send(channel("edge", self.channels), self.copies[&(source, value)]);
                self.parts[stage].work.receive(channel("edge", self.channels), dtype)
            }
        };
        self.record(stage, value, copy);
        copy
    }

    fn copy_root_node(&mut self, id: NodeId) {
        let stage = self.stage_of[id.index()];
        self.parts[stage].work.set_name(self.whole.node(id).name.clone());
        // What a branch or loop needs arrives before it begins.
        self.values(stage, &self.whole.dependencies(id));
        self.copy_node(stage, id);
    }

    fn copy_node(&mut self, stage: usize, id: NodeId) {
        let (whole, node) = (self.whole, self.whole.node(id));
        let inputs = self.values(stage, &node.inputs);
        let program = &mut self.parts[stage].work;
        program.set_name(node.name.clone());
        let kind = match &node.kind {
            Kind::Branch(selector, blocks) => {
                Kind::Branch(*selector, blocks.iter().map(|_| program.add_block()).collect())
            }
            Kind::Loop(repeat) => {
                let copy = program.add_loop_blocks(repeat.carried.iter().map(|&value| whole.dtype(value)));
                self.copies
                    .extend(repeat.carried.iter().map(|&value| (stage, value)).zip(copy.carried.iter().copied()));
                Kind::Loop(copy)
            }
            kind => kind.clone(),
        };
        let dtypes: Vec<_> = node.outputs.iter().map(|&output| whole.dtype(output)).collect();
        let copy = program.add_node(node.op_name, kind, &inputs, &dtypes);
        let (outputs, blocks) = (program.node(copy).outputs.clone(), program.blocks(copy));
        self.copies.extend(node.outputs.iter().map(|&output| (stage, output)).zip(outputs));
        whole.blocks(id).into_iter().zip(blocks).for_each(|(from, to)| self.copy_block(stage, from, to));
    }

    fn copy_block(&mut self, stage: usize, from: BlockId, to: BlockId) {
        let outer = self.parts[stage].work.enter(to);
        self.whole.nodes(from).into_iter().for_each(|id| self.copy_node(stage, id));
        let results = self.values(stage, self.whole.results(from));
        self.parts[stage].work.set_results(to, &results);
        self.parts[stage].work.enter(outer);
    }
}
