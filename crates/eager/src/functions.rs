//! A context's functions, and the record of the graphs that they ran as.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::{FxHashMap, FxHashSet};
use tenrill_graph::Function;
use tenrill_proto::attr_value::Value;
use tenrill_proto::{GraphDef, Message, NodeDef, RunMetadata};
use tenrill_runtime::Session;
use tenrill_tensor::{Result, error};

use crate::Context;
use crate::context::Engine;
use crate::kernel::Kernel;
use crate::queue::Ticket;

#[derive(Default)]
pub(crate) struct Functions {
    /// How many times each has been added and not removed.
    counts: FxHashMap<String, usize>,
    /// A call is compiled when it runs, so its functions must last until then.
    queued_calls: Vec<(Ticket, Arc<Kernel>)>,
}

impl Functions {
    pub fn note_queued_call(&mut self, ticket: Ticket, kernel: Arc<Kernel>) {
        if self.queued_calls.len() == self.queued_calls.capacity() {
            self.queued_calls.retain(|(call, _)| !call.is_done());
            self.queued_calls.reserve(self.queued_calls.len());
        }
        self.queued_calls.push((ticket, kernel));
    }
}

/// The functions that a node names, and its op, which may be one.
fn named_functions(node: &NodeDef) -> impl Iterator<Item = &str> {
    let in_attrs = node.attr.values().flat_map(|attr| match &attr.value {
        Some(Value::Func(function)) => std::slice::from_ref(&**function),
        Some(Value::List(list)) => &list.func,
        _ => &[],
    });
    in_attrs.map(|function| function.name.as_str()).chain([node.op.as_str()])
}

/// The ops and functions that running a node can come to.
pub(crate) fn reached_ops(session: &Session, node: &NodeDef) -> FxHashSet<String> {
    let graph = session.graph().read();
    let (mut seen, mut pending) = (FxHashSet::default(), vec![node.clone()]);
    while let Some(node) = pending.pop() {
        for name in named_functions(&node).filter(|&name| seen.insert(name.to_owned())) {
            pending.extend(graph.library.definition(name).into_iter().flat_map(|body| body.node_def));
        }
    }
    seen
}

impl Context {
    /// Makes a function an op of this context. Its body is checked when it is first called.
    pub fn add_function(&self, function: &Function) -> Result<()> {
        self.add_function_with_gradient(function, None)
    }

    pub(crate) fn add_function_with_gradient(&self, function: &Function, gradient: Option<&Function>) -> Result<()> {
        function.signature()?;
        let mut functions = self.functions.lock();
        self.session().graph().write().add_function(function, gradient)?;
        *functions.counts.entry(function.name().into()).or_default() += 1;
        Ok(())
    }

    /// Undoes one [`add_function`](Self::add_function), once the queued calls that would miss it have run.
    pub fn remove_function(&self, name: &str) -> Result<()> {
        let functions = self.functions.lock();
        let queued = if functions.counts.get(name) == Some(&1) { functions.queued_calls.clone() } else { Vec::new() };
        drop(functions);
        for (call, kernel) in queued {
            if !call.is_done() && reached_ops(self.session(), &kernel.node).contains(name) {
                drop(call.wait());
            }
        }
        let mut functions = self.functions.lock();
        let count = functions.counts.get_mut(name).ok_or_else(|| error!("there is no function {name} to remove"))?;
        *count -= 1;
        if *count == 0 {
            functions.counts.remove(name);
            self.session().graph().write().library.remove(name)?;
            drop(functions);
            self.forget_kernels(|kernel| named_functions(&kernel.node).any(|function| function == name));
        }
        Ok(())
    }

    pub fn function(&self, name: &str) -> Result<Function> {
        self.session().graph().read().library.get(name).cloned()
    }

    /// Whether each call adds its graphs to the run metadata. Turning that off discards what there is.
    pub fn collect_graphs(&self, is_on: bool) {
        self.engine.collects_graphs.store(is_on, Ordering::Relaxed);
        if !is_on {
            *self.engine.metadata.lock() = RunMetadata::default();
        }
    }

    /// What has been collected since the last time, with this thread's queued ops.
    pub fn take_run_metadata(&self) -> Result<RunMetadata> {
        self.executor().wait()?;
        Ok(std::mem::take(&mut self.engine.metadata.lock()))
    }
}

/// `RunMetadata.FunctionGraphs`, which `RunMetadata` keeps encoded.
#[derive(Message)]
struct FunctionGraphs {
    #[prost(message, repeated, tag = "1")]
    partitions: Vec<GraphDef>,
    #[prost(message, optional, tag = "2")]
    before_optimization: Option<GraphDef>,
    #[prost(message, optional, tag = "3")]
    after_optimization: Option<GraphDef>,
}

impl Engine {
    pub fn record(&self, call: &Kernel, partitions: Vec<GraphDef>) {
        let graph = self.session.graph().read();
        let bodies = named_functions(&call.node)
            .flat_map(|name| graph.library.definition(name))
            .map(|function| function.node_def);
        let joined = |node| Some(GraphDef { node, ..Default::default() });
        let graphs = FunctionGraphs {
            before_optimization: joined(bodies.flatten().collect()),
            after_optimization: joined(partitions.iter().flat_map(|partition| partition.node.clone()).collect()),
            partitions,
        };
        let mut metadata = self.metadata.lock();
        metadata.function_graphs.push(graphs.encode_to_vec().into());
        metadata.partition_graphs.extend(graphs.partitions);
    }
}
