//! A context's functions, and the record of the graphs that they ran as.

use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;
use tenrill_graph::Function;
use tenrill_proto::{GraphDef, Message, RunMetadata};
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
    queued_calls: Vec<Ticket>,
}

impl Functions {
    pub fn note_queued_call(&mut self, ticket: Ticket) {
        if self.queued_calls.len() == self.queued_calls.capacity() {
            self.queued_calls.retain(|call| !call.is_done());
            self.queued_calls.reserve(self.queued_calls.len());
        }
        self.queued_calls.push(ticket);
    }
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

    /// Undoes one [`add_function`](Self::add_function), once the calls that are queued have run.
    pub fn remove_function(&self, name: &str) -> Result<()> {
        let queued = self.functions.lock().queued_calls.clone();
        queued.iter().for_each(|call| drop(call.wait()));
        let mut functions = self.functions.lock();
        let count = functions.counts.get_mut(name).ok_or_else(|| error!("there is no function {name} to remove"))?;
        *count -= 1;
        if *count == 0 {
            functions.counts.remove(name);
            self.session().graph().write().library.remove(name)?;
            drop(functions);
            self.forget_kernels(|kernel| kernel.functions().any(|function| function == name));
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
        let bodies = call.functions().flat_map(|name| graph.library.definition(name)).map(|function| function.node_def);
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
