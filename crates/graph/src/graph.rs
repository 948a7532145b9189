//! A graph as its author wrote it. Ops need not be known until a run reaches them.

use std::collections::HashMap;

use tenrill_proto::{NodeDef, OpDef, TensorShapeProto, VersionDef};
use tenrill_tensor::{Result, ResultExt, error};

use crate::{Attrs, Library, PortType, Registry};

/// A node's position in its graph or function body.
pub type NodeId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Output {
    pub node: NodeId,
    pub index: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// Its `input` is empty: the two fields below hold the edges.
    pub def: NodeDef,
    pub inputs: Vec<Output>,
    pub control_inputs: Vec<NodeId>,
}

/// Nodes are only ever appended, so what was compiled from a graph stays valid as it grows.
#[derive(Clone)]
pub struct Graph {
    registry: &'static Registry,
    nodes: Vec<Node>,
    by_name: HashMap<String, NodeId>,
    /// The output shapes that imported nodes claim to have.
    declared_shapes: Vec<Vec<TensorShapeProto>>,
    pub library: Library,
    pub versions: VersionDef,
}

impl Graph {
    /// The version of the graph format that new graphs have.
    pub const VERSION: i32 = 2474;

    pub fn new(registry: &'static Registry) -> Self {
        let versions = VersionDef { producer: Self::VERSION, ..Default::default() };
        Self {
            registry,
            nodes: Vec::new(),
            by_name: HashMap::new(),
            declared_shapes: Vec::new(),
            library: Library::default(),
            versions,
        }
    }

    pub fn registry(&self) -> &'static Registry {
        self.registry
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Appends a node. The caller sees to it that, once it is done, every edge names a node of this graph.
    pub fn push(&mut self, node: Node) -> NodeId {
        self.by_name.insert(node.def.name.clone(), self.nodes.len());
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub(crate) fn reserve(&mut self, nodes: usize) {
        self.nodes.reserve(nodes);
        self.by_name.reserve(nodes);
    }

    pub(crate) fn declare_shapes(&mut self, id: NodeId, shapes: Vec<TensorShapeProto>) {
        self.declared_shapes.resize(self.nodes.len(), Vec::new());
        self.declared_shapes[id] = shapes;
    }

    pub(crate) fn declared_shapes(&self, id: NodeId) -> &[TensorShapeProto] {
        self.declared_shapes.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// The tensor named `node` or `node:index`.
    pub fn find_output(&self, name: &str) -> Result<Output> {
        let (node, index) = split_tensor_name(name);
        let node = self.find(node).ok_or_else(|| error!(NotFound, "the graph has no tensor {name:?}"))?;
        Ok(Output { node, index })
    }

    pub fn output_name(&self, output: Output) -> String {
        format!("{}:{}", self.nodes[output.node].def.name, output.index)
    }

    /// The signature of an op, or of a function that is called as one.
    pub fn signature(&self, op: &str) -> Result<&OpDef> {
        if self.library.contains(op) && !self.registry.contains(op) {
            return self.library.signature(op);
        }
        Ok(self.registry.get(op)?.1)
    }

    pub fn attrs<'a>(&'a self, def: &'a NodeDef) -> Result<Attrs<'a>> {
        Ok(Attrs { signature: self.signature(&def.op)?, given: &def.attr })
    }

    pub fn output_type(&self, output: Output) -> Result<PortType> {
        let def = &self.nodes[output.node].def;
        let types = self.attrs(def).and_then(|attrs| attrs.output_types()).context(|| format!("node {}", def.name))?;
        let outside = || error!(OutOfRange, "node {} has {} outputs, so no {}", def.name, types.len(), output.index);
        types.get(output.index).copied().ok_or_else(outside)
    }
}

/// Splits `node:index`. A bare name means output 0.
pub fn split_tensor_name(name: &str) -> (&str, usize) {
    name.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?))).unwrap_or((name, 0))
}
