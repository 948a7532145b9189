//! Turning part of a graph into a function.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};

use rustc_hash::{FxHashMap, FxHashSet};
use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::function_def::ArgAttrs;
use tenrill_proto::op_def::{ArgDef, AttrDef};
use tenrill_proto::{AttrValue, FunctionDef, Message, NodeDef, OpDef};
use tenrill_tensor::{DType, Result, ResultExt, ensure, error};

use crate::{Graph, NodeId, Output};

/// What [`Graph::to_function`] makes a function of.
#[derive(Clone, Copy, Default)]
pub struct FunctionSpec<'a> {
    pub name: &'a str,
    /// Whether the name gets a hash of the definition.
    pub append_hash: bool,
    pub description: &'a str,
    /// `None` means every node but those of the inputs.
    pub body: Option<&'a [NodeId]>,
    pub inputs: &'a [Output],
    pub outputs: &'a [Output],
    /// Empty, or one for each output.
    pub output_names: &'a [&'a str],
    /// The nodes that run whether or not an output needs them.
    pub control_outputs: &'a [NodeId],
    /// Empty, or one for each control output.
    pub control_output_names: &'a [&'a str],
}

impl Graph {
    pub fn to_function(&self, spec: &FunctionSpec) -> Result<FunctionDef> {
        let mut writer = Writer {
            graph: self,
            signature: OpDef { description: spec.description.into(), ..Default::default() },
            function: FunctionDef::default(),
            names: Names::default(),
            parameters: FxHashMap::default(),
            body: FxHashMap::default(),
        };
        writer.write(spec).context(|| format!("function {}", spec.name))?;
        let mut function = FunctionDef { signature: Some(writer.signature), ..writer.function };
        let suffix = if spec.append_hash { hash_suffix(&function) } else { String::new() };
        function.signature.get_or_insert_default().name = format!("{}{suffix}", spec.name);
        Ok(function)
    }
}

struct Writer<'a> {
    graph: &'a Graph,
    signature: OpDef,
    function: FunctionDef,
    names: Names,
    /// What the inputs and the body's nodes are named in the function.
    parameters: FxHashMap<Output, String>,
    body: FxHashMap<NodeId, String>,
}

