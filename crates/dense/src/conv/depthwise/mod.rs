//! Depthwise convolution: each channel is filtered on its own.

mod gradients;
mod tiles;

use std::ops::Range;

use smallvec::SmallVec;
use tenrill_kernels::{Pool, scratch};

use super::geometry::{extent, product};
use super::{Axis, Geometry};
use crate::epilogue::{Epilogue, Target};
use crate::matrix::MatrixMut;
use crate::split;
use crate::vector::Unit;

/// The most outputs in a line, so that a copy of its inputs stays in cache.
const MAX_RUN: usize = 1792;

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

/// Where the input rows under consecutive rows of a filter start.
pub(super) type RowStarts = SmallVec<[*const f32; 8]>;

impl Depthwise<'_> {
    /// `out = epilogue(input ∗ filter)`. Panics if the sizes disagree.
    pub fn convolve(&self, pool: Pool, geometry: &Geometry, input: &[f32], out: &mut [f32], epilogue: &Epilogue) {
        let outputs = product([self.channels, self.multiplier]);
        assert_eq!(self.data.len(), product([self.height, self.width, outputs]));
        geometry.assert_describes(input, self.channels, out, outputs);
        if out.is_empty() {
            return;
        }
        let target = Target::new(&mut MatrixMut::new(out, geometry.output_pixels(), outputs), epilogue);
        // SAFETY: the sizes were checked, and each line is given its own pixels.
        unsafe {
            match self.pixels_to_merge(geometry) {
                1 if self.multiplier == 1 => self.for_each_line(pool, geometry, input, &target, &|line| line.run()),
                1 => self.for_each_line(pool, geometry, input, &target, &|line| line.run_repeating(self.multiplier)),
                count => scratch::with((self.data.len() + 2 * outputs) * count, |repeated| {
                    let per_channel =
                        [epilogue.scale, epilogue.bias].map(|terms| terms.unwrap_or(&self.data[..outputs]));
                    for (terms, out) in per_channel
                        .into_iter()
                        .chain(self.data.chunks(outputs))
                        .zip(repeated.chunks_mut(count * outputs))
                    {
                        out.chunks_mut(outputs).for_each(|out| out.copy_from_slice(terms));
                    }
                    self.for_each_line(pool, geometry, input, &target, &|line| line.run_merged(count, repeated));
                }),
            }
        }
    }

    /// How many neighbouring pixels to treat as one, so that a few channels still fill whole vectors.
    fn pixels_to_merge(&self, geometry: &Geometry) -> usize {
        let (lanes, cols) = (Unit::get().lanes(), &geometry.cols);
        let count = (lanes >> self.channels.trailing_zeros().min(lanes.ilog2())).max(1);
        let pays =
            4 * self.channels <= 3 * lanes && cols.output >= 2 * count.max(extent(self.width, self.dilations[1]) / 4);
        if pays && self.multiplier == 1 && cols.stride == 1 && !self.data.is_empty() { count } else { 1 }
    }

    fn for_each_line(
        &self,
        pool: Pool,
        geometry: &Geometry,
        input: &[f32],
        target: &Target,
        run_line: &(dyn Fn(Line) + Sync),
    ) {
        let (Geometry { rows, cols, .. }, pixels) = (geometry, geometry.output_pixels());
        let line_len = cols.input * self.channels;
        let tasks = split::tasks_for(pool, self.work(pixels));
        pool.run(tasks, &|task| {
            let (mut rest, mut starts) = (split::share(pixels, tasks, task), RowStarts::new());
            while !rest.is_empty() {
                let (line, x) = (rest.start / cols.output, rest.start % cols.output);
                let (image, y) = (&input[line / rows.output * rows.input * line_len..], line % rows.output);
                let (run, target) = (x..cols.output.min(x + rest.len()).min(x + MAX_RUN), &target.at(rest.start, 0));
                rest.start += run.len();
                let first_tap = self.find_rows(rows, y, &mut starts, |row| image[row * line_len..].as_ptr());
                run_line(self.line(&starts, first_tap, *cols, run, target));
            }
        });
    }

    /// The time that `pixels` outputs take, in multiply-adds of a matrix product.
    pub(super) fn work(&self, pixels: usize) -> usize {
        product([pixels, Unit::get().padded(self.channels * self.multiplier), 2 * self.height * self.width + 4])
    }

    /// Lists the input rows that output row `y` reads, and returns the row of the filter over the first of them.
    #[inline]
    pub(super) fn find_rows(
        &self,
        rows: &Axis,
        y: usize,
        starts: &mut RowStarts,
        start: impl Fn(usize) -> *const f32,
    ) -> usize {
        let sources = (0..self.height).map(|tap| rows.source(y, tap * self.dilations[0]));
        starts.clear();
        starts.extend(sources.clone().filter(|&row| row < rows.input).map(start));
        sources.take_while(|&row| row >= rows.input).count()
    }

    #[inline]
    pub(super) fn line<'a>(
        &self,
        rows: &'a [*const f32],
        first_tap: usize,
        cols: Axis,
        run: Range<usize>,
        target: &'a Target,
    ) -> Line<'a> {
        let channels = self.channels * self.multiplier;
        let (weights, first_tap) = (self.data.as_ptr(), first_tap * self.width);
        let (width, dilation) = (self.width, self.dilations[1]);
        Line {
            rows,
            pixel_step: channels,
            weights,
            weight_step: channels,
            first_tap,
            width,
            dilation,
            channels,
            cols,
            run,
            target,
        }
    }
}

