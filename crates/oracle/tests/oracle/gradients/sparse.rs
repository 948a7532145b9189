use tenrill_oracle::prelude::*;

use super::{Cases, KINDS};

pub fn cases(all: &mut Cases) {
    let (indices, dense_shape) = (Input::from([[0i64, 1], [0, 2], [2, 0], [2, 2]]), [4i64, 3]);
    let sparse = |op: &str| case(op).input(&indices).input(f64s(&[4])).input(dense_shape);
    all.add(sparse("SparseFillEmptyRows").input(f64s(&[]))).beyond_its_accumulator();
    all.add(sparse("SparseSlice").input([0i64, 1]).input([3i64, 2])).beyond_its_accumulator();
    all.add(case("SparseReorder").input([[2i64, 0], [0, 2], [1, 1]]).input(f64s(&[3])).input(dense_shape));
    all.add(case("SparseToDense").input(&indices).input(dense_shape).input(f64s(&[4])).input(f64s(&[])));
    all.add(case("SparseToDense").input([1, 3]).input([5]).input(f64s(&[])).input(f64s(&[]))).beyond_tensorflow();
    for (left, right, dense) in
        [(false, false, [3, 2]), (false, true, [2, 3]), (true, false, [4, 2]), (true, true, [2, 4])]
    {
        let product =
            sparse("SparseTensorDenseMatMul").input(f64s(&dense)).attr("adjoint_a", left).attr("adjoint_b", right);
        all.add(product.sweep_over("T", KINDS));
    }

    let (splits, values) = ([Input::from([0i64, 2, 2, 3]), [0i64, 1, 4, 5].into()], f64s(&[5, 2]));
    all.add(case("RaggedGather").inputs(&splits).input(&values).input([2, 0, 2]).attr("OUTPUT_RAGGED_RANK", 2))
        .beyond_its_accumulator();
    all.add(case("RaggedTensorToSparse").inputs(&splits).input(&values));
    let padded = |shape: Input, default: &[usize]| {
        let partitioned = case("RaggedTensorToTensor").input(shape).input(&values).input(f64s(default)).inputs(&splits);
        partitioned.attr("row_partition_types", ["ROW_SPLITS"; 2])
    };
    all.add(padded((-1i64).into(), &[])).dense().beyond_its_accumulator();
    all.add(padded([4i64, 2, 2, 2].into(), &[2])).dense().beyond_its_accumulator();
}
