use tenrill_oracle::prelude::*;

/// Small whole numbers, whose sums are exact even where TensorFlow adds in 16 bits.
pub fn whole(shape: &[usize]) -> Input {
    Input::from(i32s(shape).range(-3, 4).to_tensor(shape.iter().sum::<usize>() as u64)).of(F32)
}

fn conv(op: &str, input: &[usize], filter: &[usize], [down, across]: [i64; 2], padding: &str) -> Case {
    case(op).input(whole(input)).input(whole(filter)).attr("strides", [1, down, across, 1]).attr("padding", padding)
}

fn transposed(sizes: &[i32], filter: &[usize], images: &[usize], [down, across]: [i64; 2], padding: &str) -> Case {
    let operands = case("Conv2DBackpropInput").input(vector(sizes)).input(whole(filter)).input(whole(images));
    operands.attr("strides", [1, down, across, 1]).attr("padding", padding)
}

fn of_ones(op: &str, input: &[usize], filter: &[usize]) -> Case {
    case(op).input(filled(input, 1.0)).input(filled(filter, 1.0)).attr("strides", [1, 1, 1, 1]).attr("padding", "VALID")
}

/// The bound on the error of Winograd's method: 2⁻²⁰ of 216 terms whose mean magnitude is 3.
const WINOGRAD: f64 = 216.0 * 3.0 / (1 << 20) as f64;
pub const EXPLICIT: [i64; 8] = [0, 0, 2, 1, 0, 3, 0, 0];

#[test]
fn conv_2d() {
    for padding in ["SAME", "VALID"] {
        conv("Conv2D", &[2, 7, 8, 3], &[3, 2, 3, 5], [2, 1], padding).sweep("T").check();
        conv("Conv2D", &[1, 9, 9, 4], &[1, 1, 4, 20], [2, 3], padding).check();
        conv("Conv2D", &[1, 9, 40, 1], &[3, 5, 1, 1], [1, 1], padding).check();
        conv("Conv2D", &[1, 18, 17, 24], &[3, 3, 24, 32], [1, 1], padding).tolerance(WINOGRAD).check();
        conv("Conv2D", &[1, 9, 11, 2], &[3, 3, 2, 4], [1, 2], padding).attr("dilations", [1, 3, 2, 1]).check();
    }
    conv("Conv2D", &[1, 5, 4, 3], &[2, 3, 3, 2], [1, 2], "EXPLICIT")
        .attr("explicit_paddings", EXPLICIT)
        .sweep("T")
        .check();
    for filter in [[3, 3, 2, 9], [3, 3, 1, 12], [1, 2, 1, 96]] {
        conv("Conv2D", &[2, 5, 6, 6], &filter, [1, 1], "SAME").sweep_over("T", &[F32, F64]).check();
    }
}

#[test]
fn conv_2d_of_nothing() {
    conv("Conv2D", &[0, 5, 5, 1], &[3, 3, 1, 4], [1, 1], "VALID").expect([filled(&[0, 3, 3, 4], 0.0)]);
    conv("Conv2D", &[1, 2, 2, 1], &[3, 3, 1, 1], [1, 1], "VALID").expect([filled(&[1, 0, 0, 1], 0.0)]);
    conv("Conv2D", &[1, 0, 4, 2], &[2, 3, 2, 2], [1, 1], "EXPLICIT").attr("explicit_paddings", EXPLICIT).check();
}

#[test]
fn conv_2d_refuses_bad_shapes() {
    conv("Conv2D", &[1, 5, 5, 3], &[3, 3, 2, 4], [1, 1], "SAME").fails();
    conv("Conv2D", &[1, 5, 5, 4], &[3, 3, 2, 3], [1, 1], "SAME").fails();
    conv("Conv2D", &[1, 5, 5, 0], &[3, 3, 2, 3], [1, 1], "SAME").expect_code(Code::InvalidArgument);
    conv("Conv2D", &[1, 5, 5, 2], &[3, 0, 2, 3], [1, 1], "SAME").fails();
    conv("Conv2D", &[5, 5, 2], &[3, 3, 2, 3], [1, 1], "SAME").fails();
    conv("Conv2D", &[1, 2, 2, 1], &[5, 5, 1, 1], [1, 1], "VALID").fails();
    conv("Conv2D", &[1, 5, 5, 1], &[3, 3, 1, 1], [0, 1], "VALID").fails();
}

