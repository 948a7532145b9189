//! A graph with its state, run for any feeds, fetches and targets from any number of threads.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tenrill_compiler::{Plan, import_function};
use tenrill_graph::{Graph, Host, NodeId, Output, Outputs, Resources};
use tenrill_kernels::Pool;
use tenrill_proto::NameAttrList;
use tenrill_storage::{Confined, FileSystem, Local};
use tenrill_tensor::{Code, DType, Error, Result, Tensor, ensure, error, release_cached_memory};

use crate::cache::Plans;
use crate::executor::{Limits, execute};
use crate::{SessionOptions, StepRecord};

/// How many sets of feeds, fetches and targets stay compiled.
const MAX_SIGNATURES: usize = 512;
/// How deep a function may call itself. Each level takes some of the caller's stack.
const MAX_RECURSION: usize = 200;

/// A session sees nodes that are added to its graph later.
pub type SharedGraph = Arc<RwLock<Graph>>;

pub struct Session {
    graph: SharedGraph,
    pub(crate) pool: Pool,
    pub(crate) optimize: bool,
    pub(crate) resources: Resources,
    timeout: Option<Duration>,
    confinement: Option<Confined>,
    /// What the loader knows about why a run may find a variable unset.
    pub(crate) precondition_advice: Option<String>,
    is_closed: AtomicBool,
    plans: RwLock<Vec<Arc<Plans>>>,
    functions: Mutex<Vec<FunctionPlan>>,
}

struct FunctionPlan {
    function: NameAttrList,
    dtypes: Vec<DType>,
    plan: Arc<Plan>,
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
}

impl Session {
    pub fn new(graph: SharedGraph, options: &SessionOptions) -> Self {
        Self {
            graph,
            pool: Pool::new(options.threads),
            optimize: options.optimize,
            resources: Resources::default(),
            timeout: options.timeout,
            confinement: None,
            precondition_advice: None,
            is_closed: AtomicBool::new(false),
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

    /// Returns one tensor for each fetch. It may share memory with a feed, a variable or a constant.
    pub fn run(&self, request: Request) -> Result<Outputs> {
        let deadline = request.timeout.or(self.timeout).and_then(|timeout| Instant::now().checked_add(timeout));
        let limits = Limits { is_closed: &self.is_closed, deadline };
        limits.check()?;
        let _running = self.pool.enter();
        let plan = self.plans_for(&request)?.plan(self, request.values)?;
        let feeds = if request.is_untrusted { &[] } else { request.values };
        let run = Run { session: self, feeds, limits, files: OnceCell::new(), depth: 0 };
        execute(&plan, request.values, &run, limits, request.trace).map_err(|error| self.explain(error))
    }

    fn explain(&self, error: Error) -> Error {
        match &self.precondition_advice {
            Some(advice) if error.code() == Code::FailedPrecondition => error!(FailedPrecondition, "{error}. {advice}"),
            _ => error,
        }
    }

    /// Cancels the runs in progress, and refuses later ones.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    fn plans_for(&self, request: &Request) -> Result<Arc<Plans>> {
        let find = |all: &[Arc<Plans>]| all.iter().rev().find(|plans| plans.serves(request)).cloned();
        if let Some(plans) = find(&self.plans.read()) {
            return Ok(plans);
        }
        let added = Arc::new(Plans::new(&self.graph.read(), request)?);
        let mut all = self.plans.write();
        Ok(find(&all).unwrap_or_else(|| {
            if all.len() == MAX_SIGNATURES {
                all.remove(0);
            }
            all.push(added.clone());
            added
        }))
    }

    fn function_plan(&self, function: &NameAttrList, arguments: &[Tensor]) -> Result<Arc<Plan>> {
        let dtypes: Vec<_> = arguments.iter().map(Tensor::dtype).collect();
        let mut functions = self.functions.lock();
        if let Some(known) = functions.iter().find(|known| known.function == *function && known.dtypes == dtypes) {
            return Ok(known.plan.clone());
        }
        let program = import_function(&self.graph.read(), &self.resources, function, dtypes.iter().copied())?;
        let plan = Arc::new(Plan::new(&program)?);
        functions.push(FunctionPlan { function: function.clone(), dtypes, plan: plan.clone() });
        Ok(plan)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        (self.resources, self.plans, self.functions) = Default::default();
        release_cached_memory();
    }
}

/// Names each node once, however often a recursion passed through it.
fn without_repeats(error: Error) -> Error {
    let mut seen = HashSet::new();
    Error::new(
        error.code(),
        error.message().split(": ").filter(|&part| seen.insert(part)).collect::<Vec<_>>().join(": "),
    )
}

/// One run, as its ops see it.
#[derive(Clone)]
struct Run<'a> {
    session: &'a Session,
    feeds: &'a [Tensor],
    limits: Limits<'a>,
    files: OnceCell<Confined>,
    depth: usize,
}

impl Host for Run<'_> {
    fn pool(&self) -> Pool {
        self.session.pool
    }

    fn files(&self) -> Result<&dyn FileSystem> {
        Ok(match &self.session.confinement {
            Some(confined) => self.files.get_or_init(|| confined.granting(self.feeds)),
            None => &Local,
        })
    }

    fn call(&self, function: &NameAttrList, arguments: &[Tensor]) -> Result<Outputs> {
        ensure!(self.depth < MAX_RECURSION, ResourceExhausted, "{} recurses over {MAX_RECURSION} deep", function.name);
        let plan = self.session.function_plan(function, arguments)?;
        execute(&plan, arguments, &Run { depth: self.depth + 1, ..self.clone() }, self.limits, None)
            .map_err(without_repeats)
    }
}
