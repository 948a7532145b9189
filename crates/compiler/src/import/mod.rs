//! Turns the part of a graph that a run needs into programs: pruned, with calls inlined and control flow in blocks.

mod body;
mod frames;
mod functional;
mod liveness;
mod node;
pub(crate) mod ops;
mod stages;

use rustc_hash::FxHashMap;
pub use stages::choose_device;
use tenrill_autodiff::merge_twins;
use tenrill_graph::{DeviceName, Fact, Graph, Node, NodeId, Output, PartialShape, Resources};
use tenrill_tensor::{DType, Result, Tensor};

use self::body::{Body, Scope};
use self::liveness::{Level, Live};
use self::stages::Stages;
use crate::program::{Program, Value, Values};
use crate::stage::{Stage, channel, split};

/// A tensor that a run is given, and what holds of it in every run of the plan.
pub struct Feed {
    pub output: Output,
    pub dtype: DType,
    pub shape: PartialShape,
    /// The resource that it always is.
    pub handle: Option<Tensor>,
}

/// The session that a program is for.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub graph: &'a Graph,
    pub resources: &'a Resources,
    pub devices: &'a [DeviceName],
}

/// What a program is to do.
#[derive(Default)]
pub struct Goal<'a> {
    /// The graph's nodes, or others that may call its functions.
    pub nodes: &'a [Node],
    pub feeds: &'a [Feed],
    pub fetches: &'a [Output],
    pub targets: &'a [NodeId],
    /// Where a node runs unless it asks for another device.
    pub device: usize,
    /// Whether the feeds and fetches come and go one by one, through [`channel`]s of the kinds `feed` and `fetch`.
    /// One of the kind `live` says, before each fetch, whether it has a value.
    pub is_partial: bool,
}

/// A tensor of the graph, as imported.
#[derive(Clone)]
struct Edge {
    value: Value,
    /// The dtype of the reference variable, if `value` is the handle of one.
    reference: Option<DType>,
    live: Live,
}

impl From<Value> for Edge {
    fn from(value: Value) -> Self {
        Self { value, reference: None, live: Live::default() }
    }
}

struct Importer<'a> {
    graph: &'a Graph,
    /// Has the graph's functions and those that gradients have added, once there are any.
    derived: Option<Graph>,
    resources: &'a Resources,
    devices: &'a [DeviceName],
    /// The device of the node being imported.
    device: usize,
    /// Whether a resource may be a [`PackedHandle`](ops::PackedHandle).
    may_have_packed_handles: bool,
    program: Program,
    level: Level,
    stages: Stages,
    /// The value that each guarded value has outside its guard.
    exports: FxHashMap<Value, Value>,
    built: node::BuiltOps,
    /// The functions being inlined, outermost first.
    calls: Vec<String>,
    depth: usize,
}

pub fn import(environment: Environment, goal: &Goal) -> Result<Vec<Stage<Program>>> {
    let mut importer = Importer::new(environment, goal, goal.is_partial);
    importer.import_goal(goal)?;
    if importer.stages.are_needed && !importer.stages.are_used {
        let concurrent_functions = importer.stages.concurrent_functions;
        importer = Importer::new(environment, goal, true);
        importer.stages.concurrent_functions = concurrent_functions;
        importer.import_goal(goal)?;
    }
    let Importer { mut program, mut stages, .. } = importer;
    program.enter(Program::ROOT);
    program.sort()?;
    if !stages.are_used {
        return Ok(vec![stages.all[0].with(program)]);
    }
    stages.of_nodes.resize(program.size(), stages.current);
    stages.add(goal.device, &(0..stages.all.len()).collect::<Vec<_>>());
    split(program, &stages.all, &stages.of_nodes)
}

impl<'a> Importer<'a> {
    fn new(Environment { graph, resources, devices }: Environment<'a>, goal: &Goal, uses_stages: bool) -> Self {
        Self {
            graph,
            derived: None,
            resources,
            devices,
            device: goal.device,
            may_have_packed_handles: devices.len() > 1 && goal.feeds.iter().any(|feed| feed.dtype == DType::Resource),
            program: Program::default(),
            level: Level::new(Program::ROOT),
            stages: Stages::new(goal.device, uses_stages),
            exports: <_>::default(),
            built: <_>::default(),
            calls: vec![],
            depth: 0,
        }
    }

    fn import_goal(&mut self, goal: &Goal) -> Result<()> {
        let wanted: Vec<_> = goal.fetches.iter().map(|fetch| fetch.node).chain(goal.targets.iter().copied()).collect();
        let nodes = merge_twins(self.graph, goal.nodes, Some(&wanted));
        let mut body = Body::new(&nodes, String::new(), FxHashMap::default());
        for (index, feed) in goal.feeds.iter().enumerate() {
            let value = if goal.is_partial {
                let stage = self.stages.add(goal.device, &[]);
                body.fed_stages.insert(feed.output, stage);
                self.enter_stage(stage);
                self.program.receive(channel("feed", index), feed.dtype)
            } else {
                self.parameter(feed)
            };
            body.given.insert(feed.output, value.into());
        }
        let roots: Vec<_> = body.sources(goal.fetches, goal.targets).collect();
        body.find_frames(&roots)?;
        let mut scope = Scope::default();
        self.import_nodes(&body, &mut scope, &roots)?;
        for &target in goal.targets {
            self.enter_stage(scope.stage_of(target));
            let outputs = scope.get(&target).map_or(&[][..], |imported| &imported.outputs);
            outputs.iter().for_each(|edge| self.keep(edge));
        }
        let mut results = Values::new();
        for (index, &fetch) in goal.fetches.iter().enumerate() {
            self.enter_stage(scope.stage_of(fetch.node));
            let edge = self.edge(&body, &scope, fetch, None)?;
            self.program.set_name(goal.nodes[fetch.node].def.name.as_str().into());
            if goal.is_partial {
                // A dead tensor is an error only if the caller comes to ask for it.
                let edge = self.dereference(edge);
                for (kind, value) in [("live", self.predicate(&edge.live)), ("fetch", edge.value)] {
                    let value = self.place(&Live::default(), &[value], true)[0];
                    self.program.send(channel(kind, index), value);
                }
            } else {
                results.push(self.result(edge));
            }
        }
        self.program.set_results(Program::ROOT, &results);
        Ok(())
    }

    fn parameter(&mut self, feed: &Feed) -> Value {
        let value = self.program.add_parameter(Program::ROOT, feed.dtype);
        self.program.learn(value, Fact::new(feed.shape.clone()));
        self.program.parameters.push(value);
        feed.handle.clone().map_or(value, |handle| self.program.add_constant(handle))
    }
}
