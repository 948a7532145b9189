//! Pooling over windows of an image whose channels are last.
//!
//! A window's rows are folded into one line first, which fills every lane however few the channels are. That line is
//! then folded along its length.

mod local_response;
mod max_gradient;

pub use local_response::LocalResponse;

use std::ops::Range;

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::simd::{self, Span};
use crate::{Pool, math, scratch};

/// Below this many channels, it is quicker to compute every position of a line and keep those on the stride.
const FEW_CHANNELS: usize = 4;

/// One spatial axis. Output `i` covers `taps` inputs from `i * stride - padding`, less those outside the input.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Slide {
    #[inline(always)]
    fn window(&self, output: usize) -> Range<usize> {
        let inside = |position: usize| position.saturating_sub(self.padding).min(self.input);
        inside(output * self.stride)..inside(output * self.stride + self.taps)
    }

    /// The outputs whose windows meet no padding.
    fn interior(&self) -> Range<usize> {
        let start = self.padding.div_ceil(self.stride).min(self.output);
        let end = (self.input + self.padding).checked_sub(self.taps).map_or(0, |last| last / self.stride + 1);
        start..end.clamp(start, self.output)
    }
}

/// The windows of a batch of images. Its methods panic if a slice does not hold whole images.
#[derive(Clone, Copy, Debug)]
pub struct Pooling {
    pub rows: Slide,
    pub cols: Slide,
    pub channels: usize,
}

impl Pooling {
    /// The largest value of each window, and at least `f32::MIN`. NaN is passed over.
    pub fn max(&self, pool: Pool, input: &[f32], out: &mut [f32]) {
        self.floats::<false>(pool, input, out);
    }

    /// The mean of each window. Padding does not count.
    pub fn average(&self, pool: Pool, input: &[f32], out: &mut [f32]) {
        self.floats::<true>(pool, input, out);
    }

    /// Pools any type: `combine` folds a window from `start`, and `finish` gets the result and the window's size.
    pub fn fold<T: Copy + Send + Sync>(
        &self,
        pool: Pool,
        input: &[T],
        out: &mut [T],
        start: T,
        combine: impl Fn(T, T) -> T + Sync,
        finish: impl Fn(T, usize) -> T + Sync,
    ) {
        self.split(pool, input.len(), out, &|lines, out| {
            let mut line = vec![start; 2 * self.line_len()];
            self.pool_lines(input, lines, &mut line, out, |input, taps: Taps, out| {
                out.fill(start);
                for tap in 0..taps.count {
                    out.iter_mut().zip(&input[tap * taps.step..]).for_each(|(sum, &x)| *sum = combine(*sum, x));
                }
                out.iter_mut().for_each(|sum| *sum = finish(*sum, taps.divisor));
            });
        });
    }

    fn floats<const AVERAGE: bool>(&self, pool: Pool, input: &[f32], out: &mut [f32]) {
        self.split(pool, input.len(), out, &|lines, out| {
            scratch::with(2 * self.line_len(), |line| {
                simd::dispatch(FloatLines::<AVERAGE> { pooling: self, input, lines, line, out });
            });
        });
    }

    fn line_len(&self) -> usize {
        self.cols.input * self.channels
    }

    fn split<T: Send>(&self, pool: Pool, inputs: usize, out: &mut [T], task: &(dyn Fn(Range<usize>, &mut [T]) + Sync)) {
        if out.is_empty() {
            return;
        }
        let out_line = self.cols.output * self.channels;
        let images = out.len() / (self.rows.output * out_line);
        assert_eq!(
            (inputs, out.len()),
            (images * self.rows.input * self.line_len(), images * self.rows.output * out_line)
        );
        pool.rows(out, out_line, inputs / 4 + out.len(), task);
    }

