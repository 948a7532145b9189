//! Removes what no result and no effect needs, down to single outputs of branches and variables of loops.

use rustc_hash::FxHashSet;
use tenrill_graph::Effect;

use crate::program::{BlockId, Kind, NodeId, Origin, Program, Value};

pub fn prune(program: &mut Program) {
    let nodes = program.descendants(Program::ROOT);
    let owners = nodes.iter().flat_map(|&id| program.blocks(id).into_iter().map(move |block| (block, id))).collect();
    let mut needs = Needs { program, owners, nodes: <_>::default(), values: <_>::default(), pending: Vec::new() };
    needs.pending.extend(program.results(Program::ROOT));
    for &id in nodes.iter().filter(|&&id| program.any_op(id).is_some_and(|op| op.effect() == Effect::Writes)) {
        needs.node(id);
    }
    while let Some(value) = needs.pending.pop() {
        needs.value(value);
    }

    let Needs { nodes: needed, values, .. } = needs;
    for id in nodes {
        match &program.node(id).kind {
            Kind::Yield | Kind::Removed => {}
            _ if !needed.contains(&id) => program.remove(id),
            Kind::Op(_) => {}
            Kind::Loop(repeat) => {
                program.retain_outputs(id, &repeat.carried.iter().map(|v| values.contains(v)).collect::<Vec<_>>());
            }
            Kind::Branch(..) => {
                let keep: Vec<_> = program.node(id).outputs.iter().map(|output| values.contains(output)).collect();
                program.retain_outputs(id, &keep);
            }
        }
    }
    program.sweep();
}

struct Needs<'a> {
    program: &'a Program,
    owners: rustc_hash::FxHashMap<BlockId, NodeId>,
    nodes: FxHashSet<NodeId>,
    values: FxHashSet<Value>,
    pending: Vec<Value>,
}

impl Needs<'_> {
    fn node(&mut self, id: NodeId) {
        if !self.nodes.insert(id) {
            return;
        }
        let node = self.program.node(id);
        self.pending.extend(match &node.kind {
            Kind::Loop(repeat) => self.program.results(repeat.cond),
            _ => &node.inputs,
        });
        if let Some(&owner) = self.owners.get(&node.block) {
            self.node(owner);
        }
    }

    fn value(&mut self, value: Value) {
        let program = self.program;
        let id = match program.origin(value) {
            _ if !self.values.insert(value) => return,
            Origin::Node(id) => id,
            Origin::Parameter(block) if block != Program::ROOT => self.owners[&block],
            _ => return,
        };
        self.node(id);
        let position = |values: &[Value]| values.iter().position(|&other| other == value);
        let node = program.node(id);
        match (&node.kind, || position(&node.outputs)) {
            (Kind::Branch(_, blocks), output) => {
                self.pending
                    .extend(output().into_iter().flat_map(|i| blocks.iter().map(move |&b| program.results(b)[i])));
            }
            (Kind::Loop(repeat), output) => {
                let index = output().or_else(|| position(&repeat.carried)).expect("the value is the loop's");
                self.pending.extend([repeat.carried[index], node.inputs[index], program.results(repeat.body)[index]]);
            }
            _ => {}
        }
    }
}
