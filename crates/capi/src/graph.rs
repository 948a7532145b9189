//! `TF_Graph`.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use tenrill_graph::{NodeId, PartialShape};
use tenrill_proto::OpList;
use tenrill_runtime::SharedGraph;
use tenrill_tensor::{Result, ensure, error};

use crate::boundary::{Text, fill, guard, required, to_int};
use crate::buffer::Buffer;
use crate::operation::{Consumers, Operation, Port};
use crate::status::Status;

/// C holds one reference, and each session another: operations stay valid after `TF_DeleteGraph` while a session does.
///
/// `shared` is locked before any other field.
pub struct Graph {
    pub shared: SharedGraph,
    /// A name that two nodes have, as importing twice under one prefix causes. Such a graph cannot be run.
    pub repeated_name: OnceLock<String>,
    pub consumers: Mutex<Consumers>,
    /// Made when C first asks for them, and never dropped or replaced.
    operations: Mutex<Vec<Option<Arc<Operation>>>>,
}

impl Graph {
    pub fn retain(handle: Option<NonNull<Self>>) -> Result<Arc<Self>> {
        let pointer = handle.ok_or_else(|| error!("the Graph is null"))?.as_ptr();
        // SAFETY: every graph comes from `TF_NewGraph`, and the caller's reference is live.
        unsafe {
            Arc::increment_strong_count(pointer);
            Ok(Arc::from_raw(pointer))
        }
    }

    /// `nodes` is this graph's, locked.
    pub fn operation(&self, nodes: &tenrill_graph::Graph, id: NodeId) -> &Operation {
        let mut operations = self.operations.lock();
        operations.resize(nodes.nodes().len(), None);
        let operation =
            operations[id].get_or_insert_with(|| Arc::new(Operation::new(self, id, &nodes.nodes()[id].def)));
        // SAFETY: an operation stays where it is for as long as its graph.
        unsafe { &*Arc::as_ptr(operation) }
    }

    fn shape(&self, port: Port) -> Result<PartialShape> {
        let (output, nodes) = (port.output_of(self)?, self.shared.read());
        nodes.check_output(output).map(|()| nodes.shape(output))
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewGraph() -> *const Graph {
    let new = || Graph {
        shared: Arc::new(RwLock::new(tenrill_graph::Graph::new(tenrill_ops::registry()))),
        repeated_name: OnceLock::new(),
        consumers: Mutex::default(),
        operations: Mutex::default(),
    };
    guard(None, || Ok(Arc::into_raw(Arc::new(new())))).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_DeleteGraph(graph: Option<NonNull<Graph>>) {
    // SAFETY: the caller gives up the reference that `TF_NewGraph` gave it.
    drop(graph.map(|graph| unsafe { Arc::from_raw(graph.as_ptr()) }));
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphOperationByName(graph: Option<&Graph>, name: Text) -> Option<&Operation> {
    let nodes = graph?.shared.read();
    Some(graph?.operation(&nodes, nodes.find(&name.get())?))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphNextOperation<'a>(
    graph: Option<&'a Graph>,
    position: Option<&mut usize>,
) -> Option<&'a Operation> {
    let nodes = graph?.shared.read();
    let position = position.filter(|position| **position < nodes.nodes().len())?;
    *position += 1;
    Some(graph?.operation(&nodes, *position - 1))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphGetTensorNumDims(graph: Option<&Graph>, output: Port, status: Option<&mut Status>) -> c_int {
    guard(status, || required(graph)?.shape(output)).and_then(|shape| shape.0).map_or(-1, |dims| to_int(dims.len()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_GraphGetTensorShape(
    graph: Option<&Graph>,
    output: Port,
    sizes: *mut i64,
    rank: c_int,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let shape = required(graph)?.shape(output)?;
        let actual = shape.dims().map_or(-1, |dims| to_int(dims.len()));
        ensure!(rank == actual, "the tensor has rank {actual}, not {rank}");
        // SAFETY: the caller's array.
        unsafe { fill(sizes, rank.max(0), shape.0.iter().flatten().map(|dim| dim.value().unwrap_or(-1))) }
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphToGraphDef(graph: Option<&Graph>, result: Option<&mut Buffer>, status: Option<&mut Status>) {
    guard(status, || required(result)?.store(&required(graph)?.shared.read().to_graph_def()));
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphVersions(graph: Option<&Graph>, result: Option<&mut Buffer>, status: Option<&mut Status>) {
    guard(status, || required(result)?.store(&required(graph)?.shared.read().versions));
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphGetOpDef(
    graph: Option<&Graph>,
    op: Text,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    guard(status, || required(result)?.store(required(graph)?.shared.read().signature(&op.get())?));
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetAllOpList() -> Option<Box<Buffer>> {
    guard(None, || {
        let registry = tenrill_ops::registry();
        let mut names: Vec<_> = registry.names().collect();
        names.sort_unstable();
        let op = names.into_iter().map(|name| Ok(registry.get(name)?.1.clone())).collect::<Result<_>>()?;
        Buffer::of_message(&OpList { op })
    })
}
