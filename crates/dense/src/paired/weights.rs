//! Which weights have their terms paired, and what is kept beside their panels for it.

use std::sync::LazyLock;

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::simd::{self, Level};

use super::{GROUP, SAFE_ENERGY, SIGNS};
use crate::pack::Panels;
use crate::vector::lanes;

/// Smaller weights do not repay the scaling of each row.
const MIN_DEPTH: usize = 96;
const MIN_COLS: usize = 96;
/// The most that the squared norms of two columns may differ by, or those of a panel's row and its mean row.
const MAX_SPREAD: f32 = 256.0;
/// An entry below this share of its column's root mean square is slight: rounding would swamp its terms.
const SLIGHT: f32 = 1.0 / 128.0;
/// The largest share of a column that may be slight.
const MAX_SLIGHT: f32 = 0.25;

/// Whether weights of this size are faster paired, on this processor.
pub(crate) fn may_pair(rows: usize, cols: usize) -> bool {
    static PAYS: LazyLock<bool> = LazyLock::new(|| simd::level() == Level::Avx512 && has_separate_adders());
    rows >= MIN_DEPTH && cols >= MIN_COLS && *PAYS
}

/// AMD's cores from Zen 5 on add two full vectors in a cycle, beside two multiply-adds.
fn has_separate_adders() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::__cpuid;
        let (vendor, signature) = (__cpuid(0).ebx.to_le_bytes(), __cpuid(1).eax);
        vendor == *b"Auth" && (signature >> 8 & 0xf) + (signature >> 20 & 0xff) >= 0x1a
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// What pairing needs to know of packed weights.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pairing<'a> {
    /// The squared norm to scale rows to.
    pub(super) energy: f32,
    pub(super) corrections: &'a [f32],
}

impl<'a> Pairing<'a> {
    /// The floats to keep: a correction for each column, then each column's squared norm.
    pub fn len(panels: Panels) -> usize {
        2 * panels.unit.padded(panels.cols)
    }

    /// Reads what `summarize` left. `None` if there is nothing, or the weights do not qualify.
    #[inline]
    pub fn of(kept: &'a [f32]) -> Option<Self> {
        let (corrections, energies) = kept.split_at(kept.len() / 2);
        energies.first().filter(|&&energy| energy > 0.0).map(|&energy| Self { energy, corrections })
    }

    /// Finds the corrections and squared norms of a panel's columns. The norms are zero if the panel is uneven.
    pub fn measure(panel: &[f32], corrections: &mut [f32], energies: &mut [f32]) {
        match corrections.len() / crate::vector::MAX_LANES {
            2 => simd::dispatch(Measure::<2> { panel, corrections, energies }),
            3 => simd::dispatch(Measure::<3> { panel, corrections, energies }),
            _ => simd::dispatch(Measure::<4> { panel, corrections, energies }),
        }
    }

    /// Once every panel is measured, replaces the first squared norm by that for rows, or by zero.
    pub fn summarize(kept: &mut [f32], cols: usize) {
        let half = kept.len() / 2;
        let energies = &mut kept[half..][..cols];
        let (least, most) = energies.iter().fold((f32::MAX, 0f32), |(least, most), &e| (least.min(e), most.max(e)));
        let even = energies.iter().all(|energy| SAFE_ENERGY.contains(energy)) && most <= least * MAX_SPREAD;
        energies[0] = if even { least.sqrt() * most.sqrt() } else { 0.0 };
    }
}

struct Measure<'a, const VECTORS: usize> {
    panel: &'a [f32],
    corrections: &'a mut [f32],
    energies: &'a mut [f32],
}

impl<const VECTORS: usize> SimdOp for Measure<'_, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { panel, corrections, energies } = self;
        let (ops, width) = (isa.f32(), VECTORS * lanes::<I>());
        let depth = panel.len() / width;
        let [mut squares, mut products, mut previous, mut slight] = [[ops.zero(); VECTORS]; 4];
        let mut weakest_row = f32::MAX;
        for (k, row) in panel.chunks_exact(width).enumerate() {
            let (row, mut row_squares) = (ops.load_many::<VECTORS>(row), ops.zero());
            let sign = ops.splat(if k < depth / GROUP * GROUP { SIGNS[(k + GROUP - 1) % GROUP] } else { 0.0 });
            for v in 0..VECTORS {
                squares[v] = ops.mul_add(row[v], row[v], squares[v]);
                products[v] = ops.mul_sub_from(ops.mul(previous[v], sign), row[v], products[v]);
                row_squares = ops.mul_add(row[v], row[v], row_squares);
            }
            (weakest_row, previous) = (weakest_row.min(ops.sum(row_squares)), row);
        }
        let threshold = ops.splat(SLIGHT * SLIGHT / depth as f32);
        for row in panel.chunks_exact(width) {
            let row = ops.load_many::<VECTORS>(row);
            for v in 0..VECTORS {
                let is_slight = ops.lt(ops.mul(row[v], row[v]), ops.mul(squares[v], threshold));
                slight[v] = ops.select(ops.add(slight[v], ops.one()), slight[v], is_slight);
            }
        }
        for v in 0..VECTORS {
            let even = ops.le(slight[v], ops.splat(MAX_SLIGHT * depth as f32));
            ops.store(products[v], &mut corrections[v * lanes::<I>()..]);
            ops.store(ops.select(squares[v], ops.zero(), even), &mut energies[v * lanes::<I>()..]);
        }
        if weakest_row * MAX_SPREAD < energies.iter().sum::<f32>() / depth as f32 {
            energies.fill(0.0);
        }
    }
}
