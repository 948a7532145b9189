//! The Fourier transform of real frames, one in each lane.
//!
//! Even and odd samples are taken as the parts of a complex signal of half the length. That is transformed in place,
//! by decimation in frequency, and the two halves' spectra are then separated and combined.

use std::f64::consts::TAU;

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::Measure;
use super::transpose::lanes;
use crate::math::sqrt;
use crate::simd;

/// A complex number in each lane.
type Point<I> = [<I as Isa>::F32; 2];

/// A plan for frames of one length.
pub struct LaneFft {
    stages: Vec<Stage>,
    /// The point that holds each bin in the end.
    places: Vec<u32>,
    /// The first quarter of the roots of unity of the real length.
    roots: Vec<[f32; 2]>,
}

/// Splits each block of `radix * stride` points into `radix` blocks.
struct Stage {
    radix: usize,
    stride: usize,
    /// For each of the `stride` butterflies, a factor for each output.
    twiddles: Vec<[f32; 2]>,
    /// The roots of unity of the radix.
    roots: Vec<[f32; 2]>,
}

fn root(index: usize, of: usize) -> [f32; 2] {
    let (sin, cos) = (-TAU * index as f64 / of as f64).sin_cos();
    [cos as f32, sin as f32]
}

impl LaneFft {
    /// Longer frames leave the cache, where one at a time would not.
    const MAX_LEN: usize = 4096;

    /// `None` unless the length is even, not too long, and a product of twos, threes and fives.
    pub fn new(len: usize) -> Option<Self> {
        if !len.is_multiple_of(2) || !(2..=Self::MAX_LEN).contains(&len) {
            return None;
        }
        let (half, mut stages) = (len / 2, Vec::new());
        let mut block = half;
        while block > 1 {
            let radix = [8, 4, 2, 5, 3].into_iter().find(|&radix| block.is_multiple_of(radix))?;
            let twiddles = (0..block).map(|index| root(index / radix * (index % radix), block)).collect();
            block /= radix;
            stages.push(Stage { radix, stride: block, twiddles, roots: (0..radix).map(|k| root(k, radix)).collect() });
        }
        let digit = |(rest, place): (usize, usize), stage: &Stage| {
            (rest / stage.radix, place + rest % stage.radix * stage.stride)
        };
        let places = (0..half).map(|bin| stages.iter().fold((bin, 0), digit).1).chain([half]);
        let places = places.map(|place| place as u32).collect();
        Some(Self { stages, places, roots: (0..=half / 2).map(|bin| root(bin, len)).collect() })
    }

    /// How many frames are transformed at once.
    pub fn lanes() -> usize {
        struct Lanes;
        impl SimdOp for Lanes {
            type Output = usize;

            fn eval<I: Isa>(self, _: I) -> usize {
                lanes::<I>()
            }
        }
        simd::dispatch(Lanes)
    }

    pub(super) fn len(&self) -> usize {
        2 * (self.places.len() - 1)
    }

    pub(super) fn places(&self) -> &[u32] {
        &self.places
    }

    #[inline(always)]
    pub(super) fn transform<I: Isa>(&self, isa: I, points: &mut [Point<I>]) {
        let points = &mut points[..self.len() / 2];
        for stage in &self.stages {
            match stage.radix {
                8 => stage.apply::<I, 8>(Complex(isa), points),
                4 => stage.apply::<I, 4>(Complex(isa), points),
                2 => stage.apply::<I, 2>(Complex(isa), points),
                5 => stage.apply::<I, 5>(Complex(isa), points),
                _ => stage.apply::<I, 3>(Complex(isa), points),
            }
        }
    }

    /// Turns the transform of halved samples into the real frames' bins. A measure is left in the real part.
    #[inline(always)]
    pub(super) fn separate<I: Isa>(&self, isa: I, points: &mut [Point<I>], measure: Measure) {
        let (complex, ops, half) = (Complex(isa), isa.f32(), self.len() / 2);
        points[half] = points[0];
        for ((&root, &low), &high) in self.roots.iter().zip(&self.places).zip(self.places.iter().rev()) {
            let ([a, b], [c, d]) = (points[low as usize], points[high as usize]);
            let even = [ops.add(a, c), ops.sub(b, d)];
            let odd = complex.mul([ops.add(b, d), ops.sub(c, a)], root);
            let mirrored = [ops.sub(even[0], odd[0]), ops.sub(odd[1], even[1])];
            for (place, [re, im]) in [(high, mirrored), (low, complex.add(even, odd))] {
                let (point, power) = (&mut points[place as usize], ops.mul_add(re, re, ops.mul(im, im)));
                match measure {
                    Measure::Complex => *point = [re, im],
                    Measure::Magnitude => point[0] = sqrt(isa, power),
                    Measure::Power => point[0] = power,
                }
            }
        }
    }
}

