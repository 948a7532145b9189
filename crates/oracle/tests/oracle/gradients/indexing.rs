use tenrill_oracle::prelude::*;

use super::{Cases, KINDS, REALS};

pub fn cases(all: &mut Cases) {
    gathers(all);
    all.add(case("ScatterNd").input([[1, 0], [0, 2], [1, 0]]).input(f64s(&[3, 2])).input([2, 3, 2]));
    all.add(case("TensorScatterUpdate").input(f64s(&[4, 2])).input([[3], [1]]).input(f64s(&[2, 2])));
    for op in
        ["TensorScatterAdd", "TensorScatterSub", "TensorScatterMin", "TensorScatterMax", "ScatterNdNonAliasingAdd"]
    {
        all.add(case(op).input(f64s(&[4, 2])).input([[3], [1], [3]]).input(f64s(&[3, 2])));
        all.add(case(op).input(vector(&[1.0, 2.0])).input([[0], [0], [1]]).input(vector(&[1.0, 1.0, 3.0]))).at_kink();
    }
    for value in [&[2, 3][..], &[3], &[]] {
        let bounded = case("TensorStridedSliceUpdate").input(f64s(&[4, 3])).input([-1]).input([0]).input([-2]);
        all.add(bounded.input(f64s(value)).attr("end_mask", 1));
    }
    let partitioned =
        case("DynamicPartition").input(f64s(&[2, 2, 3])).input([[2, 0], [2, 2]]).attr("num_partitions", 3);
    all.add(partitioned.clone());
    all.add(partitioned.only(&[2]));
    let stitch = |op: &str, indices: [Input; 2]| case(op).inputs(indices).inputs([f64s(&[3]), f64s(&[2, 3])]);
    for op in ["DynamicStitch", "ParallelDynamicStitch"] {
        all.add(stitch(op, [1.into(), [2, 0].into()]));
    }
    all.add(stitch("DynamicStitch", [1.into(), [1, 0].into()]));
    all.add(case("TopKV2").input(f64s(&[2, 2, 5])).input(3).sweep_over("T", REALS));
    all.add(case("TopKV2").input(f64s(&[4])).input(0));
    all.add(case("TopKV2").input(vector(&[1.0, 3.0, 3.0, 3.0])).input(2)).at_kink();
}

fn gathers(all: &mut Cases) {
    let (params, repeats) = (f64s(&[3, 2, 3]), Input::from([[1, 0], [1, 1], [0, 1]]));
    all.add(case("Gather").input(&params).input(&repeats).sweep_over("Tparams", KINDS)).beyond_its_accumulator();
    for indices in [1.into(), [1i64, 1, 0].into(), repeats.clone(), i32s(&[0])] {
        for axis in [0, 1, -1] {
            all.add(case("GatherV2").input(&params).input(&indices).input(axis));
        }
    }
    for (axis, batch_dims) in [(1, 1), (2, 1), (2, 2), (-1, -1)] {
        all.add(case("GatherV2").input(&params).input(&repeats).input(axis).attr("batch_dims", batch_dims));
    }
    all.add(case("GatherNd").input(&params).input(repeats));
    all.add(case("GatherNd").input(&params).input([[2], [2]])).beyond_its_accumulator();
    all.add(case("GatherNd").input(&params).input([1i64, 0, 2])).beyond_tensorflow();
}
