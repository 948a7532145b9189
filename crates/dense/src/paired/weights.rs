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
/// The least share of a column's entries that must carry its norm, as `(Σ|b|)² / (n Σb²)`. A normal sample has 0.64.
const MIN_DENSITY: f32 = 0.25;
/// The largest share of a panel that may be zero.
const MAX_ZEROS: f32 = 0.125;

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
    pub fn measure(panel: &[f32], cols: usize, corrections: &mut [f32], energies: &mut [f32]) {
        match corrections.len() / crate::vector::MAX_LANES {
            2 => simd::dispatch(Measure::<2> { panel, cols, corrections, energies }),
            3 => simd::dispatch(Measure::<3> { panel, cols, corrections, energies }),
            _ => simd::dispatch(Measure::<4> { panel, cols, corrections, energies }),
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
    cols: usize,
    corrections: &'a mut [f32],
    energies: &'a mut [f32],
}

impl<const VECTORS: usize> SimdOp for Measure<'_, VECTORS> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { panel, cols, corrections, energies } = self;
        let (ops, width) = (isa.f32(), VECTORS * lanes::<I>());
        let depth = panel.len() / width;
        let [mut squares, mut magnitudes, mut products, mut previous] = [[ops.zero(); VECTORS]; 4];
        let (mut nonzero, mut weakest_row) = (ops.zero(), f32::MAX);
        for (k, row) in panel.chunks_exact(width).enumerate() {
            let (row, mut row_squares, mut row_nonzero) = (ops.load_many::<VECTORS>(row), ops.zero(), ops.zero());
            let sign = ops.splat(if k < depth / GROUP * GROUP { SIGNS[(k + GROUP - 1) % GROUP] } else { 0.0 });
            for v in 0..VECTORS {
                squares[v] = ops.mul_add(row[v], row[v], squares[v]);
                magnitudes[v] = ops.add(magnitudes[v], ops.abs(row[v]));
                products[v] = ops.mul_sub_from(ops.mul(previous[v], sign), row[v], products[v]);
                row_squares = ops.mul_add(row[v], row[v], row_squares);
                row_nonzero = ops.add(row_nonzero, ops.select(ops.zero(), ops.one(), ops.eq(row[v], ops.zero())));
            }
            (nonzero, weakest_row, previous) =
                (ops.add(nonzero, row_nonzero), weakest_row.min(ops.sum(row_squares)), row);
        }
        for v in 0..VECTORS {
            let dense = ops
                .ge(ops.mul(magnitudes[v], magnitudes[v]), ops.mul(squares[v], ops.splat(MIN_DENSITY * depth as f32)));
            ops.store(products[v], &mut corrections[v * lanes::<I>()..]);
            ops.store(ops.select(squares[v], ops.zero(), dense), &mut energies[v * lanes::<I>()..]);
        }
        let mean_row = energies.iter().sum::<f32>() / depth as f32;
        if weakest_row * MAX_SPREAD < mean_row || ops.sum(nonzero) < (1.0 - MAX_ZEROS) * (depth * cols) as f32 {
            energies.fill(0.0);
        }
    }
}
