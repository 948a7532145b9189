//! The plans for one set of feeds, fetches and targets.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tenrill_compiler::{Environment, Feed, Goal, Plan, Program, Stage, bind, import, optimize};
use tenrill_graph::{Dim, FromAttr, Graph, Node, NodeId, Output, PartialShape};
use tenrill_ops::state::variable::Snapshot;
use tenrill_proto::{FunctionDef, NameAttrList, NodeDef};
use tenrill_tensor::{Code, DType, Object, Result, Shape, Tensor, ensure};

use crate::Session;
use crate::metrics::own;

/// How many ranks of the feeds, or departures from their declared shapes, stay compiled.
const MAX_VARIANTS: usize = 8;
/// How many shapes of the feeds are remembered for each of those.
const MAX_BINDINGS: usize = 32;
/// A shape that comes this often while it is remembered is always bound.
const MAX_PATIENCE: u32 = 256;
/// Resources that are fed a second time are compiled in, so that their weights can be packed. That keeps them alive,
/// so it ends for good once more sets of them than this have come.
const MAX_HANDLE_SETS: usize = 4;

/// Set to 1, this environment variable prints each program that is compiled.
const LOG_VARIABLE: &str = "TENRILL_LOG_PLANS";

pub(crate) type Stages = [Stage<Plan>];

/// What is compiled.
pub(crate) struct Subject {
    /// The nodes, unless they are those of the session's graph.
    pub own_nodes: Option<Vec<Node>>,
    pub feeds: Vec<Output>,
    pub fetches: Vec<Output>,
    pub targets: Vec<NodeId>,
    pub device: usize,
}

pub(crate) struct Plans {
    pub subject: Subject,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    variants: VecDeque<Variant>,
    /// The addresses of the resources that runs were fed.
    handles: Vec<Vec<usize>>,
}

/// One optimized program.
struct Variant {
    feeds: Vec<Feed>,
    snapshots: Vec<Snapshot>,
    /// Runs any feeds that fit.
    general: Arc<Stages>,
    /// `None` if binding would teach it nothing.
    program: Option<Stage<Program>>,
    /// Recent shapes, newest last.
    bindings: VecDeque<Binding>,
    /// How often a shape must come again to be bound. Shapes that never repeat cost nothing, and this doubles whenever
    /// a bound one is forgotten, so that more shapes than are remembered do not keep the compiler busy.
    patience: u32,
}

struct Binding {
    shapes: Vec<Shape>,
    repeats: u32,
    plan: Option<Arc<Stages>>,
}

impl Subject {
    pub fn of_run(graph: &Graph, feeds: &[Output], fetches: &[Output], targets: &[NodeId]) -> Result<Self> {
        ensure!(fetches.len() + targets.len() > 0, "a run needs a fetch or a target");
        let mut nodes = feeds.iter().chain(fetches).map(|output| &output.node).chain(targets);
        ensure!(nodes.all(|&node| node < graph.nodes().len()), "a node of the run is not in the session's graph");
        let mut fed = std::collections::HashSet::new();
        for &feed in feeds {
            ensure!(fed.insert(feed), "{} is fed twice", graph.output_name(feed));
        }
        for &fetch in fetches {
            ensure!(!fed.contains(&fetch), "{} is both fed and fetched", graph.output_name(fetch));
            known_dtype(graph, fetch)?;
        }
        Ok(Self { own_nodes: None, feeds: feeds.into(), fetches: fetches.into(), targets: targets.into(), device: 0 })
    }

