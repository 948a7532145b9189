//! The micro-kernel of paired terms.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::simd;

use super::{GROUP, RowTerms};
use crate::epilogue::Target;
use crate::vector::{Edge, MAX_LANES, Unit, lanes};

pub(super) const MAX_VECTORS: usize = 4;
pub(super) const MAX_WIDTH: usize = MAX_VECTORS * MAX_LANES;
/// The sums of a full tile, two rows of the panel and four temporaries take all 32 registers.
pub(super) const MAX_HEIGHT: usize = 5;
/// How many cache lines a tile asks for in each group.
const PREFETCHES: usize = 4;

/// The product of scaled rows with a chunk of one panel, which starts on a group.
pub(super) struct PairedStrip<'a> {
    pub left: *const f32,
    pub stride: usize,
    pub terms: *const RowTerms,
    pub depth: usize,
    pub panel: *const f32,
    pub cols: usize,
    /// The columns' corrections for the first chunk. Null for a later one, which starts from `sums`.
    pub corrections: *const f32,
    /// Rows of whole vectors that carry the sums from one chunk to the next.
    pub sums: *mut f32,
    /// For the last chunk.
    pub target: Option<&'a Target>,
}

/// Consecutive tiles of one height, which prefetch from `ahead` on, by `ahead_step` bytes at a time.
struct Span {
    first: usize,
    tiles: usize,
    ahead: *const f32,
    ahead_step: usize,
}

/// Where a tile reads next.
pub(super) struct Cursor {
    pub left: *const f32,
    pub stride: usize,
    pub panel: *const f32,
    pub ahead: *const f32,
    pub ahead_step: usize,
}

impl PairedStrip<'_> {
    /// # Safety
    /// Every pointer is valid for `rows` rows of what its field describes, and the target's block is this task's.
    #[inline]
    pub unsafe fn run(&self, unit: Unit, rows: usize, upcoming: &[f32]) {
        type Kernel = fn(&PairedStrip, &Span);
        fn kernel<const ROWS: usize, const VECTORS: usize>(strip: &PairedStrip, span: &Span) {
            simd::dispatch(Tiles::<ROWS, VECTORS> { strip, span });
        }
        const fn of_height<const ROWS: usize>() -> [Kernel; MAX_VECTORS - 1] {
            [kernel::<ROWS, 2>, kernel::<ROWS, 3>, kernel::<ROWS, 4>]
        }
        static KERNELS: [[Kernel; MAX_VECTORS - 1]; MAX_HEIGHT] =
            [of_height::<1>(), of_height::<2>(), of_height::<3>(), of_height::<4>(), of_height::<5>()];

        let (tiles, vectors) = (rows.div_ceil(MAX_HEIGHT), unit.vectors(self.cols));
        let (height, taller) = (rows / tiles, rows % tiles);
        let steps = self.depth.div_ceil(GROUP) * PREFETCHES;
        let (ahead, ahead_step) = (upcoming.as_ptr(), size_of_val(upcoming).div_ceil(tiles * steps).min(64));
        if taller > 0 {
            KERNELS[height][vectors - 2](self, &Span { first: 0, tiles: taller, ahead, ahead_step });
        }
        let (first, ahead) = (taller * (height + 1), ahead.wrapping_byte_add(taller * steps * ahead_step));
        KERNELS[height - 1][vectors - 2](self, &Span { first, tiles: tiles - taller, ahead, ahead_step });
    }
}

struct Tiles<'a, const ROWS: usize, const VECTORS: usize> {
    strip: &'a PairedStrip<'a>,
    span: &'a Span,
}

impl<const ROWS: usize, const VECTORS: usize> SimdOp for Tiles<'_, ROWS, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        if const { lanes::<I>() != MAX_LANES } {
            unreachable!("terms are paired only with the widest vectors");
        }
        let Self { strip, span } = self;
        let (ops, edge, width) = (isa.f32(), Edge::new(isa, strip.cols), VECTORS * lanes::<I>());
        let (ahead, ahead_step) = (span.ahead, span.ahead_step);
        let mut cursor = Cursor { left: strip.left, stride: strip.stride, panel: strip.panel, ahead, ahead_step };
        for row in (span.first..).step_by(ROWS).take(span.tiles) {
            if let Some(target) = strip.target {
                target.prefetch::<I, ROWS, VECTORS>(isa, row);
            }
            let mut sums = [[ops.zero(); VECTORS]; ROWS];
            // SAFETY: the promise made to `PairedStrip::run`, whose spans cover the rows exactly.
            unsafe {
                let carried = strip.sums.wrapping_add(row * width);
                for r in 0..ROWS {
                    for v in 0..VECTORS {
                        sums[r][v] = if strip.corrections.is_null() {
                            ops.load_ptr(carried.add(r * width + v * lanes::<I>()))
                        } else {
                            let own = ops.splat((*strip.terms.add(row + r)).correction);
                            ops.add(own, ops.load_ptr(strip.corrections.add(v * lanes::<I>())))
                        };
                    }
                }
                (cursor.left, cursor.panel) = (strip.left.add(row * strip.stride), strip.panel);
                add_terms(isa, &mut sums, &mut cursor, strip.depth);
                let Some(target) = strip.target else {
                    for r in 0..ROWS {
                        for v in 0..VECTORS {
                            ops.store_ptr(sums[r][v], carried.add(r * width + v * lanes::<I>()));
                        }
                    }
                    continue;
                };
                for r in 0..ROWS {
                    let unscale = ops.splat((*strip.terms.add(row + r)).unscale);
                    for v in 0..VECTORS {
                        sums[r][v] = ops.mul(sums[r][v], unscale);
                    }
                }
                target.store(isa, (row, 0), sums, edge);
            }
        }
    }
}

/// Adds `depth` terms to the sums.
///
/// # Safety
/// The vectors are AVX-512's, and the cursor's rows and panel have that many terms.
#[inline(always)]
unsafe fn add_terms<I: Isa, const ROWS: usize, const VECTORS: usize>(
    isa: I,
    sums: &mut [[I::F32; VECTORS]; ROWS],
    cursor: &mut Cursor,
    depth: usize,
) {
    let ops = isa.f32();
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if depth >= GROUP {
            super::groups::add_groups::<ROWS, VECTORS>(&mut *std::ptr::from_mut(sums).cast(), cursor, depth / GROUP);
        }
        for k in 0..depth % GROUP {
            for r in 0..ROWS {
                let left = ops.splat(*cursor.left.add(r * cursor.stride + k));
                for v in 0..VECTORS {
                    sums[r][v] =
                        ops.mul_add(left, ops.load_ptr(cursor.panel.add((k * VECTORS + v) * lanes::<I>())), sums[r][v]);
                }
            }
        }
    }
}