impl Stage {
    #[inline(always)]
    fn apply<I: Isa, const R: usize>(&self, complex: Complex<I>, points: &mut [Point<I>]) {
        let roots: [[f32; 2]; R] = self.roots[..].try_into().expect("a root for each of the radix");
        let (stride, twiddles) = (self.stride, self.twiddles.as_chunks::<R>().0);
        if stride == 1 {
            for block in points.as_chunks_mut::<R>().0 {
                *block = complex.butterfly(*block, &roots);
            }
            return;
        }
        for block in points.chunks_exact_mut(R * stride) {
            for (first, twiddles) in (0..stride).zip(twiddles) {
                let mut x = [block[first]; R];
                for k in 1..R {
                    // SAFETY: `first < stride` and `k < R`, and the block has `R * stride` points.
                    x[k] = unsafe { *block.get_unchecked(first + k * stride) };
                }
                let y = complex.butterfly(x, &roots);
                block[first] = y[0];
                for k in 1..R {
                    // SAFETY: as above.
                    unsafe { *block.get_unchecked_mut(first + k * stride) = complex.mul(y[k], twiddles[k]) };
                }
            }
        }
    }
}

/// Arithmetic on [`Point`]s.
#[derive(Clone, Copy)]
struct Complex<I>(I);

impl<I: Isa> Complex<I> {
    #[inline(always)]
    fn add(self, a: Point<I>, b: Point<I>) -> Point<I> {
        [self.0.f32().add(a[0], b[0]), self.0.f32().add(a[1], b[1])]
    }

    #[inline(always)]
    fn mul(self, [a, b]: Point<I>, [re, im]: [f32; 2]) -> Point<I> {
        let ops = self.0.f32();
        let (re, im) = (ops.splat(re), ops.splat(im));
        [ops.mul_sub_from(b, im, ops.mul(a, re)), ops.mul_add(a, im, ops.mul(b, re))]
    }

    #[inline(always)]
    fn add_scaled(self, sum: Point<I>, x: Point<I>, factor: f32) -> Point<I> {
        let ops = self.0.f32();
        [ops.mul_add(x[0], ops.splat(factor), sum[0]), ops.mul_add(x[1], ops.splat(factor), sum[1])]
    }

    /// `a + b` and `a - b`.
    #[inline(always)]
    fn two(self, a: Point<I>, b: Point<I>) -> [Point<I>; 2] {
        [self.add(a, b), [self.0.f32().sub(a[0], b[0]), self.0.f32().sub(a[1], b[1])]]
    }

    /// `a - ib` and `a + ib`.
    #[inline(always)]
    fn two_turned(self, a: Point<I>, b: Point<I>) -> [Point<I>; 2] {
        let ops = self.0.f32();
        [[ops.add(a[0], b[1]), ops.sub(a[1], b[0])], [ops.sub(a[0], b[1]), ops.add(a[1], b[0])]]
    }

    #[inline(always)]
    fn four(self, [a, b, c, d]: [Point<I>; 4]) -> [Point<I>; 4] {
        let (even, odd) = (self.two(a, c), self.two(b, d));
        let ([y0, y2], [y1, y3]) = (self.two(even[0], odd[0]), self.two_turned(even[1], odd[1]));
        [y0, y1, y2, y3]
    }

    /// The transform of `R` points.
    #[inline(always)]
    fn butterfly<const R: usize>(self, x: [Point<I>; R], roots: &[[f32; 2]; R]) -> [Point<I>; R] {
        let mut result = x;
        let (x, y, roots) = (&x[..], &mut result[..], &roots[..]);
        match R {
            2 => [y[0], y[1]] = self.two(x[0], x[1]),
            4 => [y[0], y[1], y[2], y[3]] = self.four([x[0], x[1], x[2], x[3]]),
            8 => {
                let (even, odd) = (self.four([x[0], x[2], x[4], x[6]]), self.four([x[1], x[3], x[5], x[7]]));
                [y[0], y[4]] = self.two(even[0], odd[0]);
                [y[1], y[5]] = self.two(even[1], self.mul(odd[1], roots[1]));
                [y[2], y[6]] = self.two_turned(even[2], odd[2]);
                [y[3], y[7]] = self.two_turned(even[3], self.mul(odd[3], roots[1]));
            }
            // An odd radix: outputs `j` and `R - j` share their cosine and sine terms.
            _ => {
                for j in 1..R / 2 + 1 {
                    y[0] = self.add(y[0], self.add(x[j], x[R - j]));
                    let (mut cosines, mut sines) = (x[0], [self.0.f32().zero(); 2]);
                    for k in 1..R / 2 + 1 {
                        let ([sum, difference], [cos, sin]) = (self.two(x[k], x[R - k]), roots[j * k % R]);
                        cosines = self.add_scaled(cosines, sum, cos);
                        sines = self.add_scaled(sines, difference, sin);
                    }
                    [y[R - j], y[j]] = self.two_turned(cosines, sines);
                }
            }
        }
        result
    }
}
