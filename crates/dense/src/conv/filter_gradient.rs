//! The gradient of a convolution with respect to its filter: the transposed patches times the output's gradient.
//!
//! A left row is one input channel under one tap. It is read from pixel to pixel of a copy of what the tap meets.

use std::ops::Range;
use std::ptr::null;

use tenrill_kernels::{Pool, scratch};

use super::{FilterShape, Geometry, winograd};
use crate::block::{self, MAX_ROWS};
use crate::epilogue::Target;
use crate::matrix::Matrix;
use crate::pack::Panels;
use crate::split::{self, RESIDENT_WEIGHTS};
use crate::tile::Rows;

/// The pixels to sum over at a time, so that a panel of their gradients stays in the first-level cache.
const PIXELS_AT_ONCE: usize = 256;

/// The operands of one call, whose sizes agree. No filter or gradient is empty.
pub(super) struct Operands<'a> {
    pub shape: &'a FilterShape,
    pub geometry: &'a Geometry,
    pub input: &'a [f32],
    pub gradient: &'a [f32],
}

/// Writes to a filter's gradient, in the columns of some panels, the sum over a range of terms that is not empty.
pub(super) type Part<'a> = &'a (dyn Fn(Range<usize>, Range<usize>, &Target) + Sync);

impl FilterShape {
    /// Writes the filter's gradient to `out`, given the convolution's input and its output's gradient. Panics if the
    /// sizes disagree.
    ///
    /// Where Winograd's method is faster it is used, as in [`Filter::convolve`](super::Filter::convolve).
    pub fn gradient(&self, pool: Pool, geometry: &Geometry, input: &[f32], gradient: &[f32], out: &mut [f32]) {
        self.assert_describes(out);
        geometry.assert_describes(input, self.input_channels(), gradient, self.outputs);
        if out.is_empty() || gradient.is_empty() {
            return out.fill(0.0);
        }
        if self.is_depthwise() {
            return self.depthwise(&[]).filter_gradient(pool, geometry, input, gradient, out);
        }
        let operands = Operands { shape: self, geometry: &geometry.flattened(self), input, gradient };
        if !winograd::filter_gradient(pool, &operands, out) {
            // SAFETY: `share` gives each task its own columns, or its own copy of the output.
            operands.share(pool, geometry.output_pixels(), out, &|pixels, panels, target| unsafe {
                operands.sum(pixels, panels, target)
            });
        }
    }
}

impl Geometry {
    /// As one long line, if the filter takes each pixel by itself.
    fn flattened(&self, shape: &FilterShape) -> Self {
        if (shape.height, shape.width) != (1, 1) || !self.rows.is_identity() || !self.cols.is_identity() {
            return *self;
        }
        let axis = |len| super::Axis { input: len, output: len, stride: 1, padding: 0 };
        Self { batch: 1, rows: axis(1), cols: axis(self.output_pixels()) }
    }
}

impl Operands<'_> {
    /// Threads each sum some of the terms, unless their sums would not stay in cache. Then each takes some columns.
    pub fn share(&self, pool: Pool, terms: usize, out: &mut [f32], part: Part) {
        let (panels, stride) = (Panels::new(self.shape.group_outputs()).count(), self.shape.outputs);
        let work = self.geometry.output_pixels().saturating_mul(out.len());
        if out.len() <= 2 * RESIDENT_WEIGHTS || panels < pool.threads() {
            return split::sum(pool, terms, work, out, &|terms, out| {
                part(terms, 0..panels, &Target::plain(out.as_mut_ptr(), stride));
            });
        }
        let (tasks, target) = (split::tasks_for(pool, work), Target::plain(out.as_mut_ptr(), stride));
        pool.run(tasks, &|task| part(0..terms, split::share(panels, tasks, task), &target));
    }

    /// # Safety
    /// This task owns the columns of these panels of every group in `target`.
    unsafe fn sum(&self, mut pixels: Range<usize>, panels: Range<usize>, target: &Target) {
        let (width, mut target) = (self.geometry.cols.output, *target);
        while !pixels.is_empty() {
            // Some whole lines, or a part of one.
            let (line, x) = (pixels.start / width, pixels.start % width);
            let most = pixels.len().min(PIXELS_AT_ONCE);
            let (lines, len) = if x == 0 && width <= most { (most / width, width) } else { (1, most.min(width - x)) };
            for rows in split::blocks(0..self.shape.depth(), MAX_ROWS) {
                // SAFETY: the caller's promise.
                unsafe { self.add_block(line..line + lines, x..x + len, rows, panels.clone(), &target) };
            }
            (pixels.start, target) = (pixels.start + lines * len, target.adding());
        }
    }

    /// Adds the terms of a run of each of some output lines to some rows of the filter.
    unsafe fn add_block(
        &self,
        lines: Range<usize>,
        run: Range<usize>,
        rows: Range<usize>,
        panels: Range<usize>,
        target: &Target,
    ) {
        let (shape, outputs) = (self.shape, self.shape.group_outputs());
        let (taps, step) = (rows.start / shape.inputs..rows.end.div_ceil(shape.inputs), shape.input_channels());
        let (pixels, mut table) = (lines.len() * run.len(), [null(); MAX_ROWS]);
        scratch::with(taps.len() * pixels * step, |copies| {
            let mut entries = table.iter_mut();
            for (tap, copy) in taps.zip(copies.chunks_exact_mut(pixels * step)) {
                for (line, copy) in lines.clone().zip(copy.chunks_exact_mut(run.len() * step)) {
                    self.copy_under_tap(line, &run, tap, copy);
                }
                let first = tap * shape.inputs;
                let channels = rows.start.saturating_sub(first)..shape.inputs.min(rows.end - first);
                channels.zip(&mut entries).for_each(|(channel, entry)| *entry = copy[channel..].as_ptr());
            }
            let first = (lines.start * self.geometry.cols.output + run.start) * shape.outputs;
            for group in 0..shape.groups {
                let gradient = &self.gradient[first + group * outputs..];
                let right = Matrix::strided(gradient, pixels, outputs, shape.outputs, 1);
                let left = Rows { offset: group * shape.inputs, step, ..Rows::new(&table[..rows.len()], pixels) };
                // SAFETY: each entry leads to a channel of a run of pixels; the rest is the promise made to `sum`.
                unsafe {
                    block::multiply(left, &right.into(), panels.clone(), &target.at(rows.start, group * outputs))
                };
            }
        });
    }

    /// Copies the pixels that a run of an output line reads through a tap.
    #[inline]
    fn copy_under_tap(&self, line: usize, run: &Range<usize>, tap: usize, copy: &mut [f32]) {
        let (shape, Geometry { rows, cols, .. }, channels) = (self.shape, self.geometry, self.shape.input_channels());
        let (y, offset) = (
            rows.source(line % rows.output, tap / shape.width * shape.dilations[0]),
            tap % shape.width * shape.dilations[1],
        );
        if y >= rows.input {
            return copy.fill(0.0);
        }
        let line = &self.input[(line / rows.output * rows.input + y) * cols.input * channels..];
        if cols.stride == 1 {
            let first = cols.source(run.start, offset) as isize;
            return cols.copy_padded(line, first..first + run.len() as isize, channels, copy);
        }
        for (x, copy) in run.clone().zip(copy.chunks_exact_mut(channels)) {
            match cols.source(x, offset) {
                at if at >= cols.input => copy.fill(0.0),
                // The pixels of a colour image are moved without a call.
                at if channels == 3 => copy[..3].copy_from_slice(&line[3 * at..][..3]),
                at => copy.copy_from_slice(&line[at * channels..][..channels]),
            }
        }
    }
}
