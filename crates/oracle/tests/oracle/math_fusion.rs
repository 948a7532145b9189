//! Formulas are recognized and fused, and still give TensorFlow's results.

use fastrand::Rng;
use tenrill_oracle::prelude::*;

use crate::traced::steps;

/// The kinds of step that these tests tell apart. The first that a step's name contains is its kind.
const KINDS: &str = "Elementwise LayerNorm RmsNorm GeluTanh Gelu Silu HardSwish HardSigmoid LeakyRelu Relu6 Relu Clip \
                     Pack Slice Split Pad Sum Mean Max Min Add Sub Mul Div Pow Sq Sigmoid Tanh Erf BatchNorm";

/// Builds a formula in reverse Polish notation. A word is `x`, a number, `w8` for 8 random weights, a list of
/// integers such as `[1,-1]`, `=name` to name the top of the stack, such a name, a subscript such as `@:,1:,new`,
/// or an op. A reduction whose name ends in `1` keeps its axes.
fn formula(g: &Builder, x: Value, text: &str) -> Value {
    let (mut stack, mut names) = (Vec::new(), vec![("x", x)]);
    for word in text.split_whitespace() {
        let integers = |list: &str| list.split(',').map(|item| item.parse().unwrap()).collect::<Vec<i32>>();
        let value = if let Some(name) = word.strip_prefix('=') {
            names.push((name, stack.pop().unwrap()));
            continue;
        } else if let Some(&(_, value)) = names.iter().rfind(|(name, _)| *name == word) {
            value
        } else if let Ok(number) = word.parse::<f32>() {
            g.constant(number)
        } else if let Some(len) = word.strip_prefix('w') {
            g.constant(f32s(&[len.parse().unwrap()]))
        } else if let Some(list) = word.strip_prefix('[') {
            g.constant(integers(list.trim_end_matches(']')))
        } else if let Some(subscript) = word.strip_prefix('@') {
            slice(g, stack.pop().unwrap(), subscript)
        } else {
            let op = word.trim_end_matches('1');
            let inputs = stack.split_off(stack.len() - tenrill_ops::registry().get(op).unwrap().1.input_arg.len());
            let node = inputs.into_iter().fold(g.op(op), NodeBuilder::input);
            if op == word { node.output() } else { node.attr("keep_dims", true).output() }
        };
        stack.push(value);
    }
    stack.pop().unwrap()
}

fn slice(g: &Builder, x: Value, subscript: &str) -> Value {
    let (mut bounds, mut masks) = ([const { Vec::new() }; 3], [0; 3]);
    for (axis, part) in subscript.split(',').enumerate() {
        let given = [0, 1, 2].map(|index| part.split(':').nth(index).and_then(|bound| bound.parse::<i32>().ok()));
        bounds.iter_mut().zip(given).for_each(|(bounds, bound)| bounds.push(bound.unwrap_or(1)));
        let flags = [given[0].is_none(), given[1].is_none(), part == "new"];
        masks.iter_mut().zip(flags).for_each(|(mask, flag)| *mask |= i32::from(flag) << axis);
    }
    let node = bounds.into_iter().fold(g.op("StridedSlice").input(x), NodeBuilder::input);
    node.attr("begin_mask", masks[0]).attr("end_mask", masks[1]).attr("new_axis_mask", masks[2]).output()
}

fn placeholder(g: &Builder, sizes: &[i64]) -> Value {
    g.op("Placeholder").attr("dtype", F32).attr("shape", shape(sizes)).output()
}

/// Checks the results and the steps of a graph whose input has `sizes`. Negative ones are hidden from the compiler.
#[track_caller]
fn check_graph(sizes: &[i64], expected: &str, build: impl FnOnce(&Builder, Value) -> Value) {
    let g = graph();
    let x = placeholder(&g, &sizes.iter().map(|&size| size.max(-1)).collect::<Vec<_>>());
    let y = g.apply("Identity", &[build(&g, x)]);
    let input = f32s(&sizes.iter().map(|size| size.unsigned_abs() as usize).collect::<Vec<_>>()).range(-4, 4);
    g.sessions().run().feed(x, &input).fetch(y).tolerance(5e-5).check();

    let mut graph_def = g.to_graph_def();
    for input in graph_def.node.iter_mut().flat_map(|node| &mut node.input).filter(|input| **input == x.to_string()) {
        *input = "x".into();
    }
    graph_def.node[0].name = "x".into();
    graph_def.node.last_mut().unwrap().name = "y".into();
    assert_eq!(steps(graph_def, input, &KINDS.split_whitespace().collect::<Vec<_>>()), expected);
}

#[track_caller]
fn check(sizes: &[i64], expected: &str, text: &str) {
    check_graph(sizes, expected, |g, x| formula(g, x, text));
}