    /// Computes some lines of the output. `scratch` holds two lines of the input.
    #[inline(always)]
    fn pool_lines<T: Copy>(
        &self,
        input: &[T],
        lines: Range<usize>,
        scratch: &mut [T],
        out: &mut [T],
        fold: impl Fn(&[T], Taps, &mut [T]),
    ) {
        let Self { rows, cols, channels } = *self;
        let (folded, every_position) = scratch.split_at_mut(self.line_len());
        let interior = if cols.stride == 1 || channels < FEW_CHANNELS { cols.interior() } else { 0..0 };
        for (index, out) in lines.zip(out.chunks_exact_mut(cols.output * channels)) {
            let window = rows.window(index % rows.output);
            let mut line = &input[(index / rows.output * rows.input + window.start) * self.line_len()..];
            if window.len() != 1 {
                fold(line, Taps { count: window.len(), step: self.line_len(), divisor: 1 }, folded);
                line = folded;
            }
            let taps = |count| Taps { count, step: channels, divisor: count * window.len() };
            for part in [0..interior.start, interior.end..cols.output] {
                for col in part {
                    let window = cols.window(col);
                    fold(&line[window.start * channels..], taps(window.len()), &mut out[col * channels..][..channels]);
                }
            }
            if interior.is_empty() {
                continue;
            }
            let line = &line[cols.window(interior.start).start * channels..];
            let out = &mut out[interior.start * channels..interior.end * channels];
            if cols.stride == 1 {
                fold(line, taps(cols.taps), out);
                continue;
            }
            let every_position = &mut every_position[..((interior.len() - 1) * cols.stride + 1) * channels];
            fold(line, taps(cols.taps), every_position);
            for channel in 0..channels {
                for col in 0..interior.len() {
                    out[col * channels + channel] = every_position[col * cols.stride * channels + channel];
                }
            }
        }
    }
}

/// `count` runs that start `step` apart, to be folded into one. An average is their sum over `divisor`.
#[derive(Clone, Copy)]
struct Taps {
    count: usize,
    step: usize,
    divisor: usize,
}

struct FloatLines<'a, const AVERAGE: bool> {
    pooling: &'a Pooling,
    input: &'a [f32],
    lines: Range<usize>,
    line: &'a mut [f32],
    out: &'a mut [f32],
}

impl<const AVERAGE: bool> SimdOp for FloatLines<'_, AVERAGE> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        self.pooling.pool_lines(
            self.input,
            self.lines,
            self.line,
            self.out,
            #[inline(always)]
            |input, taps, out| fold_floats::<I, AVERAGE>(isa, input, taps, out),
        );
    }
}

#[inline(always)]
fn fold_floats<I: Isa, const AVERAGE: bool>(isa: I, input: &[f32], taps: Taps, out: &mut [f32]) {
    const UNROLL: usize = 4;
    let ops = isa.f32();
    let start = ops.splat(if AVERAGE { 0.0 } else { f32::MIN });
    let divisor = ops.splat(taps.divisor as f32);
    macro_rules! combine {
        ($sum:expr, $x:expr) => {
            $sum = if AVERAGE { ops.add($sum, $x) } else { math::at_least(isa, $sum, $x) }
        };
    }
    macro_rules! finish {
        ($sum:expr) => {
            if AVERAGE && taps.divisor != 1 { ops.div($sum, divisor) } else { $sum }
        };
    }
    let mut done = 0;
    let mut groups = out.chunks_exact_mut(UNROLL * ops.len());
    for group in &mut groups {
        let mut sums = [start; UNROLL];
        for tap in 0..taps.count {
            for (sum, x) in sums.iter_mut().zip(ops.load_many::<UNROLL>(&input[done + tap * taps.step..])) {
                combine!(*sum, x);
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            ops.store(finish!(sum), &mut group[index * ops.len()..]);
        }
        done += group.len();
    }
    let rest = groups.into_remainder();
    Span::new(isa, rest.len()).for_each(
        #[inline(always)]
        |lanes| {
            let mut sum = start;
            for tap in 0..taps.count {
                combine!(sum, lanes.load(&input[done + tap * taps.step..]));
            }
            lanes.store(finish!(sum), rest);
        },
    );
}
