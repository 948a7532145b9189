//! The products for a large 3×3 filter on a tiny image. Each transformed weight is used so few times that storing
//! it would cost more than using it, so it is made in a register and used there.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::PointMatrices;
use super::transforms::transform_taps;
use crate::vector::{MAX_LANES, has_32_registers, lanes, prefetch_to_second_level};

pub(super) const FEW_TILES: usize = 4;

pub(super) struct FewTiles {
    /// Laid out by `INPUT_STRIDES`.
    pub inputs: *const f32,
    /// A panel of the packed filter.
    pub taps: *const f32,
    pub channels: usize,
    /// The panel's floats in a row.
    pub width: usize,
    pub products: PointMatrices,
}

impl FewTiles {
    /// From tile to tile, point to point, and group of `MAX_LANES` channels to group. Constants need no registers.
    pub const INPUT_STRIDES: [usize; 3] = [MAX_LANES, FEW_TILES * MAX_LANES, 36 * FEW_TILES * MAX_LANES];

    /// Adds one group of channels to one row of points, for one vector of columns.
    #[inline(always)]
    fn add_row<I: Isa, const ROW: usize>(&self, isa: I, first: usize, col: usize) {
        let ops = isa.f32();
        let [tile_stride, point_stride, group_stride] = Self::INPUT_STRIDES;
        let tap_stride = self.channels * self.width;
        let mut sums = [[ops.zero(); FEW_TILES]; 6];
        // SAFETY: whoever makes the op vouches for what its fields describe.
        unsafe {
            if first > 0 {
                for x in 0..6 {
                    for tile in 0..FEW_TILES {
                        sums[x][tile] = ops.load_ptr(self.products.at(ROW * 6 + x).add(tile * self.width + col));
                    }
                }
            }
            let inputs = self.inputs.add(first / MAX_LANES * group_stride + ROW * 6 * point_stride);
            // Each row of points fetches two taps of the next group, which after the last is the next panel's first.
            let next =
                if first + MAX_LANES < self.channels { (first + MAX_LANES) * self.width } else { 9 * tap_stride };
            let ahead = self.taps.wrapping_add(next + 2 * ROW * tap_stride + col * MAX_LANES);
            for k in 0..MAX_LANES.min(self.channels - first) {
                for tap in 0..9usize.saturating_sub(2 * ROW).min(2) {
                    prefetch_to_second_level(ahead.wrapping_add(tap * tap_stride + k * lanes::<I>()));
                }
                let taps = self.taps.add((first + k) * self.width + col);
                let mut row = [ops.zero(); 6];
                for x in 0..3 {
                    let mut column = [ops.zero(); 6];
                    for y in 0..3 {
                        column[y] = ops.load_ptr(taps.add((y * 3 + x) * tap_stride));
                    }
                    row[x] = transform_taps::<I, 3>(isa, column)[ROW];
                }
                let weights = transform_taps::<I, 3>(isa, row);
                for x in 0..6 {
                    for tile in 0..FEW_TILES {
                        let input = ops.splat(*inputs.add(x * point_stride + tile * tile_stride + k));
                        sums[x][tile] = ops.mul_add(input, weights[x], sums[x][tile]);
                    }
                }
            }
            for x in 0..6 {
                for tile in 0..FEW_TILES {
                    ops.store_ptr(sums[x][tile], self.products.at(ROW * 6 + x).add(tile * self.width + col));
                }
            }
        }
    }
}

impl SimdOp for FewTiles {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        if const { !has_32_registers::<I>() } {
            unreachable!("the sums do not fit in registers");
        }
        for first in (0..self.channels).step_by(MAX_LANES) {
            for col in (0..self.width).step_by(lanes::<I>()) {
                self.add_row::<I, 0>(isa, first, col);
                self.add_row::<I, 1>(isa, first, col);
                self.add_row::<I, 2>(isa, first, col);
                self.add_row::<I, 3>(isa, first, col);
                self.add_row::<I, 4>(isa, first, col);
                self.add_row::<I, 5>(isa, first, col);
            }
        }
    }
}