#[test]
fn activations_become_one_function() {
    let check = |expected, text| check(&[-3, 50], expected, text);
    check("Silu", "x 1 x Mul Sigmoid Mul");
    check("Gelu", "0.5 x Mul x Neg 0.70710677 Mul Erfc Mul");
    check("Gelu", "x 0.5 1 x 1.4142135 RealDiv Erf AddV2 Mul Mul");
    check("GeluTanh", "0.5 x Mul 1 0.7978846 x 0.044715 x 3 Pow Mul AddV2 Mul Tanh AddV2 Mul");
    check("HardSwish", "x x 3 AddV2 Relu6 6 RealDiv Mul");
    check("HardSwish", "x x 3 AddV2 Relu6 Mul 0.16666667 Mul");
    check("HardSigmoid", "x 0.2 Mul 0.5 AddV2 1 Minimum 0 Maximum");
    check("Relu6", "x Relu 6 Minimum 0 Maximum");
    check("Clip", "x -1 2 ClipByValue 3 Maximum");
    check("LeakyRelu", "0.1 x Mul x Maximum");
}

#[test]
fn formulas_that_only_resemble_activations_keep_their_meaning() {
    let check = |text| check(&[-3, 50], "Elementwise", text);
    check("x 1.702 x Mul Sigmoid Mul");
    check("0.5 x Mul x 0.70710677 Mul Erfc Mul");
    check("x x 2 AddV2 Relu6 6 RealDiv Mul");
    check("1.5 x Mul x Maximum");
}

#[test]
fn normalizations_become_one_step() {
    let check = |expected, text: &str| check(&[-2, 5, 24], expected, text);
    let keras_3 = "x [2] Mean1 =m x m StopGradient Sub =d x m Sub d Square [2] Mean1 d [2] Mean1 Square Sub 0 Maximum \
                   0.001 AddV2 Rsqrt w24 Mul Mul w24 AddV2";
    check("LayerNorm", keras_3);
    check("Tanh LayerNorm", &format!("x x Tanh AddV2 =x {keras_3}"));
    let moments = "x [-1] Mean1 =m x m SquaredDifference [-1] Mean1 1e-5 AddV2 Rsqrt";
    check("LayerNorm", &format!("{moments} w24 Mul =f x f Mul w24 m f Mul Sub AddV2"));
    check("LayerNorm", &format!("{moments} =f x f Mul m Neg f Mul AddV2"));
    check("LayerNorm", "x x [1,2] Mean1 Sub =d d d d Mul [1,2] Mean1 1e-5 AddV2 Sqrt RealDiv");
    check("RmsNorm", "x x Square [-1] Mean1 1e-6 AddV2 Rsqrt Mul w24 Mul");
    // An offset that comes before the scale is not the norm's own.
    check("RmsNorm Mul", "x x Square [-1] Mean1 1e-6 AddV2 Rsqrt Mul w24 AddV2 w24 Mul");
}

#[test]
fn keras_2_layer_norm_is_found_in_its_batch_norm() {
    check_graph(&[-6, 24], "LayerNorm", |g, x| {
        let sizes = g.apply("Shape", &[x]);
        let rows = slice(g, sizes, ":1");
        let folded = g.op("ConcatV2").inputs([g.constant([1]), rows, g.constant([24, 1])]).input(0).output();
        let [ones, zeros] = [1.0, 0.0].map(|value| g.op("Fill").input(rows).input(value).output());
        let norm = g.op("FusedBatchNormV3").input(g.apply("Reshape", &[x, folded])).input(ones).input(zeros);
        let norm = norm.input(f32s(&[0])).input(f32s(&[0])).attr("data_format", "NCHW").attr("epsilon", 1e-3).output();
        formula(g, g.apply("Reshape", &[norm, sizes]), "x w24 Mul w24 AddV2")
    });
}

#[test]
fn a_stencil_reads_its_pad_and_slices_as_views() {
    check_graph(&[-40, 70], "Elementwise", |g, x| {
        let padded = g.op("Pad").input(x).input([[1, 1], [1, 1]]).output();
        let neighbours = formula(g, padded, "x @2:,1:-1 x @:-2,1:-1 AddV2 x @1:-1,2: AddV2 x @1:-1,:-2 AddV2");
        g.apply("Sub", &[neighbours, formula(g, x, "4 x Mul x Sin AddV2")])
    });
}

#[test]
fn a_recurrent_cell_is_one_step() {
    check_graph(&[-3, 100], "Elementwise", |g, x| {
        let [i, f, z, o, c] = g.op("Split").input(1).input(x).attr("num_split", 5).outputs()[..] else { panic!() };
        let gated = |gate, value| g.apply("Mul", &[g.apply("Sigmoid", &[gate]), value]);
        let c = g.apply("AddV2", &[gated(f, c), gated(i, g.apply("Tanh", &[z]))]);
        g.op("ConcatV2").inputs([gated(o, g.apply("Tanh", &[c])), c]).input(1).output()
    });
}

