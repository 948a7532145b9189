use super::*;

fn gather(params: &[usize], indices: impl Into<Input>, axis: i32) -> Case {
    case("GatherV2").input(f32s(params)).input(indices).input(axis)
}

#[test]
fn gathers() {
    gather(&[3, 5, 2], [[4, 0], [1, 4]], 1).sweep_over("Tparams", SIZES).check();
    gather(&[5], [4, 0, 1], 0).sweep_over("Tparams", &[I32]).sweep("Tindices").sweep("Taxis").check();
    for axis in -4..4 {
        gather(&[3, 4, 2], 1, axis).agrees();
    }
    gather(&[3, 2], [0, 1, 2], 0).check();
    gather(&[3, 2], none(), 0).check();
    gather(&[3, 0], [1], 0).check();
    gather(&[0, 2], [0], 0).fails();
    gather(&[], 0, 0).fails();
    assert!(gather(&[3], [0, 3], 0).sweep_over("Tparams", &[F32, DType::String]).fails().contains("index 3"));
    gather(&[3], -1, 0).fails();
    case("GatherV2").input(f32s(&[3])).input(0).input([0]).fails();
    case("Gather").input(f32s(&[4, 2])).input([[3], [0]]).check();
}

#[test]
fn gathers_with_batch_axes() {
    for (axis, batch_dims) in [(1, 1), (2, 1), (2, 2), (2, -1), (-1, 3), (3, 0), (0, 1), (3, 4), (3, -4)] {
        gather(&[2, 3, 4, 3], i32s(&[2, 3, 4]).range(0, 3), axis).attr("batch_dims", batch_dims).agrees();
    }
    gather(&[2, 3, 2], [[2, 0], [1, 1]], 1).attr("batch_dims", 1).sweep_over("Tparams", SIZES).check();
    gather(&[2, 3], [[0], [3]], 1).attr("batch_dims", 1).fails();
    gather(&[2, 3], [[0], [1], [2]], 1).attr("batch_dims", 1).fails();
}

#[test]
fn gathers_of_frames() {
    let frames = |first: i32, hop: i32, step: i32| -> Vec<i32> {
        (0..20).flat_map(|frame| (0..16).map(move |sample| first + frame * hop + sample * step)).collect()
    };
    let mut uneven = frames(0, 4, 1);
    uneven[319] = 0;
    for indices in [frames(0, 4, 1), frames(99, -3, -2), frames(5, 0, 0), frames(9, 4, 1), frames(14, 1, -1), uneven] {
        gather(&[2, 100, 2], Input::from(indices).shaped(&[20, 16]), 1).agrees();
    }
}

#[test]
fn gather_nd() {
    let gather = |params: &[usize], indices: Input| case("GatherNd").input(f32s(params)).input(indices);
    gather(&[3, 4, 2], [[2, 3], [0, 1]].into()).sweep_over("Tparams", SIZES).check();
    gather(&[3, 4], i32s(&[2, 5, 2]).range(0, 3)).sweep("Tindices").check();
    gather(&[3, 4], [2].into()).check();
    gather(&[3, 4], i32s(&[2, 0])).check();
    gather(&[3, 4], i32s(&[0, 2])).check();
    gather(&[0, 4], [[0]].into()).fails();
    gather(&[3, 4], [[0, 4]].into()).fails();
    gather(&[3, 4], [[0, 0, 0]].into()).fails();
    gather(&[3], 0.into()).fails();
    for policy in ["IGNORE", "ERROR", "other"] {
        gather(&[3, 4], [[1], [-1], [3]].into()).attr("bad_indices_policy", policy).agrees();
    }
}

#[test]
fn scatter_nd() {
    let scatter = |indices: Input, updates: &[usize], shape: &[i32]| {
        case("ScatterNd").input(indices).input(f32s(updates)).input(shape)
    };
    scatter([[2], [0], [2]].into(), &[3, 2], &[4, 2]).sweep("T").check();
    scatter(i32s(&[2, 3, 2]).range(0, 3), &[2, 3], &[3, 4]).sweep("Tindices").check();
    scatter(i32s(&[0, 1]), &[0, 2], &[3, 2]).check();
    scatter(i32s(&[0, 1]), &[0], &[0]).check();
    scatter([1, 2].into(), &[2], &[3]).fails();
    scatter([[0]].into(), &[1], &[0]).fails();
    scatter([[0]].into(), &[2], &[3]).fails();
    scatter([[0]].into(), &[1, 3], &[3, 2]).fails();
    scatter([[0]].into(), &[1], &[-3]).fails();
    for policy in ["", "IGNORE"] {
        scatter([[3], [1]].into(), &[2], &[3]).attr("bad_indices_policy", policy).agrees();
    }
}

#[test]
fn tensor_scatter_update() {
    let update = |shape: &[usize], indices: Input, updates: &[usize]| {
        case("TensorScatterUpdate").input(f32s(shape)).input(indices).input(f32s(updates))
    };
    update(&[4, 2], [[2], [0]].into(), &[2, 2]).sweep_over("T", SIZES).check();
    update(&[3, 4], [[2, 3], [0, 1]].into(), &[2]).sweep("Tindices").check();
    update(&[3], i32s(&[0, 1]), &[0]).check();
    update(&[3], [1, 2].into(), &[2]).fails();
    case("TensorScatterUpdate").input([[1, 2]]).input([0, 1]).input(7).expect([[[1, 7]]]);
    update(&[3], [[0]].into(), &[2]).fails();
    update(&[3], [[0, 0]].into(), &[1]).fails();
    for policy in ["", "IGNORE"] {
        update(&[3], [[-1], [1]].into(), &[2]).attr("bad_indices_policy", policy).agrees();
    }
}

#[test]
fn dynamic_partition() {
    let partition = |data: &[usize], partitions: Input| {
        case("DynamicPartition").input(f32s(data)).input(partitions).attr("num_partitions", 4)
    };
    partition(&[2, 3, 2], [[3, 0, 1], [0, 3, 0]].into()).sweep_over("T", SIZES).check();
    partition(&[3], 1.into()).check();
    partition(&[0, 2], none()).check();
    partition(&[2, 0], [1, 1].into()).check();
    partition(&[2], [0, 4].into()).fails();
    partition(&[2], [0, -1].into()).fails();
    partition(&[2], [0, 1, 2].into()).fails();
}

#[test]
fn dynamic_stitch() {
    let stitch =
        |indices: [Input; 2], data: [&[usize]; 2]| case("DynamicStitch").inputs(indices).inputs(data.map(i32s));
    stitch([[[0, 3], [4, 1]].into(), 2.into()], [&[2, 2, 3], &[3]]).sweep_over("T", SIZES).check();
    stitch([[0, 1, 2].into(), [1].into()], [&[3], &[1]]).check();
    stitch([none(), none()], [&[0, 2], &[0, 2]]).check();
    stitch([[0].into(), [-1].into()], [&[1], &[1]]).fails();
    stitch([[0].into(), [1].into()], [&[1], &[2]]).fails();
    stitch([[0].into(), [1].into()], [&[1, 2], &[1, 3]]).fails();
    case("DynamicStitch").inputs([[2]]).inputs([[7]]).expect([[0, 0, 7]]);
    case("ParallelDynamicStitch").inputs([[0, 3], [2, 1]]).inputs([f32s(&[2, 3]), f32s(&[2, 3])]).sweep("T").check();
    case("ParallelDynamicStitch").inputs([[0, 1]]).inputs([f32s(&[3])]).fails();
}
