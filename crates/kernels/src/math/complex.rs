//! Between complex numbers, each given as its two parts, and their polar form.

use rten_simd::ops::NumOps;
use rten_simd::{Isa, SimdOp};

use super::{atan2, cos, exp, sin};
use crate::scratch;
use crate::simd::{self, Span};

/// Writes the magnitude of each number to `out`.
pub fn magnitudes(numbers: &[[f32; 2]], out: &mut [f32]) {
    simd::widened(
        #[inline(always)]
        || {
            for (&[re, im], out) in numbers.iter().zip(out) {
                // In `f64` the squares neither overflow nor underflow.
                let (re, im) = (f64::from(re), f64::from(im));
                *out = (re * re + im * im).sqrt() as f32;
            }
        },
    );
}

/// Writes the angle of each number to `out`.
pub fn angles(numbers: &[[f32; 2]], out: &mut [f32]) {
    struct Angles<'a>(&'a [[f32; 2]], &'a mut [f32], &'a mut [f32]);
    impl SimdOp for Angles<'_> {
        type Output = ();

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) {
            let Self(numbers, re, im) = self;
            separate(numbers, re, im);
            Span::new(isa, re.len()).for_each(
                #[inline(always)]
                |lanes| lanes.store(atan2(isa, lanes.load(im), lanes.load(re)), re),
            );
        }
    }
    scratch::with(out.len(), |work| simd::dispatch(Angles(numbers, out, work)));
}

/// Writes `e` to the power of each number to `out`. The numbers are finite, and so are their real parts' powers.
pub fn exponentials(numbers: &[[f32; 2]], out: &mut [[f32; 2]]) {
    struct Exponentials<'a>(&'a [[f32; 2]], &'a mut [[f32; 2]], &'a mut [f32]);
    impl SimdOp for Exponentials<'_> {
        type Output = ();

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) {
            let Self(numbers, out, work) = self;
            let (re, im) = work.split_at_mut(out.len());
            separate(numbers, re, im);
            Span::new(isa, re.len()).for_each(
                #[inline(always)]
                |lanes| {
                    let (radius, angle) = (exp(isa, lanes.load(re)), lanes.load(im));
                    lanes.store(isa.f32().mul(radius, cos(isa, angle)), re);
                    lanes.store(isa.f32().mul(radius, sin(isa, angle)), im);
                },
            );
            for (index, number) in out.iter_mut().enumerate() {
                *number = [re[index], im[index]];
            }
        }
    }
    scratch::with(2 * out.len(), |work| simd::dispatch(Exponentials(numbers, out, work)));
}

#[inline(always)]
fn separate(numbers: &[[f32; 2]], re: &mut [f32], im: &mut [f32]) {
    let (numbers, im) = (&numbers[..re.len()], &mut im[..re.len()]);
    for index in 0..re.len() {
        [re[index], im[index]] = numbers[index];
    }
}
