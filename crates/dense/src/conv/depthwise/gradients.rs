//! The gradients of a depthwise convolution. Both go tap by tap along a line of the output's gradient.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::{Pool, scratch, simd};

use super::Depthwise;
use crate::conv::geometry::product;
use crate::conv::{Axis, Geometry};
use crate::split;
use crate::vector::{Edge, lanes};

impl Depthwise<'_> {
    /// Maps the gradient of the convolution's output back to its input. Panics if the sizes disagree.
    pub fn input_gradient(&self, pool: Pool, geometry: &Geometry, gradient: &[f32], out: &mut [f32]) {
        let (Geometry { rows, cols, .. }, outputs) = (geometry, product([self.channels, self.multiplier]));
        assert_eq!(self.data.len(), product([self.height, self.width, outputs]));
        geometry.assert_describes(out, self.channels, gradient, outputs);
        let (line_len, gradient_len) = (cols.input * self.channels, cols.output * outputs);
        let sum_line = |line: usize, sums: &mut [f32]| {
            sums.fill(0.0);
            for tap_y in 0..self.height {
                let Some(y) = rows.reader(line % rows.input, tap_y * self.dilations[0]) else { continue };
                let gradient = &gradient[(line / rows.input * rows.output + y) * gradient_len..][..gradient_len];
                let weights = &self.data[tap_y * self.width * outputs..][..self.width * outputs];
                simd::dispatch(Spread { taps: self.taps(cols), weights, gradient, sums });
            }
        };
        pool.rows(out, line_len, self.work(geometry.output_pixels()) / 16, &|lines, out| {
            for (line, out) in lines.zip(out.chunks_mut(line_len)) {
                if self.multiplier == 1 {
                    sum_line(line, out);
                    continue;
                }
                scratch::with(line_len * self.multiplier, |sums| {
                    sum_line(line, sums);
                    for (index, out) in out.iter_mut().enumerate() {
                        *out = sums[index * self.multiplier..][..self.multiplier].iter().sum();
                    }
                });
            }
        });
    }

    /// Writes the gradient of a filter of this shape to `out`; `data` is not read. Panics if the sizes disagree.
    pub(in crate::conv) fn filter_gradient(
        &self,
        pool: Pool,
        geometry: &Geometry,
        input: &[f32],
        gradient: &[f32],
        out: &mut [f32],
    ) {
        let (Geometry { batch, rows, cols }, outputs) = (geometry, self.channels * self.multiplier);
        let (line_len, gradient_len) = (cols.input * self.channels, cols.output * outputs);
        split::sum(pool, batch * rows.output, self.work(geometry.output_pixels()), out, &|lines, out| {
            out.fill(0.0);
            scratch::with(line_len * self.multiplier, |repeated| {
                for line in lines {
                    let gradient = &gradient[line * gradient_len..][..gradient_len];
                    for (tap_y, sums) in out.chunks_mut(self.width * outputs).enumerate() {
                        let y = rows.source(line % rows.output, tap_y * self.dilations[0]);
                        if y >= rows.input {
                            continue;
                        }
                        let mut input = &input[(line / rows.output * rows.input + y) * line_len..][..line_len];
                        if self.multiplier > 1 {
                            repeated.chunks_mut(self.multiplier).zip(input).for_each(|(copies, &x)| copies.fill(x));
                            input = repeated;
                        }
                        simd::dispatch(Correlate { taps: self.taps(cols), input, gradient, sums });
                    }
                }
            });
        });
    }

    fn taps(&self, cols: &Axis) -> Taps {
        Taps { cols: *cols, width: self.width, dilation: self.dilations[1], channels: self.channels * self.multiplier }
    }
}

/// One row of a filter on a line of pixels, all with the output's channels.
#[derive(Clone, Copy)]
struct Taps {
    cols: Axis,
    width: usize,
    dilation: usize,
    channels: usize,
}

/// One vector of channels of one tap, on the pixels where it meets no padding. Positions count floats.
struct Run<I: Isa> {
    weight: usize,
    input: usize,
    output: usize,
    pixels: usize,
    edge: Edge<I>,
}

impl Taps {
    /// Panics unless the slices of these lengths hold a row of weights, a line of the input and one of the output.
    #[inline(always)]
    fn for_each<I: Isa>(self, isa: I, lengths: [usize; 3], mut body: impl FnMut(Run<I>)) {
        let Self { cols, width, dilation, channels } = self;
        assert_eq!(lengths, [width, cols.input, cols.output].map(|len| len * channels));
        for tap in 0..width {
            let inside = cols.inside(tap * dilation);
            let first = cols.source(inside.start, tap * dilation);
            for channel in (0..channels).step_by(lanes::<I>()).filter(|_| !inside.is_empty()) {
                body(Run {
                    weight: tap * channels + channel,
                    input: first * channels + channel,
                    output: inside.start * channels + channel,
                    pixels: inside.len(),
                    edge: Edge::new(isa, lanes::<I>().min(channels - channel)),
                });
            }
        }
    }
}

/// Adds the gradient times each tap's weights to the inputs that the tap read.
struct Spread<'a> {
    taps: Taps,
    weights: &'a [f32],
    gradient: &'a [f32],
    sums: &'a mut [f32],
}

impl SimdOp for Spread<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { taps, weights, gradient, sums } = self;
        let (lengths, sums) = ([weights.len(), sums.len(), gradient.len()], sums.as_mut_ptr());
        taps.for_each(
            isa,
            lengths,
            #[inline(always)]
            // SAFETY: a run lies within slices of these lengths.
            |run| unsafe {
                let weight = run.edge.load(weights.as_ptr().add(run.weight));
                for pixel in 0..run.pixels {
                    let sum = sums.add(run.input + pixel * taps.cols.stride * taps.channels);
                    let term = run.edge.load(gradient.as_ptr().add(run.output + pixel * taps.channels));
                    run.edge.store(isa.f32().mul_add(term, weight, run.edge.load(sum)), sum);
                }
            },
        );
    }
}

/// Adds to each tap's sums the gradient times the inputs that the tap read.
struct Correlate<'a> {
    taps: Taps,
    input: &'a [f32],
    gradient: &'a [f32],
    sums: &'a mut [f32],
}

impl SimdOp for Correlate<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (Self { taps, input, gradient, sums }, ops) = (self, isa.f32());
        let (lengths, sums) = ([sums.len(), input.len(), gradient.len()], sums.as_mut_ptr());
        taps.for_each(
            isa,
            lengths,
            #[inline(always)]
            // SAFETY: a run lies within slices of these lengths.
            |run| unsafe {
                // The sums take turns, so that none waits for its last multiply-add.
                let (mut a, mut b, mut c, mut d) = (ops.zero(), ops.zero(), ops.zero(), ops.zero());
                for pixel in 0..run.pixels {
                    let x = run.edge.load(input.as_ptr().add(run.input + pixel * taps.cols.stride * taps.channels));
                    let term = run.edge.load(gradient.as_ptr().add(run.output + pixel * taps.channels));
                    (a, b, c, d) = (b, c, d, ops.mul_add(x, term, a));
                }
                let (sum, total) = (sums.add(run.weight), ops.add(ops.add(a, b), ops.add(c, d)));
                run.edge.store(ops.add(run.edge.load(sum), total), sum);
            },
        );
    }
}
