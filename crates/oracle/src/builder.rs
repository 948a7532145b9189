//! Building small graphs. Type and length attrs are inferred from the inputs.

use std::cell::RefCell;
use std::fmt;

use tenrill_graph::{AttrMap, Attrs};
use tenrill_proto::op_def::ArgDef;
use tenrill_proto::{FunctionDef, FunctionDefLibrary, GraphDef, Message, NodeDef, OpDef, VersionDef};
use tenrill_tensor::DType;

use crate::{Attr, Input, Sessions, attr_tensor};

/// One output of a node. It also stands for the node, as a target or a control input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    node: usize,
    index: usize,
    dtype: Option<DType>,
}

impl Value {
    pub fn dtype(self) -> DType {
        self.dtype.expect("the node has an output")
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "n{}:{}", self.node, self.index)
    }
}

/// A node's input: a value, or any [`Input`], which becomes a constant.
pub enum Operand {
    Value(Value),
    Constant(Input),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl<T: Into<Input>> From<T> for Operand {
    fn from(input: T) -> Self {
        Self::Constant(input.into())
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    /// The dtypes that it returns, as for a call's `Tout`.
    pub results: Vec<DType>,
}

/// A graph, or a function's body.
#[derive(Default)]
pub struct Builder {
    nodes: RefCell<Vec<NodeDef>>,
    functions: RefCell<Vec<FunctionDef>>,
    /// In a function, this many of the first nodes stand for its parameters.
    parameters: Option<usize>,
    control_results: RefCell<Vec<Value>>,
}

pub fn graph() -> Builder {
    Builder::default()
}

#[track_caller]
pub(crate) fn signature(op: &str) -> &'static OpDef {
    tenrill_ops::registry().get(op).expect("Tenrill has the op").1
}

impl Builder {
    #[track_caller]
    pub fn op(&self, op: &str) -> NodeBuilder<'_> {
        let def = NodeDef { op: op.into(), ..Default::default() };
        NodeBuilder { builder: self, signature: signature(op), def, arguments: Vec::new(), controls: Vec::new() }
    }

    /// The first output of an op that needs no attrs.
    #[track_caller]
    pub fn apply(&self, op: &str, inputs: &[Value]) -> Value {
        inputs.iter().fold(self.op(op), |node, &input| node.input(input)).output()
    }

    /// A placeholder of any shape.
    pub fn placeholder(&self, dtype: DType) -> Value {
        self.op("Placeholder").attr("dtype", dtype).output()
    }

    pub fn constant(&self, input: impl Into<Input>) -> Value {
        let tensor = input.into().to_tensor(1000 + self.nodes.borrow().len() as u64);
        self.op("Const").attr("dtype", tensor.dtype()).attr("value", attr_tensor(tensor)).output()
    }

    /// Changes an input, as closing a loop needs.
    pub fn set_input(&self, node: Value, position: usize, input: Value) {
        let name = self.reference(input);
        self.nodes.borrow_mut()[node.node].input[position] = name;
    }

    /// Defines a function, which any body in this graph may call. `body` gets its parameters and gives its results.
    pub fn function(
        &self,
        name: &str,
        parameters: &[DType],
        body: impl FnOnce(&Builder, &[Value]) -> Vec<Value>,
    ) -> Function {
        let inner = Builder { parameters: Some(parameters.len()), ..Default::default() };
        let inputs: Vec<_> = parameters.iter().map(|&dtype| inner.placeholder(dtype)).collect();
        let results = body(&inner, &inputs);
        let argument = |name, value: &Value| ArgDef { name, r#type: value.dtype().code(), ..Default::default() };
        let result_name = |position| format!("result{position}");
        let control_names = inner.control_results.take().into_iter().map(|value| format!("n{}", value.node));
        let definition = FunctionDef {
            ret: results.iter().enumerate().map(|(i, &value)| (result_name(i), inner.reference(value))).collect(),
            control_ret: control_names.clone().map(|name| (name.clone(), name)).collect(),
            signature: Some(OpDef {
                name: name.into(),
                input_arg: inputs.iter().map(|value| argument(inner.reference(*value), value)).collect(),
                output_arg: results.iter().enumerate().map(|(i, value)| argument(result_name(i), value)).collect(),
                control_output: control_names.collect(),
                is_stateful: inner.nodes.borrow().iter().any(|node| signature(&node.op).is_stateful),
                ..Default::default()
            }),
            node_def: inner.nodes.borrow()[parameters.len()..].into(),
            ..Default::default()
        };
        self.functions.borrow_mut().extend(inner.functions.take().into_iter().chain([definition]));
        Function { name: name.into(), results: results.into_iter().map(Value::dtype).collect() }
    }

    /// Makes a node of this function run whether or not a result needs it.
    pub fn control_result(&self, node: Value) {
        self.control_results.borrow_mut().push(node);
    }

    pub fn to_graph_def(&self) -> GraphDef {
        let function = self.functions.borrow().iter().map(|function| function.encode_to_vec().into()).collect();
        GraphDef {
            node: self.nodes.borrow().clone(),
            library: Some(FunctionDefLibrary { function, ..Default::default() }),
            versions: Some(VersionDef { producer: tenrill_graph::Graph::VERSION, ..Default::default() }),
            ..Default::default()
        }
    }

    pub fn sessions(&self) -> Sessions {
        Sessions::of_graph(&self.to_graph_def())
    }

    /// How an input names a value: in a function, by its argument in the signature.
    fn reference(&self, value: Value) -> String {
        let Some(parameters) = self.parameters else { return value.to_string() };
        let def = &self.nodes.borrow()[value.node];
        if value.node < parameters {
            return def.name.clone();
        }
        let attrs = Attrs { signature: signature(&def.op), given: &def.attr };
        let tensors = |argument| (0..attrs.argument_len(argument).unwrap_or(0)).map(move |index| (argument, index));
        let (argument, index) =
            attrs.signature.output_arg.iter().flat_map(tensors).nth(value.index).expect("it exists");
        format!("{}:{}:{index}", def.name, argument.name)
    }
}

#[must_use]
pub struct NodeBuilder<'a> {
    builder: &'a Builder,
    signature: &'static OpDef,
    def: NodeDef,
    arguments: Vec<Vec<Value>>,
    controls: Vec<Value>,
}

