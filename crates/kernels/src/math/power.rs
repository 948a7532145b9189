//! Powers and remainders. Both need more bits than `f32` has, so each lane is computed in `f64`, without branches.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use rten_simd::Isa;
use rten_simd::ops::{BitOps, FloatOps, MaskOps, NumOps};

use super::copysign;
use crate::simd::{each_lane, each_lane_out_of_line};

/// `x` to the power `y`, within 1 ULP. A result that `f32` can hold, such as `10^3`, is exact.
#[inline(always)]
pub fn pow<I: Isa>(isa: I, x: I::F32, y: I::F32) -> I::F32 {
    let (ops, masks) = (isa.f32(), isa.m32());
    let infinity = ops.splat(f32::INFINITY);
    if !masks.all(masks.and(ops.lt(ops.abs(x), infinity), ops.lt(ops.abs(y), infinity))) {
        return each_lane_out_of_line(isa, x, y, f32::powf);
    }
    let magnitude = each_lane(
        isa,
        [ops.abs(x), y],
        #[inline(always)]
        |[x, y]| exp2(f64::from(y) * log2(x.into())) as f32,
    );
    let of_zero = ops.select(ops.zero(), ops.select(infinity, ops.one(), ops.lt(y, ops.zero())), ops.gt(y, ops.zero()));
    let magnitude = ops.select(of_zero, magnitude, ops.eq(x, ops.zero()));
    let half = ops.mul(y, ops.splat(0.5));
    let whole = ops.select(magnitude, copysign(isa, magnitude, x), ops.eq(ops.round_ties_even(half), half));
    let fractional = ops.select(ops.splat(f32::NAN), magnitude, ops.lt(x, ops.zero()));
    ops.select(whole, fractional, ops.eq(ops.round_ties_even(y), y))
}

/// Adding this rounds a small `f64` to an integer, and leaves that in the low bits.
const ROUND: f64 = (3u64 << 51) as f64;

/// For positive `x`, to 36 bits.
#[inline(always)]
fn log2(x: f64) -> f64 {
    let exponent = (x.to_bits() as i64 - FRAC_1_SQRT_2.to_bits() as i64) >> 52;
    let fraction = f64::from_bits((x.to_bits() as i64 - (exponent << 52)) as u64);
    // log(fraction) is 2 atanh(s).
    let s = (fraction - 1.0) / (fraction + 1.0);
    let series = [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].map(|odd| 2.0 * LOG2_E / odd);
    f64::from(exponent as i32) + s * horner(s * s, series)
}

/// To 31 bits, for results within the range of `f32`.
#[inline(always)]
fn exp2(x: f64) -> f64 {
    let x = x.clamp(-200.0, 200.0);
    let rounded = x + ROUND;
    let series = [40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0].map(|factorial| 1.0 / factorial);
    let fraction = horner((x - (rounded - ROUND)) * LN_2, series);
    f64::from_bits(fraction.to_bits().wrapping_add(rounded.to_bits() << 52))
}

/// The polynomial with these coefficients, the constant one last.
#[inline(always)]
fn horner<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    coefficients[1..].iter().fold(coefficients[0], |sum, coefficient| sum * x + coefficient)
}

/// The exact remainder, with the sign of `x`.
#[inline(always)]
pub fn truncate_mod<I: Isa>(isa: I, x: I::F32, y: I::F32) -> I::F32 {
    let (ops, masks) = (isa.f32(), isa.m32());
    let short_quotient = ops.lt(ops.abs(x), ops.mul(ops.abs(y), ops.splat(16_777_216.0)));
    if !masks.all(masks.and(short_quotient, ops.le(ops.abs(y), ops.splat(f32::MAX)))) {
        return each_lane_out_of_line(isa, x, y, |x, y| x % y);
    }
    let remainder = each_lane(
        isa,
        [x, y],
        #[inline(always)]
        |[x, y]| {
            let (x, y) = (f64::from(x), f64::from(y));
            (x - (x / y).trunc() * y) as f32
        },
    );
    copysign(isa, remainder, x)
}

/// The remainder with the sign of `y`.
#[inline(always)]
pub fn floor_mod<I: Isa>(isa: I, x: I::F32, y: I::F32) -> I::F32 {
    let ops = isa.f32();
    let remainder = truncate_mod(isa, x, y);
    let signs_differ = ops.lt(ops.xor(remainder, ops.and(y, ops.splat(-0.0))), ops.zero());
    ops.select(ops.add(remainder, y), remainder, signs_differ)
}
