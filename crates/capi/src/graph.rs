//! `TF_Graph`.

use std::ptr::NonNull;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tenrill_graph::NodeId;
use tenrill_runtime::SharedGraph;
use tenrill_tensor::{Result, error};

use crate::boundary::{Interned, Text, guard, required};
use crate::buffer::Buffer;
use crate::consumers::Consumers;
use crate::operation::Operation;
use crate::status::Status;

const BLOCK_LEN: usize = 64;

/// C holds one reference, and each session another: operations stay valid after `TF_DeleteGraph` while a session does.
///
/// `shared` is locked before any other field.
pub struct Graph {
    pub shared: SharedGraph,
    /// The names of ops and devices that C has asked for.
    pub texts: Interned,
    pub consumers: Mutex<Consumers>,
    /// Made a block at a time when C first asks for them, and never dropped or replaced.
    operations: Mutex<Vec<Option<Arc<[Operation]>>>>,
}

impl Graph {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            shared: Arc::new(RwLock::new(tenrill_graph::Graph::new(tenrill_ops::registry()))),
            texts: Interned::new(),
            consumers: Mutex::default(),
            operations: Mutex::default(),
        })
    }

    pub fn retain(handle: Option<NonNull<Self>>) -> Result<Arc<Self>> {
        let pointer = handle.ok_or_else(|| error!("the Graph is null"))?.as_ptr();
        // SAFETY: every graph comes from `new`, and the caller's reference is live.
        unsafe {
            Arc::increment_strong_count(pointer);
            Ok(Arc::from_raw(pointer))
        }
    }

    /// `nodes` is this graph's, locked.
    pub fn operation(&self, nodes: &tenrill_graph::Graph, id: NodeId) -> &Operation {
        let mut operations = self.operations.lock();
        operations.resize(nodes.nodes().len().div_ceil(BLOCK_LEN), None);
        let (block, place) = (id / BLOCK_LEN, id % BLOCK_LEN);
        let new_block = || (id - place..id - place + BLOCK_LEN).map(|id| Operation::new(self, id)).collect();
        let operation: *const Operation = &operations[block].get_or_insert_with(new_block)[place];
        // SAFETY: an operation stays where it is for as long as its graph.
        unsafe { &*operation }
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewGraph() -> *const Graph {
    guard(None, || Ok(Arc::into_raw(Graph::new()))).unwrap_or_default()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteGraph(graph: Option<NonNull<Graph>>) {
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
