//! `TF_Operation`: a node's names, types and edges.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::OnceLock;

use tenrill_graph::{Attrs, Graph as Nodes, Node, NodeId, Output, PortType};
use tenrill_proto::op_def::ArgDef;
use tenrill_tensor::{Result, ensure, error};

use crate::boundary::{Text, array, c_string, fill, guard, required, to_int};
use crate::buffer::Buffer;
use crate::consumers::Edge;
use crate::graph::Graph;
use crate::status::Status;

pub struct Operation {
    graph: *const Graph,
    id: NodeId,
    name: OnceLock<CString>,
}

// SAFETY: the pointer stands for a shared reference to the graph, which owns the operation and is `Sync`.
unsafe impl Send for Operation {}
// SAFETY: as above.
unsafe impl Sync for Operation {}

impl Operation {
    pub fn new(graph: &Graph, id: NodeId) -> Self {
        Self { graph, id, name: OnceLock::new() }
    }

    fn name(&self) -> &CStr {
        self.name.get_or_init(|| c_string(&self.graph().shared.read().nodes()[self.id].def.name))
    }

    pub fn graph(&self) -> &Graph {
        // SAFETY: the graph owns this operation, and does not move.
        unsafe { &*self.graph }
    }

    /// The node's id, if it is in this graph.
    #[inline]
    pub fn id_in(operation: Option<&Self>, graph: &Graph) -> Result<NodeId> {
        let null = || error!("an operation is null, as TF_GraphOperationByName returns for a name that is not there");
        let operation = operation.ok_or_else(null)?;
        ensure!(std::ptr::eq(operation.graph, graph), "operation {:?} belongs to another graph", operation.name());
        Ok(operation.id)
    }
}

/// Reads an operation's node, with the graph locked.
pub fn inspect<'a, T>(
    operation: Option<&'a Operation>,
    status: Option<&mut Status>,
    read: impl FnOnce(View<'a, '_>) -> Result<T>,
) -> Option<T> {
    guard(status, || {
        let (operation, graph) = required(operation).map(|operation| (operation, operation.graph()))?;
        let nodes = graph.shared.read();
        read(View { graph, nodes: &nodes, id: operation.id, node: &nodes.nodes()[operation.id] })
    })
}

#[derive(Clone, Copy)]
pub struct View<'a, 'locked> {
    graph: &'a Graph,
    id: NodeId,
    pub nodes: &'locked Nodes,
    pub node: &'locked Node,
}

impl<'a, 'locked> View<'a, 'locked> {
    pub fn attrs(self) -> Result<Attrs<'locked>> {
        self.nodes.attrs(&self.node.def)
    }

    fn operation(self, id: NodeId) -> Option<&'a Operation> {
        Some(self.graph.operation(self.nodes, id))
    }

    fn port(self, id: NodeId, index: usize) -> Port<'a> {
        Port { operation: self.operation(id), index: to_int(index) }
    }

    /// The edges that leave an output, or with `None` the control edges.
    fn consumers(self, output: Option<usize>) -> Vec<Edge> {
        self.graph
            .consumers
            .lock()
            .of(self.nodes, self.id)
            .iter()
            .filter(|edge| edge.output == output)
            .copied()
            .collect()
    }

    fn argument_len(self, arguments: &[ArgDef], name: Text) -> Result<c_int> {
        let absent = || error!("op {} has no such argument as {:?}", self.node.def.op, name.get());
        let argument = arguments.iter().find(|argument| argument.name == name.get()).ok_or_else(absent)?;
        self.attrs()?.argument_len(argument).map(to_int)
    }
}

/// `TF_Output` and `TF_Input`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Port<'a> {
    pub operation: Option<&'a Operation>,
    pub index: c_int,
}

impl<'a> Port<'a> {
    pub fn new(graph: &'a Graph, nodes: &Nodes, output: Output) -> Self {
        Self { operation: Some(graph.operation(nodes, output.node)), index: to_int(output.index) }
    }

    #[inline]
    pub fn output_of(self, graph: &Graph) -> Result<Output> {
        Ok(Output { node: Operation::id_in(self.operation, graph)?, index: self.position()? })
    }

    /// # Safety
    /// As for [`array`].
    pub unsafe fn outputs_of(ports: *const Self, count: c_int, graph: &Graph) -> Result<Vec<Output>> {
        // SAFETY: the caller's promise.
        unsafe { array(ports, count) }?.iter().map(|port| port.output_of(graph)).collect()
    }

    #[inline]
    pub fn position(self) -> Result<usize> {
        usize::try_from(self.index).map_err(|_| error!(OutOfRange, "a tensor has the index {}", self.index))
    }

