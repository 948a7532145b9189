//! Convolution as a matrix product whose left rows are patches of the image, read where they lie.

use std::ops::Range;

use tenrill_kernels::{Pool, scratch};

use super::geometry::extent;
use super::{Convolution, FilterShape, Geometry};
use crate::epilogue::Target;
use crate::matrix::Matrix;
use crate::pack::Panels;
use crate::tile::Rows;
use crate::{block, matmul, split};

/// With fewer channels than this, a pointer for each tap costs more than copying the rows that touch padding.
const FEW_CHANNELS: usize = 32;
/// A bound on the scratch floats of one block, for very large filters.
const SCRATCH_FLOATS: usize = 256 << 10;

pub(super) fn run(pool: Pool, convolution: &Convolution, target: &Target) {
    let shape = &convolution.filter.shape;
    let (pixels, panels) = (convolution.geometry.output_pixels(), Panels::new(shape.group_outputs()));
    split::run(pool, pixels, shape.depth() * shape.groups, panels, true, &|pixels, panels| {
        // SAFETY: tasks are given disjoint parts of the output.
        unsafe { run_part(convolution, pixels.clone(), panels, &target.at(pixels.start, 0)) }
    });
}

/// Computes some output pixels, into the first rows of `target`.
///
/// # Safety
/// This task owns those rows of `target`, in the columns of these panels of every group.
pub(super) unsafe fn run_part(convolution: &Convolution, pixels: Range<usize>, panels: Range<usize>, target: &Target) {
    let &Convolution { filter, geometry, input } = convolution;
    let shape = &filter.shape;
    let channels = shape.input_channels();
    if shape.is_pointwise() && geometry.rows.is_identity() && geometry.cols.is_identity() {
        let left = Matrix::new(&input[pixels.start * channels..], pixels.len(), channels);
        // SAFETY: the caller's promise.
        return unsafe { matmul::multiply_part(&left, 0..pixels.len(), &filter.weights(0), panels, target) };
    }
    let patches = Patches::new(shape, geometry, input);
    let staged_floats = if patches.stages { shape.depth() } else { 0 };
    let floats_per_pixel = 2 * patches.segments + staged_floats;
    let most = (SCRATCH_FLOATS / floats_per_pixel.max(1)).clamp(1, split::block_rows(&filter.weights(0)));
    let zeros_len = patches.depth.max(channels);
    scratch::with(most * floats_per_pixel + zeros_len, |scratch| {
        let (table, rest) = scratch.split_at_mut(most * 2 * patches.segments);
        let (zeros, staging) = rest.split_at_mut(zeros_len);
        zeros.fill(0.0);
        let table = table.as_mut_ptr().cast::<*const f32>();
        for block in split::blocks(pixels.clone(), most) {
            // SAFETY: scratch is aligned, and two floats have room for a pointer. Each entry then leads to
            // `depth` floats of each group, in the input, `zeros` or `staging`.
            unsafe {
                let table = std::slice::from_raw_parts_mut(table, block.len() * patches.segments);
                patches.fill(block.clone(), table, zeros, staging);
                for group in 0..shape.groups {
                    let rows = Rows {
                        table: table.as_ptr(),
                        table_stride: block.len(),
                        offset: group * shape.inputs,
                        count: block.len(),
                        segments: patches.segments,
                        depth: patches.depth,
                        step: 1,
                    };
                    let target = target.at(block.start - pixels.start, group * shape.group_outputs());
                    block::multiply(rows, &filter.weights(group), panels.clone(), &target);
                }
            }
        }
    });
}

/// The patches of an image, as segments that each cover one tap or one whole row of the filter.
struct Patches<'a> {
    shape: &'a FilterShape,
    geometry: &'a Geometry,
    input: &'a [f32],
    /// Segments in a row of the filter.
    across: usize,
    segments: usize,
    depth: usize,
    /// Whether a segment can be partly padding, and so needs a padded copy.
    stages: bool,
}

impl<'a> Patches<'a> {
    fn new(shape: &'a FilterShape, geometry: &'a Geometry, input: &'a [f32]) -> Self {
        let cols = &geometry.cols;
        let reach = cols.reach(0..cols.output, extent(shape.width, shape.dilations[1]));
        let padded = cols.clip(&reach).len() != reach.len();
        let whole_rows = shape.width > 1
            && shape.has_contiguous_rows()
            && (!padded || (shape.inputs < FEW_CHANNELS && cols.stride <= shape.width));
        let (across, depth) = if whole_rows { (1, shape.width * shape.inputs) } else { (shape.width, shape.inputs) };
        Self { shape, geometry, input, across, segments: shape.height * across, depth, stages: whole_rows && padded }
    }

    /// Points `table[segment * pixels.len() + i]` at that segment of pixel `i`.
    fn fill(&self, pixels: Range<usize>, table: &mut [*const f32], zeros: &[f32], mut staging: &mut [f32]) {
        let (Geometry { rows, cols, .. }, shape) = (self.geometry, self.shape);
        let channels = shape.input_channels();
        let (line_len, step) = (cols.input * channels, cols.stride.wrapping_mul(channels));
        let (line, mut x) = (pixels.start / cols.output, pixels.start % cols.output);
        let (mut image, mut y) = (line / rows.output, line % rows.output);
        let mut done = 0;
        while done < pixels.len() {
            let run = x..cols.output.min(x + pixels.len() - done);
            for tap_y in 0..shape.height {
                let source_y = rows.source(y, tap_y * shape.dilations[0]);
                for tap_x in 0..self.across {
                    let entries = &mut table[(tap_y * self.across + tap_x) * pixels.len() + done..][..run.len()];
                    if source_y >= rows.input {
                        entries.fill(zeros.as_ptr());
                        continue;
                    }
                    let line = &self.input[(image * rows.input + source_y) * line_len..][..line_len];
                    let offset = tap_x * shape.dilations[1];
                    let mut start = line.as_ptr().wrapping_add(cols.source(x, offset).wrapping_mul(channels));
                    if self.stages {
                        start = self.stage(line, run.clone(), &mut staging).unwrap_or(start);
                    }
                    for (i, entry) in entries.iter_mut().enumerate() {
                        *entry = start.wrapping_add(i.wrapping_mul(step));
                    }
                    if !self.stages {
                        let outside = |&i: &usize| cols.source(x + i, offset) >= cols.input;
                        let ends = (0..run.len()).take_while(outside).chain((0..run.len()).rev().take_while(outside));
                        ends.for_each(|i| entries[i] = zeros.as_ptr());
                    }
                }
            }
            done += run.len();
            (x, y) = (0, y + 1);
            if y == rows.output {
                (image, y) = (image + 1, 0);
            }
        }
    }

    /// If a run of outputs reads padding, copies what it reads of `line` to the front of `staging`.
    fn stage(&self, line: &[f32], run: Range<usize>, staging: &mut &mut [f32]) -> Option<*const f32> {
        let (cols, channels) = (&self.geometry.cols, self.shape.inputs);
        let reach = cols.reach(run, self.shape.width);
        if cols.clip(&reach).len() == reach.len() {
            return None;
        }
        let copy = staging.split_off_mut(..reach.len() * channels).expect("staging holds a patch for each pixel");
        cols.copy_padded(line, reach, channels, copy);
        Some(copy.as_ptr())
    }
}
