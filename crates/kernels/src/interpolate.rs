//! Interpolation along one axis of an image.

// Taps are small arrays indexed by constants, which the compiler unrolls.
#![allow(clippy::needless_range_loop)]

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};

use crate::simd::{self, Span};

/// The `N` source rows or columns that make one of the output: 1 is the nearest, 2 linear and 4 cubic.
#[derive(Clone, Copy)]
pub struct Taps<const N: usize> {
    pub indices: [usize; N],
    /// They sum to one.
    pub weights: [f32; N],
}

impl<const N: usize> Taps<N> {
    #[must_use]
    pub fn shifted(self, by: usize) -> Self {
        Self { indices: self.indices.map(|index| index + by), ..self }
    }
}

/// Makes a run of `len` floats of `output` for each of `taps`, whose indices count such runs of `source`.
///
/// Differences from the first tap are summed, so that a flat area stays exactly flat: 255 is not truncated to 254 later.
pub fn interpolate<const N: usize>(source: &[f32], len: usize, taps: &[Taps<N>], output: &mut [f32]) {
    match len {
        // Grey and colour pixels would leave most of a vector idle.
        1 => short_runs::<N, 1>(source, taps, output),
        3 => short_runs::<N, 3>(source, taps, output),
        _ => simd::dispatch(LongRuns { source, len, taps, output }),
    }
}

fn short_runs<const N: usize, const LEN: usize>(source: &[f32], taps: &[Taps<N>], output: &mut [f32]) {
    let source = source.as_chunks::<LEN>().0;
    for (taps, run) in taps.iter().zip(output.as_chunks_mut::<LEN>().0) {
        for index in 0..LEN {
            let first = source[taps.indices[0]][index];
            let mut sum = first;
            for tap in 1..N {
                sum += (source[taps.indices[tap]][index] - first) * taps.weights[tap];
            }
            run[index] = sum;
        }
    }
}

struct LongRuns<'a, const N: usize> {
    source: &'a [f32],
    len: usize,
    taps: &'a [Taps<N>],
    output: &'a mut [f32],
}

impl<const N: usize> SimdOp for LongRuns<'_, N> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, span) = (isa.f32(), Span::new(isa, self.len));
        for (taps, run) in self.taps.iter().zip(self.output.chunks_exact_mut(self.len)) {
            let (mut sources, mut weights) = ([self.source; N], [ops.zero(); N]);
            for tap in 0..N {
                sources[tap] = &self.source[taps.indices[tap] * self.len..][..self.len];
                weights[tap] = ops.splat(taps.weights[tap]);
            }
            span.for_each(
                #[inline(always)]
                |lanes| {
                    let first = lanes.load(sources[0]);
                    let mut sum = first;
                    for tap in 1..N {
                        sum = ops.mul_add(ops.sub(lanes.load(sources[tap]), first), weights[tap], sum);
                    }
                    lanes.store(sum, run);
                },
            );
        }
    }
}
