//! Walking the nodes of a graph or of one call of a function.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrill_graph::{Node, NodeId, Output};
use tenrill_tensor::{Result, ResultExt, ensure};

use super::frames::Frames;
use super::liveness::Live;
use super::{Edge, Importer};
use crate::program;

/// The most nodes in a program. Calls can multiply a small file into more than memory holds.
const MAX_NODES: usize = 4_000_000;

pub(super) struct Body<'a> {
    pub nodes: &'a [Node],
    /// The path of the call, which names start with.
    prefix: String,
    /// Feeds or arguments.
    pub given: FxHashMap<Output, Edge>,
    /// The stage that waits for each feed of a partial run.
    pub fed_stages: FxHashMap<Output, usize>,
    pub frames: Frames,
}

/// The nodes imported so far, at the top of a body or in one of its loops.
#[derive(Default)]
pub(super) struct Scope {
    nodes: FxHashMap<NodeId, Imported>,
    /// When the scope itself runs.
    pub live: Live,
    pub stage: usize,
}

impl Scope {
    pub fn new(live: Live, stage: usize) -> Self {
        Self { nodes: FxHashMap::default(), live, stage }
    }

    pub fn stage_of(&self, id: NodeId) -> usize {
        self.get(&id).map_or(self.stage, |imported| imported.stage)
    }

    pub fn get(&self, id: &NodeId) -> Option<&Imported> {
        self.nodes.get(id)
    }

    pub fn insert(&mut self, id: NodeId, imported: Imported) {
        self.nodes.insert(id, imported);
    }

    /// When a node with these control inputs may run.
    pub fn live_after(&self, control_inputs: &[NodeId]) -> Live {
        let mut live = self.live.clone();
        control_inputs.iter().filter_map(|id| self.get(id)).for_each(|source| live.add_all(&source.live));
        live
    }
}

#[derive(Clone, Default)]
pub(super) struct Imported {
    pub outputs: Vec<Edge>,
    /// When the node runs.
    pub live: Live,
    pub stage: usize,
    /// For an unknown op, the node that raises the error. It gains outputs as they are asked for.
    pub failure: Option<program::NodeId>,
}

impl Imported {
    pub fn of(edge: Edge) -> Self {
        Self { live: edge.live.clone(), outputs: vec![edge], ..Self::default() }
    }
}

impl<'a> Body<'a> {
    pub fn new(nodes: &'a [Node], prefix: String, given: FxHashMap<Output, Edge>) -> Self {
        Self { nodes, prefix, given, fed_stages: FxHashMap::default(), frames: Frames::default() }
    }

    pub fn path(&self, id: NodeId) -> Arc<str> {
        [self.prefix.as_str(), &self.nodes[id].def.name].concat().into()
    }

    /// The op of a node, without the prefix of its version for references.
    pub fn op(&self, id: NodeId) -> &str {
        let op = self.nodes[id].def.op.as_str();
        op.strip_prefix("Ref").unwrap_or(op)
    }

    /// The nodes that must run for these tensors and control inputs.
    pub fn sources(&self, inputs: &[Output], control: &[NodeId]) -> impl Iterator<Item = NodeId> {
        let is_stand_in = |id: NodeId| matches!(self.op(id), "" | "Placeholder" | "PlaceholderWithDefault");
        let is_fed = move |node: NodeId| self.given.contains_key(&Output { node, index: 0 }) && is_stand_in(node);
        let data = inputs.iter().filter(|input| !self.given.contains_key(input)).map(|input| input.node);
        data.chain(control.iter().copied().filter(move |&id| !is_fed(id)))
    }

    pub fn sources_of(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.sources(&self.nodes[id].inputs, &self.nodes[id].control_inputs)
    }

    /// The nodes that `roots` lead to through `expand`, each after those that it pushes.
    pub fn walk(&self, roots: &[NodeId], mut expand: impl FnMut(NodeId, &mut Vec<NodeId>)) -> Result<Vec<NodeId>> {
        let (mut order, mut sources) = (Vec::new(), Vec::new());
        let mut is_placed = FxHashMap::default();
        let mut stack: Vec<_> = roots.iter().rev().map(|&id| (id, false)).collect();
        while let Some((id, is_ready)) = stack.pop() {
            if is_ready {
                is_placed.insert(id, true);
                order.push(id);
            } else if let Some(&is_placed) = is_placed.get(&id) {
                ensure!(is_placed, "node {} depends on itself", self.path(id));
            } else {
                is_placed.insert(id, false);
                stack.push((id, true));
                expand(id, &mut sources);
                stack.extend(sources.drain(..).rev().map(|id| (id, false)));
            }
        }
        Ok(order)
    }
}

impl Importer<'_> {
    /// Imports `roots` and all that they need which `scope` lacks.
    pub(super) fn import_nodes(&mut self, body: &Body, scope: &mut Scope, roots: &[NodeId]) -> Result<()> {
        let order = body.walk(roots, |id, sources| match body.frames.left_by(id) {
            _ if scope.nodes.contains_key(&id) => {}
            Some(frame) => sources.extend(frame.enters.iter().flat_map(|&enter| body.sources_of(enter))),
            None => sources.extend(body.sources_of(id)),
        })?;
        for id in order {
            if scope.nodes.contains_key(&id) {
                continue;
            }
            ensure!(self.program.size() < MAX_NODES, ResourceExhausted, "the run has over {MAX_NODES} nodes");
            let path = body.path(id);
            self.program.set_name(path.clone());
            let place = || format!("node {} ({})", body.nodes[id].def.name, body.nodes[id].def.op);
            match body.frames.left_by(id) {
                Some(frame) => self.import_frame(body, scope, frame).context(place)?,
                None => {
                    let device = &body.nodes[id].def.device;
                    let imported =
                        self.on_device(device, |this| this.import_node(body, scope, id, &path)).context(place)?;
                    scope.insert(id, Imported { stage: self.stages.current, ..imported });
                }
            }
        }
        Ok(())
    }
}