    /// The programs, which are valid while the snapshots are current.
    pub fn compile(
        &self,
        session: &Session,
        feeds: &[Feed],
        is_partial: bool,
    ) -> Result<(Vec<Stage<Program>>, Vec<Snapshot>)> {
        let (_running, began) = (session.pool.enter(), Instant::now());
        let graph = session.read_graph()?;
        let environment = Environment { graph: &graph, resources: session.resources(), devices: session.devices() };
        let nodes = self.own_nodes.as_deref().unwrap_or(graph.nodes());
        let Self { fetches, targets, device, .. } = self;
        let mut stages = import(environment, &Goal { nodes, feeds, fetches, targets, device: *device, is_partial })?;
        drop(graph);
        let snapshots = if session.optimize { optimize(&mut stages, session.pool)? } else { Vec::new() };
        if std::env::var_os(LOG_VARIABLE).is_some_and(|value| value != "0") {
            stages.iter().for_each(|stage| eprintln!("{}", stage.work));
        }
        own::COMPILATIONS.add(&[], 1);
        own::COMPILE_TIME.add_time_since(&[], began);
        Ok((stages, snapshots))
    }

    /// What a plan may assume of a feed: its rank, and the declared sizes that this value has. TensorFlow does not hold
    /// a feed to its declared shape, and some models depend on that.
    fn describe_feed(
        &self,
        graph: &Graph,
        function: Option<&FunctionDef>,
        output: Output,
        value: &Tensor,
        keeps_handle: bool,
    ) -> Result<Feed> {
        let (dtype, mut declared) = (value.dtype(), parameter_shape(function, output.index).unwrap_or_default());
        if self.own_nodes.is_none() {
            let expected = known_dtype(graph, output)?.unwrap_or(dtype);
            ensure!(dtype == expected, "{} takes {expected}, but was fed {dtype}", graph.output_name(output));
            declared =
                graph.attrs(&graph.nodes()[output.node].def).and_then(|attrs| attrs.get("shape")).unwrap_or_default();
        }
        let agreed = declared.either(&value.shape().into());
        let shape = agreed.0.unwrap_or_else(|| value.shape().iter().map(|_| Dim::UNKNOWN).collect()).into();
        let handle = (keeps_handle && address(value).is_some()).then(|| value.clone());
        Ok(Feed { output, dtype, shape, handle })
    }
}

/// The function that takes a node's inputs as its parameters.
fn called_function(graph: &Graph, call: &NodeDef) -> Option<FunctionDef> {
    if call.op.ends_with("PartitionedCall") {
        return graph.library.definition(&graph.attrs(call).ok()?.get::<NameAttrList>("f").ok()?.name).ok();
    }
    graph.library.definition(&call.op).ok()
}

/// The shape that a function was traced for.
fn parameter_shape(function: Option<&FunctionDef>, index: usize) -> Option<PartialShape> {
    let shapes = function?.arg_attr.get(&(index as u32))?.attr.get("_output_shapes")?.value.as_ref()?;
    Vec::<PartialShape>::from_attr(shapes).ok()?.pop()
}

pub(crate) fn lay_out(stages: &[Stage<Program>]) -> Result<Arc<Stages>> {
    stages.iter().map(|stage| Ok(stage.with(Plan::new(&stage.work)?))).collect()
}

impl Plans {
    pub fn new(subject: Subject) -> Self {
        Self { subject, cache: Mutex::default() }
    }

    /// The best plans for these values of the feeds.
    pub fn plan(&self, session: &Session, values: &[Tensor]) -> Result<Arc<Stages>> {
        let count = self.subject.feeds.len();
        ensure!(values.len() == count, "{count} feeds came with {} values", values.len());
        let cache = &mut *self.cache.lock();
        let keeps_handles =
            values.iter().any(|value| value.dtype() == DType::Resource) && cache.has_seen_handles(values);
        let variants = &mut cache.variants;
        variants.retain(|variant| variant.snapshots.iter().all(Snapshot::is_current));
        let index = match variants.iter().position(|variant| variant.admits(values, keeps_handles)) {
            Some(index) => index,
            None => {
                let variant = self.compile(session, values, keeps_handles)?;
                variants.truncate(MAX_VARIANTS - 1);
                variants.push_front(variant);
                0
            }
        };
        variants[index].plan(session, values)
    }

