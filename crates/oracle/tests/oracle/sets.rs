use tenrill_oracle::prelude::*;

const OPERATIONS: [&str; 4] = ["a-b", "b-a", "intersection", "union"];

fn with_sparse(case: Case, indices: &[i64], rows: i64) -> Case {
    let len = indices.len() / 2;
    case.input(tensor(&[len, 2], indices)).input(i32s(&[len]).range(0, 4)).input([rows, 4])
}

const INDICES: [i64; 10] = [0, 0, 0, 1, 0, 3, 2, 0, 2, 1];

#[test]
fn dense_sets() {
    let dense = |a: &[usize], b: &[usize], operation: &str| {
        let [a, b] = [a, b].map(|shape| i32s(shape).range(0, 6));
        case("DenseToDenseSetOperation").input(a).input(b).attr("set_operation", operation)
    };
    for operation in OPERATIONS {
        dense(&[2, 3, 4], &[2, 3, 5], operation).check();
        dense(&[2, 0], &[2, 3], operation).check();
    }
    dense(&[3, 4], &[3, 2], "union").sweep("T").check();
    dense(&[3, 4], &[2, 4], "union").fails();
    dense(&[3], &[3], "union").fails();
    dense(&[3, 4], &[3, 4], "xor").fails();
}

#[test]
fn sparse_sets() {
    for operation in OPERATIONS {
        let mixed = case("DenseToSparseSetOperation").input(i32s(&[3, 2]).range(0, 4)).attr("set_operation", operation);
        with_sparse(mixed, &INDICES, 3).check();
        let sparse = with_sparse(case("SparseToSparseSetOperation"), &INDICES, 3).attr("set_operation", operation);
        with_sparse(sparse.clone(), &[0, 2, 1, 0, 1, 1], 3).check();
        with_sparse(sparse.clone(), &[], 3).check();
        with_sparse(sparse, &[0, 0], 4).fails();
    }
    with_sparse(case("SetSize"), &INDICES, 4).check();
    with_sparse(case("SetSize"), &INDICES, 2).fails();
    with_sparse(case("SetSize"), &[1, 0, 0, 0], 2).fails();
}
