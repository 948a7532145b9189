//! The gradient of a convolution with respect to its filter: the transposed patches times the output's gradient.

use std::ops::Range;

use tenrill_kernels::{Pool, scratch};

use super::geometry::extent;
use super::{FilterShape, Geometry};
use crate::epilogue::{Epilogue, Residual};
use crate::matmul::matmul;
use crate::matrix::{Matrix, MatrixMut};
use crate::split::{self, RESIDENT_WEIGHTS};
use crate::vector::odd_lines;

/// The pixels to sum over at a time, so that a panel of their gradients stays in the first-level cache.
const PIXELS_AT_ONCE: usize = 256;
/// A bound on the scratch floats of their patches, for very large filters.
const SCRATCH_FLOATS: usize = 1 << 20;

impl FilterShape {
    /// Writes the filter's gradient to `out`, given the convolution's input and its output's gradient. Panics if the
    /// sizes disagree.
    pub fn gradient(&self, pool: Pool, geometry: &Geometry, input: &[f32], gradient: &[f32], out: &mut [f32]) {
        self.assert_describes(out);
        geometry.assert_describes(input, self.input_channels(), gradient, self.outputs);
        if out.is_empty() || gradient.is_empty() {
            return out.fill(0.0);
        }
        if self.is_depthwise() {
            return self.depthwise(&[]).filter_gradient(pool, geometry, input, gradient, out);
        }
        let (operands, pixels) = (Operands { shape: self, geometry, input, gradient }, geometry.output_pixels());
        // Threads each sum some pixels, unless their sums would not stay in cache.
        if out.len() > 2 * RESIDENT_WEIGHTS {
            return operands.sum(pool, 0..pixels, out);
        }
        split::sum(pool, pixels, pixels.saturating_mul(out.len()), out, &|pixels, out| {
            operands.sum(Pool::SERIAL, pixels, out);
        });
    }
}

struct Operands<'a> {
    shape: &'a FilterShape,
    geometry: &'a Geometry,
    input: &'a [f32],
    gradient: &'a [f32],
}

impl Operands<'_> {
    /// Writes the gradient that comes from these output pixels, of which there is at least one.
    fn sum(&self, pool: Pool, pixels: Range<usize>, out: &mut [f32]) {
        let (shape, Geometry { rows, cols, .. }) = (self.shape, self.geometry);
        let (depth, outputs, stride) = (shape.depth(), shape.group_outputs(), odd_lines(shape.depth()));
        let in_place = shape.is_pointwise() && rows.is_identity() && cols.is_identity();
        let most = (SCRATCH_FLOATS / stride).clamp(1, PIXELS_AT_ONCE);
        scratch::with(if in_place { 0 } else { most * stride }, |patches| {
            for block in split::blocks(pixels.clone(), most) {
                let residual = if block.start == pixels.start { Residual::None } else { Residual::Output };
                for group in 0..shape.groups {
                    let left = if in_place {
                        Matrix::new(&self.input[block.start * depth..], block.len(), depth)
                    } else {
                        pool.rows(
                            &mut patches[..block.len() * stride],
                            stride,
                            block.len() * depth / 4,
                            &|part, out| {
                                self.copy_patches(block.start + part.start, group, out, stride);
                            },
                        );
                        Matrix::strided(patches, block.len(), depth, stride, 1)
                    };
                    let right = &self.gradient[block.start * shape.outputs + group * outputs..];
                    let right = Matrix::strided(right, block.len(), outputs, shape.outputs, 1);
                    let out = MatrixMut::strided(&mut out[group * outputs..], depth, outputs, shape.outputs);
                    matmul(pool, left.transposed(), right, out, &Epilogue { residual, ..Epilogue::default() });
                }
            }
        });
    }

    /// Fills each `stride` floats of `out` with one group's patch of an output pixel, from pixel `first` on.
    fn copy_patches(&self, first: usize, group: usize, out: &mut [f32], stride: usize) {
        let (shape, Geometry { rows, cols, .. }) = (self.shape, self.geometry);
        let (channels, row_len) = (shape.input_channels(), shape.width * shape.inputs);
        for (pixel, patch) in (first..).zip(out.chunks_mut(stride)) {
            let (line, x) = (pixel / cols.output, pixel % cols.output);
            let (image, y) = (line / rows.output, line % rows.output);
            let reach = cols.reach(x..x + 1, extent(shape.width, shape.dilations[1]));
            for (tap_y, out) in patch[..shape.depth()].chunks_mut(row_len).enumerate() {
                let source_y = rows.source(y, tap_y * shape.dilations[0]);
                if source_y >= rows.input {
                    out.fill(0.0);
                    continue;
                }
                let line = &self.input[(image * rows.input + source_y) * cols.input * channels..];
                if shape.groups == 1 && shape.has_contiguous_rows() {
                    cols.copy_padded(line, reach.clone(), channels, out);
                    continue;
                }
                for (tap_x, out) in out.chunks_mut(shape.inputs).enumerate() {
                    match cols.source(x, tap_x * shape.dilations[1]) {
                        at if at >= cols.input => out.fill(0.0),
                        at => out.copy_from_slice(&line[at * channels + group * shape.inputs..][..shape.inputs]),
                    }
                }
            }
        }
    }
}
