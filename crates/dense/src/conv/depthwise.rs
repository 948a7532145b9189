//! Depthwise convolution: each channel is filtered on its own.

use std::ops::Range;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::{Pool, scratch, simd};

use super::geometry::{extent, product};
use super::{Axis, Geometry};
use crate::epilogue::{Epilogue, Target};
use crate::matrix::MatrixMut;
use crate::split;
use crate::vector::{Edge, Unit, has_32_registers, lanes};

/// A depthwise filter, which needs no packing.
#[derive(Clone, Copy, Debug)]
pub struct Depthwise<'a> {
    /// Laid out as `[height, width, channels, multiplier]`.
    pub data: &'a [f32],
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    /// Output channels for each input channel.
    pub multiplier: usize,
    /// The steps between taps, down and across.
    pub dilations: [usize; 2],
}

impl Depthwise<'_> {
    /// `out = epilogue(input ∗ filter)`. Panics if the sizes disagree.
    pub fn convolve(&self, pool: Pool, geometry: &Geometry, input: &[f32], out: &mut [f32], epilogue: &Epilogue) {
        let outputs = product([self.channels, self.multiplier]);
        assert_eq!(self.data.len(), product([self.height, self.width, outputs]));
        geometry.assert_describes(input, self.channels, out, outputs);
        if out.is_empty() {
            return;
        }
        let (Geometry { rows, cols, .. }, pixels) = (geometry, geometry.output_pixels());
        let target = Target::new(&mut MatrixMut::new(out, pixels, outputs), epilogue);
        let image_len = rows.input * cols.input * self.channels;
        let tasks = split::tasks_for(pool, self.work(pixels));
        pool.run(tasks, &|task| {
            let mut rest = split::share(pixels, tasks, task);
            while !rest.is_empty() {
                let (line, x) = (rest.start / cols.output, rest.start % cols.output);
                let (image, y) = (&input[line / rows.output * image_len..][..image_len], line % rows.output);
                let run = x..cols.output.min(x + rest.len());
                // SAFETY: tasks have disjoint pixels.
                unsafe { self.convolve_run(geometry, image, y, run.clone(), &target.at(rest.start, 0)) };
                rest.start += run.len();
            }
        });
    }

    /// The time that `pixels` outputs take, in multiply-adds of a matrix product.
    fn work(&self, pixels: usize) -> usize {
        product([pixels, Unit::get().padded(self.channels * self.multiplier), self.height * self.width + 8])
    }

    /// The taps of output row `y` that lie on the image, and the input row under the first of them.
    pub(super) fn taps_inside(&self, rows: &Axis, y: usize) -> (Range<usize>, usize) {
        let inside = |tap: &usize| rows.source(y, tap * self.dilations[0]) < rows.input;
        match (0..self.height).find(inside) {
            Some(first) => {
                let count = (first..self.height).take_while(inside).count();
                (first..first + count, rows.source(y, first * self.dilations[0]))
            }
            None => (0..0, 0),
        }
    }

    /// # Safety
    /// This task owns the first `run.len()` rows of `target`.
    unsafe fn convolve_run(&self, geometry: &Geometry, image: &[f32], y: usize, run: Range<usize>, target: &Target) {
        let outputs = self.channels * self.multiplier;
        let line_len = geometry.cols.input * self.channels;
        let (taps, first_row) = self.taps_inside(&geometry.rows, y);
        let mut line = Line {
            input: image[first_row * line_len..].as_ptr(),
            row_step: self.dilations[0].wrapping_mul(line_len),
            pixel_step: outputs,
            weights: self.data[taps.start * self.width * outputs..].as_ptr(),
            weight_step: outputs,
            height: taps.len(),
            width: self.width,
            dilation: self.dilations[1],
            channels: outputs,
            cols: geometry.cols,
            run: run.clone(),
            target,
        };
        if self.multiplier == 1 {
            // SAFETY: the sizes were checked, and `taps_inside` gave rows of the image.
            return unsafe { line.run() };
        }
        // With each input channel repeated, the multiplier is 1.
        let inside = line.cols.clip(&line.cols.reach(run, extent(self.width, line.dilation)));
        line.cols = Axis { input: inside.len(), padding: line.cols.padding + inside.start as isize, ..line.cols };
        line.row_step = inside.len() * outputs;
        scratch::with(taps.len() * line.row_step, |repeated| {
            for (tap, repeated) in repeated.chunks_mut(line.row_step.max(1)).enumerate() {
                let start = (first_row + tap * self.dilations[0]) * line_len + inside.start * self.channels;
                for (copies, &value) in repeated.chunks_mut(self.multiplier).zip(&image[start..]) {
                    copies.fill(value);
                }
            }
            line.input = repeated.as_ptr();
            // SAFETY: `repeated` holds the rows that `line` now describes.
            unsafe { line.run() };
        });
    }
}

