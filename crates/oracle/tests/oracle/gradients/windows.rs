use tenrill_oracle::prelude::*;

use super::{Cases, REALS};

pub fn cases(all: &mut Cases) {
    convolutions(all);
    poolings(all);
    for (padding, output) in [("SAME", [1, 2, 4, 2]), ("VALID", [1, 2, 2, 2])] {
        let spaced =
            |case: Case| case.attr("strides", [1, 2, 1, 1]).attr("rates", [1, 1, 2, 1]).attr("padding", padding);
        let dilation = |op: &str| spaced(case(op).input(f64s(&[1, 4, 4, 2])).input(f64s(&[2, 2, 2])));
        all.add(dilation("Dilation2D")).beyond_its_accumulator().needs_shapes();
        for op in ["Dilation2DBackpropInput", "Dilation2DBackpropFilter"] {
            all.add(dilation(op).input(f64s(&output))).beyond_tensorflow().needs_shapes();
        }
        all.add(spaced(case("ExtractImagePatches").input(f64s(&[2, 4, 3, 2])).attr("ksizes", [1, 3, 2, 1])));
    }
}

fn sizes(shape: &[usize]) -> Vec<i32> {
    shape.iter().map(|&size| size as i32).collect()
}

/// A convolution and its two gradient ops, on an input, a filter and an output of these shapes.
fn trio(op: &str, [input, filter, output]: [&[usize]; 3]) -> [Case; 3] {
    let backward = |part: &str| case(&format!("{op}Backprop{part}{}", if op == "Conv3D" { "V2" } else { "" }));
    [
        case(op).input(f64s(input)).input(f64s(filter)),
        backward("Input").input(sizes(input)).input(f64s(filter)).input(f64s(output)),
        backward("Filter").input(f64s(input)).input(sizes(filter)).input(f64s(output)),
    ]
}

fn convolutions(all: &mut Cases) {
    for (op, channels) in [("Conv2D", 2), ("DepthwiseConv2dNative", 4)] {
        let shaped = |input, output| trio(op, [input, &[2, 3, 2, 2], output]);
        let (same, explicit, dilated, first) =
            ([2, 2, 2, channels], [1, 4, 3, channels], [1, 2, 2, channels], [1, channels, 2, 2]);
        for case in shaped(&[2, 4, 3, 2], &same) {
            all.add(case.attr("strides", [1, 2, 2, 1]).attr("padding", "SAME").sweep_over("T", REALS));
        }
        let [padded, dilated, first] =
            [shaped(&[1, 4, 3, 2], &explicit), shaped(&[1, 4, 4, 2], &dilated), shaped(&[1, 2, 3, 4], &first)]
                .map(|cases| cases.map(|case| case.attr("strides", [1; 4]).attr("padding", "VALID")));
        for case in padded {
            all.add(case.attr("padding", "EXPLICIT").attr("explicit_paddings", [0, 0, 1, 0, 0, 2, 0, 0]));
        }
        let [dilated, first] = [
            dilated.map(|case| case.attr("dilations", [1, 2, 1, 1])),
            first.map(|case| case.attr("data_format", "NCHW")),
        ];
        for case in dilated.into_iter().chain(first) {
            all.add(case).beyond_tensorflow();
        }
    }
    for case in trio("Conv2D", [&[1, 3, 3, 4], &[2, 2, 2, 2], &[1, 2, 2, 2]]) {
        all.add(case.attr("strides", [1; 4]).attr("padding", "VALID")).beyond_tensorflow();
    }
    for case in trio("Conv3D", [&[1, 3, 2, 3, 2], &[2, 2, 2, 2, 1], &[1, 2, 2, 2, 1]]) {
        all.add(case.attr("strides", [1, 2, 1, 2, 1]).attr("padding", "SAME").sweep_over("T", REALS));
    }
}

fn poolings(all: &mut Cases) {
    let (ksize, strides, shape) = ([1, 3, 2, 1], [1, 2, 1, 1], [2, 4, 3, 2]);
    let (x, y) = (f64s(&shape), f64s(&[2, 2, 3, 2]));
    let planar = |op: &str| case(op).attr("ksize", ksize).attr("strides", strides).attr("padding", "SAME");
    let given = |case: Case| case.input(ksize).input(strides).attr("padding", "SAME");
    for op in ["MaxPool", "AvgPool"] {
        all.add(planar(op).input(&x).sweep_over("T", REALS));
        all.add(
            planar(op).input(&x).attr("ksize", [1, 1, 3, 2]).attr("strides", [1, 1, 1, 2]).attr("data_format", "NCHW"),
        )
        .beyond_tensorflow();
    }
    all.add(planar("MaxPool").input(filled(&shape, 1.0))).at_kink();
    let explicit =
        planar("MaxPool").input(&x).attr("padding", "EXPLICIT").attr("explicit_paddings", [0, 0, 1, 0, 0, 1, 0, 0]);
    all.add(explicit).beyond_its_accumulator();
    all.add(planar("AvgPoolGrad").input(sizes(&shape)).input(&y));
    all.add(given(case("MaxPoolV2").input(&x)));
    // TensorFlow finds the maxima by their values, so they must be the true ones.
    let maxima = planar("MaxPool").input(&x).reference().remove(0);
    for (op, moved) in [("MaxPoolGrad", &y), ("MaxPoolGradGrad", &x)] {
        all.add(planar(op).input(&x).input(maxima.clone()).input(moved));
    }
    all.add(given(case("MaxPoolGradV2").input(&x).input(maxima).input(&y))).beyond_its_accumulator();
    all.add(given(case("MaxPoolGradGradV2").input(&x).input(&y).input(&x))).beyond_tensorflow();
    for counts_batch in [false, true] {
        let counted = |op| planar(op).input(&x).attr("include_batch_in_index", counts_batch);
        all.add(counted("MaxPoolWithArgmax")).beyond_its_accumulator();
        let places = (0..24).map(|place| place / 12 * 24 * i32::from(counts_batch) + place * 5 % 18);
        let places = Input::from(places.collect::<Vec<_>>()).of(I64).shaped(&[2, 2, 3, 2]);
        all.add(counted("MaxPoolGradWithArgmax").input(&y).input(places)).beyond_tensorflow();
    }

    let solid =
        |op: &str| case(op).attr("ksize", [1, 2, 2, 2, 1]).attr("strides", [1, 2, 1, 2, 1]).attr("padding", "SAME");
    let (x, y) = (f32s(&[1, 3, 2, 4, 2]), f32s(&[1, 2, 2, 2, 2]));
    all.add(solid("AvgPool3D").input(&x));
    all.add(solid("AvgPool3DGrad").input([1, 3, 2, 4, 2]).input(&y));
    let maxima = solid("MaxPool3D").input(&x);
    let (x, pooled) = (maxima.tensors().remove(0), maxima.clone().reference().remove(0));
    all.add(maxima);
    all.add(solid("MaxPool3DGrad").input(x.clone()).input(pooled.clone()).input(y));
    all.add(solid("MaxPool3DGradGrad").input(x.clone()).input(pooled).input(x));
}