impl Writer<'_> {
    /// Outputs get the first choice of names, then inputs, then nodes.
    fn write(&mut self, spec: &FunctionSpec) -> Result<()> {
        for (index, &output) in spec.outputs.iter().enumerate() {
            let argument = self.argument(output, spec.output_names.get(index).copied());
            self.signature.output_arg.push(argument.context(|| format!("output {index}"))?);
        }
        for (index, &input) in spec.inputs.iter().enumerate() {
            self.add_parameter(index as u32, input).context(|| format!("input {index}"))?;
        }
        let mut body = spec.body.map_or_else(|| self.all_but_inputs(spec.inputs), |body| Ok(body.to_vec()))?;
        let mut listed = FxHashSet::default();
        body.retain(|&id| listed.insert(id));
        for &id in &body {
            self.body.insert(id, self.names.claim(&self.graph.node(id)?.def.name));
        }
        let input_nodes: FxHashMap<_, _> = spec.inputs.iter().map(|&input| (input.node, input)).collect();
        for &id in &body {
            self.add_node(id, &input_nodes).context(|| format!("node {}", self.graph.nodes()[id].def.name))?;
        }
        for (&output, argument) in spec.outputs.iter().zip(&self.signature.output_arg) {
            self.function.ret.insert(argument.name.clone(), self.reference(output)?);
        }
        self.add_control_outputs(spec)
    }

    fn argument(&mut self, tensor: Output, name: Option<&str>) -> Result<ArgDef> {
        let (node, port) = (self.graph.node(tensor.node)?, self.graph.output_type(tensor)?);
        ensure!(!port.is_ref, "{} is a reference variable", self.graph.output_name(tensor));
        let claimed = self.names.claim(&name.map_or_else(|| argument_name(&node.def.name), String::from));
        ensure!(name.is_none_or(|name| name == claimed), "two outputs are named {}", name.unwrap_or_default());
        Ok(ArgDef { name: claimed, r#type: port.dtype.code(), ..Default::default() })
    }

    fn add_parameter(&mut self, index: u32, input: Output) -> Result<()> {
        let argument = self.argument(input, None)?;
        let is_new = self.parameters.insert(input, argument.name.clone()).is_none();
        ensure!(is_new, "{} is listed twice", self.graph.output_name(input));

        let mut attrs = self.graph.to_node_def(input.node).attr;
        let shape = attrs.remove("shape").and_then(|attr| attr.value);
        attrs.retain(|name, _| name.starts_with('_'));
        if let Some(Value::Shape(shape)) = shape.filter(|_| argument.r#type != DType::Resource.code()) {
            let shapes = Value::List(ListValue { shape: vec![shape], ..Default::default() }.into());
            attrs.entry("_output_shapes".into()).or_insert(AttrValue { value: Some(shapes) });
        }
        if let Some(AttrValue { value: Some(Value::I(id)) }) = attrs.get("_resource_arg_unique_id") {
            self.function.resource_arg_unique_id.extend(u32::try_from(*id).map(|id| (index, id)));
        }
        if !attrs.is_empty() {
            self.function.arg_attr.insert(index, ArgAttrs { attr: attrs });
        }
        self.signature.input_arg.push(argument);
        Ok(())
    }

    fn all_but_inputs(&self, inputs: &[Output]) -> Result<Vec<NodeId>> {
        let mut is_input = vec![false; self.graph.nodes().len()];
        for input in inputs {
            let def = &self.graph.nodes()[input.node].def;
            let count = self.graph.attrs(def)?.output_types()?.len();
            ensure!(count == 1, "the input node {} has {count} outputs, so the body's nodes must be listed", def.name);
            is_input[input.node] = true;
        }
        Ok((0..is_input.len()).filter(|&id| !is_input[id]).collect())
    }

    /// `parameter`, or `node:output:index`.
    fn reference(&self, tensor: Output) -> Result<String> {
        if let Some(parameter) = self.parameters.get(&tensor) {
            return Ok(parameter.clone());
        }
        let outside = || error!("{} is neither an input nor in the body", self.graph.output_name(tensor));
        let node = self.body.get(&tensor.node).ok_or_else(outside)?;
        let (attrs, mut index) = (self.graph.attrs(&self.graph.nodes()[tensor.node].def)?, tensor.index);
        for argument in &attrs.signature.output_arg {
            match index.checked_sub(attrs.argument_len(argument)?) {
                Some(later) => index = later,
                None => return Ok(format!("{node}:{}:{index}", argument.name)),
            }
        }
        Err(outside())
    }

    fn add_node(&mut self, id: NodeId, input_nodes: &FxHashMap<NodeId, Output>) -> Result<()> {
        let (graph, node) = (self.graph, &self.graph.nodes()[id]);
        let mut input = node.inputs.iter().map(|&input| self.reference(input)).collect::<Result<Vec<_>>>()?;
        let mut sources = node.control_inputs.clone();
        sources.sort_by_key(|&source| &graph.nodes()[source].def.name);
        for source in sources {
            let name = self.body.get(&source).or_else(|| self.parameters.get(input_nodes.get(&source)?));
            let outside = || error!("it waits for {}, which is not in the function", graph.nodes()[source].def.name);
            input.push(format!("^{}", name.ok_or_else(outside)?));
        }

        let declared = graph.signature(&node.def.op)?;
        self.signature.is_stateful |= declared.is_stateful;
        for (name, attr) in &node.def.attr {
            if let Some(Value::Placeholder(parameter)) = &attr.value
                && !self.signature.attr.iter().any(|known| known.name == *parameter)
            {
                let declared = declared.attr.iter().find(|declared| declared.name == *name);
                let kind = &declared.ok_or_else(|| error!("its op has no attr {name} for a placeholder"))?.r#type;
                self.signature.attr.push(AttrDef {
                    name: parameter.clone(),
                    r#type: kind.clone(),
                    ..Default::default()
                });
            }
        }
        self.function.node_def.push(NodeDef { name: self.body[&id].clone(), input, ..graph.to_node_def(id) });
        Ok(())
    }

    fn add_control_outputs(&mut self, spec: &FunctionSpec) -> Result<()> {
        let mut names = BTreeSet::new();
        for (index, &id) in spec.control_outputs.iter().enumerate() {
            let own_name = &self.graph.node(id)?.def.name;
            let node = self.body.get(&id).ok_or_else(|| error!("the control output {own_name} is not in the body"))?;
            let name = spec.control_output_names.get(index).map_or(node.as_str(), |name| name);
            ensure!(names.insert(name.to_owned()), "two control outputs are named {name}");
            self.function.control_ret.insert(name.into(), node.clone());
        }
        self.signature.control_output = names.into_iter().collect();
        Ok(())
    }
}

/// The names that are taken, each with the next number to try after it.
#[derive(Default)]
struct Names(FxHashMap<String, usize>);

impl Names {
    fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.0.contains_key(&name) {
            let number = self.0.get_mut(wanted).expect("the first name that was tried is taken");
            name = format!("{wanted}_{number}");
            *number += 1;
        }
        self.0.insert(name.clone(), 0);
        name
    }
}

/// A node's name in the form `[a-z][a-z0-9_]*`.
fn argument_name(node: &str) -> String {
    let letters = node.bytes().skip_while(|byte| !byte.is_ascii_alphabetic());
    let name: String =
        letters.map(|byte| if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase().into() } else { '_' }).collect();
    if name.is_empty() { "unknown".into() } else { name }
}

/// `_` and eleven letters or digits, which hold 64 bits.
fn hash_suffix(function: &FunctionDef) -> String {
    const DIGITS: &[u8; 62] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    let mut hasher = DefaultHasher::new();
    hasher.write(&function.encode_to_vec());
    let digits = (0..11).map(|place| DIGITS[(hasher.finish() / 62u64.pow(place) % 62) as usize].into());
    std::iter::once('_').chain(digits).collect()
}
