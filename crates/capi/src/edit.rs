//! Changing the nodes that a `TF_Graph` already has.

use tenrill_graph::{Graph as Nodes, NodeId};
use tenrill_proto::Bytes;
use tenrill_tensor::Result;

use crate::boundary::{Text, guard, required};
use crate::buffer::Buffer;
use crate::graph::Graph;
use crate::operation::{Operation, Port};
use crate::status::Status;

fn edit(
    graph: Option<&Graph>,
    operation: Option<&Operation>,
    status: Option<&mut Status>,
    change: impl FnOnce(&Graph, &mut Nodes, NodeId) -> Result<()>,
) {
    guard(status, || {
        let graph = required(graph)?;
        let (id, mut nodes) = (Operation::id_in(operation, graph)?, graph.shared.write());
        let sources: Vec<_> = nodes.nodes()[id].sources().collect();
        change(graph, &mut nodes, id)?;
        graph.consumers.lock().update(&nodes, id, &sources);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_UpdateEdge(graph: Option<&Graph>, source: Port, input: Port, status: Option<&mut Status>) {
    edit(graph, input.operation, status, |graph, nodes, id| {
        nodes.set_input(id, input.position()?, source.output_of(graph)?)
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_AddWhileInputHack(
    graph: Option<&Graph>,
    source: Port,
    operation: Option<&Operation>,
    status: Option<&mut Status>,
) {
    edit(graph, operation, status, |graph, nodes, id| nodes.add_loop_input(id, source.output_of(graph)?));
}

#[unsafe(no_mangle)]
extern "C" fn TF_AddOperationControlInput(
    graph: Option<&Graph>,
    operation: Option<&Operation>,
    source: Option<&Operation>,
) {
    edit(graph, operation, None, |graph, nodes, id| nodes.add_control_input(id, Operation::id_in(source, graph)?));
}

#[unsafe(no_mangle)]
extern "C" fn TF_RemoveAllControlInputs(graph: Option<&Graph>, operation: Option<&Operation>) {
    edit(graph, operation, None, |_, nodes, id| nodes.clear_control_inputs(id));
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetAttr(
    graph: Option<&Graph>,
    operation: Option<&Operation>,
    name: Text,
    value: Option<&Buffer>,
    status: Option<&mut Status>,
) {
    edit(graph, operation, status, |_, nodes, id| nodes.set_attr(id, &name.get(), Some(required(value)?.decode()?)));
}

#[unsafe(no_mangle)]
extern "C" fn TF_ClearAttr(
    graph: Option<&Graph>,
    operation: Option<&Operation>,
    name: Text,
    status: Option<&mut Status>,
) {
    edit(graph, operation, status, |_, nodes, id| nodes.set_attr(id, &name.get(), None));
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetFullType(graph: Option<&Graph>, operation: Option<&Operation>, full_type: Option<&Buffer>) {
    edit(graph, operation, None, |_, nodes, id| {
        nodes.set_full_type(id, Bytes::copy_from_slice(required(full_type)?.bytes()?))
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetRequestedDevice(graph: Option<&Graph>, operation: Option<&Operation>, device: Text) {
    edit(graph, operation, None, |_, nodes, id| nodes.set_device(id, device.get().into()));
}
