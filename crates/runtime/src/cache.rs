//! The plans for one set of feeds, fetches and targets.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tenrill_compiler::{Feed, Plan, Program, bind, import_run, optimize};
use tenrill_graph::{Dim, Graph, NodeId, Output, PartialShape};
use tenrill_ops::state::variable::Snapshot;
use tenrill_tensor::{Code, DType, Result, Shape, Tensor, ensure};

use crate::{Request, Session};

/// How many ranks of the feeds, or departures from their declared shapes, stay compiled.
const MAX_VARIANTS: usize = 8;
/// How many shapes of the feeds are remembered for each of those.
const MAX_BINDINGS: usize = 32;

/// Set to 1, this environment variable prints each program that is compiled.
const LOG_VARIABLE: &str = "TENRILL_LOG_PLANS";

pub(crate) struct Plans {
    feeds: Vec<Output>,
    fetches: Vec<Output>,
    targets: Vec<NodeId>,
    variants: Mutex<VecDeque<Variant>>,
}

/// One optimized program.
struct Variant {
    feeds: Vec<Feed>,
    snapshots: Vec<Snapshot>,
    /// Runs any feeds that fit.
    general: Arc<Plan>,
    /// `None` if binding would teach it nothing.
    program: Option<Program>,
    /// Recent shapes, newest last. One is bound when it comes again, so shapes that never repeat cost nothing.
    bindings: VecDeque<(Vec<Shape>, Option<Arc<Plan>>)>,
}

impl Plans {
    pub fn new(graph: &Graph, request: &Request) -> Result<Self> {
        let Request { feeds, fetches, targets, .. } = *request;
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
        Ok(Self { feeds: feeds.into(), fetches: fetches.into(), targets: targets.into(), variants: Mutex::default() })
    }

    pub fn serves(&self, request: &Request) -> bool {
        self.fetches == request.fetches && self.feeds == request.feeds && self.targets == request.targets
    }

    /// The best plan for these values of the feeds.
    pub fn plan(&self, session: &Session, values: &[Tensor]) -> Result<Arc<Plan>> {
        ensure!(values.len() == self.feeds.len(), "{} feeds came with {} values", self.feeds.len(), values.len());
        let mut variants = self.variants.lock();
        variants.retain(|variant| variant.snapshots.iter().all(Snapshot::is_current));
        let index = match variants.iter().position(|variant| variant.admits(values)) {
            Some(index) => index,
            None => {
                let variant = self.compile(session, values)?;
                variants.truncate(MAX_VARIANTS - 1);
                variants.push_front(variant);
                0
            }
        };
        variants[index].plan(session, values)
    }

    fn compile(&self, session: &Session, values: &[Tensor]) -> Result<Variant> {
        let graph = session.graph().read();
        let feeds = self.feeds.iter().zip(values).map(|(&output, value)| describe_feed(&graph, output, value));
        let feeds = feeds.collect::<Result<Vec<_>>>()?;
        let mut program = import_run(&graph, &session.resources, &feeds, &self.fetches, &self.targets)?;
        drop(graph);
        let snapshots = if session.optimize { optimize(&mut program, session.pool)? } else { Vec::new() };
        log(&program);
        let general = Arc::new(Plan::new(&program)?);
        let can_bind = session.optimize && feeds.iter().any(|feed| feed.shape.concrete().is_none());
        Ok(Variant { feeds, snapshots, general, program: can_bind.then_some(program), bindings: VecDeque::new() })
    }
}

impl Variant {
    fn admits(&self, values: &[Tensor]) -> bool {
        self.feeds
            .iter()
            .zip(values)
            .all(|(feed, value)| feed.dtype == value.dtype() && feed.shape.admits(value.shape()))
    }

    fn plan(&mut self, session: &Session, values: &[Tensor]) -> Result<Arc<Plan>> {
        let Some(program) = &self.program else { return Ok(self.general.clone()) };
        let shapes = || values.iter().map(Tensor::shape);
        match self.bindings.iter_mut().rev().find(|(known, _)| known.iter().map(Shape::as_slice).eq(shapes())) {
            Some((_, Some(bound))) => Ok(bound.clone()),
            Some((_, unbound)) => {
                Ok(unbound.insert(Arc::new(Plan::new(&bind(program, shapes(), session.pool)?)?)).clone())
            }
            None => {
                if self.bindings.len() == MAX_BINDINGS {
                    self.bindings.pop_front();
                }
                self.bindings.push_back((shapes().map(Shape::from_slice).collect(), None));
                Ok(self.general.clone())
            }
        }
    }
}

fn log(program: &Program) {
    if std::env::var_os(LOG_VARIABLE).is_some_and(|value| value != "0") {
        eprintln!("{program}");
    }
}

/// The dtype of a tensor, unless its op is unknown.
fn known_dtype(graph: &Graph, output: Output) -> Result<Option<DType>> {
    match graph.output_type(output) {
        Err(error) if error.code() == Code::NotFound => Ok(None),
        port => Ok(Some(port?.dtype)),
    }
}

/// What a plan may assume of a feed: its rank, and the declared sizes that this value has. TensorFlow does not hold a
/// feed to its declared shape, and some models depend on that.
fn describe_feed(graph: &Graph, output: Output, value: &Tensor) -> Result<Feed> {
    let dtype = known_dtype(graph, output)?.unwrap_or(value.dtype());
    ensure!(dtype == value.dtype(), "{} takes {dtype}, but was fed {}", graph.output_name(output), value.dtype());
    let declared = graph.attrs(&graph.nodes()[output.node].def).and_then(|attrs| attrs.get::<PartialShape>("shape"));
    let agreed = declared.unwrap_or_default().either(&value.shape().into());
    let shape = agreed.0.unwrap_or_else(|| value.shape().iter().map(|_| Dim::UNKNOWN).collect()).into();
    Ok(Feed { output, dtype, shape })
}
