use tenrill_oracle::prelude::*;

use crate::conv::whole;

fn windowed(case: Case, taps: &[i64], strides: &[i64], padding: &str) -> Case {
    let padded = |steps: &[i64]| [&[1], steps, &[1]].concat();
    case.attr("ksize", padded(taps)).attr("strides", padded(strides)).attr("padding", padding)
}

/// Inputs, window sizes and strides, with overlaps, gaps, and windows that tile the image.
const IMAGES: [(&[usize], &[i64], &[i64]); 4] = [
    (&[2, 6, 8, 19], &[2, 2], &[2, 2]),
    (&[2, 7, 6, 3], &[3, 2], &[2, 1]),
    (&[1, 9, 7, 1], &[2, 2], &[3, 2]),
    (&[0, 4, 4, 2], &[2, 2], &[1, 1]),
];
const VOLUMES: [(&[usize], &[i64], &[i64]); 2] =
    [(&[2, 5, 6, 4, 3], &[3, 2, 2], &[2, 1, 2]), (&[1, 4, 4, 5, 9], &[1, 2, 3], &[2, 2, 1])];

/// Calls `test` with a shape and a way to give a case the window.
fn for_each_window(windows: &[(&[usize], &[i64], &[i64])], test: impl Fn(&[usize], &dyn Fn(Case) -> Case)) {
    for (index, &(shape, taps, strides)) in windows.iter().enumerate() {
        test(shape, &|case| windowed(case, taps, strides, "VALID"));
        test(shape, &|case| windowed(if index == 1 { case.sweep("T") } else { case }, taps, strides, "SAME"));
    }
}

#[test]
fn gradients_of_average_pooling() {
    for (windows, op) in [(&IMAGES[..], "AvgPool"), (&VOLUMES[..], "AvgPool3D")] {
        for_each_window(windows, |shape, window| {
            let pooled = window(case(op).input(whole(shape))).check().remove(0);
            let sizes: Vec<i32> = shape.iter().map(|&size| size as i32).collect();
            window(case(&format!("{op}Grad")).input(sizes).input(f32s(pooled.shape()).range(0, 1))).check();
        });
    }
    let gradient = |sizes: &[i32]| {
        windowed(case("AvgPoolGrad").input(sizes).input(f32s(&[1, 2, 2, 1])), &[2, 2], &[2, 2], "VALID")
    };
    gradient(&[1, 6, 4, 1]).expect_code(Code::InvalidArgument);
    gradient(&[1, -4, 4, 1]).fails();
    gradient(&[1, 4, 4]).fails();
}

#[test]
fn gradients_of_max_pooling() {
    for (windows, op) in [(&IMAGES[..], "MaxPool"), (&VOLUMES[..], "MaxPool3D")] {
        for_each_window(windows, |shape, window| {
            let input = Input::from(i32s(shape).range(0, 5).to_tensor(0)).of(F32);
            let pooled = window(case(op).input(&input)).sweep_over("T", &[F32]).check().remove(0);
            let operands = |suffix: &str| window(case(&format!("{op}{suffix}")).input(&input).input(pooled.clone()));
            operands("Grad").input(Input::from(i32s(pooled.shape()).range(0, 9).to_tensor(1)).of(F32)).check();
            operands("GradGrad").input(iota(shape)).check();
        });
    }
    let (input, gradient) = (whole(&[1, 4, 5, 2]), f32s(&[1, 2, 4, 2]));
    let pooled = windowed(case("MaxPool").input(&input), &[2, 2], &[2, 1], "VALID").reference().remove(0);
    let operands = |op: &str, gradient: &Input| case(op).input(&input).input(pooled.clone()).input(gradient);
    for (op, gradient) in [("MaxPoolGradV2", &gradient), ("MaxPoolGradGradV2", &input)] {
        operands(op, gradient).input([1, 2, 2, 1]).input([1, 2, 1, 1]).attr("padding", "VALID").check();
    }
    windowed(operands("MaxPoolGrad", &input), &[2, 2], &[2, 1], "VALID").fails();
    windowed(operands("MaxPoolGrad", &gradient), &[3, 3], &[2, 1], "EXPLICIT")
        .attr("explicit_paddings", [0, 0, 1, 0, 0, 1, 0, 0])
        .check();
}

#[test]
fn channels_first_is_channels_last_transposed() {
    let moved = |images: &Tensor| case("Transpose").input(images.clone()).input([0, 3, 1, 2]).reference().remove(0);
    let (input, pooled) = (f32s(&[2, 6, 4, 3]).to_tensor(1), f32s(&[2, 2, 2, 3]).to_tensor(2));
    let operands = |input: Tensor, pooled: Tensor| case("MaxPoolGrad").input(input).input(pooled.clone()).input(pooled);
    let expected = moved(&windowed(operands(input.clone(), pooled.clone()), &[3, 2], &[3, 2], "SAME").reference()[0]);
    let first = operands(moved(&input), moved(&pooled)).attr("data_format", "NCHW").attr("padding", "SAME");
    first.attr("ksize", [1, 1, 3, 2]).attr("strides", [1, 1, 3, 2]).expect([expected]);
}

#[test]
fn max_pooling_with_positions() {
    for counts_batch in [false, true] {
        for_each_window(&IMAGES[..3], |shape, window| {
            let (input, window) =
                (i32s(shape).range(0, 5).of(F32), |case| window(case).attr("include_batch_in_index", counts_batch));
            let positions = window(case("MaxPoolWithArgmax").input(&input)).sweep_over("T", &[F32]).check().remove(1);
            let gradient = Input::from(i32s(positions.shape()).range(0, 9).to_tensor(1)).of(F32);
            window(case("MaxPoolGradWithArgmax").input(&input).input(gradient).input(positions)).check();
        });
    }
    let one = |case| windowed(case, &[2, 2], &[2, 2], "VALID");
    one(case("MaxPoolWithArgmax").input(f32s(&[1, 4, 4, 2]))).sweep("Targmax").check();
    let outside =
        case("MaxPoolGradWithArgmax").input(f32s(&[1, 2, 2, 1])).input(f32s(&[1; 4])).input(tensor(&[1; 4], &[4i64]));
    one(outside).expect_code(Code::InvalidArgument);
}

#[test]
fn dilation_2d() {
    for (padding, strides, rates) in
        [("SAME", [1, 2, 1, 1], [1; 4]), ("VALID", [1; 4], [1, 2, 3, 1]), ("SAME", [1; 4], [1, 2, 2, 1])]
    {
        let small = |shape: &[usize]| Input::from(i32s(shape).range(0, 4).to_tensor(3)).of(F32);
        let with = |op: &str| {
            let case = case(op).input(small(&[2, 6, 7, 3])).input(small(&[3, 2, 3])).sweep("T");
            case.attr("strides", strides).attr("rates", rates).attr("padding", padding)
        };
        let output = with("Dilation2D").check().remove(0);
        for op in ["Dilation2DBackpropInput", "Dilation2DBackpropFilter"] {
            with(op).input(small(output.shape())).check();
        }
    }
    let uneven = case("Dilation2D").input(f32s(&[1, 4, 4, 2])).input(f32s(&[2, 2, 3]));
    uneven.attr("strides", [1; 4]).attr("rates", [1; 4]).attr("padding", "SAME").fails();
}
