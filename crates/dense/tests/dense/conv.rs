use fastrand::Rng;
use tenrill_dense::{Axis, Filter, FilterShape, Geometry, TransposedFilter};

use crate::support::{Guarded, Sum, Terms, any_pool, pick};

pub fn axis(input: usize, taps: usize, stride: usize, dilation: usize, padding: [usize; 2]) -> Axis {
    let output = (input + padding[0] + padding[1] + stride).saturating_sub((taps - 1) * dilation + 1) / stride;
    Axis { input, output, stride, padding: padding[0] as isize }
}

fn random_case(rng: &mut Rng, inputs: usize, outputs: usize, groups: usize) -> (FilterShape, Geometry) {
    let [(height, down, rows), (width, across, cols)] = [9, 50].map(|most| {
        let (taps, stride, dilation) =
            (pick(rng, &[1, 1, 2, 3, 3, 5]), pick(rng, &[1, 1, 2, 3]), pick(rng, &[1, 1, 2, 3]));
        let padding = if rng.bool() { [0, 0] } else { [rng.usize(..6), rng.usize(..6)] };
        (taps, dilation, axis(rng.usize(..most), taps, stride, dilation, padding))
    });
    let shape = FilterShape { height, width, inputs, outputs, groups, dilations: [down, across] };
    (shape, Geometry { batch: rng.usize(1..3), rows, cols })
}

