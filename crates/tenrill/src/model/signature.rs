//! The named inputs and outputs through which a model is called.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use tenrill_graph::{Graph, Node, NodeId, Output, PartialShape};
use tenrill_proto::{SignatureDef, TensorInfo};
use tenrill_runtime::saved_model::{MetaGraph, tensor_names};
use tenrill_tensor::{Code, DType, Result, Tensor, ensure, error};

use super::{Few, listed};

/// The name of the signature that is used when none is chosen.
pub(crate) const DEFAULT_NAME: &str = "serving_default";

#[derive(Clone, Debug)]
pub struct Signature {
    pub name: String,
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
}

#[derive(Clone, Debug)]
pub struct TensorSpec {
    pub name: String,
    /// Its name in the graph, such as `dense/BiasAdd:0`.
    pub tensor: String,
    /// Unknown only for the output of an op that is not supported.
    pub dtype: Option<DType>,
    /// What the model declares; `None` is an unknown rank or size. Inputs are not held to it, since it can be wrong.
    pub shape: Option<Vec<Option<usize>>>,
    /// Whether an input may be left out.
    pub is_optional: bool,
    pub(crate) default: Option<Tensor>,
}

impl Signature {
    /// The input with this name, or with this tensor name.
    pub fn input(&self, name: &str) -> Result<&TensorSpec> {
        let by_name = self.inputs.iter().find(|input| input.name == name);
        by_name.or_else(|| self.inputs.iter().find(|input| input.tensor == name)).ok_or_else(|| {
            error!("there is no input {name:?}; the inputs are {}", listed(self.inputs.iter().map(|input| &input.name)))
        })
    }

    pub fn output(&self, name: &str) -> Result<&TensorSpec> {
        self.output_index(name).map(|index| &self.outputs[index])
    }

    pub(super) fn output_index(&self, name: &str) -> Result<usize> {
        self.outputs.iter().position(|output| output.name == name).ok_or_else(|| {
            let names = listed(self.outputs.iter().map(|output| &output.name));
            error!("there is no output {name:?}; the outputs are {names}")
        })
    }

    /// The input for each name and dtype that is given.
    pub(super) fn match_inputs<'a>(&self, given: impl Iterator<Item = (&'a str, DType)>) -> Result<Few<&TensorSpec>> {
        let mut specs = Few::<&TensorSpec>::new();
        for (name, dtype) in given {
            let spec = self.input(name)?;
            ensure!(!specs.iter().any(|given| given.name == spec.name), "input {name} is given twice");
            ensure!(spec.dtype.is_none_or(|declared| declared == dtype), "input {name} is {spec}, not {dtype}");
            specs.push(spec);
        }
        Ok(specs)
    }

    /// The inputs that are left out and have a default.
    pub(super) fn defaults_beside(&self, given: &[&TensorSpec]) -> Few<(&TensorSpec, &Tensor)> {
        let with_defaults = self.inputs.iter().filter_map(|spec| Some((spec, spec.default.as_ref()?)));
        with_defaults.filter(|(spec, _)| !given.iter().any(|given| given.name == spec.name)).collect()
    }

    /// A model without signatures gets one, from its placeholders to the tensors that nothing reads.
    pub(crate) fn all_of(meta_graph: &MetaGraph) -> Result<Vec<Self>> {
        let (graph, declared) = (meta_graph.graph.read(), meta_graph.signatures());
        if declared.is_empty() {
            return Ok(vec![Self::between(&graph, &[], &leaves(&graph, &meta_graph.start_nodes()?))?]);
        }
        declared.into_iter().map(|(name, def)| Self::from_def(&graph, name, def)).collect()
    }

    fn from_def(graph: &Graph, name: &str, def: &SignatureDef) -> Result<Self> {
        let specs = |infos: &BTreeMap<String, TensorInfo>| {
            infos.iter().flat_map(|(name, info)| TensorSpec::from_info(graph, name, info)).collect::<Vec<_>>()
        };
        let mut inputs = specs(&def.inputs);
        for input in &mut inputs {
            input.default = def.defaults.get(&input.name).map(|value| value.to_tensor()).transpose()?;
            input.is_optional |= input.default.is_some();
        }
        Ok(Self { name: name.into(), inputs, outputs: specs(&def.outputs) })
    }

    /// Its inputs are the given ones, and then the other placeholders that the outputs need.
    pub(crate) fn between(graph: &Graph, inputs: &[&str], outputs: &[impl AsRef<str>]) -> Result<Self> {
        let find = |name: &str| find_tensor(graph, name).map(|tensor| (name.to_owned(), tensor));
        let mut inputs = inputs.iter().map(|name| find(name)).collect::<Result<Vec<_>>>()?;
        let outputs = outputs.iter().map(|name| find(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let fed: Vec<_> = inputs.iter().map(|input| input.1).collect();
        for node in graph.needed_nodes(outputs.iter().map(|output| output.1.node), &fed) {
            if graph.nodes()[node].def.op.starts_with("Placeholder") {
                inputs.push((graph.nodes()[node].def.name.clone(), Output { node, index: 0 }));
            }
        }
        let spec = |(name, tensor)| TensorSpec::new(graph, name, graph.output_name(tensor), &graph.shape(tensor));
        let inputs = inputs.into_iter().map(&spec).collect();
        Ok(Self { name: DEFAULT_NAME.into(), inputs, outputs: outputs.into_iter().map(spec).collect() })
    }

    /// The nodes that a run needs when it is given these inputs.
    pub(crate) fn needed_nodes<'a>(&self, graph: &Graph, given: impl Iterator<Item = &'a TensorSpec>) -> Vec<NodeId> {
        let find = |spec: &TensorSpec| graph.find_output(&spec.tensor).ok();
        let fed: Vec<_> = given.filter_map(find).collect();
        graph.needed_nodes(
            self.outputs.iter().filter_map(find).filter(|output| !fed.contains(output)).map(|output| output.node),
            &fed,
        )
    }
}

