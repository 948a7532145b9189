//! Transposes a plane in square tiles that are held in vector registers.

use super::Cursor;
use super::plane::{Kernel, Plane};

/// The bytes of each target row that are written before the next rows are started.
const BAND_BYTES: usize = 256;

/// The kernel for a plane that writes neighbors in its inner loop and reads them in its outer one, if a tile fits.
#[inline]
pub(super) fn kernel(plane: &Plane) -> Option<Kernel> {
    let transposes = plane.outer.from == plane.run as isize;
    transposes.then(|| arch::kernel(plane.run, plane.run * plane.inner.len.min(plane.outer.len))).flatten()
}

/// `zip` alternates the lanes of two vectors, and returns the first and second half of the result.
///
/// # Safety
/// As for a [`Kernel`]. A `V` holds `N` runs, and both loops have at least `N` steps.
#[inline(always)]
unsafe fn tiles<V: Copy, const N: usize>(plane: &Plane, at: Cursor, zip: impl Fn(V, V) -> [V; 2]) {
    let Plane { run, inner, outer } = *plane;
    let band = BAND_BYTES / run;
    for first in (0..inner.len).step_by(band) {
        for row in (0..outer.len).step_by(N) {
            // The last tile of a loop overlaps the one before it, so no tile is partial.
            let at = at.advanced(outer, row.min(outer.len - N));
            for column in (first..inner.len.min(first + band)).step_by(N) {
                let at = at.advanced(inner, column.min(inner.len - N));
                // SAFETY: each vector covers `N` of the plane's runs.
                unsafe {
                    let mut tile = [at.from.cast::<V>().read_unaligned(); N];
                    for (index, vector) in tile.iter_mut().enumerate() {
                        *vector = at.advanced(inner, index).from.cast::<V>().read_unaligned();
                    }
                    tile = shuffle(tile, &zip);
                    tile = if N > 2 { shuffle(tile, &zip) } else { tile };
                    tile = if N > 4 { shuffle(tile, &zip) } else { tile };
                    tile = if N > 8 { shuffle(tile, &zip) } else { tile };
                    for (index, &vector) in tile.iter().enumerate() {
                        at.advanced(outer, index).to.cast::<V>().write_unaligned(vector);
                    }
                }
            }
        }
    }
}

/// A perfect shuffle of a tile's lanes. `log2(N)` of them make a transpose.
#[inline(always)]
fn shuffle<V: Copy, const N: usize>(tile: [V; N], zip: &impl Fn(V, V) -> [V; 2]) -> [V; N] {
    let mut shuffled = tile;
    for index in 0..N / 2 {
        [shuffled[2 * index], shuffled[2 * index + 1]] = zip(tile[index], tile[index + N / 2]);
    }
    shuffled
}

/// Each row defines a kernel: its name, the feature that it needs, its vector and lanes, and its `zip`.
macro_rules! kernels {
    ($($name:ident, $feature:literal, $vector:ty, $lanes:literal, $zip:expr;)*) => {$(
        #[target_feature(enable = $feature)]
        unsafe fn $name(plane: &Plane, at: Cursor) {
            let zip = $zip;
            // SAFETY: `kernel` picks this where the tile fits and the processor has the feature.
            unsafe { tiles::<$vector, $lanes>(plane, at, zip) }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::x86_64::*;

    use super::{Cursor, Kernel, Plane, tiles};
    use crate::simd::{self, Level};

    kernels! {
        bytes, "sse2", __m128i, 16, |a, b| [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)];
        halves, "sse2", __m128i, 8, |a, b| [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)];
        words, "sse2", __m128i, 4, |a, b| [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)];
        doubles, "sse2", __m128i, 2, |a, b| [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)];
        words_avx2, "avx2", __m256i, 8, |a, b| {
            let (low, high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
            [_mm256_permute2x128_si256::<0x20>(low, high), _mm256_permute2x128_si256::<0x31>(low, high)]
        };
        words_avx512, "avx512f", __m512i, 16, |a, b| {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [_mm512_permutex2var_epi32(a, low, b), _mm512_permutex2var_epi32(a, high, b)]
        };
        doubles_avx512, "avx512f", __m512i, 8, |a, b| {
            let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
            let high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
            [_mm512_permutex2var_epi64(a, low, b), _mm512_permutex2var_epi64(a, high, b)]
        };
    }

    #[inline]
    pub(super) fn kernel(run: usize, side_bytes: usize) -> Option<Kernel> {
        Some(match (run, side_bytes, simd::level()) {
            (4, 64.., Level::Avx512) => words_avx512,
            (8, 64.., Level::Avx512) => doubles_avx512,
            (4, 32.., Level::Avx2 | Level::Avx512) => words_avx2,
            (1, 16.., _) => bytes,
            (2, 16.., _) => halves,
            (4, 16.., _) => words,
            (8, 16.., _) => doubles,
            _ => return None,
        })
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::aarch64::*;

    use super::{Cursor, Kernel, Plane, tiles};

    kernels! {
        bytes, "neon", uint8x16_t, 16, |a, b| [vzip1q_u8(a, b), vzip2q_u8(a, b)];
        halves, "neon", uint16x8_t, 8, |a, b| [vzip1q_u16(a, b), vzip2q_u16(a, b)];
        words, "neon", uint32x4_t, 4, |a, b| [vzip1q_u32(a, b), vzip2q_u32(a, b)];
        doubles, "neon", uint64x2_t, 2, |a, b| [vzip1q_u64(a, b), vzip2q_u64(a, b)];
    }

    #[inline]
    pub(super) fn kernel(run: usize, side_bytes: usize) -> Option<Kernel> {
        Some(match (run, side_bytes) {
            (1, 16..) => bytes,
            (2, 16..) => halves,
            (4, 16..) => words,
            (8, 16..) => doubles,
            _ => return None,
        })
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod arch {
    pub(super) fn kernel(_run: usize, _side_bytes: usize) -> Option<super::Kernel> {
        None
    }
}
