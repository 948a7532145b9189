//! A graph as its author wrote it. Ops need not be known until a run reaches them.

use rustc_hash::FxHashSet;
use tenrill_proto::{NodeDef, OpDef, VersionDef};
use tenrill_tensor::{Code, Result, ResultExt, bail, ensure, error};

use crate::kinds::Kinds;
use crate::names::{NameIndex, is_valid_name};
use crate::shapes::Shapes;
use crate::view::Views;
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

impl Node {
    /// The nodes that this one reads or waits for.
    pub fn sources(&self) -> impl Iterator<Item = NodeId> {
        self.inputs.iter().map(|input| input.node).chain(self.control_inputs.iter().copied())
    }

    /// The tensors that, if they are fed, must come before the node runs.
    pub fn awaited(&self) -> impl Iterator<Item = Output> {
        self.inputs.iter().copied().chain(self.control_inputs.iter().map(|&node| Output { node, index: 0 }))
    }

    pub(crate) fn drop_repeated_control_inputs(&mut self) {
        if self.control_inputs.len() > 1 {
            let mut seen = FxHashSet::default();
            self.control_inputs.retain(|&id| seen.insert(id));
        }
    }
}

/// A node keeps its id as the graph grows.
#[derive(Clone)]
pub struct Graph {
    registry: &'static Registry,
    pub(crate) nodes: Vec<Node>,
    by_name: NameIndex,
    /// The first node whose name is illegal, or was taken.
    pub(crate) misnamed: Option<NodeId>,
    /// The first node that was changed to read a later one.
    pub(crate) first_rewired: NodeId,
    pub(crate) kinds: Kinds,
    pub(crate) shapes: Shapes,
    pub(crate) views: Views,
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
            by_name: NameIndex::default(),
            misnamed: None,
            first_rewired: NodeId::MAX,
            kinds: Kinds::default(),
            shapes: Shapes::default(),
            views: Views::default(),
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

    pub fn node(&self, id: NodeId) -> Result<&Node> {
        self.nodes.get(id).ok_or_else(|| error!("the graph has {} nodes, so no node {id}", self.nodes.len()))
    }

    /// Appends a node unchecked. The caller sees to it that, once it is done, every edge names a node of this graph.
    #[inline]
    pub fn push(&mut self, node: Node) -> NodeId {
        let id = self.nodes.len();
        self.nodes.push(node);
        if !self.by_name.insert(&self.nodes, id) {
            self.misnamed.get_or_insert(id);
        }
        self.views.publish(id + 1);
        id
    }

    /// Runs `build`, which adds nodes under new names. If it fails, they are removed.
    pub fn atomically<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // Sessions must not take note of nodes that may yet go.
        let (count, was_paused) = (self.nodes.len(), std::mem::replace(&mut self.views.is_paused, true));
        let result = build(self);
        if result.is_err() {
            for (id, node) in (count..).zip(self.nodes.drain(count..)) {
                self.by_name.remove(&node.def.name, id);
                self.shapes.remove(id);
            }
            self.misnamed.take_if(|id| *id >= count);
        }
        self.views.is_paused = was_paused;
        self.views.publish(self.nodes.len());
        result
    }

    /// As in TensorFlow, a bad name is accepted and then fails every run.
    pub(crate) fn check_names(&self) -> Result<()> {
        let Some(name) = self.misnamed.map(|id| &self.nodes[id].def.name) else { return Ok(()) };
        ensure!(is_valid_name(name), "{name:?} is not a valid name for a node");
        bail!("the graph has two nodes named {name}: import with a prefix of its own, or uniquify the names")
    }

    pub(crate) fn reserve(&mut self, nodes: usize) {
        self.nodes.reserve(nodes);
        self.by_name.reserve(nodes);
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.find(&self.nodes, name)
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
        match self.registry.get(op) {
            Err(_) if self.library.contains(op) => self.library.signature(op),
            found => Ok(found?.1),
        }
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

    /// Checks that a tensor exists. An unknown op may have any outputs.
    pub fn check_output(&self, output: Output) -> Result<()> {
        self.node(output.node)?;
        match self.output_type(output) {
            Err(error) if error.code() != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

impl Drop for Graph {
    /// Freed newest first, the nodes' pages stay with glibc's allocator, and the next graph need not fault them in.
    fn drop(&mut self) {
        while self.nodes.pop().is_some() {}
    }
}

/// Splits `node:index`. A bare name means output 0.
pub fn split_tensor_name(name: &str) -> (&str, usize) {
    name.rsplit_once(':').and_then(|(node, index)| Some((node, index.parse().ok()?))).unwrap_or((name, 0))
}
