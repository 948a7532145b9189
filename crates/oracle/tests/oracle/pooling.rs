use tenrill_oracle::prelude::*;

fn pooling(op: &str, input: Input, [rows, cols]: [i64; 2], [down, across]: [i64; 2], padding: &str) -> Case {
    let pooling = case(op).input(input).attr("padding", padding);
    pooling.attr("ksize", [1, rows, cols, 1]).attr("strides", [1, down, across, 1])
}

fn transposed(input: impl Into<Input>, order: [i32; 4]) -> Tensor {
    case("Transpose").input(input).input(order).reference().remove(0)
}

#[test]
fn windows_of_every_kind() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let channels = [1, 2, 3, 5, 16, 83][rng.usize(..6)];
        let input = f32s(&[rng.usize(1..3), rng.usize(1..9), rng.usize(1..40), channels]);
        let (sizes, strides) = ([rng.i64(1..5), rng.i64(1..6)], [rng.i64(1..4), rng.i64(1..4)]);
        let (op, padding) = (["MaxPool", "AvgPool"][rng.usize(..2)], ["SAME", "VALID"][rng.usize(..2)]);
        pooling(op, input, sizes, strides, padding).agrees();
    }
    pooling("MaxPool", f32s(&[2, 60, 60, 40]), [3, 3], [2, 2], "SAME").exact().check();
    pooling("AvgPool", f32s(&[1, 3, 3, 2]), [1 << 30, 1 << 30], [1, 1], "SAME").check();
    let padded = pooling("MaxPool", f32s(&[1, 5, 6, 3]), [2, 3], [1, 2], "EXPLICIT");
    padded.clone().attr("explicit_paddings", [0, 0, 1, 0, 2, 1, 0, 0]).check();
    padded.attr("explicit_paddings", [0, 0, 2, 0, 2, 1, 0, 0]).fails();
}

#[test]
fn every_dtype() {
    pooling("MaxPool", f32s(&[1, 5, 6, 3]).range(0, 99), [2, 3], [2, 1], "SAME").sweep("T").exact().check();
    pooling("AvgPool", f32s(&[1, 5, 6, 3]).range(1, 2), [2, 2], [2, 1], "SAME").sweep("T").check();
    pooling("MaxPool", values(&[1, 1, 4, 1], &[f64::NAN, 1.0, 2.0, f64::NAN]), [1, 2], [1, 2], "VALID").check();
}

#[test]
fn channels_first() {
    let input = f32s(&[2, 7, 21, 3]).to_tensor(0);
    for op in ["MaxPool", "AvgPool"] {
        let expected = pooling(op, input.clone().into(), [3, 2], [2, 2], "SAME").reference().remove(0);
        let first = case(op).input(transposed(input.clone(), [0, 3, 1, 2])).attr("data_format", "NCHW");
        let first = first.attr("ksize", [1, 1, 3, 2]).attr("strides", [1, 1, 2, 2]).attr("padding", "SAME");
        first.expect([transposed(expected, [0, 3, 1, 2])]);
    }
}

#[test]
fn windows_as_inputs_and_across_channels() {
    let max = |sizes: &[i32], strides: &[i32]| {
        case("MaxPoolV2").input(f32s(&[2, 4, 5, 6])).input(sizes).input(strides).attr("padding", "VALID")
    };
    max(&[1, 2, 2, 1], &[1, 1, 2, 1]).check();
    max(&[1, 1, 1, 3], &[1, 1, 1, 3]).check();
    max(&[1, 1, 1, 4], &[1, 1, 1, 4]).fails();
    max(&[1, 2, 2, 2], &[1, 1, 1, 2]).fails();
    max(&[2, 1, 1, 1], &[1, 1, 1, 1]).fails();
    max(&[1, 2, 2], &[1, 1, 1, 1]).fails();
    max(&[1, 2, 2, 1], &[1, 0, 1, 1]).fails();
}

#[test]
fn empty_and_wrong_images() {
    for op in ["MaxPool", "AvgPool"] {
        pooling(op, f32s(&[0, 4, 4, 2]), [2, 2], [2, 2], "VALID").check();
        pooling(op, f32s(&[1, 4, 4, 2]), [5, 5], [1, 1], "VALID").check();
        pooling(op, f32s(&[1, 4, 4, 2]), [7, 1], [1, 1], "VALID").fails();
        pooling(op, f32s(&[1, 4, 4, 2]), [0, 1], [1, 1], "VALID").fails();
        pooling(op, f32s(&[4, 4, 2]), [1, 1], [1, 1], "VALID").fails();
    }
}

#[test]
fn local_response_normalization() {
    for (channels, radius, beta) in [(1, 0, 0.5), (7, 2, 0.75), (96, 5, 1.0), (3, 9, 0.5)] {
        let norm = case("LRN").input(f32s(&[2, 3, 2, channels])).attr("depth_radius", radius);
        norm.attr("alpha", 0.3).attr("bias", 2.0).attr("beta", beta).check();
    }
    case("LRN").input(f32s(&[1, 2, 2, 4]).of(F16)).attr("depth_radius", 1).check();
    case("LRN").input(f32s(&[0, 2, 2, 4])).check();
    case("LRN").input(f32s(&[2, 2, 4])).fails();
    case("LRN").input(f32s(&[1, 2, 2, 4])).attr("depth_radius", -1).fails();
}
