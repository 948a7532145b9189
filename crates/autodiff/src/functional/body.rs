//! A function's body as a graph of its own, with the shapes of one call.

use rustc_hash::{FxHashMap, FxHashSet};
use tenrill_graph::array::{Attr, Trace, current_builder};
use tenrill_graph::{AttrMap, Function, FunctionBody, FunctionSpec, Graph, Library, Node, NodeId, Output, Registry};
use tenrill_proto::handle_data::ShapeAndType;
use tenrill_proto::{HandleData, NameAttrList, NodeDef};
use tenrill_tensor::{DType, Result, ensure, error};

use super::Parameter;
use crate::graph::merge_twins;
use crate::rules;

/// How deep in calls and loops a handle is followed.
const MAX_DEPTH: usize = 16;

pub struct Body {
    /// Its first nodes are placeholders, one for each parameter.
    pub graph: Graph,
    pub parameters: Vec<Output>,
    pub results: Vec<Output>,
    effects: Vec<NodeId>,
}

/// A part of some nodes.
pub struct Cut<'a> {
    pub nodes: &'a [Node],
    /// The parameter that each of these tensors is. A control edge from one of their nodes is dropped.
    pub given: &'a FxHashMap<Output, usize>,
    pub results: &'a [Output],
    /// What runs whether or not a result needs it.
    pub effects: &'a [NodeId],
}

impl Body {
    /// A function of the current builder.
    pub fn load(function: &NameAttrList, parameters: &[Parameter]) -> Result<Self> {
        let builder = current_builder()?;
        let mut graph = Graph::new(builder.registry());
        graph.library = builder.functions();
        let body = FunctionBody::new(&graph, function)?;
        let (expected, count) = (body.parameters.len(), parameters.len());
        ensure!(expected == count, "function {} takes {expected} arguments, but got {count}", function.name);

        let nodes = &merge_twins(&graph, &body.nodes, None);
        let is_stateful = |&id: &NodeId| graph.signature(&nodes[id].def.op).is_ok_and(|op| op.is_stateful);
        let given = &body.parameters.iter().copied().zip(0..).collect();
        // A stateful node runs anyway, and is no control result, since it may be in a frame.
        let (results, effects) = (&body.results, &body.control_results);
        let roots = &effects.iter().copied().chain((0..nodes.len()).filter(is_stateful)).collect::<Vec<_>>();
        let cut = Cut { nodes, given, results, effects };
        Self::copy_with(graph.registry(), graph.library.clone(), &cut, roots, parameters)
    }

    pub fn copy(registry: &'static Registry, library: Library, cut: &Cut, parameters: &[Parameter]) -> Result<Self> {
        Self::copy_with(registry, library, cut, cut.effects, parameters)
    }

    fn copy_with(
        registry: &'static Registry,
        library: Library,
        &Cut { nodes, given, results, effects }: &Cut,
        roots: &[NodeId],
        parameters: &[Parameter],
    ) -> Result<Self> {
        let outside: FxHashSet<_> = given.keys().map(|tensor| tensor.node).collect();
        let mut pending: Vec<_> = results.iter().map(|result| result.node).chain(roots.iter().copied()).collect();
        let mut inside = std::collections::BTreeSet::new();
        while let Some(id) = pending.pop() {
            if !outside.contains(&id) && inside.insert(id) {
                pending.extend(nodes[id].sources());
            }
        }
        let ids: FxHashMap<_, _> = inside.iter().copied().zip(parameters.len()..).collect();
        let tensor = |tensor: &Output| match (given.get(tensor), ids.get(&tensor.node)) {
            (Some(&node), _) => Ok(Output { node, index: 0 }),
            (_, Some(&node)) => Ok(Output { node, ..*tensor }),
            _ => {
                Err(error!(Unimplemented, "output {} of {} is out of reach", tensor.index, nodes[tensor.node].def.name))
            }
        };
        let kept = |sources: &[NodeId]| sources.iter().filter_map(|id| ids.get(id).copied()).collect::<Vec<_>>();

        let mut graph = Graph::new(registry);
        graph.library = library;
        let mut stem = String::from("argument_");
        while inside.iter().any(|&id| nodes[id].def.name.starts_with(&stem)) {
            stem.push('_');
        }
        for (index, (dtype, fact)) in parameters.iter().enumerate() {
            let attrs = [("dtype", Attr::from(*dtype)), ("shape", fact.shape.clone().into())];
            let attr: AttrMap = attrs.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
            let def = NodeDef { name: format!("{stem}{index}"), op: "Placeholder".into(), attr, ..Default::default() };
            let node = graph.push(Node { def, ..Default::default() });
            if fact.held().dims().is_some() {
                let held = ShapeAndType { shape: Some(fact.held().to_proto()), ..Default::default() };
                let data = HandleData { is_set: true, shape_and_type: vec![held] };
                graph.set_handle_data(Output { node, index: 0 }, data)?;
            }
        }
        for &id in &inside {
            let inputs = nodes[id].inputs.iter().map(tensor).collect::<Result<_>>()?;
            graph.push(Node { def: nodes[id].def.clone(), inputs, control_inputs: kept(&nodes[id].control_inputs) });
        }
        let mut effects = kept(effects);
        effects.sort_unstable();
        effects.dedup();
        let parameters = (0..parameters.len()).map(|node| Output { node, index: 0 }).collect();
        Ok(Self { graph, parameters, results: results.iter().map(tensor).collect::<Result<_>>()?, effects })
    }

