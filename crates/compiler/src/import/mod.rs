//! Turns the part of a graph that a run needs into a program: pruned, with calls inlined and control flow in blocks.

mod body;
mod frames;
mod functional;
mod liveness;
mod node;
pub(crate) mod ops;

use rustc_hash::FxHashMap;
use tenrill_graph::{Fact, Graph, NodeId, Output, PartialShape, Resources};
use tenrill_proto::NameAttrList;
use tenrill_tensor::{DType, Result};

use self::body::{Body, Scope};
use self::liveness::{Level, Live};
use crate::program::{Program, Value, Values};

/// A tensor that a run is given, and what holds of it in every run of the plan.
pub struct Feed {
    pub output: Output,
    pub dtype: DType,
    pub shape: PartialShape,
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
    resources: &'a Resources,
    program: Program,
    level: Level,
    /// The value that each guarded value has outside its guard.
    exports: FxHashMap<Value, Value>,
    built: node::BuiltOps,
    /// The functions being inlined, outermost first.
    calls: Vec<String>,
    depth: usize,
}

impl<'a> Importer<'a> {
    fn new(graph: &'a Graph, resources: &'a Resources) -> Self {
        let (program, level) = (Program::default(), Level::new(Program::ROOT));
        Self {
            graph,
            resources,
            program,
            level,
            exports: <_>::default(),
            built: <_>::default(),
            calls: vec![],
            depth: 0,
        }
    }

    fn parameter(&mut self, dtype: DType, shape: PartialShape) -> Value {
        let value = self.program.add_parameter(Program::ROOT, dtype);
        self.program.learn(value, Fact::new(shape));
        self.program.parameters.push(value);
        value
    }

    fn finish(mut self, results: &[Value]) -> Result<Program> {
        self.program.set_results(Program::ROOT, results);
        self.program.enter(Program::ROOT);
        self.program.sort()?;
        Ok(self.program)
    }
}

/// The program that takes `feeds`, returns `fetches` and runs `targets`.
pub fn import_run(
    graph: &Graph,
    resources: &Resources,
    feeds: &[Feed],
    fetches: &[Output],
    targets: &[NodeId],
) -> Result<Program> {
    let mut importer = Importer::new(graph, resources);
    let given =
        feeds.iter().map(|feed| (feed.output, importer.parameter(feed.dtype, feed.shape.clone()).into())).collect();
    let mut body = Body::new(graph.nodes(), String::new(), given);
    let roots: Vec<_> = body.sources(fetches, targets).collect();
    body.find_frames(&roots)?;
    let mut scope = Scope::default();
    importer.import_nodes(&body, &mut scope, &roots)?;
    for target in targets {
        let outputs = scope.get(target).map_or(&[][..], |imported| &imported.outputs);
        outputs.iter().for_each(|edge| importer.keep(edge));
    }
    let mut results = Values::new();
    for &fetch in fetches {
        let edge = importer.edge(&body, &scope, fetch, None)?;
        importer.program.set_name(graph.nodes()[fetch.node].def.name.as_str().into());
        results.push(importer.result(edge));
    }
    importer.finish(&results)
}

/// The program of one function, for calls that are not inlined.
pub fn import_function(
    graph: &Graph,
    resources: &Resources,
    function: &NameAttrList,
    dtypes: impl Iterator<Item = DType>,
) -> Result<Program> {
    let mut importer = Importer::new(graph, resources);
    let arguments: Values = dtypes.map(|dtype| importer.parameter(dtype, PartialShape::UNKNOWN)).collect();
    let results = importer.call_for_results(function, &arguments, &function.name, None)?;
    importer.finish(&results)
}
