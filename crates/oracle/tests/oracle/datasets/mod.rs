//! `tf.data` pipelines.

mod files;
mod functions;
mod iterators;
mod stages;

use tenrill_oracle::prelude::*;

const STRING: DType = DType::String;

/// A dataset in a graph. The shapes of its components are left unknown.
#[derive(Clone)]
struct Data<'a> {
    g: &'a Builder,
    value: Value,
    dtypes: Vec<DType>,
}

fn declaring<'a>(node: NodeBuilder<'a>, dtypes: &[DType]) -> NodeBuilder<'a> {
    node.attr("output_types", dtypes).attr("output_shapes", vec![unknown_shape(); dtypes.len()])
}

fn range(g: &Builder, start: impl Into<Operand>, stop: impl Into<Operand>, step: i64) -> Data<'_> {
    let value = declaring(g.op("RangeDataset").input(start).input(stop).input(step), &[I64]).output();
    Data { g, value, dtypes: vec![I64] }
}

fn upto(g: &Builder, stop: i64) -> Data<'_> {
    range(g, 0i64, stop, 1)
}

/// A `TensorDataset` or a `TensorSliceDataset`.
fn tensors<'a>(g: &'a Builder, op: &str, components: &[Input]) -> Data<'a> {
    let value = g.op(op).inputs(components).attr("output_shapes", vec![unknown_shape(); components.len()]).output();
    Data { g, value, dtypes: components.iter().map(Input::dtype).collect() }
}

fn nothing() -> [Value; 0] {
    []
}

impl<'a> Data<'a> {
    /// Adds a stage whose elements have these dtypes. `rest` gives its other inputs and attrs.
    fn giving(&self, dtypes: &[DType], op: &str, rest: impl FnOnce(NodeBuilder) -> NodeBuilder) -> Self {
        let value = rest(declaring(self.g.op(op).input(self.value), dtypes)).output();
        Self { g: self.g, value, dtypes: dtypes.into() }
    }

    fn then(&self, op: &str, rest: impl FnOnce(NodeBuilder) -> NodeBuilder) -> Self {
        self.giving(&self.dtypes, op, rest)
    }

    /// Adds a stage whose other inputs are integers.
    fn with(&self, op: &str, integers: &[i64]) -> Self {
        self.then(op, |node| integers.iter().fold(node, |node, &integer| node.input(integer)))
    }

    fn batch(&self, size: i64) -> Self {
        self.then("BatchDatasetV2", |node| node.input(size).input(false))
    }

    fn map(&self, function: &Function) -> Self {
        self.giving(&function.results, "MapDataset", |node| {
            node.inputs(nothing()).attr("f", function).attr("preserve_cardinality", true)
        })
    }

    fn op(&self, op: &str) -> NodeBuilder<'a> {
        declaring(self.g.op(op), &self.dtypes)
    }

    /// A new iterator, and the node that starts it.
    fn iterator(&self) -> (Value, Value) {
        let iterator = self.op("IteratorV2").attr("shared_name", "").attr("container", "").output();
        (iterator, self.g.op("MakeIterator").input(self.value).input(iterator).node())
    }

    /// Sessions in which the iterator was started, and its next element.
    fn started(&self) -> (Sessions, Vec<Value>) {
        let (iterator, start) = self.iterator();
        let next = self.op("IteratorGetNext").input(iterator).outputs();
        let mut sessions = self.g.sessions();
        sessions.run().target(start).check();
        (sessions, next)
    }

    /// Checks the cardinality, that there are `count` elements, and that they end or fail as TensorFlow's do.
    #[track_caller]
    fn yields(&self, count: usize) -> String {
        let cardinality = self.g.apply("DatasetCardinality", &[self.value]);
        let (mut sessions, next) = self.started();
        sessions.run().fetch(cardinality).check();
        for _ in 0..count {
            sessions.run().fetch_all(&next).check();
        }
        sessions.run().fetch_all(&next).fails()
    }

    /// Checks one element. TensorFlow cannot make an iterator over the older version of some ops.
    #[track_caller]
    fn has_element(&self, position: i64) {
        let only = self.with("SkipDataset", &[position]).with("TakeDataset", &[1]);
        let element = self.op("DatasetToSingleElement").input(only.value).outputs();
        self.g.sessions().run().fetch_all(element).check();
    }

    #[track_caller]
    fn is_refused(&self) -> String {
        let start = self.iterator().1;
        self.g.sessions().run().target(start).fails()
    }
}
