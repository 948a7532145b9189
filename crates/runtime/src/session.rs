//! A graph with its state, run for any feeds, fetches and targets from any number of threads.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tenrill_graph::{DeviceName, Graph, Host, NodeId, Output, Outputs, Rendezvous, Resources, View};
use tenrill_kernels::Pool;
use tenrill_proto::{GraphDef, NameAttrList, NodeDef};
use tenrill_storage::Confined;
use tenrill_tensor::{Code, Error, Result, Tensor, error, release_cached_memory};

use crate::cache::{Plans, Subject};
use crate::host::Run;
use crate::metrics::own;
use crate::scheduler::execute;
use crate::trace::partition_graphs;
use crate::{Callable, Cancellation, Limits, SessionOptions, StepRecord};

/// How many sets of feeds, fetches and targets stay compiled.
const MAX_SIGNATURES: usize = 512;

/// A session sees nodes that are added to its graph later, but no change to those that it has run with.
pub type SharedGraph = Arc<RwLock<Graph>>;

/// The shared graph, or a copy with what has changed put back.
struct SeenGraph<'a>(RwLockReadGuard<'a, Graph>, Option<Box<Graph>>);

impl Deref for SeenGraph<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        self.1.as_deref().unwrap_or(&self.0)
    }
}

pub struct Session {
    graph: SharedGraph,
    view: Arc<View>,
    pub(crate) pool: Pool,
    pub(crate) optimize: bool,
    devices: Vec<DeviceName>,
    resources: Resources,
    timeout: Option<Duration>,
    pub(crate) confinement: Option<Confined>,
    /// What the loader knows about why a run may find a variable unset.
    pub(crate) precondition_advice: Option<String>,
    closing: Cancellation,
    /// Where ops that run one by one send and receive.
    rendezvous: Rendezvous,
    plans: RwLock<Vec<Arc<Plans>>>,
    /// The functions that ops call, and those that call themselves.
    functions: Mutex<Vec<(NameAttrList, Arc<Callable>)>>,
}

#[derive(Default)]
pub struct Request<'a> {
    pub feeds: &'a [Output],
    /// One for each feed.
    pub values: &'a [Tensor],
    pub fetches: &'a [Output],
    pub targets: &'a [NodeId],
    pub timeout: Option<Duration>,
    /// Whether the values came from outside the program. Then the paths in them grant a confined graph nothing.
    pub is_untrusted: bool,
    /// Receives a record of each step.
    pub trace: Option<&'a mut Vec<StepRecord>>,
    /// Receives what ran on each device.
    pub partition_graphs: Option<&'a mut Vec<GraphDef>>,
}

impl Session {
    pub fn new(graph: SharedGraph, options: &SessionOptions) -> Self {
        let view = graph.read().new_view();
        Self {
            graph,
            view,
            pool: Pool::new(options.threads),
            optimize: options.optimize,
            devices: (0..options.cpu_devices.max(1)).map(|index| DeviceName::local("CPU", index)).collect(),
            resources: Resources::default(),
            timeout: options.timeout,
            confinement: None,
            precondition_advice: None,
            closing: Cancellation::default(),
            rendezvous: Rendezvous::default(),
            plans: RwLock::default(),
            functions: Mutex::default(),
        }
    }

    /// Limits the files that the graph's ops may touch, as for any graph that came from a file.
    pub fn confine(&mut self, files: Confined) {
        self.confinement = Some(files);
    }

    pub fn graph(&self) -> &SharedGraph {
        &self.graph
    }

    /// The graph as this session runs it, locked. It no longer sees changes to the nodes that are there now.
    pub fn read_graph(&self) -> Result<impl Deref<Target = Graph>> {
        let shared = self.graph.read();
        let copy = if let Cow::Owned(copy) = self.view.of(&shared)? { Some(Box::new(copy)) } else { None };
        Ok(SeenGraph(shared, copy))
    }

    pub fn pool(&self) -> Pool {
        self.pool
    }

    pub fn devices(&self) -> &[DeviceName] {
        &self.devices
    }

    /// Replaces the devices. What was compiled for the old ones must not be used again.
    pub fn set_devices(&mut self, devices: Vec<DeviceName>) {
        self.devices = devices;
        self.forget_plans();
    }

    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The limits of a run that begins now: it ends when the session is closed, or after `timeout` or the session's own.
    #[inline]
    pub fn limits(&self, timeout: Option<Duration>) -> Limits<'_> {
        let deadline = timeout.or(self.timeout).and_then(|timeout| Instant::now().checked_add(timeout));
        Limits { cancellation: &self.closing, deadline }
    }

    /// The host for an op that runs by itself. The caller enters the [`pool`](Self::pool).
    #[inline]
    pub fn host<'a>(&'a self, limits: Limits<'a>) -> impl Host + 'a {
        Run::new(self, limits, &[]).meeting_at(&self.rendezvous)
    }

    /// Returns one tensor for each fetch. It may share memory with a feed, a variable or a constant.
    pub fn run(&self, request: Request) -> Result<Outputs> {
        let limits = self.limits(request.timeout);
        limits.check()?;
        self.view.catch_up();
        own::RUNS.add(&[], 1);
        let stages = self.plans_for(&request)?.plan(self, request.values)?;
        if let Some(graphs) = request.partition_graphs {
            *graphs = partition_graphs(&stages, &self.devices);
        }
        let run = Run::new(self, limits, if request.is_untrusted { &[] } else { request.values });
        execute(&stages, request.values, &run, request.trace).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: Error) -> Error {
        match &self.precondition_advice {
            Some(advice) if error.code() == Code::FailedPrecondition => error!(FailedPrecondition, "{error}. {advice}"),
            _ => error,
        }
    }

    /// Cancels the runs in progress, and refuses later ones.
    pub fn close(&self) {
        self.closing.cancel();
    }

    /// Has later runs compile anew, as they must once a function is replaced.
    pub fn forget_plans(&self) {
        self.plans.write().clear();
        self.functions.lock().clear();
    }

    fn plans_for(&self, request: &Request) -> Result<Arc<Plans>> {
        let Request { feeds, fetches, targets, .. } = *request;
        let serves =
            |Subject { feeds: a, fetches: b, targets: c, .. }: &Subject| b == fetches && a == feeds && c == targets;
        let find = |all: &[Arc<Plans>]| all.iter().rev().find(|plans| serves(&plans.subject)).cloned();
        if let Some(plans) = find(&self.plans.read()) {
            return Ok(plans);
        }
        let added = Arc::new(Plans::new(Subject::of_run(&*self.read_graph()?, feeds, fetches, targets)?));
        let mut all = self.plans.write();
        Ok(find(&all).unwrap_or_else(|| {
            if all.len() == MAX_SIGNATURES {
                all.remove(0);
            }
            all.push(added.clone());
            added
        }))
    }

    pub(crate) fn function(&self, function: &NameAttrList, device: usize) -> Result<Arc<Callable>> {
        let mut functions = self.functions.lock();
        if let Some((_, known)) =
            functions.iter().find(|(known, call)| known == function && call.plans.subject.device == device)
        {
            return Ok(known.clone());
        }
        let NameAttrList { name, attr } = function.clone();
        let device = self.devices[device].to_string();
        let callable =
            Arc::new(Callable::new(self, NodeDef { op: name.clone(), name, attr, device, ..Default::default() })?);
        functions.push((function.clone(), callable.clone()));
        Ok(callable)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        (self.resources, self.plans, self.functions) = Default::default();
        release_cached_memory();
    }
}