#[test]
fn depthwise_conv_2d() {
    const OP: &str = "DepthwiseConv2dNative";
    for padding in ["SAME", "VALID"] {
        conv(OP, &[2, 7, 8, 3], &[3, 2, 3, 2], [2, 2], padding).sweep("T").check();
        conv(OP, &[1, 15, 16, 40], &[5, 5, 40, 1], [1, 1], padding).check();
        conv(OP, &[1, 6, 6, 1], &[3, 3, 1, 20], [1, 1], padding).check();
    }
    conv(OP, &[1, 5, 4, 3], &[2, 3, 3, 1], [1, 1], "EXPLICIT").attr("explicit_paddings", EXPLICIT).check();
    conv(OP, &[0, 5, 4, 3], &[2, 3, 3, 1], [1, 1], "SAME").check();
    conv(OP, &[1, 5, 4, 3], &[2, 3, 2, 1], [1, 1], "SAME").fails();
    of_ones(OP, &[1, 6, 6, 2], &[3, 3, 2, 1]).attr("strides", [1, 1, 2, 1]).expect([filled(&[1, 4, 2, 2], 9.0)]);
    of_ones(OP, &[1, 6, 6, 2], &[3, 3, 2, 1]).attr("dilations", [1, 2, 1, 1]).expect([filled(&[1, 2, 4, 2], 9.0)]);
}

#[test]
fn conv_2d_backprop_input() {
    transposed(&[2, 7, 8, 3], &[3, 2, 3, 5], &[2, 4, 4, 5], [2, 2], "SAME").sweep("T").check();
    transposed(&[1, 9, 10, 20], &[2, 4, 20, 6], &[1, 3, 4, 6], [3, 2], "VALID").check();
    transposed(&[1, 12, 12, 16], &[3, 3, 16, 24], &[1, 12, 12, 24], [1, 1], "SAME").tolerance(WINOGRAD).check();
    transposed(&[8, 6], &[4, 4, 2, 3], &[2, 4, 3, 3], [2, 2], "SAME").check();
    transposed(&[1, 5, 4, 3], &[2, 3, 3, 2], &[1, 7, 3, 2], [1, 2], "EXPLICIT")
        .attr("explicit_paddings", EXPLICIT)
        .check();
    transposed(&[0, 8, 6, 2], &[4, 4, 2, 3], &[0, 4, 3, 3], [2, 2], "SAME").check();
    transposed(&[1, 2, 2, 1], &[3, 3, 1, 1], &[1, 0, 0, 1], [1, 1], "VALID").check();
    transposed(&[1, 8, 6, 2], &[4, 4, 2, 3], &[1, 5, 3, 3], [2, 2], "SAME").fails();
    transposed(&[2, 8, 6, 2], &[4, 4, 2, 3], &[1, 4, 3, 3], [2, 2], "SAME").fails();
    transposed(&[1, -8, 6, 2], &[4, 4, 2, 3], &[1, 4, 3, 3], [2, 2], "SAME").fails();
    transposed(&[1, 8, 6], &[4, 4, 2, 3], &[1, 4, 3, 3], [2, 2], "SAME").fails();
}

#[test]
fn groups_and_dilations_have_gradients() {
    of_ones("Conv2D", &[1, 4, 4, 4], &[3, 3, 2, 6]).expect([filled(&[1, 2, 2, 6], 18.0)]);
    for dtype in [F32, F64] {
        let total = |sizes: [i32; 4], filter: &[usize], images: &[usize], dilation: i64| {
            let operands = case("Conv2DBackpropInput").input(sizes).input(filled(filter, 1.0).of(dtype));
            let case =
                operands.input(filled(images, 1.0).of(dtype)).attr("strides", [1, 1, 1, 1]).attr("padding", "VALID");
            to_f64s(&case.attr("dilations", [1, dilation, dilation, 1]).results()[0]).into_iter().sum::<f64>()
        };
        assert_eq!(total([1, 4, 4, 4], &[3, 3, 2, 6], &[1, 2, 2, 6], 1), 432.0);
        assert_eq!(total([1, 7, 7, 1], &[3, 3, 1, 1], &[1, 3, 3, 1], 2), 81.0);
    }
}

#[test]
fn channels_first_is_channels_last_transposed() {
    let moved = |images: Tensor| case("Transpose").input(images).input([0, 3, 1, 2]).reference().remove(0);
    let images = f32s(&[2, 6, 5, 4]).to_tensor(1);
    for (op, filter) in
        [("Conv2D", [3, 2, 4, 3]), ("DepthwiseConv2dNative", [3, 2, 4, 2]), ("Conv2DBackpropInput", [3, 2, 3, 4])]
    {
        let filter = f32s(&filter).to_tensor(2);
        let with = |images: Tensor, sizes: [i32; 4], strides: [i64; 4]| {
            let operands = match op {
                "Conv2DBackpropInput" => case(op).input(sizes).input(filter.clone()).input(images),
                _ => case(op).input(images).input(filter.clone()),
            };
            operands.attr("strides", strides).attr("padding", "SAME")
        };
        let expected = moved(with(images.clone(), [2, 12, 9, 3], [1, 2, 2, 1]).reference().remove(0));
        with(moved(images.clone()), [2, 3, 12, 9], [1, 1, 2, 2]).attr("data_format", "NCHW").expect([expected]);
    }
}
