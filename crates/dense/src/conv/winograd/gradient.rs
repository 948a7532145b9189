//! The gradient of a 3×3 or 1×3 filter by Winograd's method.
//!
//! On each tile it is a convolution too: the output's gradient is a filter of four taps along an axis, and the three
//! outputs are the gradients of the taps. The sum over tiles is a matrix product at each point.

use std::ops::Range;
use std::ptr::null;

use tenrill_kernels::{Pool, scratch, simd};

use super::transforms::{InputTile, OutputTile, points};
use super::{PointMatrices, Tiling};
use crate::conv::filter_gradient::Operands;
use crate::epilogue::Target;
use crate::pack::Panels;
use crate::split;
use crate::tile::{Rows, Strip};
use crate::vector::{MAX_LANES, Unit, odd_lines};

/// Tiles to sum over at a time. Each such block pays for transforming a whole filter back.
const BLOCK_TILES: usize = 128;
/// Input channels whose products are kept at a time.
const BLOCK_CHANNELS: usize = 72;

/// Writes the filter's gradient to `out` and returns true, if this way is faster than the direct one.
pub(in crate::conv) fn filter_gradient(pool: Pool, operands: &Operands, out: &mut [f32]) -> bool {
    let Operands { shape, geometry, .. } = operands;
    if !matches!(shape.height, 1 | 3)
        || (shape.width, shape.groups, geometry.rows.stride, geometry.cols.stride) != (3, 1, 1, 1)
    {
        return false;
    }
    // Estimates in vector multiply-adds.
    let (tiling, unit) = (Tiling::new(shape, geometry), Unit::get());
    let (weights, vectors) = (shape.inputs * unit.vectors(shape.outputs), unit.vectors(shape.inputs + shape.outputs));
    let blocks = tiling.count.div_ceil(BLOCK_TILES).max(pool.threads().min(2));
    let cost =
        tiling.points as f64 * (tiling.count as f64 * (weights + 12 * vectors) as f64 + (12 * blocks * weights) as f64);
    if cost >= 0.8 * geometry.output_pixels() as f64 * (shape.height * shape.width * weights) as f64 {
        return false;
    }
    operands.share(pool, tiling.count, out, &|tiles, panels, target| {
        let mut target = *target;
        for tiles in split::blocks(tiles, BLOCK_TILES) {
            let block = Block { operands, tiling: &tiling, tiles };
            // SAFETY: `share` gives each task its own columns, or its own copy of the output.
            unsafe {
                match shape.height {
                    1 => block.add::<1>(panels.clone(), &target),
                    _ => block.add::<4>(panels.clone(), &target),
                }
            }
            target = target.adding();
        }
    });
    true
}

struct Block<'a> {
    operands: &'a Operands<'a>,
    tiling: &'a Tiling,
    tiles: Range<usize>,
}

impl Block<'_> {
    /// Adds these tiles' terms, each tile being `H` outputs high.
    ///
    /// # Safety
    /// This task owns the columns of these panels in `target`.
    unsafe fn add<const H: usize>(&self, range: Range<usize>, target: &Target) {
        let (Operands { shape, input, .. }, count) = (self.operands, self.tiles.len());
        let (panels, channels, all_points) = (Panels::new(shape.outputs), shape.inputs, self.tiling.points);
        let (unit, step) = (
            panels.unit,
            if channels > 4 * MAX_LANES { odd_lines(channels) } else { channels.next_multiple_of(MAX_LANES) },
        );
        let widest = unit.padded(panels.columns(0).len());
        let lens = [count * step, count * widest, channels.min(BLOCK_CHANNELS) * widest];
        let total = all_points * lens.map(PointMatrices::stride_for).iter().sum::<usize>();
        scratch::with(total + step.max(widest), |mut zeros| {
            let [inputs, gradients, products] = lens.map(|len| PointMatrices::take(&mut zeros, all_points, len));
            zeros.fill(0.0);
            for (index, origin) in self.tiling.origins(self.tiles.clone()).enumerate() {
                let (pixels, out) = (
                    &self.tiling.pixels::<H, 4>(origin, input, channels, zeros),
                    inputs.start.wrapping_add(index * step),
                );
                simd::dispatch(InputTile::<H, 4> {
                    pixels,
                    channels,
                    out,
                    point_stride: inputs.point_stride,
                    group_stride: MAX_LANES,
                });
            }
            for columns in range.map(|panel| panels.columns(panel)) {
                let width = unit.padded(columns.len());
                self.transform_gradients::<H>(&columns, zeros, gradients, width);
                for rows in split::blocks(0..channels, BLOCK_CHANNELS) {
                    let table: [_; BLOCK_CHANNELS] =
                        std::array::from_fn(|row| inputs.start.wrapping_add(rows.start + row).cast_const());
                    for point in 0..all_points {
                        let left = Rows {
                            offset: point * inputs.point_stride,
                            step,
                            ..Rows::new(&table[..rows.len()], count)
                        };
                        let (panel, target) = (gradients.at(point), &Target::plain(products.at(point), width));
                        // SAFETY: these are the matrices that were just filled, and room for their product.
                        unsafe {
                            let upcoming =
                                std::slice::from_raw_parts(inputs.at((point + 1) % all_points), count * step);
                            Strip {
                                rows: left,
                                panel,
                                panel_stride: width,
                                cols: width,
                                partial: null(),
                                upcoming,
                                target,
                            }
                            .run(unit);
                        }
                    }
                    for (index, row) in rows.enumerate() {
                        simd::dispatch(OutputTile::<H, 4> {
                            products: products.start.wrapping_add(index * width),
                            point_stride: products.point_stride,
                            channels: columns.len(),
                            target: &target.at(row, columns.start),
                            row_steps: [shape.width * channels, channels],
                            size: [points(H) + 1 - H, shape.width],
                        });
                    }
                }
            }
        });
    }

    /// Fills a panel of `width` floats for each point, with a row for each tile.
    fn transform_gradients<const H: usize>(
        &self,
        columns: &Range<usize>,
        zeros: &[f32],
        panels: PointMatrices,
        width: usize,
    ) {
        let (Tiling { rows, cols, .. }, outputs) = (self.tiling, self.operands.shape.outputs);
        for (index, [image, y, x]) in self.tiling.origins(self.tiles.clone()).enumerate() {
            let (mut pixels, across) = ([[zeros.as_ptr(); 6]; 6], cols.outputs_from(x));
            for i in 0..rows.outputs_from(y) {
                let first = (image * rows.axis.output + y + i * rows.dilation) * cols.axis.output + x;
                for j in 0..across {
                    pixels[i][j] = self
                        .operands
                        .gradient
                        .as_ptr()
                        .wrapping_add((first + j * cols.dilation) * outputs + columns.start);
                }
            }
            simd::dispatch(InputTile::<H, 4, true> {
                pixels: &pixels,
                channels: columns.len(),
                out: panels.start.wrapping_add(index * width),
                point_stride: panels.point_stride,
                group_stride: MAX_LANES,
            });
        }
    }
}
