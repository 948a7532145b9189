//! Adding a `GraphDef` to a graph.
//!
//! Every model passes through here as it starts, so the work is linear, attrs are moved and not copied, and no shape
//! is inferred. Nothing is added until every check has passed.

mod edges;
mod names;
mod types;

use rustc_hash::FxHashMap;
use tenrill_proto::attr_value::Value;
use tenrill_proto::{GraphDef, NodeDef, TensorShapeProto, VersionDef};
use tenrill_tensor::{Result, ResultExt, ensure, error};

use crate::{Graph, Node, NodeId, Output, PartialShape};
use edges::Edges;
use types::Types;

/// Before this version, a placeholder's empty shape meant any shape.
const SCALAR_PLACEHOLDER_VERSION: i32 = 22;

/// Names here are the `GraphDef`'s own, before any prefix. Outputs and ids are of nodes already in the graph.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    pub prefix: String,
    /// Whether a name that is taken gets a number.
    pub uniquify_names: bool,
    pub uniquify_prefix: bool,
    /// The device of nodes that name none.
    pub default_device: String,
    /// Whether nodes may ask to be placed with nodes that are absent.
    pub ignore_colocation: bool,
    /// Whether a name that the `GraphDef` lacks means the node that the graph has.
    pub reads_graph: bool,
    /// Tensors, by node and index, whose readers read another instead.
    pub input_map: Vec<((String, usize), Output)>,
    /// Nodes whose control successors wait for another instead.
    pub control_map: Vec<(String, NodeId)>,
    /// What every imported node waits for.
    pub control_dependencies: Vec<NodeId>,
    pub return_outputs: Vec<(String, usize)>,
    pub return_nodes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct ImportResults {
    pub outputs: Vec<Output>,
    pub nodes: Vec<NodeId>,
    /// The mapped tensors, and without an index the mapped nodes, that the `GraphDef` neither has nor reads.
    pub missing_mappings: Vec<(String, Option<usize>)>,
}

/// The nodes being imported. Until they are sorted, the one at `position` has the id `first + position`.
struct Incoming<'a> {
    defs: &'a [NodeDef],
    first: NodeId,
    positions: FxHashMap<&'a str, usize>,
    /// Where to look for the other names.
    outer: Option<&'a Graph>,
}

impl<'a> Incoming<'a> {
    fn new(defs: &'a [NodeDef], first: NodeId, outer: Option<&'a Graph>) -> Result<Self> {
        let mut positions = FxHashMap::with_capacity_and_hasher(defs.len(), Default::default());
        for (position, def) in defs.iter().enumerate() {
            ensure!(!def.name.is_empty(), "node {position} has no name");
            ensure!(!def.op.is_empty(), "node {} has no op", def.name);
            ensure!(positions.insert(def.name.as_str(), position).is_none(), "two nodes are named {}", def.name);
        }
        Ok(Self { defs, first, positions, outer })
    }

    fn id(&self, name: &str) -> Result<NodeId> {
        let own = self.positions.get(name).map(|position| self.first + position);
        own.or_else(|| self.outer?.find(name)).ok_or_else(|| error!("the GraphDef has no node {name:?}"))
    }

    /// `None` for a node that is already in the graph.
    fn position(&self, id: NodeId) -> Option<usize> {
        id.checked_sub(self.first)
    }
}

impl Graph {
    /// Adds the nodes of `graph_def`, each after its inputs except along a loop's back edge, and its functions.
    pub fn import(&mut self, graph_def: GraphDef, options: &ImportOptions) -> Result<ImportResults> {
        let GraphDef { node: mut defs, versions, library, .. } = graph_def;
        let versions = versions.unwrap_or_default();
        check_version(&versions)?;
        let first = self.nodes().len();
        let incoming = Incoming::new(&defs, first, options.reads_graph.then_some(&*self))?;
        let types = Types::new(self, &incoming)?;
        types.check_options(options)?;
        let edges = Edges::resolve(&incoming, options)?;
        for (position, (def, node)) in defs.iter().zip(&edges.nodes).enumerate() {
            types.check_inputs(position, &node.inputs).context(|| format!("node {}", def.name))?;
        }
        let order = edges.dependency_order(&incoming)?;
        let mut results = edges.results(&incoming, &types, options)?;
        let renaming = names::Renaming::new(self, &incoming, options)?;
        let mut nodes = edges.nodes;
        self.library.extend(library.unwrap_or_default())?;

        let mut sorted_ids = vec![0; order.len()];
        for (rank, &position) in order.iter().enumerate() {
            sorted_ids[position] = first + rank;
        }
        let sort = |id: &mut NodeId| *id = id.checked_sub(first).map_or(*id, |position| sorted_ids[position]);
        self.reserve(order.len());
        for position in order {
            let def = NodeDef { input: Vec::new(), ..std::mem::take(&mut defs[position]) };
            let mut node = Node { def, ..std::mem::take(&mut nodes[position]) };
            node.inputs.iter_mut().map(|input| &mut input.node).chain(&mut node.control_inputs).for_each(sort);
            renaming.apply(&mut node.def);
            if node.def.device.is_empty() {
                node.def.device.clone_from(&options.default_device);
            }
            if versions.producer < SCALAR_PLACEHOLDER_VERSION {
                upgrade_placeholder(&mut node.def);
            }
            let shapes = take_output_shapes(&mut node.def);
            let id = self.push(node);
            self.shapes.declare(id, shapes);
        }
        results.outputs.iter_mut().map(|output| &mut output.node).chain(&mut results.nodes).for_each(sort);
        merge_versions(&mut self.versions, versions);
        Ok(results)
    }
}

fn check_version(versions: &VersionDef) -> Result<()> {
    let (needed, ours) = (versions.min_consumer, Graph::VERSION);
    ensure!(needed <= ours, "the graph needs version {needed} of the format, and this library reads version {ours}");
    ensure!(!versions.bad_consumers.contains(&ours), "the graph refuses version {ours} of the format");
    Ok(())
}

fn merge_versions(versions: &mut VersionDef, imported: VersionDef) {
    versions.producer = versions.producer.min(imported.producer);
    versions.min_consumer = versions.min_consumer.max(imported.min_consumer);
    versions.bad_consumers.extend(imported.bad_consumers);
    versions.bad_consumers.sort_unstable();
    versions.bad_consumers.dedup();
}

fn upgrade_placeholder(def: &mut NodeDef) {
    if def.op == "Placeholder"
        && let Some(Value::Shape(shape)) = def.attr.get_mut("shape").and_then(|attr| attr.value.as_mut())
        && shape.dim.is_empty()
    {
        *shape = PartialShape::UNKNOWN.to_proto();
    }
}

fn take_output_shapes(def: &mut NodeDef) -> Vec<TensorShapeProto> {
    match def.attr.remove("_output_shapes").and_then(|attr| attr.value) {
        Some(Value::List(list)) => list.shape,
        _ => Vec::new(),
    }
}