    fn compile(&self, session: &Session, values: &[Tensor], keeps_handles: bool) -> Result<Variant> {
        let graph = session.read_graph()?;
        let call = self.subject.own_nodes.as_ref().and_then(|nodes| nodes.last());
        let function = call.and_then(|call| called_function(&graph, &call.def));
        let describe =
            |(&output, value)| self.subject.describe_feed(&graph, function.as_ref(), output, value, keeps_handles);
        let feeds = self.subject.feeds.iter().zip(values).map(describe).collect::<Result<Vec<_>>>()?;
        drop(graph);
        let (mut stages, snapshots) = self.subject.compile(session, &feeds, false)?;
        let general = lay_out(&stages)?;
        let is_open = |feed: &Feed| feed.shape.concrete().is_none();
        let program = stages.pop().filter(|_| session.optimize && stages.is_empty() && feeds.iter().any(is_open));
        Ok(Variant { feeds, snapshots, general, program, bindings: VecDeque::new(), patience: 1 })
    }
}

impl Cache {
    fn has_seen_handles(&mut self, values: &[Tensor]) -> bool {
        if self.handles.len() > MAX_HANDLE_SETS {
            return false;
        }
        let addresses = || values.iter().filter_map(address);
        let has_seen = self.handles.iter().any(|seen| seen.iter().copied().eq(addresses()));
        if !has_seen {
            self.handles.push(addresses().collect());
        }
        if self.handles.len() > MAX_HANDLE_SETS {
            self.variants.retain(|variant| variant.feeds.iter().all(|feed| feed.handle.is_none()));
        }
        has_seen
    }
}

/// Where the resource is that a scalar handle refers to.
fn address(value: &Tensor) -> Option<usize> {
    let is_handle = value.dtype() == DType::Resource && value.rank() == 0;
    let object = is_handle.then(|| value.cells::<Object>().ok()?[0].as_ref())??;
    Some(Arc::as_ptr(object).addr())
}

impl Variant {
    fn admits(&self, values: &[Tensor], keeps_handles: bool) -> bool {
        self.feeds.iter().zip(values).all(|(feed, value)| {
            let is_same_handle = || feed.handle.as_ref().and_then(address) == address(value).filter(|_| keeps_handles);
            feed.dtype == value.dtype()
                && feed.shape.admits(value.shape())
                && (feed.dtype != DType::Resource || is_same_handle())
        })
    }

    fn plan(&mut self, session: &Session, values: &[Tensor]) -> Result<Arc<Stages>> {
        let Some(program) = &self.program else { return Ok(self.general.clone()) };
        let shapes = || values.iter().map(Tensor::shape);
        match self.bindings.iter_mut().rev().find(|known| known.shapes.iter().map(Shape::as_slice).eq(shapes())) {
            Some(Binding { plan: Some(bound), .. }) => Ok(bound.clone()),
            Some(Binding { repeats, .. }) if *repeats + 1 < self.patience => {
                *repeats += 1;
                Ok(self.general.clone())
            }
            Some(Binding { plan: unbound, .. }) => {
                let _running = session.pool.enter();
                Ok(unbound.insert(lay_out(&[program.with(bind(&program.work, shapes(), session.pool)?)])?).clone())
            }
            None => {
                if self.bindings.len() == MAX_BINDINGS
                    && self.bindings.pop_front().is_some_and(|old| old.plan.is_some())
                {
                    self.patience = MAX_PATIENCE.min(2 * self.patience);
                }
                self.bindings.push_back(Binding {
                    shapes: shapes().map(Shape::from_slice).collect(),
                    repeats: 0,
                    plan: None,
                });
                Ok(self.general.clone())
            }
        }
    }
}

/// The dtype of a tensor, unless its op is unknown.
fn known_dtype(graph: &Graph, output: Output) -> Result<Option<DType>> {
    match graph.output_type(output) {
        Err(error) if error.code() == Code::NotFound => Ok(None),
        port => Ok(Some(port?.dtype)),
    }
}
