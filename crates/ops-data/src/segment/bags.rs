//! The float32 kernel of embedding lookups: sums of table rows, kept in registers.

use rten_simd::{Isa, SimdOp};
use tenrill_kernels::simd;

use super::Reduction;

/// Rows of a table, grouped into bags. All of the rows exist.
#[derive(Clone, Copy)]
pub struct Bags<'a> {
    pub table: &'a [f32],
    pub width: usize,
    pub rows: &'a [i64],
    /// Where each bag starts in `rows`, and then where the last one ends.
    pub splits: &'a [usize],
    pub reduction: Reduction,
}

impl Bags<'_> {
    /// Writes each bag's result, or zeros for an empty bag, `stride` elements after the one before.
    pub fn reduce(self, output: &mut [f32], stride: usize) {
        simd::dispatch(Reduce { bags: self, output, stride });
    }

    /// Reduces `VECTORS` vectors of each row from column `first` on. One that would pass the end overlaps instead.
    #[inline(always)]
    fn columns<const LANES: usize, const VECTORS: usize>(self, first: usize, output: &mut [f32], stride: usize) {
        // No closures here: one that is not inlined is compiled without the vector instructions.
        for (bag, span) in self.splits.windows(2).enumerate() {
            let mut sums = [[0.0; LANES]; VECTORS];
            for &row in &self.rows[span[0]..span[1]] {
                let row = &self.table[row as usize * self.width..][..self.width];
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let values = &row[(first + vector * LANES).min(self.width - LANES)..][..LANES];
                    for lane in 0..LANES {
                        sum[lane] += values[lane];
                    }
                }
            }
            let scale = 1.0 / self.reduction.divisor(span[1] - span[0]) as f32;
            for (vector, sum) in sums.iter().enumerate() {
                let output = &mut output[bag * stride + (first + vector * LANES).min(self.width - LANES)..][..LANES];
                for lane in 0..LANES {
                    output[lane] = sum[lane] * scale;
                }
            }
        }
    }

    #[inline(always)]
    fn by_vectors<const LANES: usize>(self, output: &mut [f32], stride: usize) {
        for first in (0..self.width).step_by(4 * LANES) {
            match (self.width - first).div_ceil(LANES) {
                1 => self.columns::<LANES, 1>(first, output, stride),
                2 => self.columns::<LANES, 2>(first, output, stride),
                _ => self.columns::<LANES, 4>(first, output, stride),
            }
        }
    }
}

struct Reduce<'a> {
    bags: Bags<'a>,
    output: &'a mut [f32],
    stride: usize,
}

impl SimdOp for Reduce<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) {
        match self.bags.width {
            16.. => self.bags.by_vectors::<16>(self.output, self.stride),
            4.. => self.bags.by_vectors::<4>(self.output, self.stride),
            _ => self.bags.by_vectors::<1>(self.output, self.stride),
        }
    }
}
