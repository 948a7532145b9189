//! Rewrites keep the errors and the roundings that a graph relies on.

use tenrill_oracle::prelude::*;

use crate::traced::steps;

fn rows(g: &Builder, width: i64) -> Value {
    g.op("Placeholder").attr("dtype", F32).attr("shape", shape(&[-1, width])).output()
}

#[test]
fn a_reshape_to_the_shape_of_another_tensor_checks_it() {
    let g = graph();
    let (x, y) = (rows(&g, 4), rows(&g, 4));
    let reshaped = g.apply("Neg", &[g.apply("Reshape", &[x, g.apply("Shape", &[y])])]);
    let mut sessions = g.sessions();
    for _ in 0..2 {
        sessions.run().feed(x, f32s(&[3, 4])).feed(y, f32s(&[3, 4])).fetch(reshaped).check();
        sessions.run().feed(x, f32s(&[3, 4])).feed(y, f32s(&[1, 4])).fetch(reshaped).fails();
    }
}

#[test]
fn a_reshape_that_is_undone_still_has_to_fit() {
    let g = graph();
    let x = rows(&g, 5);
    let blocks = g.op("Reshape").input(x).input([-1, 3, 4]).output();
    let flat = g.op("Reshape").input(blocks).input([-1]).output();
    let mut sessions = g.sessions();
    for _ in 0..2 {
        sessions.run().feed(x, f32s(&[12, 5])).fetch(flat).check();
        sessions.run().feed(x, f32s(&[2, 5])).fetch(flat).fails();
    }
}

#[test]
fn adding_a_huge_number_after_a_product_rounds() {
    let g = graph();
    let (x, huge) = (rows(&g, 2), 12_582_912f32);
    let product = g.op("MatMul").input(x).input(tensor(&[2, 1], &[1f32, 1.0])).output();
    let rounded = g.op("Sub").input(g.op("AddV2").input(product).input(huge).output()).input(huge).output();
    g.sessions().run().feed(x, tensor(&[1, 2], &[-1.5f32, -1.25])).fetch(rounded).expect([tensor(&[1, 1], &[-3f32])]);
}

#[test]
fn a_loop_over_slices_multiplies_its_sequence_once() {
    let g = graph();
    let x = g.op("Placeholder").attr("dtype", F32).attr("shape", shape(&[-1, 3, 4])).output();
    let types = [I32, F32, F32];
    let cond = g.function("cond", &types, |f, state| vec![f.op("Less").input(state[0]).input(3).output()]);
    let body = g.function("body", &types, |f, state| {
        let next = f.op("AddV2").input(state[0]).input(1).output();
        let [begin, end] = [state[0], next].map(|time| f.op("Pack").inputs([f.constant(0), time]).output());
        let slice = f.op("StridedSlice").input(state[1]).input(begin).input(end).input([1, 1]);
        let step = slice.attr("begin_mask", 1).attr("end_mask", 1).attr("shrink_axis_mask", 2).output();
        let product = f.op("MatMul").input(step).input(f32s(&[4, 5])).output();
        vec![next, state[1], f.apply("AddV2", &[state[2], product])]
    });
    let start = [g.constant(0), x, g.constant(0f32)];
    let sum = g.op("While").inputs(start).attr("cond", &cond).attr("body", &body).outputs()[2];
    let y = g.apply("Identity", &[sum]);
    g.sessions().run().feed(x, f32s(&[2, 3, 4])).fetch(y).tolerance(1e-5).check();
    let mut graph_def = g.to_graph_def();
    for (value, name) in [(x, "x"), (y, "y")] {
        let old = value.to_string().replace(":0", "");
        let names = graph_def.node.iter_mut().flat_map(|node| node.input.iter_mut().chain([&mut node.name]));
        names.filter(|known| known.trim_end_matches(":0") == old).for_each(|known| *known = name.into());
    }
    assert_eq!(steps(graph_def, f32s(&[2, 3, 4]), &["Linear", "MatMul"]), "Linear");
}