    pub fn dtype(&self, tensor: Output) -> Result<DType> {
        Ok(self.graph.output_type(tensor)?.dtype)
    }

    /// The parameter that a tensor is, if it was only handed on.
    pub fn parameter_behind(&self, tensor: Output) -> Option<usize> {
        // Only a handle is worth a look into other functions.
        let depth = if self.dtype(tensor) == Ok(DType::Resource) { MAX_DEPTH } else { 0 };
        Some(origin(&self.graph, self.graph.nodes(), tensor, depth).node).filter(|&id| id < self.parameters.len())
    }

    /// The body as a function again, with `more` after its results.
    pub fn into_trace(self, name: &str, more: &[Output]) -> Result<Trace> {
        let outputs = &[&self.results, more].concat();
        let dtypes = outputs.iter().map(|&output| self.dtype(output)).collect::<Result<_>>()?;
        let shapes = outputs.iter().map(|&output| self.graph.shape(output)).collect();
        let mut graph = Graph::new(self.graph.registry());
        let nodes = merge_twins(&self.graph, self.graph.nodes(), None).into_owned();
        nodes.into_iter().for_each(|node| _ = graph.push(node));
        graph.library = self.graph.library.clone();

        let (inputs, control_outputs) = (&self.parameters, &self.effects);
        let spec = FunctionSpec { name, append_hash: true, inputs, outputs, control_outputs, ..Default::default() };
        let function = Function::new(&graph.to_function(&spec)?);
        graph.library.add(&function, None)?;
        let library = graph.library.needed_by(function.name())?;
        Ok(Trace { function, library, captures: Vec::new(), dtypes, shapes })
    }
}

fn origin(graph: &Graph, nodes: &[Node], mut tensor: Output, depth: usize) -> Output {
    // The count ends a cycle.
    for _ in nodes {
        let Node { def, inputs, .. } = &nodes[tensor.node];
        let passed_by = |attr| {
            let body = FunctionBody::new(graph, &graph.attrs(def).ok()?.get(attr).ok()?).ok()?;
            let source = origin(graph, &body.nodes, *body.results.get(tensor.index)?, depth - 1);
            body.parameters.iter().position(|&parameter| parameter == source)
        };
        let input = match def.op.as_str() {
            _ if rules::registered(&def.op, &def.attr).is_some() => None,
            "Identity" | "IdentityN" => Some(tensor.index),
            "While" | "StatelessWhile" if depth > 0 => passed_by("body").filter(|&index| index == tensor.index),
            "PartitionedCall" | "StatefulPartitionedCall" if depth > 0 => passed_by("f"),
            _ => None,
        };
        let Some(&input) = input.and_then(|index| inputs.get(index)) else { break };
        tensor = input;
    }
    tensor
}
