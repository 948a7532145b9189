//! The edges that leave each node, gathered when C first asks.

use tenrill_graph::{Graph, NodeId};

#[derive(Clone, Copy)]
pub struct Edge {
    /// `None` for a control edge.
    pub output: Option<usize>,
    pub consumer: NodeId,
    pub input: usize,
}

#[derive(Default)]
pub struct Consumers {
    edges: Vec<Vec<Edge>>,
    /// The edges into the nodes before this one are there.
    gathered: NodeId,
}

impl Consumers {
    pub fn of(&mut self, graph: &Graph, id: NodeId) -> &[Edge] {
        (self.gathered..graph.nodes().len()).for_each(|consumer| self.gather(graph, consumer));
        self.gathered = graph.nodes().len();
        &self.edges[id]
    }

    /// Takes note of a change to the edges into a node.
    pub fn update(&mut self, graph: &Graph, consumer: NodeId, old_sources: &[NodeId]) {
        if consumer < self.gathered {
            old_sources.iter().for_each(|&source| self.edges[source].retain(|edge| edge.consumer != consumer));
            self.gather(graph, consumer);
        }
    }

    fn gather(&mut self, graph: &Graph, consumer: NodeId) {
        self.edges.resize(graph.nodes().len(), Vec::new());
        let node = &graph.nodes()[consumer];
        for (input, source) in node.sources().enumerate() {
            let output = node.inputs.get(input).map(|input| input.index);
            self.edges[source].push(Edge { output, consumer, input });
        }
    }
}