/// A run of outputs in one row. Rows of the filter that lie on padding are left out.
pub(super) struct Line<'a> {
    /// The start of the input row under the filter's first row.
    pub input: *const f32,
    pub row_step: usize,
    pub pixel_step: usize,
    pub weights: *const f32,
    /// Floats from one tap's weights to the next's.
    pub weight_step: usize,
    pub height: usize,
    pub width: usize,
    pub dilation: usize,
    pub channels: usize,
    pub cols: Axis,
    pub run: Range<usize>,
    /// Its first row is the first output of the run.
    pub target: &'a Target,
}

impl Line<'_> {
    /// # Safety
    /// The pointers are valid for what the fields describe, and this task owns the run in the target.
    pub unsafe fn run(&self) {
        simd::dispatch(self);
        // SAFETY: the caller's promise.
        unsafe { self.target.activate(self.run.len(), self.channels) };
    }

    /// Computes tiles of `PIXELS` from `x` on while they fit, and returns the first output left.
    #[inline(always)]
    fn tiles<I: Isa, const PIXELS: usize>(&self, isa: I, mut x: usize) -> usize {
        let (whole, edge) = (Edge::new(isa, 0), Edge::new(isa, self.channels));
        while x + PIXELS <= self.run.end {
            let mut channel = 0;
            while (has_32_registers::<I>() || PIXELS < 7) && channel + 2 * lanes::<I>() <= self.channels {
                self.tile::<I, PIXELS, 2>(isa, x, channel, whole);
                channel += 2 * lanes::<I>();
            }
            while channel + lanes::<I>() <= self.channels {
                self.tile::<I, PIXELS, 1>(isa, x, channel, whole);
                channel += lanes::<I>();
            }
            if channel < self.channels {
                self.tile::<I, PIXELS, 1>(isa, x, channel, edge);
            }
            x += PIXELS;
        }
        x
    }

    #[inline(always)]
    fn tile<I: Isa, const PIXELS: usize, const VECTORS: usize>(&self, isa: I, x: usize, channel: usize, edge: Edge<I>) {
        let (ops, cols) = (isa.f32(), &self.cols);
        let step = cols.stride.wrapping_mul(self.pixel_step);
        let mut sums = [[ops.zero(); VECTORS]; PIXELS];
        // SAFETY: the promise made to `run`. A pixel is read only if it lies in the input.
        unsafe {
            for tap_x in 0..self.width {
                let first = cols.source(x, tap_x * self.dilation);
                let all_inside = first < cols.input && first + (PIXELS - 1) * cols.stride < cols.input;
                let mut input = self.input.wrapping_add(first.wrapping_mul(self.pixel_step).wrapping_add(channel));
                let mut weights = self.weights.wrapping_add(tap_x * self.weight_step + channel);
                macro_rules! accumulate {
                    (|$p:ident| $inside:expr) => {
                        for _ in 0..self.height {
                            let tap = edge.load_row::<VECTORS>(weights);
                            for $p in 0..PIXELS {
                                if $inside {
                                    let pixel = edge.load_row::<VECTORS>(input.wrapping_add(step.wrapping_mul($p)));
                                    for v in 0..VECTORS {
                                        sums[$p][v] = ops.mul_add(pixel[v], tap[v], sums[$p][v]);
                                    }
                                }
                            }
                            input = input.wrapping_add(self.row_step);
                            weights = weights.wrapping_add(self.width * self.weight_step);
                        }
                    };
                }
                if all_inside {
                    accumulate!(|p| true);
                } else {
                    accumulate!(|p| first.wrapping_add(p * cols.stride) < cols.input);
                }
            }
            self.target.store(isa, (x - self.run.start, channel), sums, edge);
        }
    }
}

impl SimdOp for &Line<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let x = self.tiles::<I, 7>(isa, self.run.start);
        let x = self.tiles::<I, 3>(isa, x);
        self.tiles::<I, 1>(isa, x);
    }
}