/// A wrong name gets the graph's placeholders and leaves.
pub(crate) fn find_tensor(graph: &Graph, name: &str) -> Result<Output> {
    graph.find_output(name).map_err(|error| {
        let defs = graph.nodes().iter().map(|node| &node.def);
        let inputs = listed(defs.filter(|def| def.op.starts_with("Placeholder")).map(|def| &def.name));
        error!(NotFound, "{error}; its placeholders are {inputs}, and it ends in {}", listed(&leaves(graph, &[])))
    })
}

/// The nodes that nothing reads, and whose values come from placeholders other than those that `start_nodes` need.
fn leaves(graph: &Graph, start_nodes: &[NodeId]) -> Vec<String> {
    let (nodes, for_loading) = (graph.nodes(), graph.needed_nodes(start_nodes.iter().copied(), &[]));
    let mut readers = vec![Vec::new(); nodes.len()];
    for (id, node) in nodes.iter().enumerate() {
        node.inputs
            .iter()
            .map(|input| &input.node)
            .chain(&node.control_inputs)
            .for_each(|&from| readers[from].push(id));
    }
    let is_input = |id: &NodeId| is_required_placeholder(&nodes[*id]) && for_loading.binary_search(id).is_err();
    let mut pending: Vec<_> = (0..nodes.len()).filter(is_input).flat_map(|id| &readers[id]).collect();
    let mut is_derived = vec![false; nodes.len()];
    while let Some(&id) = pending.pop() {
        if !std::mem::replace(&mut is_derived[id], true) {
            pending.extend(&readers[id]);
        }
    }
    let gives_value = |node: NodeId| match graph.output_type(Output { node, index: 0 }) {
        Ok(port) => !port.is_ref && port.dtype != DType::Resource,
        Err(error) => error.code() == Code::NotFound,
    };
    let is_leaf = |&id: &NodeId| is_derived[id] && readers[id].is_empty() && gives_value(id);
    (0..nodes.len()).filter(is_leaf).map(|id| nodes[id].def.name.clone()).collect()
}

pub(crate) fn is_required_placeholder(node: &Node) -> bool {
    matches!(node.def.op.as_str(), "Placeholder" | "PlaceholderV2")
}

impl TensorSpec {
    fn new(graph: &Graph, name: String, tensor: String, shape: &PartialShape) -> Self {
        let output = graph.find_output(&tensor).ok();
        let dtype = output.and_then(|output| graph.output_type(output).ok()).map(|port| port.dtype);
        let is_optional = output.is_some_and(|output| graph.nodes()[output.node].def.op == "PlaceholderWithDefault");
        let shape = shape.dims().map(|dims| dims.iter().map(|dim| dim.size()).collect());
        Self { name, tensor, dtype, shape, is_optional, default: None }
    }

    fn from_info(graph: &Graph, name: &str, info: &TensorInfo) -> Vec<Self> {
        let spec = |(suffix, tensor): (String, &str)| {
            let shape = match info.tensor_shape.as_ref().filter(|_| suffix.is_empty()) {
                Some(declared) => PartialShape::from_proto(declared).ok(),
                None => graph.find_output(tensor).ok().map(|output| graph.shape(output)),
            };
            let spec = Self::new(graph, format!("{name}{suffix}"), tensor.into(), &shape.unwrap_or_default());
            Self { dtype: spec.dtype.or(tenrill_proto::dtype(info.dtype).ok()), ..spec }
        };
        tensor_names(info).into_iter().map(spec).collect()
    }

    /// Whether a tensor of this shape fits the declared one.
    pub(crate) fn admits(&self, shape: &[usize]) -> bool {
        self.shape.as_ref().is_none_or(|dims| {
            dims.len() == shape.len() && dims.iter().zip(shape).all(|(dim, size)| dim.is_none_or(|dim| dim == *size))
        })
    }
}

/// The dtype and shape, such as `float32[?, 28, 28]`, or `int64[...]` for an unknown rank.
impl Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let size = |dim: &Option<usize>| dim.map_or("?".into(), |size| size.to_string());
        let sizes =
            self.shape.as_ref().map_or("...".into(), |dims| dims.iter().map(size).collect::<Vec<_>>().join(", "));
        write!(f, "{}[{sizes}]", self.dtype.map_or("unknown", DType::name))
    }
}