impl NodeBuilder<'_> {
    /// Gives the next argument.
    pub fn input(self, operand: impl Into<Operand>) -> Self {
        self.inputs([operand])
    }

    /// Gives the next argument, which is a list.
    pub fn inputs(mut self, operands: impl IntoIterator<Item = impl Into<Operand>>) -> Self {
        let values = operands.into_iter().map(|operand| match operand.into() {
            Operand::Value(value) => value,
            Operand::Constant(input) => self.builder.constant(input),
        });
        self.arguments.push(values.collect());
        self
    }

    pub fn attr(mut self, name: &str, value: impl Into<Attr>) -> Self {
        self.def.attr.insert(name.into(), value.into().into());
        self
    }

    /// Adds a control input.
    pub fn after(mut self, node: Value) -> Self {
        self.controls.push(node);
        self
    }

    pub fn device(mut self, device: &str) -> Self {
        self.def.device = device.into();
        self
    }

    /// Adds the node, which need have no outputs.
    #[track_caller]
    pub fn node(self) -> Value {
        let node = self.builder.nodes.borrow().len();
        self.outputs().first().copied().unwrap_or(Value { node, index: 0, dtype: None })
    }

    /// Adds the node, and gives its first output.
    #[track_caller]
    pub fn output(self) -> Value {
        self.outputs()[0]
    }

    /// Adds the node. If its attrs do not say what its outputs are, it has none.
    #[track_caller]
    pub fn outputs(self) -> Vec<Value> {
        let Self { builder, signature, mut def, arguments, controls } = self;
        let expected: Vec<_> = signature.input_arg.iter().map(|argument| &argument.name).collect();
        assert_eq!(arguments.len(), expected.len(), "{} takes {expected:?}; give a list with `inputs`", def.op);
        for (argument, values) in signature.input_arg.iter().zip(&arguments) {
            infer_attrs(argument, values, &mut def.attr);
        }
        def.input.extend(arguments.into_iter().flatten().map(|value| builder.reference(value)));
        def.input.extend(controls.iter().map(|control| format!("^n{}", control.node)));
        let types = Attrs { signature, given: &def.attr }.output_types().unwrap_or_default();
        let mut nodes = builder.nodes.borrow_mut();
        let node = nodes.len();
        nodes.push(NodeDef { name: format!("n{node}"), ..def });
        types.iter().enumerate().map(|(index, port)| Value { node, index, dtype: Some(port.dtype) }).collect()
    }
}

fn infer_attrs(argument: &ArgDef, values: &[Value], attrs: &mut AttrMap) {
    let dtypes: Vec<_> = values.iter().map(|value| value.dtype()).collect();
    let inferred = [
        (&argument.type_attr, dtypes.first().map(|&dtype| Attr::from(dtype))),
        (&argument.number_attr, Some(dtypes.len().into())),
        (&argument.type_list_attr, Some(dtypes.into())),
    ];
    for (name, value) in inferred.into_iter().filter(|(name, _)| !name.is_empty()) {
        if let Some(value) = value {
            attrs.entry(name.clone()).or_insert(value.into());
        }
    }
}
