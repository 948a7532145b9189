//! Stages and reductions that call functions.

use super::*;

/// Twelve over the element less three, which fails for the fourth of a range.
fn quotient(g: &Builder) -> Function {
    g.function("quotient", &[I64], |f, x| {
        vec![f.op("Div").input(12i64).input(f.op("Sub").input(x[0]).input(3i64).output()).output()]
    })
}

#[test]
fn maps() {
    let g = graph();
    let scale =
        g.function("scale", &[I64, I64], |f, x| vec![f.apply("Mul", &[x[0], x[1]]), f.apply("AsString", &[x[0]])]);
    let stage = |op, integers: &[Input]| {
        upto(&g, 5).giving(&scale.results, op, |node| {
            integers.iter().fold(node.inputs([3i64]).attr("f", &scale), NodeBuilder::input)
        })
    };
    stage("MapDataset", &[]).yields(5);
    stage("ParallelMapDataset", &[2.into()]).yields(5);
    stage("ParallelMapDatasetV2", &[(-1i64).into()]).yields(5);
    stage("ParallelMapDatasetV2", &[0i64.into()]).is_refused();
    stage("MapAndBatchDataset", &[2i64.into(), 2i64.into(), false.into()]).yields(3);
}

#[test]
fn a_failed_element_does_not_end_a_map() {
    let g = graph();
    let (mut sessions, next) = upto(&g, 5).map(&quotient(&g)).started();
    (0..3).for_each(|_| drop(sessions.run().fetch(next[0]).check()));
    sessions.run().fetch(next[0]).fails();
    sessions.run().fetch(next[0]).check();
}

#[test]
fn slow_parallel_maps_keep_their_order_and_errors() {
    let g = graph();
    let slow = g.function("slow", &[I64], |f, x| {
        let many = f.op("Fill").input([100_000]).input(x[0]).output();
        let sum = f.op("Sum").input(many).input(0).output();
        vec![f.op("Div").input(sum).input(f.op("Sub").input(x[0]).input(9i64).output()).output()]
    });
    let mapped = upto(&g, 30).then("ParallelMapDatasetV2", |node| node.inputs(nothing()).input(4i64).attr("f", &slow));
    let (mut sessions, next) = mapped.started();
    for position in 0..=30 {
        let run = sessions.run().fetch(next[0]);
        if matches!(position, 9 | 30) { drop(run.fails()) } else { drop(run.check()) }
    }
}

#[test]
fn filters() {
    let g = graph();
    let is_large = g.function("is_large", &[I64, I64], |f, x| vec![f.apply("Greater", &[x[0], x[1]])]);
    let above =
        |limit: Input| upto(&g, 6).then("FilterDataset", |node| node.inputs([limit]).attr("predicate", &is_large));
    above(2i64.into()).yields(3);
    above(9i64.into()).yields(0);
    assert!(above([1i64, 2].into()).yields(0).contains("one bool scalar"));
}

#[test]
fn interleaving() {
    let g = graph();
    // The lengths are 3, 0, 1, 4, 2 and 5.
    let lengths = tensors(&g, "TensorSliceDataset", &[[3i64, 0, 1, 4, 2, 5].into()]);
    let count = g.function("count", &[I64], |f, x| {
        let start = f.op("Mul").input(x[0]).input(10i64).output();
        vec![range(f, start, f.apply("Add", &[start, x[0]]), 1).value]
    });
    let stage = |op, integers: &[i64]| {
        lengths
            .then(op, |node| integers.iter().fold(node.inputs(nothing()).attr("f", &count), |node, &n| node.input(n)))
    };
    let all = |op, integers: &[i64]| stage(op, integers).batch(20).yields(1);
    all("FlatMapDataset", &[]);
    for (cycle, block) in [(1, 2), (2, 1), (3, 2), (4, 3), (9, 1), (-1, 1)] {
        all("InterleaveDataset", &[cycle, block]);
        all("ParallelInterleaveDatasetV4", &[cycle, block, -1, -1, -1]);
    }
    all("ParallelInterleaveDatasetV2", &[3, 2, 2]);
    all("ParallelInterleaveDatasetV3", &[-1, 2, 2]);
    stage("InterleaveDataset", &[0, 1]).is_refused();
    stage("InterleaveDataset", &[1, 0]).is_refused();
    upto(&g, 2).then("FlatMapDataset", |node| node.inputs(nothing()).attr("f", &quotient(&g))).yields(0);
}

