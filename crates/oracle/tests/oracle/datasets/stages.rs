//! Sources in memory, and the stages that call no function.

use super::*;

#[test]
fn ranges() {
    for (start, stop, step, count) in [(0, 3, 1, 3), (2, 9, 3, 3), (5, -2, -3, 3), (4, 4, 1, 0), (4, 9, -1, 0)] {
        range(&graph(), start as i64, stop as i64, step).yields(count);
    }
    range(&graph(), 0i64, i64::MAX, 1).with("TakeDataset", &[2]).yields(2);
    range(&graph(), 0i64, 3i64, 0).is_refused();
    range(&graph(), [0i64], 3i64, 1).is_refused();
    for dtype in [I32, F32, F64, U8, F16, BF16] {
        let g = graph();
        let value = declaring(g.op("RangeDataset").input(1i64).input(4i64).input(2i64), &[dtype]).output();
        Data { g: &g, value, dtypes: vec![dtype] }.yields(2);
    }
}

#[test]
fn tensors_and_their_slices() {
    let components = [f32s(&[3, 2]), random(STRING, &[3]), bools(&[3, 0])];
    tensors(&graph(), "TensorDataset", &components).yields(1);
    tensors(&graph(), "TensorSliceDataset", &components).yields(3);
    tensors(&graph(), "TensorSliceDataset", &[f32s(&[0, 2])]).yields(0);
    tensors(&graph(), "TensorSliceDataset", &[f32s(&[])]).is_refused();
    tensors(&graph(), "TensorSliceDataset", &[f32s(&[2]), f32s(&[3])]).is_refused();
}

#[test]
fn taking_skipping_sharding_and_repeating() {
    for (count, taken) in [(0, 0), (2, 2), (9, 4), (-1, 4)] {
        upto(&graph(), 4).with("TakeDataset", &[count]).yields(taken);
        upto(&graph(), 4).with("SkipDataset", &[count]).yields(4 - taken);
    }
    upto(&graph(), 2).with("RepeatDataset", &[0]).yields(0);
    upto(&graph(), 2).with("RepeatDataset", &[3]).yields(6);
    upto(&graph(), 0).with("RepeatDataset", &[-1]).yields(0);
    upto(&graph(), 2).with("RepeatDataset", &[-1]).with("SkipDataset", &[3]).with("TakeDataset", &[4]).yields(4);
    upto(&graph(), 8).with("ShardDataset", &[3, 1]).yields(3);
    upto(&graph(), 8).with("ShardDataset", &[3, 2]).yields(2);
    upto(&graph(), 8).with("ShardDataset", &[3, 3]).is_refused();
    upto(&graph(), 8).with("ShardDataset", &[0, 0]).is_refused();
    for (len, count) in [(2, 0), (7, 2)] {
        let shard = |node: NodeBuilder<'_>| node.input(3i64).input(1i64).attr("require_non_empty", true).output();
        let g = graph();
        let input = upto(&g, len);
        Data { value: shard(input.op("ShardDataset").input(input.value)), ..input }.yields(count);
    }
}

#[test]
fn joining() {
    let g = graph();
    let (numbers, words) = (upto(&g, 3), tensors(&g, "TensorSliceDataset", &[random(STRING, &[2])]));
    numbers.then("ConcatenateDataset", |node| node.input(upto(&g, 2).value)).yields(5);
    numbers.then("ConcatenateDataset", |node| node.input(words.value)).is_refused();
    for (other, count) in [(words.clone(), 2), (words.with("RepeatDataset", &[-1]), 3)] {
        let value = declaring(g.op("ZipDataset").inputs([numbers.value, other.value]), &[I64, STRING]).output();
        Data { g: &g, value, dtypes: vec![I64, STRING] }.yields(count);
    }
}

#[test]
fn batches() {
    let components = [f32s(&[5, 2]), random(STRING, &[5]), i32s(&[5, 0])];
    let g = graph();
    let rows = tensors(&g, "TensorSliceDataset", &components);
    rows.with("BatchDataset", &[2]).has_element(2);
    rows.batch(0).is_refused();
    for (drops, count) in [(false, 3), (true, 2)] {
        rows.then("BatchDatasetV2", |node| node.input(2i64).input(drops)).yields(count);
        rows.then("ParallelBatchDataset", |node| node.input(2i64).input(-1i64).input(drops)).yields(count);
    }
    let uneven = upto(&g, 3).batch(2);
    assert!(uneven.batch(2).yields(0).contains("[2] and [1]"));
    // TensorFlow's cardinality is garbage where the size of a batch is not known.
    uneven.with("UnbatchDataset", &[]).has_element(2);
    let (mut sessions, next) = upto(&g, 3).with("UnbatchDataset", &[]).started();
    sessions.run().fetch_all(next).fails();
    let known =
        upto(&g, 5).then("BatchDatasetV2", |node| node.input(2i64).input(true).attr("output_shapes", [shape(&[2])]));
    known.with("UnbatchDataset", &[]).yields(4);
}

