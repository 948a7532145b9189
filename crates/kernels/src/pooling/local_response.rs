//! Local response normalization, which pools squares across channels.

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::{Taps, fold_floats};
use crate::simd::{self, Span};
use crate::{Pool, math, scratch};

/// `x / (bias + alpha * sum) ^ beta`, where `sum` is of the squares of the channels within `radius` of `x`.
#[derive(Clone, Copy, Debug)]
pub struct LocalResponse {
    pub radius: usize,
    pub bias: f32,
    pub alpha: f32,
    pub beta: f32,
}

impl LocalResponse {
    pub fn run(self, pool: Pool, channels: usize, input: &[f32], out: &mut [f32]) {
        assert_eq!(input.len(), out.len());
        let norm = Self { radius: self.radius.min(channels), ..self };
        pool.rows(out, channels, 2 * out.len(), &|pixels, out| {
            let input = &input[pixels.start * channels..pixels.end * channels];
            scratch::with(channels + 2 * norm.radius, |squares| simd::dispatch(Pixels { norm, input, squares, out }));
        });
    }

    /// The gradient of the input, given that of the output, the input and the output.
    pub fn gradient(self, pool: Pool, channels: usize, [gradient, input, output]: [&[f32]; 3], out: &mut [f32]) {
        assert_eq!([gradient.len(), input.len(), output.len()], [out.len(); 3]);
        let norm = Self { radius: self.radius.min(channels), ..self };
        pool.rows(out, channels, 4 * out.len(), &|pixels, out| {
            scratch::with(2 * (channels + norm.radius), |scratch| {
                for (pixel, out) in pixels.zip(out.chunks_exact_mut(channels)) {
                    let [gradient, input, output] =
                        [gradient, input, output].map(|all| &all[pixel * channels..][..channels]);
                    simd::dispatch(PixelGradient { norm, gradient, input, output, scratch, out });
                }
            });
        });
    }
}

struct Pixels<'a> {
    norm: LocalResponse,
    input: &'a [f32],
    /// One pixel's, with `radius` zeros on each side.
    squares: &'a mut [f32],
    out: &'a mut [f32],
}

impl SimdOp for Pixels<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, LocalResponse { radius, bias, alpha, beta }) = (isa.f32(), self.norm);
        let channels = self.squares.len() - 2 * radius;
        self.squares.fill(0.0);
        for (pixel, sums) in self.input.chunks_exact(channels).zip(self.out.chunks_exact_mut(channels)) {
            self.squares[radius..].iter_mut().zip(pixel).for_each(|(square, x)| *square = x * x);
            fold_floats::<I, true>(isa, self.squares, Taps { count: 2 * radius + 1, step: 1, divisor: 1 }, sums);
        }
        Span::new(isa, self.out.len()).for_each(
            #[inline(always)]
            |lanes| {
                let mut divisor = ops.mul_add(lanes.load(self.out), ops.splat(alpha), ops.splat(bias));
                if beta != 1.0 {
                    divisor = math::exp(isa, ops.mul(math::log(isa, divisor), ops.splat(beta)));
                }
                lanes.store(ops.div(lanes.load(self.input), divisor), self.out);
            },
        );
    }
}

struct PixelGradient<'a> {
    norm: LocalResponse,
    gradient: &'a [f32],
    input: &'a [f32],
    output: &'a [f32],
    /// Room for the pixel twice, once with `radius` more on each side.
    scratch: &'a mut [f32],
    out: &'a mut [f32],
}

impl SimdOp for PixelGradient<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { norm: LocalResponse { radius, bias, alpha, beta }, gradient, input, output, scratch, out } = self;
        let ((sums, padded), ops) = (scratch.split_at_mut(input.len()), isa.f32());
        let window = Taps { count: 2 * radius + 1, step: 1, divisor: 1 };
        padded.fill(0.0);
        padded[radius..].iter_mut().zip(input).for_each(|(square, x)| *square = x * x);
        fold_floats::<I, true>(isa, padded, window, sums);
        Span::new(isa, input.len()).for_each_compactly(
            #[inline(always)]
            |lanes| {
                let (base, term) =
                    (ops.mul_add(lanes.load(sums), ops.splat(alpha), ops.splat(bias)), lanes.load(gradient));
                lanes.store(ops.mul(term, math::exp(isa, ops.mul(math::log(isa, base), ops.splat(-beta)))), out);
                lanes.store(ops.div(ops.mul(term, lanes.load(output)), base), &mut padded[radius..]);
            },
        );
        fold_floats::<I, true>(isa, padded, window, sums);
        out.iter_mut().zip(input).zip(sums).for_each(|((out, x), sum)| *out -= 2.0 * alpha * beta * x * *sum);
    }
}