    fn select<T: Copy>(self, items: &[T]) -> Result<T> {
        items.get(self.position()?).copied().ok_or_else(|| error!(OutOfRange, "there is no index {}", self.index))
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationName(operation: Option<&Operation>) -> *const c_char {
    operation.map_or(c"", Operation::name).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationOpType(operation: Option<&Operation>) -> *const c_char {
    inspect(operation, None, |view| Ok(view.graph.texts.get(&view.node.def.op))).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationDevice(operation: Option<&Operation>) -> *const c_char {
    inspect(operation, None, |view| Ok(view.graph.texts.get(&view.node.def.device))).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationToNodeDef(
    operation: Option<&Operation>,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    inspect(operation, status, |view| required(result)?.store(&view.nodes.to_node_def(view.id)));
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationNumOutputs(operation: Option<&Operation>) -> c_int {
    let count = |view: View| match view.attrs() {
        Ok(attrs) => Ok(attrs.output_types()?.len()),
        // An unknown op has at least the outputs that are read.
        Err(_) => {
            let last = view.graph.consumers.lock().of(view.nodes, view.id).iter().filter_map(|edge| edge.output).max();
            Ok(last.map_or(0, |index| index.saturating_add(1)))
        }
    };
    inspect(operation, None, count).map_or(0, to_int)
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationNumInputs(operation: Option<&Operation>) -> c_int {
    inspect(operation, None, |view| Ok(view.node.inputs.len())).map_or(0, to_int)
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationOutputType(output: Port) -> c_int {
    inspect(output.operation, None, |view| output.select(&view.attrs()?.output_types()?)).map_or(0, PortType::code)
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationInputType(input: Port) -> c_int {
    inspect(input.operation, None, |view| input.select(&view.attrs()?.input_types()?)).map_or(0, PortType::code)
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationOutputListLength(
    operation: Option<&Operation>,
    name: Text,
    status: Option<&mut Status>,
) -> c_int {
    inspect(operation, status, |view| view.argument_len(&view.attrs()?.signature.output_arg, name)).unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationInputListLength(
    operation: Option<&Operation>,
    name: Text,
    status: Option<&mut Status>,
) -> c_int {
    inspect(operation, status, |view| view.argument_len(&view.attrs()?.signature.input_arg, name)).unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationInput(input: Port) -> Port {
    let source = inspect(input.operation, None, |view| {
        input.select(&view.node.inputs).map(|source| view.port(source.node, source.index))
    });
    source.unwrap_or(Port { operation: None, index: -1 })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationAllInputs<'a>(operation: Option<&'a Operation>, inputs: *mut Port<'a>, room: c_int) {
    inspect(operation, None, |view| {
        // SAFETY: the caller's array.
        unsafe { fill(inputs, room, view.node.inputs.iter().map(|source| view.port(source.node, source.index))) }
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationOutputNumConsumers(output: Port) -> c_int {
    inspect(output.operation, None, |view| Ok(view.consumers(Some(output.position()?)).len())).map_or(0, to_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationOutputConsumers<'a>(output: Port<'a>, consumers: *mut Port<'a>, room: c_int) -> c_int {
    let count = inspect(output.operation, None, |view| {
        let edges = view.consumers(Some(output.position()?));
        // SAFETY: the caller's array.
        unsafe { fill(consumers, room, edges.iter().map(|edge| view.port(edge.consumer, edge.input))) }?;
        Ok(edges.len())
    });
    count.map_or(0, to_int)
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationNumControlInputs(operation: Option<&Operation>) -> c_int {
    inspect(operation, None, |view| Ok(view.node.control_inputs.len())).map_or(0, to_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetControlInputs<'a>(
    operation: Option<&'a Operation>,
    inputs: *mut Option<&'a Operation>,
    room: c_int,
) -> c_int {
    let count = inspect(operation, None, |view| {
        // SAFETY: the caller's array.
        unsafe { fill(inputs, room, view.node.control_inputs.iter().map(|&id| view.operation(id))) }?;
        Ok(view.node.control_inputs.len())
    });
    count.map_or(0, to_int)
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationNumControlOutputs(operation: Option<&Operation>) -> c_int {
    inspect(operation, None, |view| Ok(view.consumers(None).len())).map_or(0, to_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetControlOutputs<'a>(
    operation: Option<&'a Operation>,
    outputs: *mut Option<&'a Operation>,
    room: c_int,
) -> c_int {
    let count = inspect(operation, None, |view| {
        let edges = view.consumers(None);
        // SAFETY: the caller's array.
        unsafe { fill(outputs, room, edges.iter().map(|edge| view.operation(edge.consumer))) }?;
        Ok(edges.len())
    });
    count.map_or(0, to_int)
}
