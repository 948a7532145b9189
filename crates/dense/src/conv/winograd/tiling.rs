//! How images are cut into tiles.

use std::ops::Range;

use super::few_tiles::FEW_TILES;
use super::transforms::{outputs, points};
use crate::conv::{Axis, FilterShape, Geometry};
use crate::vector::Unit;

/// The budget for one filter's transformed form, in floats.
pub(super) const KEPT_FLOATS: usize = 640 << 10;
const KEPT_BLOCK_TILES: usize = 32;
pub(super) const MAX_BLOCK_TILES: usize = 72;

/// The tiles along one axis. With a dilation, a tile takes every so many outputs, and tiles interleave.
#[derive(Clone, Copy)]
pub(super) struct TileAxis {
    pub axis: Axis,
    pub dilation: usize,
    pub outputs: usize,
    pub count: usize,
}

impl TileAxis {
    fn new(axis: Axis, taps: usize, dilation: usize) -> Self {
        let (outputs, dilation) = (outputs(taps), if taps == 1 { 1 } else { dilation });
        let span = outputs * dilation;
        Self { axis, dilation, outputs, count: axis.output / span * dilation + (axis.output % span).min(dilation) }
    }

    fn first_output(&self, tile: usize) -> usize {
        match self.dilation {
            1 => tile * self.outputs,
            dilation => tile / dilation * dilation * self.outputs + tile % dilation,
        }
    }

    /// How many outputs of the tile that starts at `first` lie in the image.
    pub fn outputs_from(&self, first: usize) -> usize {
        (0..self.outputs).take_while(|i| first + i * self.dilation < self.axis.output).count()
    }
}

pub(super) struct Tiling {
    pub rows: TileAxis,
    pub cols: TileAxis,
    pub count: usize,
    pub points: usize,
    pub keeps_filter: bool,
    /// Whether the filter is transformed in registers, for `FEW_TILES` at a time.
    pub has_few_tiles: bool,
    /// Tiles to take at a time.
    pub block: usize,
}

impl Tiling {
    pub fn new(shape: &FilterShape, geometry: &Geometry) -> Self {
        let rows = TileAxis::new(geometry.rows, shape.height, shape.dilations[0]);
        let cols = TileAxis::new(geometry.cols, shape.width, shape.dilations[1]);
        let points = points(shape.height) * points(shape.width);
        let filter_floats = points * shape.inputs * Unit::get().padded(shape.outputs);
        let keeps_filter = filter_floats <= KEPT_FLOATS;
        let count = geometry.batch * rows.count * cols.count;
        let has_few_tiles = !keeps_filter
            && count <= 2 * FEW_TILES
            && (shape.height, shape.width) == (3, 3)
            && Unit::get().has_32_registers;
        // A block should stay in the second-level cache, unless each must pay for transforming the filter.
        let block = match (has_few_tiles, keeps_filter) {
            (true, _) => FEW_TILES,
            (_, true) => KEPT_BLOCK_TILES,
            _ => MAX_BLOCK_TILES,
        };
        Self { rows, cols, count, points, keeps_filter, has_few_tiles, block }
    }

    /// The input pixels of the tile whose first output is `origin`.
    pub fn pixels<const H: usize, const W: usize>(
        &self,
        [image, y, x]: [usize; 3],
        input: &[f32],
        channels: usize,
        zeros: &[f32],
    ) -> [[*const f32; 6]; 6] {
        let Self { rows, cols, .. } = self;
        let mut pixels = [[zeros.as_ptr(); 6]; 6];
        let (first_x, step) = (cols.axis.source(x, 0), cols.dilation.wrapping_mul(channels));
        let is_inside = |j: usize| cols.axis.source(x, j * cols.dilation) < cols.axis.input;
        let all_inside = is_inside(0) && is_inside(points(W) - 1);
        for i in 0..points(H) {
            let source_y = rows.axis.source(y, i * rows.dilation);
            if source_y < rows.axis.input {
                let pixel = ((image * rows.axis.input + source_y) * cols.axis.input).wrapping_add(first_x);
                let start = input.as_ptr().wrapping_add(pixel.wrapping_mul(channels));
                for j in (0..points(W)).filter(|&j| all_inside || is_inside(j)) {
                    pixels[i][j] = start.wrapping_add(j.wrapping_mul(step));
                }
            }
        }
        pixels
    }

    /// The image, row and column of the first output of each tile.
    pub fn origins(&self, tiles: Range<usize>) -> impl Iterator<Item = [usize; 3]> {
        let (line, mut x) = (tiles.start / self.cols.count, tiles.start % self.cols.count);
        let (mut image, mut y) = (line / self.rows.count, line % self.rows.count);
        tiles.map(move |_| {
            let origin = [image, self.rows.first_output(y), self.cols.first_output(x)];
            x += 1;
            if x == self.cols.count {
                (x, y) = (0, y + 1);
            }
            if y == self.rows.count {
                (y, image) = (0, image + 1);
            }
            origin
        })
    }
}