#[test]
fn datasets_that_nest_without_end_are_refused() {
    let g = graph();
    let itself = Function { name: "nest".into(), results: vec![DType::Variant] };
    let nested = |g| upto(g, 1).then("FlatMapDataset", |node| node.inputs(nothing()).attr("f", &itself));
    g.function("nest", &[I64], |f, _| {
        vec![upto(f, 1).then("FlatMapDataset", |node| node.inputs(nothing()).attr("f", &itself)).value]
    });
    let data = nested(&g);
    let element = data.op("DatasetToSingleElement").input(data.value).output();
    g.sessions().run().fetch(element).expect_code(Code::ResourceExhausted);
}

#[test]
fn reductions() {
    let g = graph();
    let step = g.function("step", &[I64, I64, I64, I64], |f, x| {
        vec![f.apply("Add", &[x[0], x[2]]), f.apply("Add", &[x[1], x[3]])]
    });
    let reduce = |len, results: &[DType]| {
        let node = declaring(g.op("ReduceDataset"), results).input(upto(&g, len).value);
        node.inputs([0i64, 1]).inputs([10i64]).attr("f", &step).outputs()
    };
    let single = |len| declaring(g.op("DatasetToSingleElement"), &[I64]).input(upto(&g, len).value).output();
    let (totals, singles) = ([reduce(5, &[I64, I64]), reduce(0, &[I64, I64])], [0, 1, 2].map(single));
    let mistyped = reduce(2, &[I64, F32]);
    let mut sessions = g.sessions();
    sessions.run().fetch_all(totals.concat()).fetch(singles[1]).check();
    for wrong in [singles[0], singles[2], mistyped[0]] {
        sessions.run().fetch(wrong).fails();
    }
}

#[test]
fn a_read_sees_what_a_pipeline_wrote() {
    let g = graph();
    let variable = g.op("VarHandleOp").attr("dtype", I64).attr("shape", shape(&[])).attr("shared_name", "v").output();
    let zero = g.op("AssignVariableOp").input(variable).input(0i64).node();
    let add = g.function("add", &[I64, DType::Resource], |f, x| {
        f.control_result(f.op("AssignAddVariableOp").input(x[1]).input(x[0]).node());
        vec![f.apply("Identity", &[x[0]])]
    });
    let data = range(&g, 1i64, 9i64, 1).then("MapDataset", |node| node.inputs([variable]).attr("f", &add));
    let (iterator, start) = data.iterator();
    let next = data.op("IteratorGetNext").input(iterator).output();
    let read = g.op("ReadVariableOp").input(variable).attr("dtype", I64).after(next).output();
    let mut sessions = g.sessions();
    sessions.run().target(zero).target(start).expect(Vec::<Input>::new());
    // TensorFlow may prefetch.
    for total in [1i64, 3, 6] {
        sessions.run().fetch(read).expect([total]);
    }
}

#[test]
fn a_table_from_a_dataset() {
    let g = graph();
    let table = g.op("HashTableV2").attr("key_dtype", STRING).attr("value_dtype", I64).output();
    let from = |components: &[Input]| {
        let node =
            g.op("TensorSliceDataset").inputs(components).attr("output_shapes", vec![shape(&[]); components.len()]);
        g.op("InitializeTableFromDataset").input(table).input(node.output()).node()
    };
    let (good, bad) = (from(&[["a", "b"].into(), [4i64, 5].into()]), from(&[["a"].into()]));
    let found = g.op("LookupTableFindV2").input(table).input(["b", "c"]).input(-1i64).output();
    let mut sessions = g.sessions();
    // TensorFlow aborts on this op in a session.
    sessions.run().target(bad).expect_code(Code::InvalidArgument);
    sessions.run().target(good).expect(Vec::<Input>::new());
    sessions.run().fetch(found).expect([[5i64, -1]]);
}
