//! Control flow that TensorFlow's Python API does not write. The usual kinds are in `programs`.

use tenrill_oracle::prelude::*;

#[test]
fn a_dead_tensor_cannot_be_fetched_and_a_dead_target_does_not_run() {
    let g = graph();
    let (x, p) = (g.placeholder(F32), g.placeholder(DType::Bool));
    let sides = g.op("Switch").input(x).input(p).outputs();
    let merged = g.op("Merge").inputs([g.apply("Neg", &[sides[0]]), sides[1]]).outputs();
    let taken = g.apply("Identity", &[sides[1]]);
    let failure = g.op("Assert").input(false).inputs([x]).after(taken).node();
    let mut sessions = g.sessions();
    for truth in [false, true] {
        let fetches = [sides[usize::from(truth)], merged[0], merged[1]];
        sessions.run().feed(x, f32s(&[2])).feed(p, truth).fetch_all(fetches).check();
        sessions.run().feed(x, f32s(&[2])).feed(p, truth).fetch(sides[usize::from(!truth)]).fails();
        sessions.run().feed(x, f32s(&[2])).feed(p, truth).target(failure).agrees();
    }
    sessions.run().feed(x, f32s(&[2])).feed(p, bools(&[2])).fetch(merged[0]).fails();
}

#[test]
fn a_merge_of_three_takes_the_live_one() {
    let g = graph();
    let (x, p, q) = (g.placeholder(F32), g.placeholder(DType::Bool), g.placeholder(DType::Bool));
    let outer = g.op("Switch").input(x).input(p).outputs();
    let inner = g.op("Switch").input(g.apply("Neg", &[outer[1]])).input(q).outputs();
    let all = g.op("Merge").inputs([outer[0], inner[0], g.apply("Square", &[inner[1]])]).outputs();
    let some = g.apply("Exp", &[g.op("Merge").inputs([outer[0], inner[1]]).outputs()[0]]);
    let mut sessions = g.sessions();
    for (first, second) in [(false, false), (false, true), (true, false), (true, true)] {
        sessions.run().feed(x, f32s(&[2])).feed(p, first).feed(q, second).fetch_all(&all).check();
        sessions.run().feed(x, f32s(&[2])).feed(p, first).feed(q, second).fetch(some).agrees();
    }
}

#[test]
fn any_tensor_can_be_a_condition() {
    let conditions = [
        scalar(0),
        scalar(7i64),
        scalar(0f32),
        scalar(0.5f64),
        string(""),
        string("no"),
        f32s(&[0]),
        filled(&[2], 0.0),
    ];
    for condition in conditions {
        let g = graph();
        let [yes, no] = [1, 0].map(|n| g.function(&format!("give{n}"), &[], |f, _| vec![f.constant(n)]));
        let x = g.placeholder(condition.dtype());
        let choice = g.op("If").input(x).inputs([0; 0]).attr("then_branch", &yes).attr("else_branch", &no);
        let chosen = choice.attr("Tout", [I32]).output();
        g.sessions().run().feed(x, condition).fetch(chosen).check();
    }
}

#[test]
fn a_feed_need_not_have_its_declared_shape() {
    let g = graph();
    let x = g.op("Placeholder").attr("dtype", F32).attr("shape", shape(&[2, 3])).output();
    let (sizes, doubled) = (g.apply("Shape", &[x]), g.apply("AddV2", &[x, x]));
    let mut sessions = g.sessions();
    for dims in [&[2, 3][..], &[4, 3], &[5], &[], &[2, 3], &[4, 3], &[4, 3]] {
        sessions.run().feed(x, f32s(dims)).fetch(sizes).fetch(doubled).check();
    }
    sessions.run().fetch(doubled).fails();
    sessions.run().feed(x, i32s(&[2, 3])).fetch(doubled).fails();
}

#[test]
fn a_switch_by_index_takes_the_last_side_for_any_other_index() {
    let g = graph();
    let (x, index) = (g.placeholder(F32), g.placeholder(I32));
    let sides = g.op("_SwitchN").input(x).input(index).attr("num_outs", 3).outputs();
    let merged = g.op("Merge").inputs([sides[0], g.apply("Neg", &[sides[1]]), g.apply("Exp", &[sides[2]])]).outputs();
    let mut sessions = g.sessions();
    for chosen in -1..4 {
        sessions.run().feed(x, f32s(&[2])).feed(index, chosen).fetch_all(&merged).check();
    }
}
