//! What depends on what.

use rustc_hash::FxHashSet;
use tenrill_graph::{Graph, Node, NodeId, Output};

use super::twin::Twins;
use crate::rules::stops_gradients;
use crate::walk::Carriers;

/// For each node, whether one of `roots` is it or needs it.
pub fn ancestors(nodes: &[Node], roots: impl IntoIterator<Item = NodeId>, with_control: bool) -> Vec<bool> {
    let (mut is_needed, mut pending): (_, Vec<_>) = (vec![false; nodes.len()], roots.into_iter().collect());
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut is_needed[id], true) {
            pending.extend(nodes[id].inputs.iter().map(|input| input.node));
            pending.extend(nodes[id].control_inputs.iter().filter(|_| with_control));
        }
    }
    is_needed
}

/// Where in a graph the gradients of some sources can come from.
pub struct Varying {
    sources: FxHashSet<Output>,
    carriers: Carriers,
    reached: Vec<bool>,
}

impl Varying {
    pub fn new(graph: &Graph, sources: &[Output]) -> Self {
        Self::through(graph, &Twins::default(), sources)
    }

    pub(super) fn through(graph: &Graph, twins: &Twins, sources: &[Output]) -> Self {
        let nodes = graph.nodes();
        let mut readers = vec![Vec::new(); nodes.len()];
        for (id, node) in nodes.iter().enumerate() {
            if !stops_gradients(graph.registry(), &node.def.op, &node.def.attr) {
                let inputs = node.inputs.iter().map(|&input| twins.latest(input));
                inputs.for_each(|input| readers[input.node].push((id, input)));
            }
        }
        let carriers = Carriers::of(sources.iter().filter_map(|&x| Some(graph.output_type(x).ok()?.dtype)));
        let sources: FxHashSet<_> = sources.iter().map(|&source| twins.latest(source)).collect();
        let mut pending: Vec<_> = sources.iter().map(|source| source.node).collect();
        let mut varying = Self { sources, carriers, reached: vec![false; nodes.len()] };
        while let Some(id) = pending.pop() {
            for &(reader, input) in &readers[id] {
                if !varying.reached[reader] && varying.contains(graph, input) {
                    varying.reached[reader] = true;
                    pending.push(reader);
                }
            }
        }
        varying
    }

    /// Whether a node reads something that varies. A node that was added since stands for one that does.
    pub fn reaches(&self, id: NodeId) -> bool {
        self.reached.get(id) != Some(&false)
    }

    pub fn contains(&self, graph: &Graph, tensor: Output) -> bool {
        let carries = || graph.output_type(tensor).map_or(true, |port| self.carriers.contains(port.dtype));
        self.sources.contains(&tensor) || (self.reaches(tensor.node) && carries())
    }
}
