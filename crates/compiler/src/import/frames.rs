//! Loops that are written with `Enter`, `Merge`, `Switch`, `NextIteration` and `Exit`.

use rustc_hash::FxHashMap;
use tenrill_graph::{NodeId, Output, PortType};
use tenrill_proto::attr_value::Value as Attr;
use tenrill_tensor::{Bool, DType, Error, Result, Tensor, bail, ensure, error};

use super::body::{Body, Imported, Scope};
use super::liveness::Live;
use super::{Edge, Importer};
use crate::program::Values;

/// The parts of one loop that a run reaches.
#[derive(Default)]
pub(super) struct Frame {
    parent: Option<usize>,
    pub enters: Vec<NodeId>,
    variables: Vec<LoopVariable>,
    cond: Option<NodeId>,
    exits: Vec<NodeId>,
}

struct LoopVariable {
    enter: NodeId,
    merge: NodeId,
    next: NodeId,
}

#[derive(Default)]
pub(super) struct Frames {
    frames: Vec<Frame>,
    /// The frame of each node's outputs, for nodes in one.
    homes: FxHashMap<NodeId, usize>,
    exits: FxHashMap<NodeId, usize>,
}

impl Frames {
    /// The loop that this node is an `Exit` of.
    pub fn left_by(&self, id: NodeId) -> Option<&Frame> {
        self.exits.get(&id).map(|&frame| &self.frames[frame])
    }

    pub fn is_inside(&self, id: NodeId) -> bool {
        self.homes.contains_key(&id)
    }
}

fn irregular(reason: &str) -> Error {
    error!(Unimplemented, "this loop is not built as a while loop is: {reason}")
}

impl Body<'_> {
    /// Finds the loops among the nodes that `roots` need.
    pub(super) fn find_frames(&mut self, roots: &[NodeId]) -> Result<()> {
        if !(0..self.nodes.len()).any(|id| self.op(id) == "Enter") {
            return Ok(());
        }
        let is_back_edge = |source: &NodeId| self.op(*source) == "NextIteration";
        let mut frames = Frames::default();
        let mut by_name = FxHashMap::default();
        for id in self.walk(&self.reachable(roots), |id, sources| {
            sources.extend(self.sources_of(id).filter(|source| !is_back_edge(source)));
        })? {
            let mut home = self.sources_of(id).find_map(|source| frames.homes.get(&source).copied());
            let sources: Vec<_> = self.nodes[id].inputs.iter().map(|input| input.node).collect();
            match (self.op(id), home, sources.as_slice()) {
                ("Enter", parent, _) => {
                    let name = match self.nodes[id].def.attr.get("frame_name").and_then(|attr| attr.value.as_ref()) {
                        Some(Attr::S(name)) => &name[..],
                        _ => &[],
                    };
                    let frame = *by_name.entry((parent, name)).or_insert_with(|| {
                        frames.frames.push(Frame { parent, ..Frame::default() });
                        frames.frames.len() - 1
                    });
                    frames.frames[frame].enters.push(id);
                    home = Some(frame);
                }
                ("Exit", Some(frame), _) => {
                    frames.frames[frame].exits.push(id);
                    frames.exits.insert(id, frame);
                    home = frames.frames[frame].parent;
                }
                ("LoopCond", Some(frame), _) => frames.frames[frame].cond = Some(id),
                ("Merge", Some(frame), &[a, b]) if is_back_edge(&a) || is_back_edge(&b) => {
                    let (enter, next) = if is_back_edge(&b) { (a, b) } else { (b, a) };
                    frames.frames[frame].variables.push(LoopVariable { enter, merge: id, next });
                }
                _ => {}
            }
            frames.homes.extend(home.map(|frame| (id, frame)));
        }
        self.frames = frames;
        Ok(())
    }

    fn reachable(&self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut is_seen = vec![false; self.nodes.len()];
        let (mut found, mut pending) = (Vec::new(), roots.to_vec());
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut is_seen[id], true) {
                found.push(id);
                pending.extend(self.sources_of(id));
            }
        }
        found
    }

    /// The loop variable that an `Exit` gives the last value of.
    fn variable_left_by(&self, frame: &Frame, exit: NodeId) -> Option<usize> {
        let switch =
            self.nodes[exit].inputs.first().filter(|side| side.index == 0 && self.op(side.node) == "Switch")?;
        let &[data, predicate] = self.nodes[switch.node].inputs.as_slice() else { return None };
        let is_source = |variable: &LoopVariable| data == Output { node: variable.merge, index: 0 };
        frame.variables.iter().position(is_source).filter(|_| Some(predicate.node) == frame.cond)
    }
}

