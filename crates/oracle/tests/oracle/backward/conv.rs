use tenrill_oracle::prelude::*;

use crate::conv::{EXPLICIT, whole};

fn sizes(shape: &[usize]) -> Vec<i32> {
    shape.iter().map(|&size| size as i32).collect()
}

/// A convolution's shapes, and the ops of its family: itself, and the gradients of its input and its filter.
#[derive(Clone, Copy)]
struct Conv<'a> {
    ops: [&'a str; 3],
    input: &'a [usize],
    filter: &'a [usize],
}

const PLAIN: [&str; 3] = ["Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"];
const DEPTHWISE: [&str; 3] =
    ["DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter"];
const VOLUME: [&str; 3] = ["Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"];

fn conv<'a>(ops: [&'a str; 3], input: &'a [usize], filter: &'a [usize]) -> Conv<'a> {
    Conv { ops, input, filter }
}

impl Conv<'_> {
    /// A case of each op, and the gradient that they take.
    fn cases(self, attrs: impl Fn(Case) -> Case) -> ([Case; 3], Input) {
        let forward = attrs(case(self.ops[0]).input(whole(self.input)).input(whole(self.filter)));
        let gradient = whole(forward.clone().results()[0].shape());
        let of_input = case(self.ops[1]).input(sizes(self.input)).input(whole(self.filter)).input(&gradient);
        let of_filter = case(self.ops[2]).input(whole(self.input)).input(sizes(self.filter)).input(&gradient);
        ([forward, attrs(of_input), attrs(of_filter)], gradient)
    }

    fn check(self, attrs: impl Fn(Case) -> Case) {
        self.cases(attrs).0.into_iter().for_each(|case| drop(case.check()));
    }

    /// For what TensorFlow refuses. A convolution is linear in each operand, so each operand's dot product with its
    /// gradient equals that of the output with its own.
    fn is_adjoint(self, attrs: impl Fn(Case) -> Case) {
        let (cases, gradient) = self.cases(attrs);
        for dtype in [F32, F64] {
            let partners = [gradient.clone(), whole(self.input), whole(self.filter)];
            let dot = |(case, partner): (&Case, Input)| {
                let result = to_f64s(&case.clone().sweep_over("T", &[dtype]).results()[0]);
                result.iter().zip(to_f64s(&partner.to_tensor(0))).map(|(a, b)| a * b).sum::<f64>()
            };
            let dots: Vec<f64> = cases.iter().zip(partners).map(dot).collect();
            assert!(dots[0] != 0.0 && dots.iter().all(|dot| (dot / dots[0] - 1.0).abs() < 1e-4), "{dots:?}");
        }
    }
}

fn with<const N: usize>(strides: [i64; N], padding: &str) -> impl Fn(Case) -> Case {
    move |case| case.attr("strides", strides).attr("padding", padding)
}

#[test]
fn gradients_of_conv_2d() {
    for padding in ["SAME", "VALID"] {
        conv(PLAIN, &[2, 5, 6, 3], &[3, 2, 3, 5]).check(|case| with([1, 2, 1, 1], padding)(case).sweep("T"));
        conv(PLAIN, &[3, 19, 18, 9], &[1, 1, 9, 20]).check(with([1, 1, 1, 1], padding));
        conv(PLAIN, &[2, 9, 9, 4], &[1, 1, 4, 20]).check(with([1, 2, 3, 1], padding));
        conv(PLAIN, &[5, 14, 13, 24], &[3, 3, 24, 40]).check(|case| with([1; 4], padding)(case).tolerance(2e-3));
        conv(PLAIN, &[2, 7, 7, 130], &[3, 4, 130, 131]).check(with([1, 2, 2, 1], padding));
    }
    conv(PLAIN, &[1, 5, 4, 3], &[2, 3, 3, 2])
        .check(|case| with([1, 1, 2, 1], "EXPLICIT")(case).attr("explicit_paddings", EXPLICIT));
    conv(PLAIN, &[0, 5, 4, 3], &[2, 3, 3, 2]).check(with([1; 4], "SAME"));
    conv(PLAIN, &[2, 2, 700, 3], &[2, 5, 3, 7]).check(with([1, 1, 2, 1], "SAME"));
    for (input, filter) in [([3, 2, 333, 40], [1, 3, 40, 35]), ([4, 15, 14, 150], [3, 3, 150, 165])] {
        conv(PLAIN, &input, &filter).check(|case| with([1; 4], "SAME")(case).tolerance(1e-2));
    }
    let of_filter = |filter: &[i32], gradient: &[usize]| {
        with([1; 4], "SAME")(case(PLAIN[2]).input(f32s(&[1, 4, 4, 2])).input(filter).input(f32s(gradient)))
    };
    of_filter(&[3, 3, 2, 4], &[1, 4, 3, 4]).fails();
    of_filter(&[3, 3, 3, 4], &[1, 4, 4, 4]).fails();
    of_filter(&[3, -3, 2, 4], &[1, 4, 4, 4]).fails();
    of_filter(&[3, 3, 2], &[1, 4, 4, 4]).fails();
}