/// A run of outputs in one row. Rows of the filter that lie on padding are left out.
pub(super) struct Line<'a> {
    rows: &'a [*const f32],
    pixel_step: usize,
    weights: *const f32,
    /// Floats from one tap's weights to the next's.
    weight_step: usize,
    /// The tap at the start of the first of `rows`.
    first_tap: usize,
    width: usize,
    dilation: usize,
    channels: usize,
    cols: Axis,
    run: Range<usize>,
    /// Its first row is the first output of the run.
    target: &'a Target,
}

impl Line<'_> {
    /// The line for only some channels, at the first of which the rows and the target start.
    #[inline]
    pub fn of_channels(self, channels: Range<usize>, pixel_step: usize) -> Self {
        Self { weights: self.weights.wrapping_add(channels.start), channels: channels.len(), pixel_step, ..self }
    }

    /// # Safety
    /// The pointers are valid for what the fields describe, and this task owns the run in the target.
    pub unsafe fn run(&self) {
        tiles::run(self);
        // SAFETY: the caller's promise.
        unsafe { self.target.activate(self.run.len(), self.channels) };
    }

    /// Runs on a copy of the rows with each value repeated, which makes a multiplier 1.
    ///
    /// # Safety
    /// As for `run`, but the rows have `multiplier` times fewer channels.
    unsafe fn run_repeating(self, multiplier: usize) {
        let inside = self.cols.clip(&self.cols.reach(self.run.clone(), extent(self.width, self.dilation)));
        let (inputs, len) = (self.channels / multiplier, inside.len() * self.channels);
        scratch::with(self.rows.len() * len, |repeated| {
            for (repeated, row) in repeated.chunks_mut(len.max(1)).zip(self.rows) {
                for (at, copies) in (inside.start * inputs..).zip(repeated.chunks_mut(multiplier)) {
                    // SAFETY: the pixels of `inside` lie in the row.
                    copies.fill(unsafe { *row.add(at) });
                }
            }
            let rows: RowStarts = (0..self.rows.len()).map(|row| repeated[row * len..].as_ptr()).collect();
            let cols = Axis { input: inside.len(), padding: self.cols.padding + inside.start as isize, ..self.cols };
            // SAFETY: `rows` and `cols` describe the copy.
            unsafe { Line { rows: &rows, cols, ..self }.run() };
        });
    }

    /// Runs on a padded copy of the rows, taking `count` pixels as one of that many times the channels.
    ///
    /// # Safety
    /// As for `run`. The stride is 1, and `repeated` has the scale, the bias and each tap, `count` times over.
    unsafe fn run_merged(self, count: usize, repeated: &[f32]) {
        let reach = self.cols.reach(self.run.clone(), extent(self.width, self.dilation));
        let (len, wide) = (reach.len() * self.channels, count * self.channels);
        scratch::with(self.rows.len() * len, |padded| {
            for (padded, &row) in padded.chunks_mut(len).zip(self.rows) {
                // SAFETY: the row is a whole line of the input.
                let row = unsafe { std::slice::from_raw_parts(row, self.cols.input * self.channels) };
                self.cols.copy_padded(row, reach.clone(), self.channels, padded);
            }
            let rows: RowStarts = padded.chunks(len).map(<[f32]>::as_ptr).collect();
            let (whole, rest) = (self.run.len() / count, self.run.len() % count);
            let cols = Axis { input: reach.len(), output: whole + 1, stride: count, padding: 0 };
            let target = self.target.every(count).with_terms(repeated.as_ptr(), repeated[wide..].as_ptr());
            let (weights, last) = (repeated[2 * wide..].as_ptr(), target.at(whole, 0));
            for (run, channels, target) in [(0..whole, wide, &target), (whole..whole + 1, rest * self.channels, &last)]
            {
                // SAFETY: the fields describe the copies, and the two lines cover the run.
                unsafe { Line { rows: &rows, weights, weight_step: wide, channels, cols, run, target, ..self }.run() };
            }
        });
    }
}
