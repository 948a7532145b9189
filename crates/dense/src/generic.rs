//! The matrix product of any number type, as plain loops that the compiler vectorizes.

use rten_simd::{Isa, SimdOp};
use tenrill_kernels::{Pool, simd};

/// The rows of a tile of sums. Its columns fill `TILE_BYTES`.
const TILE_ROWS: usize = 4;
const TILE_BYTES: usize = 128;
/// The rows of the right operand to use at a time, so that a strip of them stays in the first-level cache.
const DEPTH: usize = 128;

/// A type that has a product. Integers wrap.
pub trait Number: Copy + Default + Send + Sync {
    /// `self + a * b`.
    fn plus_product(self, a: Self, b: Self) -> Self;
}

macro_rules! numbers {
    ($($type:ty),* => |$sum:ident, $a:ident, $b:ident| $result:expr) => {$(
        impl Number for $type {
            #[inline(always)]
            fn plus_product(self, $a: Self, $b: Self) -> Self {
                let $sum = self;
                $result
            }
        }
    )*};
}

numbers!(f64, num_complex::Complex32, num_complex::Complex64 => |sum, a, b| sum + a * b);
numbers!(u8, u16, u32, u64 => |sum, a, b| sum.wrapping_add(a.wrapping_mul(b)));

/// `out = left × right`, all row-major, where `out` and `right` have `cols` columns. Panics if the sizes disagree.
pub fn matmul_generic<T: Number>(pool: Pool, left: &[T], right: &[T], out: &mut [T], cols: usize) {
    if out.is_empty() {
        return;
    }
    let (rows, depth) = (out.len() / cols, right.len() / cols);
    assert_eq!([left.len(), right.len(), out.len()], [rows * depth, depth * cols, rows * cols]);
    pool.rows(out, cols, out.len().saturating_mul(depth) / 8, &|rows, out| {
        simd::dispatch(Product { left: &left[rows.start * depth..rows.end * depth], right, out, cols });
    });
}

struct Product<'a, T> {
    left: &'a [T],
    right: &'a [T],
    out: &'a mut [T],
    cols: usize,
}

impl<T: Number> SimdOp for Product<'_, T> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(mut self, _: I) {
        self.out.fill(T::default());
        let depth = self.right.len() / self.cols;
        for first in (0..depth).step_by(DEPTH) {
            let terms = first..depth.min(first + DEPTH);
            let rest = match size_of::<T>() {
                8 => self.strips::<{ TILE_BYTES / 8 }>(0, terms.clone()),
                16 => self.strips::<{ TILE_BYTES / 16 }>(0, terms.clone()),
                _ => self.strips::<{ TILE_BYTES / 4 }>(0, terms.clone()),
            };
            let rest = self.strips::<4>(rest, terms.clone());
            self.strips::<1>(rest, terms);
        }
    }
}

impl<T: Number> Product<'_, T> {
    /// Adds some terms of the sums in whole strips of columns from `col` on, and returns the first column left.
    #[inline(always)]
    fn strips<const COLS: usize>(&mut self, mut col: usize, terms: std::ops::Range<usize>) -> usize {
        let (rows, depth) = (self.out.len() / self.cols, self.right.len() / self.cols);
        while col + COLS <= self.cols {
            for first in (0..rows).step_by(TILE_ROWS) {
                // A tile at the bottom edge repeats the last row.
                let tile: [usize; TILE_ROWS] = std::array::from_fn(|row| (first + row).min(rows - 1));
                let mut sums = [[T::default(); COLS]; TILE_ROWS];
                for r in 0..TILE_ROWS {
                    sums[r].copy_from_slice(&self.out[tile[r] * self.cols + col..][..COLS]);
                }
                for k in terms.clone() {
                    let right = &self.right[k * self.cols + col..][..COLS];
                    for r in 0..TILE_ROWS {
                        let left = self.left[tile[r] * depth + k];
                        for c in 0..COLS {
                            sums[r][c] = sums[r][c].plus_product(left, right[c]);
                        }
                    }
                }
                for r in 0..TILE_ROWS {
                    self.out[tile[r] * self.cols + col..][..COLS].copy_from_slice(&sums[r]);
                }
            }
            col += COLS;
        }
        col
    }
}