#[test]
fn padded_batches() {
    let g = graph();
    let part =
        |rows, columns| tensors(&g, "TensorDataset", &[f32s(&[rows, columns]), random(STRING, &[columns]), i64s(&[])]);
    let parts = [part(1, 3), part(0, 0)]
        .iter()
        .fold(part(2, 1), |all, part| all.then("ConcatenateDataset", |node| node.input(part.value)));
    let padded = |op, first: &[i64], drops: Option<bool>| {
        let shapes = [vector(first), vector(&[4i64]), vector::<i64>(&[])];
        let node =
            g.op(op).input(parts.value).input(2i64).inputs(shapes).inputs([scalar(-1f32), string("?"), scalar(0i64)]);
        let node = drops.into_iter().fold(node, NodeBuilder::input);
        Data { value: node.attr("output_shapes", vec![unknown_shape(); 3]).output(), ..parts.clone() }
    };
    padded("PaddedBatchDataset", &[-1, -1], None).has_element(0);
    padded("PaddedBatchDatasetV2", &[-1, -1], Some(false)).yields(2);
    padded("PaddedBatchDatasetV2", &[3, -1], Some(true)).yields(1);
    padded("PaddedBatchDatasetV2", &[1, -1], Some(false)).yields(0);
    padded("PaddedBatchDatasetV2", &[-1], Some(false)).yields(0);
}

#[test]
fn seeded_shuffles() {
    let g = graph();
    let numbers = upto(&g, 11);
    // Each batch is a whole pass.
    let passes = |shuffled: Data| shuffled.batch(11).with("RepeatDataset", &[3]).yields(3);
    for (size, reshuffles) in [(4i64, true), (50, true), (-2, true), (4, false), (1, true)] {
        let shuffle = |op, generator: Option<Value>| {
            numbers.then(op, |node| {
                let node = node.input(size).input(7i64).input(-3i64).attr("reshuffle_each_iteration", reshuffles);
                generator.into_iter().fold(node, NodeBuilder::input)
            })
        };
        passes(shuffle("ShuffleDataset", None));
        passes(shuffle("ShuffleDatasetV3", Some(g.apply("DummySeedGenerator", &[]))));
    }
    numbers.with("ShuffleAndRepeatDataset", &[4, 1, 2, 3]).batch(11).yields(3);
    numbers.with("ShuffleDataset", &[4, 1, 2]).with("RepeatDataset", &[3]).batch(11).yields(3);
    numbers.with("ShuffleDataset", &[0, 1, 2]).is_refused();
    let generator = g.op("AnonymousSeedGenerator").input(5i64).input(6i64).input(true).outputs();
    passes(numbers.then("ShuffleDatasetV2", |node| node.input(6i64).input(generator[0])));
    let delete = g.op("DeleteSeedGenerator").input(generator[0]).input(generator[1]).node();
    g.sessions().run().target(delete).expect(Vec::<Input>::new());
}

#[test]
fn a_restarted_iterator_shuffles_anew() {
    let g = graph();
    let shuffled = upto(&g, 9).then("ShuffleDatasetV3", |node| {
        node.input(9i64).input(1i64).input(2i64).input(g.apply("DummySeedGenerator", &[]))
    });
    let twice = |data: &Data<'_>| data.op("RepeatDataset").input(data.value).input(2i64).output();
    let batched = shuffled.batch(9);
    for value in [shuffled.value, twice(&shuffled), twice(&batched)] {
        let data = Data { value, ..shuffled.clone() }.batch(99);
        let (mut last, mut passes) = (data.value, Vec::new());
        for _ in 0..2 {
            let iterator = data.op("AnonymousIteratorV3").output();
            let start = g.op("MakeIterator").input(data.value).input(iterator).after(last).node();
            last = data.op("IteratorGetNext").input(iterator).after(start).output();
            passes.push(last);
        }
        g.sessions().run().fetch_all(passes).check();
    }
}

#[test]
fn a_cache_repeats_its_first_pass() {
    let g = graph();
    let shuffled = upto(&g, 5).with("ShuffleDataset", &[5, 1, 2]);
    let cache = g.op("AnonymousMemoryCache").outputs();
    let versions = [cache[0], g.apply("DummyMemoryCache", &[])]
        .map(|cache| shuffled.then("CacheDatasetV2", |node| node.input("").input(cache)));
    for cached in versions.into_iter().chain([shuffled.then("CacheDataset", |node| node.input(""))]) {
        cached.with("RepeatDataset", &[2]).batch(5).yields(2);
    }
    let delete = g.op("DeleteMemoryCache").input(cache[0]).input(cache[1]).node();
    g.sessions().run().target(delete).expect(Vec::<Input>::new());
}

#[test]
fn tuning_changes_no_element() {
    let g = graph();
    let (numbers, none) = (upto(&g, 2), || random(STRING, &[0]));
    numbers.with("PrefetchDataset", &[-1]).yields(2);
    numbers.with("PrefetchDataset", &[-2]).is_refused();
    numbers.then("OptionsDataset", |node| node.attr("serialized_options", "")).yields(2);
    numbers.then("OptimizeDataset", |node| node.input(none())).yields(2);
    numbers.then("OptimizeDatasetV2", |node| node.input(none()).input(none()).input(none())).yields(2);
    numbers.then("RewriteDataset", |node| node.input("replicate_on_split")).yields(2);
    for op in ["ModelDataset", "FinalizeDataset", "NonSerializableDataset"] {
        numbers.with(op, &[]).yields(2);
    }
    for op in ["PrivateThreadPoolDataset", "MaxIntraOpParallelismDataset"] {
        numbers.with(op, &[1]).yields(2);
    }
}

#[test]
fn a_pipeline_too_long_for_the_stack_is_refused() {
    let g = graph();
    let start = (0..1000).fold(upto(&g, 2), |data, _| data.with("SkipDataset", &[0])).iterator().1;
    g.sessions().run().target(start).expect_code(Code::ResourceExhausted);
}