impl Importer<'_> {
    /// Imports a loop whose inputs are in `scope`, and puts its exits there.
    pub(super) fn import_frame(&mut self, body: &Body, scope: &mut Scope, frame: &Frame) -> Result<()> {
        let cond = frame.cond.ok_or_else(|| irregular("it has no LoopCond"))?;
        self.stage_after(body, scope, &frame.enters, true);
        let (mut entering, mut live) = (Vec::new(), Live::default());
        for &enter in &frame.enters {
            let built = self.build(&body.nodes[enter].def, "")?;
            let mut edge = self.inputs(body, scope, enter, &built)?.remove(0);
            edge.live.add_all(&scope.live_after(&body.nodes[enter].control_inputs));
            live.add_all(&edge.live);
            // A variable that every turn uses is read in that turn.
            let is_constant = self.graph.attrs(&body.nodes[enter].def)?.get("is_constant")?;
            entering.push((
                enter,
                is_constant,
                if is_constant || built.outputs[0].is_ref { edge } else { self.dereference(edge) },
            ));
        }
        let values = self.place(&live, &entering.iter().map(|entry| entry.2.value).collect::<Values>(), true);
        let (mut inner, mut starts) = (Scope::default(), FxHashMap::default());
        for ((enter, is_constant, edge), value) in entering.into_iter().zip(values) {
            let edge = Edge { value, reference: edge.reference, live: Live::default() };
            if is_constant {
                inner.insert(enter, Imported::of(edge));
            } else {
                starts.insert(enter, edge);
            }
        }
        let start =
            |variable: &LoopVariable| starts.get(&variable.enter).ok_or_else(|| irregular("a Merge has no Enter"));
        let starts = frame.variables.iter().map(start).collect::<Result<Vec<_>>>()?;
        let (repeat, outputs) = self.add_loop(&starts.iter().map(|edge| edge.value).collect::<Values>());
        for ((variable, &start), &value) in frame.variables.iter().zip(&starts).zip(&repeat.carried) {
            inner.insert(variable.merge, Imported::of(Edge { value, ..start.clone() }));
        }

        let earlier_waits = self.stages.waits.len();
        self.within(repeat.cond, |this| {
            this.import_nodes(body, &mut inner, &[cond])?;
            let port = PortType { dtype: DType::Bool, is_ref: false };
            let test = this.edge(body, &inner, Output { node: cond, index: 0 }, Some(port))?;
            let test = this.result(test);
            this.program.set_results(repeat.cond, &[test]);
            Ok(())
        })?;
        let always = self.program.add_constant(Tensor::scalar(Bool::from(true)));
        inner.insert(cond, Imported::of(always.into()));
        self.within(repeat.body, |this| {
            this.import_nodes(
                body,
                &mut inner,
                &frame.variables.iter().map(|variable| variable.next).collect::<Vec<_>>(),
            )?;
            for (variable, start) in frame.variables.iter().zip(&starts) {
                let next = this.edge(body, &inner, Output { node: variable.next, index: 0 }, None)?;
                let types = [&next, start].map(|edge| (this.program.dtype(edge.value), edge.reference));
                ensure!(types[0] == types[1], "{} changes the dtype of its loop variable", body.path(variable.next));
                let next = this.live_value(&next);
                this.program.add_input(this.program.end(repeat.body), next);
            }
            Ok(())
        })?;

        // Such ops most likely wait for each other, and here they would take turns.
        if self.stages.waits[earlier_waits..].windows(2).any(|devices| devices[0] != devices[1]) {
            bail!(Unimplemented, "a loop of Enter and Exit cannot wait on several devices: use the While op");
        }

        for &exit in &frame.exits {
            let index = body.variable_left_by(frame, exit).ok_or_else(|| irregular("an Exit has no loop variable"))?;
            let edge = Edge { value: outputs[index], reference: starts[index].reference, live: live.clone() };
            scope.insert(exit, Imported { stage: self.stages.current, ..Imported::of(edge) });
        }
        Ok(())
    }
}
