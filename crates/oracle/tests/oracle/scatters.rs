use tenrill_oracle::prelude::*;

use crate::optimizers::variable;

/// Scatters each pair of indices and updates into a variable of shape [4, 3], and then pairs that must fail.
fn scatter(op: &str, dtype: DType, good: &[(Input, &[usize])], bad: &[(Input, &[usize])]) {
    let g = graph();
    let [handle, assign, read] = variable(&g, !op.starts_with("Resource"), "v", f32s(&[4, 3]).range(1, 99).of(dtype));
    let (indices, updates) = (g.placeholder(I32), g.placeholder(dtype));
    let scatter = g.op(op).input(handle).input(indices).input(updates).node();
    let mut sessions = g.sessions();
    sessions.run().target(assign).check();
    for (rows, shape) in good {
        sessions.run().feed(indices, rows).feed(updates, f32s(shape).range(1, 5).of(dtype)).target(scatter).check();
    }
    let before = sessions.run().fetch(read).check();
    for (rows, shape) in bad {
        sessions.run().feed(indices, rows).feed(updates, f32s(shape).range(1, 5).of(dtype)).target(scatter).fails();
    }
    sessions.run().fetch(read).expect(before);
}

#[test]
fn rows_of_variables() {
    let good =
        [(vector(&[3, 0, 3]), &[3, 3][..]), (tensor(&[1, 2], &[1, 0]), &[]), (scalar(1), &[3]), (i32s(&[0]), &[0, 3])];
    let bad = [(vector(&[0, 4]), &[2, 3][..]), (vector(&[-1]), &[1, 3]), (vector(&[0, 1]), &[3, 3])];
    for kind in ["Update", "Add", "Sub", "Mul", "Div", "Min", "Max"] {
        scatter(&format!("Scatter{kind}"), I32, &good, &bad);
        scatter(&format!("ResourceScatter{kind}"), F32, &good, &bad);
    }
    for dtype in [DType::String, DType::Bool, F16] {
        scatter("ResourceScatterUpdate", dtype, &good, &[]);
    }
}

#[test]
fn slices_of_variables() {
    let good = [(tensor(&[3, 1], &[3, 0, 3]), &[3, 3][..]), (tensor(&[2, 2], &[1, 2, 0, 0]), &[2])];
    let bad = [(tensor(&[2, 2], &[0, 0, 0, 3]), &[2][..]), (tensor(&[1, 1], &[0]), &[1, 2])];
    for kind in ["Update", "Add", "Sub", "Min", "Max"] {
        scatter(&format!("ScatterNd{kind}"), F64, &good, &bad);
        scatter(&format!("ResourceScatterNd{kind}"), I64, &good, &bad);
    }
}

#[test]
fn slices_of_tensors() {
    for op in
        ["TensorScatterAdd", "TensorScatterSub", "TensorScatterMin", "TensorScatterMax", "ScatterNdNonAliasingAdd"]
    {
        let scatter = |rows: &[i32]| case(op).input(f32s(&[4, 3])).input(tensor(&[3, 1], rows)).input(f32s(&[3, 3]));
        scatter(&[3, 0, 3]).sweep_except("T", &[DType::String]).check();
        scatter(&[3, 0, 4]).fails();
        scatter(&[3, -1, 4]).attr("bad_indices_policy", "IGNORE").check();
        case(op).input(f32s(&[4])).input(i64s(&[0, 1])).input(f32s(&[0])).check();
    }
}

#[test]
fn integers_are_not_divided_by_zero() {
    let g = graph();
    let [handle, assign, read] = variable(&g, false, "v", vector(&[8, 8]));
    let divide = g.op("ResourceScatterDiv").input(handle).input([0, 1]).input([2, 0]).node();
    let mut sessions = g.sessions();
    sessions.run().target(assign).check();
    sessions.run().target(divide).expect_code(Code::InvalidArgument);
    sessions.run().fetch(read).expect([vector(&[8, 8])]);
}

#[test]
fn strided_slices_are_assigned() {
    let update = |[begin, end, strides]: [[i32; 2]; 3], value: &[usize]| {
        case("TensorStridedSliceUpdate").input(f32s(&[4, 5])).input(begin).input(end).input(strides).input(f32s(value))
    };
    let backwards = [[3, 1], [0, 5], [-2, 1]];
    update(backwards, &[2, 4]).sweep_except("T", &[DType::QI8, DType::QU8, DType::QI32]).check();
    update(backwards, &[4]).check();
    update(backwards, &[1, 1, 1]).check();
    update(backwards, &[3, 4]).fails();
    update([[-1, 0], [0, 0], [1, 1]], &[5]).attr("shrink_axis_mask", 1).attr("end_mask", 2).check();
    update([[0, 0], [2, 2], [1, 1]], &[1, 2, 5]).attr("new_axis_mask", 1).check();
    update([[2, 0], [2, 5], [1, 1]], &[0, 5]).check();

    for (op, is_ref) in [("StridedSliceAssign", true), ("ResourceStridedSliceAssign", false)] {
        let g = graph();
        let [handle, assign, read] = variable(&g, is_ref, "v", f32s(&[4, 5]));
        let write = backwards.into_iter().fold(g.op(op).input(handle), NodeBuilder::input).input(f32s(&[2, 4])).node();
        let mut sessions = g.sessions();
        sessions.run().target(assign).check();
        sessions.run().target(write).check();
        sessions.run().fetch(read).check();
    }
}

#[test]
fn large_variables_are_added_to_and_gathered() {
    let g = graph();
    let [handle, assign, read] = variable(&g, false, "v", f32s(&[301, 200]));
    let subtract = g.op("AssignSubVariableOp").input(handle).input(f32s(&[301, 200])).node();
    let gather = |at: [i32; 2]| g.op("ResourceGatherNd").input(handle).input(at).attr("dtype", F32).output();
    let (inside, outside) = (gather([300, 7]), gather([0, 200]));
    let mut sessions = g.sessions();
    sessions.run().target(assign).check();
    for _ in 0..2 {
        sessions.run().target(subtract).check();
        sessions.run().fetch(read).fetch(inside).check();
    }
    sessions.run().fetch(outside).fails();
}

#[test]
fn counters_stop_at_their_limit() {
    for (op, is_ref) in [("CountUpTo", true), ("ResourceCountUpTo", false)] {
        let g = graph();
        let [handle, assign, read] = variable(&g, is_ref, "v", scalar(3i64));
        let count = g.op(op).input(handle).attr("limit", 5).attr("T", I64).output();
        let mut sessions = g.sessions();
        sessions.run().target(assign).check();
        sessions.run().fetch(count).check();
        sessions.run().fetch(count).check();
        sessions.run().fetch(count).fails();
        sessions.run().fetch(read).check();
    }
}
