//! Fused kernels against their parts, which are checked against float64 elsewhere.

use fastrand::Rng;
use tenrill_dense::{Bottleneck, Depthwise, Epilogue, Filter, FilterShape, Geometry, Matrix, Prologue, Stage};
use tenrill_kernels::Pool;

use crate::conv::axis;
use crate::support::{Guarded, Terms, any_pool, pick};

fn random_filter(rng: &mut Rng, side: usize, inputs: usize, outputs: usize) -> Filter {
    let shape = FilterShape { height: side, width: side, inputs, outputs, groups: 1, dilations: [1, 1] };
    Filter::new(Pool::SERIAL, &Guarded::random(rng, side * side * inputs * outputs), shape).unwrap()
}

fn same_geometry(batch: usize, size: [usize; 2], side: usize, stride: usize, dilation: usize) -> Geometry {
    let [rows, cols] = size.map(|input| axis(input, side, stride, dilation, [side / 2 * dilation; 2]));
    Geometry { batch, rows, cols }
}

#[track_caller]
fn assert_close(got: &[f32], expected: &[f32], case: u32) {
    let largest = expected.iter().fold(10.0, |largest: f32, value| largest.max(value.abs()));
    assert!(got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-5 * largest), "case {case}");
}

#[test]
fn a_bottleneck_equals_its_stages() {
    let rng = &mut Rng::with_seed(1);
    for case in 0..120 {
        let (pool, batch, channels) = (any_pool(rng), pick(rng, &[1, 1, 3]), pick(rng, &[5, 32, 72, 270]));
        let expands = rng.u8(..4) > 0;
        let (inputs, first_side) = if expands { pick(rng, &[(3, 3), (16, 1)]) } else { (channels, 1) };
        let size = [rng.usize(1..30), rng.usize(1..40)];
        let first = same_geometry(batch, size, first_side, if first_side == 3 { 2 } else { 1 }, 1);
        let (side, stride, dilation) = (pick(rng, &[1, 3, 5]), pick(rng, &[1, 1, 2, 3]), pick(rng, &[1, 1, 2]));
        let second = same_geometry(batch, [first.rows.output, first.cols.output], side, stride, dilation);
        let (pixels, outputs) = (second.output_pixels(), pick(rng, &[3, 24, 80]));
        let third = same_geometry(batch, [second.rows.output, second.cols.output], 1, 1, 1);

        let (expand, project) =
            (random_filter(rng, first_side, inputs, channels), random_filter(rng, 1, channels, outputs));
        let data = &Guarded::random(rng, side * side * channels);
        let depthwise =
            Depthwise { data, height: side, width: side, channels, multiplier: 1, dilations: [dilation; 2] };
        let [first_terms, second_terms] = [(); 2].map(|()| Terms::random(rng, 0, channels).without_residual());
        let last_terms = Terms::random(rng, pixels, outputs);
        let input = Guarded::random(rng, first.input_pixels() * inputs);
        let [mut middle, mut means, mut out] =
            [pixels * channels, batch * channels, pixels * outputs].map(|len| Guarded::random(rng, len));

        let (mut expanded, mut filtered, mut projected) = (input.to_vec(), middle.to_vec(), out.to_vec());
        if expands {
            expanded.resize(first.output_pixels() * channels, 0.0);
            expand.convolve(pool, &first, &input, &mut expanded, &first_terms.epilogue());
        }
        depthwise.convolve(pool, &second, &expanded, &mut filtered, &second_terms.epilogue());
        project.convolve(pool, &third, &filtered, &mut projected, &last_terms.epilogue());
        let mean = |at: usize| {
            let image = &filtered[at / channels * (pixels / batch) * channels..][..pixels / batch * channels];
            image[at % channels..].iter().step_by(channels).sum::<f32>() / (pixels / batch) as f32
        };

        let fused = Bottleneck {
            expand: expands.then(|| Stage { filter: &expand, geometry: first, epilogue: first_terms.epilogue() }),
            depthwise: Stage { filter: depthwise, geometry: second, epilogue: second_terms.epilogue() },
        };
        fused.convolve(pool, &input, &mut middle, Some(&mut means));
        fused.project(pool, &input, &project, &mut out, &last_terms.epilogue());
        assert_close(&middle, &filtered, case);
        assert_close(&means, &(0..batch * channels).map(mean).collect::<Vec<_>>(), case);
        assert_close(&out, &projected, case);
    }
}

#[test]
fn a_prologue_equals_making_the_input_first() {
    let rng = &mut Rng::with_seed(2);
    for case in 0..60 {
        let geometry = same_geometry(rng.usize(1..4), [rng.usize(1..12), rng.usize(1..12)], 1, 1, 1);
        let widths: Vec<usize> = (0..rng.usize(1..4)).map(|_| pick(rng, &[1, 16, 24, 100])).collect();
        let (pool, pixels, inputs, outputs) =
            (any_pool(rng), geometry.output_pixels(), widths.iter().sum(), pick(rng, &[2, 40, 130]));
        let data: Vec<_> = widths.iter().map(|width| Guarded::random(rng, pixels * width)).collect();
        let parts: Vec<_> = data.iter().zip(&widths).map(|(data, &width)| Matrix::new(data, pixels, width)).collect();
        let [gates, mut out] = [geometry.batch * inputs, pixels * outputs].map(|len| Guarded::random(rng, len));
        let (steps, terms) = (Terms::random(rng, 0, inputs).without_residual(), Terms::random(rng, pixels, outputs));
        let prologue = match rng.bool() {
            true => Prologue { parts: &parts, steps: steps.epilogue(), gates: None },
            false => Prologue { parts: &parts, steps: Epilogue::default(), gates: Some(&gates) },
        };

        let joined = (0..pixels)
            .flat_map(|pixel| data.iter().zip(&widths).flat_map(move |(data, width)| &data[pixel * width..][..*width]));
        let make = |(at, &value): (usize, &f32)| match prologue.gates {
            Some(gates) => value * gates[at / (pixels / geometry.batch * inputs) * inputs + at % inputs],
            None => steps.apply(at, value.into(), 0.0) as f32,
        };
        let (input, mut expected): (Vec<f32>, _) = (joined.enumerate().map(make).collect(), out.to_vec());
        let filter = random_filter(rng, 1, inputs, outputs);
        filter.convolve(pool, &geometry, &input, &mut expected, &terms.epilogue());
        filter.convolve_prologue(pool, &prologue, &mut out, &terms.epilogue());
        assert_close(&out, &expected, case);
    }
}