#[test]
fn gradients_of_depthwise_conv_2d() {
    for padding in ["SAME", "VALID"] {
        conv(DEPTHWISE, &[2, 5, 6, 3], &[3, 2, 3, 2]).check(|case| with([1, 2, 2, 1], padding)(case).sweep("T"));
        conv(DEPTHWISE, &[3, 15, 16, 43], &[5, 5, 43, 1]).check(with([1; 4], padding));
        conv(DEPTHWISE, &[1, 6, 6, 1], &[3, 3, 1, 20]).check(with([1, 3, 3, 1], padding));
    }
    conv(DEPTHWISE, &[1, 5, 4, 3], &[2, 3, 3, 1])
        .check(|case| with([1; 4], "EXPLICIT")(case).attr("explicit_paddings", EXPLICIT));
    let ([_, of_input, of_filter], _) = conv(DEPTHWISE, &[0, 5, 4, 3], &[2, 3, 3, 1]).cases(with([1; 4], "SAME"));
    of_input.check();
    of_filter.expect([filled(&[2, 3, 3, 1], 0.0)]);
}

#[test]
fn volumes() {
    for padding in ["SAME", "VALID"] {
        conv(VOLUME, &[1, 4, 3, 4, 2], &[2, 3, 2, 2, 3]).check(|case| with([1, 2, 1, 2, 1], padding)(case).sweep("T"));
        conv(VOLUME, &[2, 7, 6, 5, 3], &[3, 2, 3, 3, 9]).check(with([1, 1, 2, 1, 1], padding));
        conv(VOLUME, &[2, 8, 3, 3, 1], &[2, 1, 1, 1, 1]).check(with([1, 3, 1, 1, 1], padding));
    }
    let forward = |input: &[usize], filter: &[usize]| {
        with([1; 5], "VALID")(case("Conv3D").input(f32s(input)).input(f32s(filter)))
    };
    forward(&[0, 3, 3, 3, 2], &[2, 2, 2, 2, 1]).check();
    forward(&[1, 3, 3, 3, 3], &[2, 2, 2, 2, 1]).fails();
    forward(&[1, 3, 3, 2], &[2, 2, 2, 2, 1]).fails();
}

#[test]
fn groups_dilations_and_channels_first() {
    let dilated = |case| with([1, 2, 1, 1], "SAME")(case).attr("dilations", [1, 3, 2, 1]);
    let channels_first = |case| with([1, 1, 2, 1], "SAME")(case).attr("data_format", "NCHW");
    for (ops, filter) in
        [(PLAIN, [3, 2, 6, 4]), (PLAIN, [3, 2, 2, 9]), (PLAIN, [3, 2, 1, 12]), (DEPTHWISE, [3, 2, 6, 2])]
    {
        conv(ops, &[2, 9, 8, 6], &filter).is_adjoint(dilated);
        conv(ops, &[2, 6, 9, 8], &filter).is_adjoint(channels_first);
    }
    let spread = |case| with([1; 4], "SAME")(case).attr("dilations", [1, 2, 3, 1]).tolerance(2e-3);
    conv(PLAIN, &[3, 17, 23, 32], &[3, 3, 32, 48]).is_adjoint(spread);
    let volume = conv(VOLUME, &[2, 4, 7, 4, 4], &[3, 2, 2, 2, 6]);
    volume.is_adjoint(|case| with([1, 1, 2, 1, 1], "SAME")(case).attr("dilations", [1, 2, 1, 2, 1]));
    volume.is_adjoint(|case| with([1, 1, 2, 1, 1], "VALID")(case).attr("data_format", "NCDHW"));

    let total = |input: &[usize], filter: [i32; 4], gradient: &[usize], dilation: i64| {
        let case = case(PLAIN[2]).input(filled(input, 1.0)).input(filter).input(filled(gradient, 1.0));
        let case = with([1; 4], "VALID")(case).attr("dilations", [1, dilation, dilation, 1]);
        to_f64s(&case.results()[0]).into_iter().sum::<f64>()
    };
    assert_eq!(total(&[1, 4, 4, 4], [3, 3, 2, 6], &[1, 2, 2, 6], 1), 432.0);
    assert_eq!(total(&[1, 7, 7, 1], [3, 3, 1, 1], &[1, 3, 3, 1], 2), 81.0);
}

#[test]
fn conv_of_any_rank() {
    let conv = |input: &[usize], filter: &[usize]| case("Conv").input(whole(input)).input(whole(filter));
    with([1, 2, 1, 1], "SAME")(conv(&[2, 5, 6, 3], &[3, 2, 3, 4])).sweep("T").check();
    with([1, 2, 1, 1, 1], "VALID")(conv(&[2, 5, 4, 3, 2], &[3, 2, 2, 2, 4])).check();
    with([1; 4], "SAME")(conv(&[2, 3, 5, 6, 3], &[3, 2, 3, 4])).attr("batch_dims", 2).check();
    let grouped = case("Conv").input(filled(&[1, 4, 4, 4], 1.0)).input(filled(&[3, 3, 2, 6], 1.0)).attr("groups", 2);
    with([1; 4], "VALID")(grouped).expect([filled(&[1, 2, 2, 6], 18.0)]);
    with([1; 3], "SAME")(conv(&[2, 5, 3], &[3, 3, 4])).fails();
}
