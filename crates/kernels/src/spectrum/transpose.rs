//! Transposing a square of floats in registers.

use rten_simd::ops::BitOps;
use rten_simd::{Isa, Simd};

pub(super) const MAX_LANES: usize = 16;

#[inline(always)]
pub(super) const fn lanes<I: Isa>() -> usize {
    size_of::<I::F32>() / size_of::<f32>()
}

/// Transposes as many vectors as a vector has lanes.
#[inline(always)]
pub(super) fn transpose<I: Isa>(isa: I, tile: &mut [I::F32; MAX_LANES]) {
    // Each round rotates the bits of an element's row and column by one. They are written out so that they unroll.
    shuffle(isa, tile);
    shuffle(isa, tile);
    if lanes::<I>() >= 8 {
        shuffle(isa, tile);
    }
    if lanes::<I>() >= 16 {
        shuffle(isa, tile);
    }
}

#[inline(always)]
fn shuffle<I: Isa>(isa: I, tile: &mut [I::F32; MAX_LANES]) {
    let (rows, half) = (*tile, lanes::<I>() / 2);
    for row in 0..half {
        [tile[2 * row], tile[2 * row + 1]] = interleave(isa, rows[row], rows[row + half]);
    }
}

/// The lanes of `a` and `b`, alternating.
#[inline(always)]
fn interleave<I: Isa>(isa: I, a: I::F32, b: I::F32) -> [I::F32; 2] {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a vector of 16 or 8 lanes is the register type of AVX-512 or AVX2, and `isa` proves that it is present.
    unsafe {
        use std::arch::x86_64::*;
        use std::mem::transmute_copy as cast;
        if lanes::<I>() == 16 {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let (a, b, high) = (cast(&a), cast(&b), _mm512_add_epi32(low, _mm512_set1_epi32(8)));
            return [cast(&_mm512_permutex2var_ps(a, low, b)), cast(&_mm512_permutex2var_ps(a, high, b))];
        }
        if lanes::<I>() == 8 {
            let (low, high) = (_mm256_unpacklo_ps(cast(&a), cast(&b)), _mm256_unpackhi_ps(cast(&a), cast(&b)));
            return [cast(&_mm256_permute2f128_ps(low, high, 0x20)), cast(&_mm256_permute2f128_ps(low, high, 0x31))];
        }
    }
    let (a, b) = (a.to_array(), b.to_array());
    [isa.f32().load(&[a[0], b[0], a[1], b[1]]), isa.f32().load(&[a[2], b[2], a[3], b[3]])]
}
