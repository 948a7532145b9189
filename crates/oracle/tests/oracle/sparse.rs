//! Sparse and ragged tensors.

use tenrill_oracle::prelude::*;

const SORTED: [[i64; 2]; 4] = [[0, 1], [0, 3], [2, 0], [4, 2]];
const SHUFFLED: [[i64; 2]; 4] = [[4, 2], [0, 3], [2, 0], [0, 1]];
const SHAPE: [i64; 2] = [6, 4];

#[test]
fn reshape() {
    let reshape = |to: &[i64]| case("SparseReshape").input(SORTED).input(SHAPE).input(to);
    for to in [&[6, 4][..], &[24], &[2, -1, 3], &[-1, 4]] {
        reshape(to).check();
    }
    for to in [&[5, 4][..], &[-1, -1], &[-1, 5], &[-2, 12], &[0, -1]] {
        reshape(to).fails();
    }
    case("SparseReshape").input(i64s(&[0, 2])).input([3i64, 0]).input([-1i64, 2]).check();
}

#[test]
fn fill_empty_rows() {
    let fill = |indices: Input, len, shape: &[i64]| {
        case("SparseFillEmptyRows").input(indices).input(f32s(&[len])).input(shape).input(f32s(&[]))
    };
    fill(SORTED.into(), 4, &SHAPE).sweep("T").check();
    fill(SHUFFLED.into(), 4, &SHAPE).check();
    fill(i64s(&[9, 3]).range(0, 2), 9, &[2, 2, 2]).check();
    fill(i64s(&[0, 2]), 0, &SHAPE).check();
    fill(i64s(&[0, 2]), 0, &[0, 4]).check();
    fill(SORTED.into(), 4, &[4, 4]).fails();
    fill(SORTED.into(), 3, &SHAPE).fails();
}

#[test]
fn to_dense() {
    let dense = |indices: Input, shape: &[i64], values| {
        case("SparseToDense").input(indices).input(shape).input(f32s(values)).input(f32s(&[]))
    };
    dense(SORTED.into(), &SHAPE, &[4]).sweep("T").sweep("Tindices").check();
    dense(SHUFFLED.into(), &SHAPE, &[]).attr("validate_indices", false).check();
    dense([1i64, 3].into(), &[5], &[2]).check();
    dense(1i64.into(), &[5], &[]).check();
    dense(i64s(&[0, 2]), &[3, 0], &[0]).check();
    dense(SHUFFLED.into(), &SHAPE, &[4]).fails();
    dense([1i64, 1].into(), &[5], &[2]).fails();
    dense(SORTED.into(), &[4, 4], &[4]).attr("validate_indices", false).fails();
    dense(SORTED.into(), &SHAPE, &[3]).fails();
    dense(SORTED.into(), &[6], &[4]).fails();
}

#[test]
fn reorder_and_slice() {
    for indices in [SORTED, SHUFFLED] {
        case("SparseReorder").input(indices).input(f32s(&[4])).input(SHAPE).sweep("T").check();
    }
    let slice = || case("SparseSlice").input(SORTED).input(f32s(&[4])).input(SHAPE);
    for [start, size] in [[[0i64, 0], [6, 4]], [[0, 1], [3, 2]], [[2, 0], [9, 9]], [[7, 0], [1, 1]], [[0, 0], [0, 4]]] {
        slice().input(start).input(size).check();
    }
    slice().input([0i64]).input(SHAPE).fails();
}

#[test]
fn cross() {
    let cross = |dense: Input, out_type: DType, buckets: i32| {
        (case("SparseCross").inputs([SORTED, SORTED]).inputs([["a", "b", "c", ""].into(), i64s(&[4])]))
            .inputs([SHAPE, SHAPE])
            .inputs([dense])
            .attr("hashed_output", out_type == I64)
            .attr("num_buckets", buckets)
            .attr("hash_key", 0xdecafcaffei64)
            .attr("out_type", out_type)
            .attr("internal_type", I64)
    };
    cross(i64s(&[6, 2]), I64, 0).check();
    cross(random(DType::String, &[6, 1]), I64, 100).check();
    cross(i64s(&[6, 2]), DType::String, 0).check();
    cross(i64s(&[6, 0]), I64, 0).check();
    cross(i64s(&[5, 2]), I64, 0).fails();
}

const OUTER: &[i64] = &[0, 2, 2, 5];
const INNER: &[i64] = &[0, 1, 4, 4, 6, 7];

fn pad(shape: impl Into<Input>, values: &[usize], default: &[usize], partitions: &[(&str, Input)]) -> Case {
    (case("RaggedTensorToTensor").input(shape).input(f32s(values)).input(f32s(default)))
        .inputs(partitions.iter().map(|partition| &partition.1))
        .attr("row_partition_types", partitions.iter().map(|partition| partition.0).collect::<Vec<_>>())
}

