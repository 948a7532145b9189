//! Kernels that normalize each row of a matrix: softmax, layer norm and RMS norm.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::reduce::{Max, Operation, Sum};
use crate::simd::{self, Span};
use crate::{Pool, math};

/// A row's statistics are a long chain of dependent steps. Taking each step for a few rows lets their chains overlap.
const ROWS_AT_ONCE: usize = 8;

/// Writes the softmax of each `width` elements of `input`, or its logarithm, to `out`.
pub fn softmax(pool: Pool, logarithm: bool, width: usize, input: &[f32], out: &mut [f32]) {
    assert_eq!(input.len(), out.len());
    let cycles = out.len() + 20 * out.len() / width.max(1);
    pool.rows(out, width, cycles, &|rows, out| {
        simd::dispatch(Softmax { logarithm, width, input: &input[rows.start * width..rows.end * width], out });
    });
}

struct Softmax<'a> {
    logarithm: bool,
    width: usize,
    input: &'a [f32],
    out: &'a mut [f32],
}

impl SimdOp for Softmax<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, width, span) = (isa.f32(), self.width, Span::new(isa, self.width));
        let group_len = rows_at_once(width) * width;
        for (input, out) in self.input.chunks(group_len).zip(self.out.chunks_mut(group_len)) {
            let (mut maxima, mut sums) = ([0.0; ROWS_AT_ONCE], [0.0; ROWS_AT_ONCE]);
            for (row, max) in input.chunks_exact(width).zip(&mut maxima) {
                *max = Max::over(
                    isa,
                    span,
                    #[inline(always)]
                    |lanes| lanes.load(row),
                );
            }
            for (index, (row, out)) in input.chunks_exact(width).zip(out.chunks_exact_mut(width)).enumerate() {
                let max = ops.splat(maxima[index]);
                sums[index] = Sum::over(
                    isa,
                    span,
                    #[inline(always)]
                    |lanes| {
                        let power = math::exp_nonpositive(isa, ops.sub(lanes.load(row), max));
                        lanes.store(power, out);
                        power
                    },
                );
            }
            for (index, (row, out)) in input.chunks_exact(width).zip(out.chunks_exact_mut(width)).enumerate() {
                if self.logarithm {
                    let (max, log_sum) = (ops.splat(maxima[index]), math::log(isa, ops.splat(sums[index])));
                    span.for_each(
                        #[inline(always)]
                        |lanes| lanes.store(ops.sub(ops.sub(lanes.load(row), max), log_sum), out),
                    );
                } else {
                    let scale = ops.splat(1.0 / sums[index]);
                    span.for_each(
                        #[inline(always)]
                        |lanes| lanes.store(ops.mul(lanes.load(out), scale), out),
                    );
                }
            }
        }
    }
}

/// Fewer when they would not stay in the first-level cache together.
fn rows_at_once(width: usize) -> usize {
    (2048 / width).clamp(1, ROWS_AT_ONCE)
}

/// `(x - mean) / sqrt(variance + epsilon) * scale + offset`, over rows as long as `scale`.
#[derive(Clone, Copy)]
pub struct LayerNorm<'a> {
    /// Without this the mean counts as zero, which is RMS norm.
    pub center: bool,
    pub epsilon: f32,
    pub scale: &'a [f32],
    pub offset: &'a [f32],
}

impl LayerNorm<'_> {
    /// Normalizes the rows of `input`, or of its sum with `residual`.
    pub fn run(self, pool: Pool, input: &[f32], residual: Option<&[f32]>, out: &mut [f32]) {
        let width = self.scale.len();
        assert!(self.offset.len() == width && input.len() == out.len());
        assert!(residual.is_none_or(|residual| residual.len() == out.len()));
        pool.rows(out, width, out.len() / 2, &|rows, out| {
            let range = rows.start * width..rows.end * width;
            let residual = residual.map(|residual| &residual[range.clone()]);
            simd::dispatch(NormalizeRows { norm: self, input: &input[range], residual, out });
        });
    }
}

struct NormalizeRows<'a> {
    norm: LayerNorm<'a>,
    input: &'a [f32],
    residual: Option<&'a [f32]>,
    out: &'a mut [f32],
}

impl SimdOp for NormalizeRows<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let LayerNorm { center, epsilon, scale, offset } = self.norm;
        let (ops, width, span) = (isa.f32(), scale.len(), Span::new(isa, scale.len()));
        let group_len = rows_at_once(width) * width;
        for (group, out) in self.out.chunks_mut(group_len).enumerate() {
            let (mut means, mut factors) = ([0.0; ROWS_AT_ONCE], [0.0; ROWS_AT_ONCE]);
            for (index, out) in out.chunks_exact_mut(width).enumerate() {
                let start = group * group_len + index * width;
                let (row, residual) = (&self.input[start..], self.residual.map(|residual| &residual[start..]));
                let sum = Sum::over(
                    isa,
                    span,
                    #[inline(always)]
                    |lanes| {
                        let x = match residual {
                            Some(residual) => ops.add(lanes.load(row), lanes.load(residual)),
                            None => lanes.load(row),
                        };
                        lanes.store(x, out);
                        x
                    },
                );
                means[index] = if center { sum / width as f32 } else { 0.0 };
            }
            for (index, row) in out.chunks_exact(width).enumerate() {
                let mean = ops.splat(means[index]);
                let squares = Sum::over(
                    isa,
                    span,
                    #[inline(always)]
                    |lanes| {
                        let deviation = ops.sub(lanes.load(row), mean);
                        ops.mul(deviation, deviation)
                    },
                );
                factors[index] = 1.0 / (squares / width as f32 + epsilon).sqrt();
            }
            for (index, row) in out.chunks_exact_mut(width).enumerate() {
                let (mean, factor) = (ops.splat(means[index]), ops.splat(factors[index]));
                span.for_each(
                    #[inline(always)]
                    |lanes| {
                        let normal = ops.mul(ops.sub(lanes.load(row), mean), factor);
                        lanes.store(ops.mul_add(normal, lanes.load(scale), lanes.load(offset)), row);
                    },
                );
            }
        }
    }
}
