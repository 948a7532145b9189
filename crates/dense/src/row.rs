//! The product of one row with full panels, which runs as fast as the caches deliver the weights.

use std::cell::Cell;
use std::ops::Range;

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::simd;

use crate::epilogue::Target;
use crate::pack::Panels;
use crate::paired::{GROUP, RowTerms};
use crate::tile::panel_vectors;
use crate::vector::{Edge, has_32_registers, lanes};

/// Weights of up to this many floats stay in the first-level cache.
const NEAR_WEIGHTS: usize = 8 << 10;

thread_local! {
    /// A product that repeats, as in a recurrent loop, begins with the weights that it read last, which are nearest.
    static GOES_BACKWARDS: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Row<'a> {
    pub values: *const f32,
    pub depth: usize,
    /// All of the panels.
    pub weights: &'a [f32],
    /// If terms are paired: those of the row, which is scaled, and the corrections of the columns.
    pub pairing: Option<(RowTerms, &'a [f32])>,
    pub target: &'a Target,
}

impl Row<'_> {
    /// Multiplies by as many of the first panels of `range` as make whole groups of vectors, and returns how many.
    ///
    /// # Safety
    /// As for `block::multiply`.
    #[inline]
    pub unsafe fn multiply(&self, panels: Panels, range: Range<usize>) -> usize {
        // Eight sums hide the latency of their multiply-adds. But the second-level cache keeps up with only four, and
        // feeds one stream of weights half again as fast as two.
        let is_near = self.weights.len() <= NEAR_WEIGHTS;
        let (lanes, vectors) = (panels.unit.lanes(), if is_near { 8 } else { 4 });
        let width = panel_vectors(panels.unit.has_32_registers) * lanes;
        let full = range.clone().rposition(|panel| panels.columns(panel).len() == width).map_or(0, |last| last + 1);
        let (first, cols) = (range.start * width, (full * width) & !(vectors * lanes - 1));
        if cols > 0 {
            let (row, columns) = (self, first..first + cols);
            match self.pairing {
                None if is_near => simd::dispatch(Sums::<8, false> { row, columns }),
                None => simd::dispatch(Sums::<4, false> { row, columns }),
                Some(_) => simd::dispatch(Sums::<4, true> { row, columns }),
            }
            // SAFETY: the caller's promise.
            unsafe { self.target.at(0, first).activate(1, cols) };
        }
        cols / width
    }
}

/// `VECTORS` vectors of full panels at a time. The sums have the bits that the kernels for more rows give.
struct Sums<'a, const VECTORS: usize, const PAIRED: bool> {
    row: &'a Row<'a>,
    columns: Range<usize>,
}

impl<const VECTORS: usize, const PAIRED: bool> SimdOp for Sums<'_, VECTORS, PAIRED> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (Self { row, columns }, ops, vectors) = (self, isa.f32(), panel_vectors(has_32_registers::<I>()));
        let (count, depth) = (columns.len() / (VECTORS * lanes::<I>()), row.depth);
        let goes_backwards = VECTORS == 4 && GOES_BACKWARDS.replace(!GOES_BACKWARDS.get());
        for index in 0..count {
            let col = columns.start + if goes_backwards { count - 1 - index } else { index } * VECTORS * lanes::<I>();
            let (panels, mut sums) = (row.weights[col * depth..].as_ptr(), [ops.zero(); VECTORS]);
            // SAFETY: the promise made to `Row::multiply`; these panels are full.
            unsafe {
                macro_rules! right {
                    ($k:expr, $v:expr) => {
                        ops.load_ptr(panels.add((($v / vectors * depth + $k) * vectors + $v % vectors) * lanes::<I>()))
                    };
                }
                macro_rules! single {
                    ($k:expr) => {
                        let left = ops.splat(*row.values.add($k));
                        for v in 0..VECTORS {
                            sums[v] = ops.mul_add(left, right!($k, v), sums[v]);
                        }
                    };
                }
                macro_rules! pair {
                    ($k:expr, $combine:ident, |$x:ident, $y:ident, $sum:ident| $accumulate:expr) => {
                        let (a0, a1) = (ops.splat(*row.values.add($k)), ops.splat(*row.values.add($k + 1)));
                        for v in 0..VECTORS {
                            let ($x, $y) = (ops.$combine(a0, right!($k + 1, v)), ops.$combine(a1, right!($k, v)));
                            let $sum = sums[v];
                            sums[v] = $accumulate;
                        }
                    };
                }
                let pairing = row.pairing.filter(|_| PAIRED);
                let paired = pairing.map_or(0, |_| depth / GROUP * GROUP);
                if let Some((terms, corrections)) = pairing {
                    for v in 0..VECTORS {
                        sums[v] =
                            ops.add(ops.splat(terms.correction), ops.load(&corrections[col + v * lanes::<I>()..]));
                    }
                }
                for k in (0..paired / GROUP).map(|group| group * GROUP) {
                    pair!(k, add, |x, y, sum| ops.mul_add(x, y, sum));
                    single!(k + 2);
                    pair!(k + 3, sub, |x, y, sum| ops.mul_sub_from(x, y, sum));
                    single!(k + 5);
                }
                for k in paired..depth {
                    single!(k);
                }
                if let Some((terms, _)) = pairing {
                    for v in 0..VECTORS {
                        sums[v] = ops.mul(sums[v], ops.splat(terms.unscale));
                    }
                }
                row.target.store(isa, (0, col), [sums], Edge::new(isa, 0));
            }
        }
    }
}
