//! A loop of `Enter`, `Merge`, `Switch`, `NextIteration` and `Exit`, as the `While` that its gradient goes through.

use rustc_hash::{FxHashMap, FxHashSet};
use tenrill_graph::array::{Trace, Tracer, call};
use tenrill_graph::{Fact, Graph, Node, NodeId, Output};
use tenrill_tensor::{Error, Result, ResultExt, ensure, error};

use super::twin::Twin;
use crate::functional::{Body, Cut};

struct Variable {
    merge: NodeId,
    enter: NodeId,
    next: NodeId,
}

struct Frame<'a> {
    graph: &'a Graph,
    cond: NodeId,
    /// An `Enter`, which has the frame's name.
    entrance: NodeId,
    exits: Vec<NodeId>,
    /// First those of `exits`.
    variables: Vec<Variable>,
    /// Each `Switch`, with its `Merge`.
    switches: Vec<(NodeId, NodeId)>,
    /// The `Enter`s of what every turn reads.
    constants: Vec<NodeId>,
}

pub fn inside_a_loop(name: &str) -> Error {
    error!(Unimplemented, "{name} is inside a loop: differentiate what the loop gives by what it takes")
}

/// Whether a node is in a frame. Any way back from one that is passes more `Enter`s than `Exit`s.
pub fn is_inside(nodes: &[Node], id: NodeId) -> bool {
    let op = |id: NodeId| nodes[id].def.op.trim_start_matches("Ref");
    let way = std::iter::successors(Some(id), |&id| nodes[id].sources().find(|&source| op(source) != "NextIteration"));
    let count = |kind| way.clone().take(nodes.len()).filter(|&id| op(id) == kind).count();
    count("Enter") > count("Exit")
}

fn irregular(reason: &str) -> Error {
    error!(Unimplemented, "this loop is not built as a while loop is: {reason}")
}

/// Adds a `While` that is the twin of the frame which `exit` leaves.
pub fn to_while(tracer: &Tracer, exit: NodeId) -> Result<Twin> {
    let (starts, originals, waits, [cond, body]) = tracer.with_graph(|graph| {
        let describe = |frame: Frame| {
            let enters = || frame.enters().map(|id| &graph.nodes()[id]);
            let waits = enters().flat_map(|enter| enter.control_inputs.clone()).collect();
            let starts = frame.enters().map(|enter| frame.input(enter, 0)).collect::<Result<Vec<_>>>()?;
            Ok((starts, frame.exits.clone(), waits, frame.functions()?))
        };
        Frame::left_by(graph, exit).and_then(describe).context(|| format!("node {}", graph.nodes()[exit].def.name))
    })?;
    let op = if cond.is_stateful() || body.is_stateful() { "While" } else { "StatelessWhile" };
    let repeat = call(op).inputs(starts.into_iter().map(|start| tracer.array(start)));
    let outputs = repeat.attr("cond", cond.register()?).attr("body", body.register()?).all()?;
    Ok(Twin { node: tracer.output(&outputs[0])?.node, originals, waits })
}

impl<'a> Frame<'a> {
    fn left_by(graph: &'a Graph, exit: NodeId) -> Result<Self> {
        let (exits, variables, switches, constants) = Default::default();
        let mut frame = Self { graph, cond: exit, entrance: exit, exits, variables, switches, constants };
        let switch = frame.input(exit, 0)?.node;
        frame.cond = frame.input(switch, 1)?.node;
        let first = frame.variable(frame.input(switch, 0)?.node).filter(|_| frame.is(frame.cond, "LoopCond"));
        frame.entrance = first.ok_or_else(|| irregular("an Exit has no loop variable"))?.enter;

        let mut pending = vec![frame.cond];
        for id in 0..graph.nodes().len() {
            let left = frame.input(id, 0).ok().filter(|side| side.index == 0 && frame.is(id, "Exit"));
            if let Some(variable) = left.and_then(|side| frame.switched(side.node)) {
                let is_new = frame.variables.iter().all(|other| other.merge != variable.merge);
                is_new.then_some(()).ok_or_else(|| irregular("a loop variable has two Exits"))?;
                pending.push(variable.next);
                frame.exits.push(id);
                frame.variables.push(variable);
            }
        }
        frame.exits.contains(&exit).then_some(()).ok_or_else(|| irregular("an Exit has no loop variable"))?;
        frame.explore(pending).map(|()| frame)
    }

