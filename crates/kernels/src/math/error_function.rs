//! The error function and its relatives. Coefficients are minimax fits of relative error.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use rten_simd::Isa;
use rten_simd::ops::{BitOps, FloatOps, NumOps};

use super::exponential::{Reduced, odd_rational_up_to_one};
use super::{at_most, clamp, polynomial};

/// Here `e^(-x^2)` has just become zero.
const TAIL_END: f32 = 9.38;

/// The error function, within 8 ULP, and never beyond 1.
#[inline(always)]
pub fn erf<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    const NUMERATOR: [f32; 6] =
        [FRAC_2_SQRT_PI, 0.189_160_4, 0.052_601_814, 0.003_716_576_7, 2.845_641_6e-4, 2.070_409_5e-6];
    const DENOMINATOR: [f32; 6] = [1.0, 0.500_972_03, 0.113_610_11, 0.014_871_05, 0.001_152_060_3, 3.828_441e-5];
    // The fit holds up to 3.9, where erf rounds to 1, and rises above 1 from there.
    odd_rational_up_to_one(isa, clamp(isa, x, -4.5, 4.5), NUMERATOR, DENOMINATOR)
}

/// `1 - erf(x)`, within 10 ULP, however small it gets.
#[inline(always)]
pub fn erfc<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    // erfc(a) e^(a^2), for a >= 0.
    const NUMERATOR: [f32; 5] = [1.0, 1.230_327, 0.723_065_44, 0.225_118_2, 0.031_922_475];
    const DENOMINATOR: [f32; 6] = [1.0, 2.358_706_5, 2.384_574, 1.309_414_6, 0.399_041_77, 0.056_580_283];
    let ops = isa.f32();
    let a = at_most(isa, ops.abs(x), ops.splat(TAIL_END));
    // The exponential would magnify the rounding of a^2. The square of a's first 12 bits is exact.
    let head = ops.and(a, ops.splat(f32::from_bits(0xffff_f000)));
    let mut gaussian = Reduced::near(isa, ops.neg(ops.mul(head, head)), ops.neg(ops.mul(a, a)));
    gaussian.remainder = ops.mul_add(ops.sub(head, a), ops.add(head, a), gaussian.remainder);
    let scaled = ops.div(polynomial(isa, a, NUMERATOR), polynomial(isa, a, DENOMINATOR));
    let tail = ops.mul(gaussian.exp(isa), scaled);
    ops.select(ops.sub(ops.splat(2.0), tail), tail, ops.lt(x, ops.zero()))
}

/// `x/2 erfc(-x / sqrt(2))`, within `16 + 3 x^2` ULP: like that formula, it rounds the argument of the exponential.
#[inline(always)]
pub fn gelu<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    // erfc(a) e^(a^2) / 2, for a >= 0.
    const NUMERATOR: [f32; 4] = [0.5, 0.508_542_2, 0.236_258, 0.047_234_923];
    const DENOMINATOR: [f32; 5] = [1.0, 2.145_446_5, 1.893_625_3, 0.836_889_7, 0.167_465_87];
    let ops = isa.f32();
    let a = at_most(isa, ops.mul(ops.abs(x), ops.splat(FRAC_1_SQRT_2)), ops.splat(TAIL_END));
    let exponent = ops.neg(ops.mul(a, a));
    let scaled = ops.div(polynomial(isa, a, NUMERATOR), polynomial(isa, a, DENOMINATOR));
    let tail = ops.mul(Reduced::near(isa, exponent, exponent).exp(isa), scaled);
    ops.mul(x, ops.select(tail, ops.sub(ops.one(), tail), ops.lt(x, ops.zero())))
}
