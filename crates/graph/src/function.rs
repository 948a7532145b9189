//! The body of a function, as one call sees it.

use std::collections::HashMap;

use tenrill_proto::attr_value::Value;
use tenrill_proto::{FunctionDef, NameAttrList, NodeDef};
use tenrill_tensor::{Result, ResultExt, error};

use crate::{AttrMap, Attrs, Graph, Node, NodeId, Output};

/// A function with its attrs filled in and its edges resolved.
pub struct FunctionBody {
    /// One node for each parameter, which has an output for each tensor in it, and then the function's own.
    pub nodes: Vec<Node>,
    pub parameters: Vec<Output>,
    pub results: Vec<Output>,
    /// The nodes that run whether or not a result needs them.
    pub control_results: Vec<NodeId>,
}

impl FunctionBody {
    pub fn new(graph: &Graph, function: &NameAttrList) -> Result<Self> {
        let definition = graph.library.definition(&function.name)?;
        Self::instantiate(graph, definition, &function.attr).context(|| format!("function {}", function.name))
    }

    fn instantiate(graph: &Graph, mut definition: FunctionDef, given: &AttrMap) -> Result<Self> {
        let signature = definition.signature.unwrap_or_default();
        let attrs = Attrs { signature: &signature, given };
        for node in &mut definition.node_def {
            fill_placeholders(&mut node.attr, attrs)?;
        }
        let mut scope = Scope { graph, attrs, body: &definition.node_def, by_name: HashMap::new() };
        let parameter_names = signature.input_arg.iter().map(|argument| &argument.name);
        let node_names = scope.body.iter().map(|node| &node.name);
        for (id, name) in signature.input_arg.iter().map(|argument| &argument.name).chain(node_names).enumerate() {
            // A node may share a parameter's name: a bare name then means the parameter.
            scope.by_name.entry(name).or_default().push(id);
        }

        let mut parameters = Vec::new();
        for name in parameter_names.clone() {
            scope.resolve(name, &mut parameters)?;
        }
        let mut results = Vec::new();
        for name in signature.output_arg.iter().map(|argument| &argument.name) {
            scope.resolve(definition.ret.get(name).ok_or_else(|| error!("result {name} is not set"))?, &mut results)?;
        }
        let control_results = definition.control_ret.values().map(|name| scope.node(name)).collect::<Result<_>>()?;
        let edges: Vec<_> = scope.body.iter().map(|node| scope.edges(node)).collect::<Result<_>>()?;

        let parameter =
            |name: &String| Node { def: NodeDef { name: name.clone(), ..Default::default() }, ..Default::default() };
        let body = definition.node_def.into_iter().zip(edges).map(|(def, (inputs, control_inputs))| Node {
            def: NodeDef { input: Vec::new(), ..def },
            inputs,
            control_inputs,
        });
        Ok(Self { nodes: parameter_names.map(parameter).chain(body).collect(), parameters, results, control_results })
    }
}

fn fill_placeholders(attrs: &mut AttrMap, arguments: Attrs) -> Result<()> {
    for attr in attrs.values_mut() {
        match &mut attr.value {
            Some(Value::Placeholder(name)) => {
                *attr = arguments.value(name).ok_or_else(|| error!("attr {name} is missing"))?.clone();
            }
            Some(Value::Func(function)) => fill_placeholders(&mut function.attr, arguments)?,
            Some(Value::List(list)) => {
                list.func.iter_mut().try_for_each(|function| fill_placeholders(&mut function.attr, arguments))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// The names in a function body.
struct Scope<'a> {
    graph: &'a Graph,
    attrs: Attrs<'a>,
    body: &'a [NodeDef],
    by_name: HashMap<&'a str, smallvec::SmallVec<[NodeId; 2]>>,
}

impl Scope<'_> {
    fn candidates(&self, name: &str) -> Result<&[NodeId]> {
        Ok(self.by_name.get(name).ok_or_else(|| error!("there is no node {name:?}"))?)
    }

    fn node(&self, name: &str) -> Result<NodeId> {
        self.candidates(name).map(|ids| ids[ids.len() - 1])
    }

    fn edges(&self, node: &NodeDef) -> Result<(Vec<Output>, Vec<NodeId>)> {
        let (mut inputs, mut control_inputs) = (Vec::new(), Vec::new());
        for input in &node.input {
            match input.strip_prefix('^') {
                Some(name) => control_inputs.push(self.node(name)?),
                None => self.resolve(input, &mut inputs)?,
            }
        }
        Ok((inputs, control_inputs))
    }

    /// Appends the tensors that `parameter`, `parameter:index`, `node:output` or `node:output:index` stands for.
    fn resolve(&self, reference: &str, tensors: &mut Vec<Output>) -> Result<()> {
        let unknown = || error!("there is no tensor {reference:?}");
        let (path, index) = match reference.rsplit_once(':').map(|(path, index)| (path, index.parse::<usize>())) {
            Some((path, Ok(index))) => (path, Some(index)),
            _ => (reference, None),
        };
        let parameters = &self.attrs.signature.input_arg;
        let (node, range) = match path.split_once(':') {
            None => {
                let node = self.candidates(path)?[0];
                (node, 0..self.attrs.argument_len(parameters.get(node).ok_or_else(unknown)?)?)
            }
            Some((name, output)) => {
                let node = self.node(name)?;
                let def = &self.body[node.checked_sub(parameters.len()).ok_or_else(unknown)?];
                let Ok(attrs) = self.graph.attrs(def) else {
                    // An unknown op fails only the runs that reach it, before this edge is followed.
                    tensors.push(Output { node, index: 0 });
                    return Ok(());
                };
                let outputs = &attrs.signature.output_arg;
                let position = outputs.iter().position(|argument| argument.name == output).ok_or_else(unknown)?;
                let start =
                    outputs[..position].iter().map(|argument| attrs.argument_len(argument)).sum::<Result<_>>()?;
                (node, start..start + attrs.argument_len(&outputs[position])?)
            }
        };
        match index {
            Some(index) => tensors.push(Output { node, index: range.clone().nth(index).ok_or_else(unknown)? }),
            None => tensors.extend(range.map(|index| Output { node, index })),
        }
        Ok(())
    }
}