#[test]
fn masks_and_reductions_join_a_formula_but_small_operands_stay_out() {
    check(&[-9, 30], "Elementwise", "x 0 Greater x 2 Less LogicalNot LogicalOr x Sqrt x Square SelectV2 [1] Mean");
    check(&[-90, 70], "Elementwise", "x Sin x SquaredDifference [0,1] Max1");
    check(&[-9, 30], "Sum Elementwise Elementwise", "x x [0] Sum1 Tanh Square Mul Tanh");
}

#[test]
fn pairwise_arithmetic_stores_nothing_of_the_pairs() {
    let differences = "x @new,:,: x @:,new,: Sub =d";
    let forces = format!("{differences} d d Square [-1] Sum1 0.1 AddV2 -1.5 Pow Mul [1] Sum");
    check(&[-50, 3], "Slice Slice Slice Slice Slice Slice Elementwise Pack", &forces);
    check(&[-50, 2], "Slice Slice Slice Slice Elementwise", &format!("{differences} d Abs [2] Mean Neg Exp [1] Sum"));
    let guarded_norm = "d d Mul [-1] Sum1 =s s 0 Equal s s Sqrt Select";
    check(
        &[-50, 2],
        "Slice Slice Slice Slice Elementwise Pack",
        &format!("{differences} d {guarded_norm} 1 AddV2 RealDiv [1] Sum"),
    );
    check(&[-20, 40], "Elementwise", &format!("{differences} d Square [2] Sum"));
}

/// The sizes are hidden and some are 1, so nodes that the compiler takes to have one shape often do not.
#[test]
fn random_formulas_with_shared_parts_give_the_same_results() {
    const UNARY: [&str; 9] =
        ["x Tanh", "x Neg", "x Relu", "x @::-1,:", "x @:,::-1", "x [1] Min1", "x [0] Max1", "x Sin", "x 0.5 Mul"];
    let rng = &mut Rng::with_seed(7);
    for _ in 0..40 {
        let g = graph();
        let inputs = [(); 3].map(|()| placeholder(&g, &[-1, -1]));
        let mut values = inputs.to_vec();
        for _ in 0..25 {
            let [x, y] = [(); 2].map(|()| values[rng.usize(values.len().saturating_sub(8)..values.len())]);
            values.push(match rng.usize(0..16) {
                choice @ 0..9 => formula(&g, x, UNARY[choice]),
                9 => g.apply("SelectV2", &[formula(&g, inputs[0], "x 0 Less"), x, y]),
                choice => g.apply(["AddV2", "Sub", "Maximum"][choice % 3], &[x, y]),
            });
        }
        let fetches = [(); 4].map(|()| values[rng.usize(15..values.len())]);
        let mut sessions = g.sessions();
        for _ in 0..4 {
            let full = [[0, 3, 40][rng.usize(0..3)].max(rng.usize(0..2)), rng.usize(2..70)];
            let sizes = inputs.map(|_| full.map(|size| if rng.u8(0..4) == 0 { 1 } else { size }));
            let run =
                inputs.iter().zip(sizes).fold(sessions.run(), |run, (input, sizes)| run.feed(input, f32s(&sizes)));
            run.fetch_all(fetches).tolerance(1e-4).check();
        }
    }
}

#[test]
fn a_reduction_of_an_absurd_pad_fails_instead_of_running() {
    let g = graph();
    let x = placeholder(&g, &[-1]);
    let sum = formula(&g, g.op("Pad").input(x).input([[0, 1i64 << 50]]).output(), "x Sin [0] Sum");
    g.sessions().run().feed(x, f32s(&[2])).fetch(sum).expect_code(Code::ResourceExhausted);
}

#[test]
fn a_fused_step_reports_shapes_that_do_not_suit_it() {
    let g = graph();
    let [x, y] = [(); 2].map(|()| placeholder(&g, &[-1, -1]));
    let halves = g.op("Split").input(1).input(x).attr("num_split", 2).outputs();
    let result = g.apply("Tanh", &[g.apply("Mul", &[g.apply("AddV2", &halves), y])]);
    let mut sessions = g.sessions();
    for sizes in [[2, 5], [3, 4]] {
        sessions.run().feed(x, f32s(&sizes)).feed(y, f32s(&[2, 2])).fetch(result).fails();
    }
    sessions.run().feed(x, f32s(&[2, 4])).feed(y, f32s(&[2, 2])).fetch(result).check();
}