    /// Finds the rest of the variables, and the constants.
    fn explore(&mut self, mut pending: Vec<NodeId>) -> Result<()> {
        let mut seen: FxHashSet<_> = self.variables.iter().map(|variable| variable.merge).collect();
        while let Some(id) = pending.pop() {
            let node = &self.graph.nodes()[id];
            let is_reference = matches!(node.def.op.as_str(), "RefEnter" | "RefMerge");
            ensure!(!is_reference, Unimplemented, "{} takes a reference variable into the loop", node.def.name);
            if !seen.insert(id) {
                continue;
            }
            if let Some(Variable { merge, .. }) = self.switched(id) {
                self.switches.push((id, merge));
                pending.push(merge);
            } else if let Some(variable) = self.variable(id).filter(|variable| self.enters_here(variable.enter)) {
                pending.push(variable.next);
                self.variables.push(variable);
            } else if self.enters_here(id) {
                self.constants.push(id);
            } else {
                pending.extend(node.sources());
            }
        }
        Ok(())
    }

    fn is(&self, id: NodeId, op: &str) -> bool {
        self.graph.nodes()[id].def.op == op
    }

    fn input(&self, id: NodeId, index: usize) -> Result<Output> {
        self.graph.nodes()[id].inputs.get(index).copied().ok_or_else(|| irregular("a node lacks an input"))
    }

    fn enters_here(&self, id: NodeId) -> bool {
        let name = |id: NodeId| self.graph.nodes()[id].def.attr.get("frame_name");
        self.is(id, "Enter") && name(id) == name(self.entrance)
    }

    fn variable(&self, merge: NodeId) -> Option<Variable> {
        let inputs = &self.graph.nodes()[merge].inputs;
        let find = |op| inputs.iter().map(|input| input.node).find(|&id| self.is(id, op));
        Some(Variable { merge, enter: find("Enter")?, next: find("NextIteration")? })
            .filter(|_| self.is(merge, "Merge"))
    }

    /// The variable that a `Switch` of this loop is for.
    fn switched(&self, id: NodeId) -> Option<Variable> {
        let &[data, predicate] = self.graph.nodes()[id].inputs.as_slice() else { return None };
        self.variable(data.node).filter(|_| self.is(id, "Switch") && predicate.node == self.cond)
    }

    /// One for each input of the `While`.
    fn enters(&self) -> impl Iterator<Item = NodeId> {
        self.variables.iter().map(|variable| variable.enter).chain(self.constants.iter().copied())
    }

    /// The condition and the body.
    fn functions(&self) -> Result<[Trace; 2]> {
        let first = |node| Output { node, index: 0 };
        let inner = self.variables.iter().map(|variable| variable.merge).chain(self.constants.iter().copied());
        let mut given: FxHashMap<_, _> = inner.map(first).zip(0..).collect();
        for &(switch, merge) in &self.switches {
            given.insert(Output { node: switch, index: 1 }, given[&first(merge)]);
        }
        let parameter = |enter| Ok((self.graph.output_type(first(enter))?.dtype, Fact::UNKNOWN));
        let parameters = self.enters().map(parameter).collect::<Result<Vec<_>>>()?;

        let function = |name, ends: &[NodeId], unchanged: &[NodeId]| {
            let results = ends.iter().map(|&end| self.input(end, 0)).chain(unchanged.iter().map(|&id| Ok(first(id))));
            let (nodes, results) = (self.graph.nodes(), &results.collect::<Result<Vec<_>>>()?);
            let effects = &ends.iter().flat_map(|&end| nodes[end].control_inputs.clone()).collect::<Vec<_>>();
            let cut = Cut { nodes, given: &given, results, effects };
            Body::copy(self.graph.registry(), self.graph.library.clone(), &cut, &parameters)?.into_trace(name, &[])
        };
        let nexts: Vec<_> = self.variables.iter().map(|variable| variable.next).collect();
        Ok([function("loop_condition", &[self.cond], &[])?, function("loop_body", &nexts, &self.constants)?])
    }
}