/// Calls `term` with the positions in the input, the filter and the output of each term of a convolution.
fn for_each_term(shape: &FilterShape, geometry: &Geometry, mut term: impl FnMut(usize, usize, usize)) {
    let Geometry { rows, cols, .. } = geometry;
    let source = |axis: &Axis, output: usize, offset: usize| {
        (output * axis.stride + offset).checked_add_signed(-axis.padding).filter(|&at| at < axis.input)
    };
    for pixel in 0..geometry.output_pixels() {
        let (image, y, x) = (pixel / cols.output / rows.output, pixel / cols.output % rows.output, pixel % cols.output);
        for tap in 0..shape.height * shape.width {
            let y = source(rows, y, tap / shape.width * shape.dilations[0]);
            let Some((y, x)) = y.zip(source(cols, x, tap % shape.width * shape.dilations[1])) else { continue };
            let first = ((image * rows.input + y) * cols.input + x) * shape.inputs * shape.groups;
            for output in 0..shape.outputs {
                let first = first + output / (shape.outputs / shape.groups) * shape.inputs;
                for i in 0..shape.inputs {
                    term(first + i, (tap * shape.inputs + i) * shape.outputs + output, pixel * shape.outputs + output);
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Ordinary,
    Depthwise,
    Transposed,
    /// The gradient of the input.
    DepthwiseTransposed,
}

fn check(rng: &mut Rng, kind: Kind, shape: FilterShape, geometry: Geometry) {
    let mut sides = [(geometry.input_pixels(), shape.inputs * shape.groups), (geometry.output_pixels(), shape.outputs)];
    let is_transposed = matches!(kind, Kind::Transposed | Kind::DepthwiseTransposed);
    if is_transposed {
        sides.reverse();
    }
    let [input, mut out] = sides.map(|(pixels, channels)| Guarded::random(rng, pixels * channels));
    let data = Guarded::random(rng, shape.height * shape.width * shape.inputs * shape.outputs);
    let (mut terms, pool, before) = (Terms::random(rng, sides[1].0, sides[1].1), any_pool(rng), out.to_vec());
    match kind {
        Kind::Ordinary => {
            let filter = Filter::new(pool, &data, shape).unwrap();
            filter.convolve(pool, &geometry, &input, &mut out, &terms.epilogue());
            let mut unpacked = Guarded::random(rng, data.len());
            filter.unpack(&mut unpacked);
            assert_eq!(*unpacked, *data);
        }
        Kind::Depthwise => shape.depthwise(&data).convolve(pool, &geometry, &input, &mut out, &terms.epilogue()),
        Kind::DepthwiseTransposed => {
            terms = Terms::none(sides[1].0, sides[1].1);
            shape.depthwise(&data).input_gradient(pool, &geometry, &input, &mut out);
        }
        Kind::Transposed => {
            terms = terms.without_residual();
            let filter =
                TransposedFilter::new(pool, &data, shape, [geometry.rows.stride, geometry.cols.stride]).unwrap();
            filter.convolve(pool, &geometry, &input, &mut out, &terms.epilogue());
            let mut unpacked = Guarded::random(rng, data.len());
            filter.unpack(&mut unpacked).unwrap();
            assert_eq!(*unpacked, *data);
        }
    }
    let (mut sums, input, data) = (vec![Sum::default(); out.len()], &*input, &*data);
    for_each_term(&shape, &geometry, |from, weight, to| match is_transposed {
        true => sums[from].add(input[to], data[weight]),
        false => sums[to].add(input[from], data[weight]),
    });
    // Winograd's error is bounded by a whole tile's terms, so the largest magnitude stands for all.
    let magnitude = sums.iter().map(|sum| sum.magnitude).fold(0.0, f64::max);
    let case = format!("{kind:?} {shape:?} {geometry:?}");
    for (index, sum) in sums.into_iter().enumerate() {
        terms.check(&case, index, Sum { magnitude, ..sum }, before[index], out[index]);
    }
}

fn check_filter_gradient(rng: &mut Rng, shape: FilterShape, geometry: Geometry) {
    let input = Guarded::random(rng, geometry.input_pixels() * shape.inputs * shape.groups);
    let gradient = Guarded::random(rng, geometry.output_pixels() * shape.outputs);
    let mut out = Guarded::random(rng, shape.height * shape.width * shape.inputs * shape.outputs);
    shape.gradient(any_pool(rng), &geometry, &input, &gradient, &mut out);
    let (mut sums, input, gradient) = (vec![Sum::default(); out.len()], &*input, &*gradient);
    for_each_term(&shape, &geometry, |from, weight, to| sums[weight].add(input[from], gradient[to]));
    let magnitude = sums.iter().map(|sum| sum.magnitude).fold(0.0, f64::max);
    let (terms, case) = (Terms::none(out.len() / shape.outputs, shape.outputs), format!("{shape:?} {geometry:?}"));
    for (index, sum) in sums.into_iter().enumerate() {
        terms.check(&case, index, Sum { magnitude, ..sum }, 0.0, out[index]);
    }
}

fn check_random_filters(seed: u64, kind: Kind) {
    let rng = &mut Rng::with_seed(seed);
    for _ in 0..250 {
        let (inputs, outputs) = (pick(rng, &[0, 1, 1, 3, 8, 33]), pick(rng, &[1, 2, 7, 16, 20, 70]));
        let groups = pick(rng, &[1, 1, 1, 3]);
        let (shape, geometry) = random_case(rng, inputs, outputs * groups, groups);
        check(rng, kind, shape, geometry);
        if kind == Kind::Ordinary {
            check_filter_gradient(rng, shape, geometry);
        }
    }
}

#[test]
fn convolutions_match_float64() {
    check_random_filters(1, Kind::Ordinary);
}

#[test]
fn transposed_convolutions_match_float64() {
    check_random_filters(2, Kind::Transposed);
}

#[test]
fn depthwise_convolutions_match_float64() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..400 {
        let (channels, multiplier) = (pick(rng, &[1, 1, 3, 8, 16, 37, 96]), pick(rng, &[1, 1, 1, 2, 5]));
        let (shape, geometry) = random_case(rng, 1, channels * multiplier, channels);
        check(rng, Kind::Depthwise, shape, geometry);
        if rng.u8(..3) == 0 {
            check(rng, Kind::DepthwiseTransposed, shape, geometry);
            check_filter_gradient(rng, shape, geometry);
        }
    }
}

/// Sizes for which Winograd's method is chosen, with filters that are kept and filters that are not; and long
/// sums, wide filters and many blocks for the direct way.
#[test]
fn large_convolutions_stay_within_the_error_bound() {
    let rng = &mut Rng::with_seed(4);
    for (size, [height, width], inputs, outputs, dilation) in [
        ([14, 15], [3, 3], 24, 40, 1),
        ([23, 30], [3, 3], 10, 16, 1),
        ([16, 17], [3, 3], 16, 21, 2),
        ([8, 7], [3, 3], 150, 140, 1),
        ([9, 12], [3, 3], 135, 145, 1),
        ([10, 11], [5, 5], 20, 32, 1),
        ([1, 201], [1, 3], 48, 48, 4),
        ([1, 40], [1, 3], 350, 330, 1),
        ([5, 5], [2, 2], 700, 20, 1),
        ([4, 70], [3, 39], 8, 8, 1),
        ([1, 700], [1, 256], 1, 36, 1),
    ] {
        let [rows, cols] = [(size[0], height), (size[1], width)]
            .map(|(input, taps)| axis(input, taps, 1, dilation, [taps / 2 * dilation; 2]));
        let shape = FilterShape { height, width, inputs, outputs, groups: 1, dilations: [dilation; 2] };
        for batch in [1, 2] {
            check(rng, Kind::Ordinary, shape, Geometry { batch, rows, cols });
        }
        check_filter_gradient(rng, shape, Geometry { batch: 3, rows, cols });
    }
}