#[test]
fn ragged_to_dense() {
    let splits = [("ROW_SPLITS", OUTER.into()), ("ROW_SPLITS", INNER.into())];
    let ids = [("FIRST_DIM_SIZE", 4i64.into()), ("VALUE_ROWIDS", [0i64, 0, 2, 2, 2].into()), splits[1].clone()];
    for partitions in [&splits[..], &ids] {
        pad(-1, &[7], &[], partitions).check();
        for shape in [[-1, -1, -1, -1], [2, 1, 2, 3], [5, 4, 6, -1], [3, 0, 2, 3]] {
            pad(shape, &[7, 3], &[], partitions).check();
        }
        pad(-1, &[7, 2, 3], &[2, 1], partitions).check();
        pad([-1, -1], &[7], &[], partitions).fails();
        pad([-1, -1, -1, 2], &[7, 3], &[], partitions).fails();
        pad(-1, &[7, 3], &[2], partitions).fails();
        pad(-1, &[6], &[], partitions).expect_code(Code::InvalidArgument);
    }
    pad([-1, 2], &[5], &[], &ids[..2]).sweep("T").check();
    pad([-1, 2], &[5], &[], &splits[..1]).sweep("Tindex").sweep("Tshape").check();
    pad([-1, 2], &[0], &[], &[ids[0].clone(), ("VALUE_ROWIDS", i64s(&[0]))]).check();
}

#[test]
fn ragged_to_sparse() {
    let convert = |splits: &[&[i64]], values| case("RaggedTensorToSparse").inputs(splits.to_vec()).input(f32s(values));
    convert(&[OUTER], &[5]).sweep("T").sweep("Tsplits").check();
    convert(&[OUTER, INNER], &[7, 2, 3]).check();
    convert(&[&[0]], &[0]).check();
    convert(&[OUTER], &[4]).fails();
    convert(&[&[1, 5]], &[5]).fails();
}

#[test]
fn ragged_gather() {
    let gather = |indices: Input, rank: i32| {
        case("RaggedGather").inputs([OUTER, INNER]).input(f32s(&[7, 2])).input(indices).attr("OUTPUT_RAGGED_RANK", rank)
    };
    gather([2, 0, 1, 2].into(), 2).sweep("Tvalues").check();
    gather(i32s(&[2, 3, 2]).range(0, 3), 4).sweep("Tindices").sweep("Tsplits").check();
    gather(2.into(), 1).check();
    gather(i32s(&[0]), 2).check();
    gather([3].into(), 2).fails();
}

#[test]
fn ragged_range() {
    case("RaggedRange")
        .input([0, 5, 8, 3])
        .input([3, 5, 1, 9])
        .input([1, 1, -3, -2])
        .sweep("T")
        .sweep("Tsplits")
        .check();
    case("RaggedRange").input(0.0).input([1.0, 0.3, 0.75]).input(0.1).check();
    case("RaggedRange").input(0).input(3).input(2).check();
    case("RaggedRange").input(i32s(&[0])).input(3).input(1).check();
    case("RaggedRange").input(0).input(3).input(0).fails();
    case("RaggedRange").input([0, 1]).input([3]).input(1).fails();
    case("RaggedRange").input(0i64).input(i64::MAX).input(1i64).expect_code(Code::InvalidArgument);
}

#[test]
fn dense_mat_mul() {
    let product = |indices: Input, len, shape: &[i64], b: &[usize]| {
        case("SparseTensorDenseMatMul").input(indices).input(f32s(&[len])).input(shape).input(f32s(b))
    };
    for (adjoint_a, adjoint_b, b) in
        [(false, false, [4, 37]), (true, false, [6, 3]), (false, true, [3, 4]), (true, true, [37, 6])]
    {
        let case = product(SHUFFLED.into(), 4, &SHAPE, &b).attr("adjoint_a", adjoint_a).attr("adjoint_b", adjoint_b);
        case.sweep("T").check();
    }
    product(i64s(&[9, 2]).range(0, 2), 9, &[2, 2], &[2, 3]).sweep("Tindices").check();
    product(i64s(&[0, 2]), 0, &SHAPE, &[4, 3]).check();
    product(SORTED.into(), 4, &SHAPE, &[4, 0]).check();
    product(SORTED.into(), 4, &SHAPE, &[5, 3]).fails();
    product(SORTED.into(), 3, &SHAPE, &[4, 3]).fails();
    product(SORTED.into(), 4, &[4, 4], &[4, 3]).fails();
    product(SORTED.into(), 4, &[6, 4, 1], &[4, 3]).fails();
}
