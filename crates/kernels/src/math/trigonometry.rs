//! Circular and hyperbolic functions, and their inverses. Coefficients are minimax fits of relative error.

use std::f32::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, PI};

use rten_simd::ops::{BitOps, FloatOps, IntOps, MaskOps, NumOps};
use rten_simd::{Isa, Simd};

use super::{copysign, exp, expm1, log1p, maximum, minimum, polynomial, sqrt};
use crate::simd::each_lane_out_of_line;

/// `pi / 2` in four parts. The first three have 11 bits, so their products with a count of quarter turns are exact.
const QUARTER_TURN: [f32; 4] = [1.570_312_5, 4.837_513e-4, 7.549_533_6e-8, 2.563_344e-12];
/// Beyond this the count is too large for that, and a scalar function takes over.
const MAX_ANGLE: f32 = 12_000.0;

/// An angle, as a count of quarter turns, in the low bits of `quarters`, and the sine and cosine of what remains.
struct Angle<I: Isa> {
    quarters: I::I32,
    sin: I::F32,
    cos: I::F32,
}

impl<I: Isa> Angle<I> {
    #[inline(always)]
    fn new(isa: I, x: I::F32) -> Self {
        const ROUND: f32 = 12_582_912.0;
        let ops = isa.f32();
        let rounded = ops.mul_add(x, ops.splat(FRAC_2_PI), ops.splat(ROUND));
        let quarters = ops.sub(rounded, ops.splat(ROUND));
        let mut rest = x;
        for part in QUARTER_TURN {
            rest = ops.mul_add(quarters, ops.splat(-part), rest);
        }
        let square = ops.mul(rest, rest);
        Angle {
            quarters: rounded.reinterpret_cast(),
            sin: ops.mul(rest, polynomial(isa, square, [1.0, -0.166_666_54, 0.008_332_071, -1.950_306_8e-4])),
            cos: polynomial(isa, square, [1.0, -0.5, 0.041_666_616, -0.001_388_651, 2.436_77e-5]),
        }
    }

    /// The sine, after `extra` more quarter turns.
    #[inline(always)]
    fn sine(&self, isa: I, extra: i32) -> I::F32 {
        let (ops, ints) = (isa.f32(), isa.i32());
        let quarters = ints.add(self.quarters, ints.splat(extra));
        let even = ints.eq(ints.and(quarters, ints.one()), ints.zero());
        let sign = ops.and(ints.shift_left::<30>(quarters).reinterpret_cast(), ops.splat(-0.0));
        ops.xor(ops.select(self.sin, self.cos, even), sign)
    }
}

/// `reduced`, which holds for moderate angles, with `scalar` filling in for the others.
#[inline(always)]
fn for_any_angle<I: Isa>(isa: I, x: I::F32, reduced: I::F32, scalar: fn(f32, f32) -> f32) -> I::F32 {
    let ops = isa.f32();
    let large = ops.gt(ops.abs(x), ops.splat(MAX_ANGLE));
    if isa.m32().any(large) { ops.select(each_lane_out_of_line(isa, x, x, scalar), reduced, large) } else { reduced }
}

/// The sine, within 3 ULP.
#[inline(always)]
pub fn sin<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    for_any_angle(isa, x, Angle::new(isa, x).sine(isa, 0), |x, _| x.sin())
}

/// The cosine, within 3 ULP.
#[inline(always)]
pub fn cos<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    for_any_angle(isa, x, Angle::new(isa, x).sine(isa, 1), |x, _| x.cos())
}

/// The tangent, within 5 ULP.
#[inline(always)]
pub fn tan<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let angle = Angle::new(isa, x);
    for_any_angle(isa, x, isa.f32().div(angle.sine(isa, 0), angle.sine(isa, 1)), |x, _| x.tan())
}

/// The angle of the point `(x, y)`, within 4 ULP.
#[inline(always)]
pub fn atan2<I: Isa>(isa: I, y: I::F32, x: I::F32) -> I::F32 {
    const ATAN_OVER_T: [f32; 9] = [
        1.0,
        -0.333_331_53,
        0.199_937_73,
        -0.142_110_54,
        0.106_660_03,
        -0.075_522_095,
        0.043_211_803,
        -0.016_367_888,
        0.002_920_681_8,
    ];
    let ops = isa.f32();
    let (width, height) = (ops.abs(x), ops.abs(y));
    let (short, long) = (minimum(isa, width, height), maximum(isa, width, height));
    // Two zeros, or two infinities, have an angle but no ratio.
    let diagonal = ops.select(ops.one(), ops.zero(), ops.gt(short, ops.zero()));
    let ratio = ops.select(diagonal, ops.div(short, long), ops.eq(short, long));
    let angle = ops.mul(ratio, polynomial(isa, ops.mul(ratio, ratio), ATAN_OVER_T));
    let angle = ops.select(ops.sub(ops.splat(FRAC_PI_2), angle), angle, ops.gt(height, width));
    let leftward = isa.i32().lt(x.reinterpret_cast(), isa.i32().zero());
    copysign(isa, ops.select(ops.sub(ops.splat(PI), angle), angle, leftward), y)
}

/// The inverse tangent, within 4 ULP.
#[inline(always)]
pub fn atan<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    atan2(isa, x, isa.f32().one())
}

/// `sqrt(1 - x^2)`.
#[inline(always)]
fn other_leg<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    sqrt(isa, ops.mul(ops.sub(ops.one(), x), ops.add(ops.one(), x)))
}

/// The inverse sine, within 5 ULP.
#[inline(always)]
pub fn asin<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    atan2(isa, x, other_leg(isa, x))
}

/// The inverse cosine, within 5 ULP.
#[inline(always)]
pub fn acos<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    atan2(isa, other_leg(isa, x), x)
}

/// `e^a / 2`, without overflowing early, where `a` is large, and otherwise `moderate`.
#[inline(always)]
fn or_half_exp<I: Isa>(isa: I, a: I::F32, moderate: I::F32) -> I::F32 {
    let ops = isa.f32();
    let large = ops.gt(a, ops.splat(88.0));
    if isa.m32().all_false(large) {
        return moderate;
    }
    let root = exp(isa, ops.mul(a, ops.splat(0.5)));
    ops.select(ops.mul(ops.mul(root, ops.splat(0.5)), root), moderate, large)
}

/// The hyperbolic sine, within 4 ULP.
#[inline(always)]
pub fn sinh<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let growth = expm1(isa, ops.abs(x));
    let twice = ops.add(growth, ops.div(growth, ops.add(growth, ops.one())));
    copysign(isa, or_half_exp(isa, ops.abs(x), ops.mul(twice, ops.splat(0.5))), x)
}

/// The hyperbolic cosine, within 4 ULP.
#[inline(always)]
pub fn cosh<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let power = exp(isa, ops.abs(x));
    or_half_exp(isa, ops.abs(x), ops.mul(ops.add(power, ops.reciprocal(power)), ops.splat(0.5)))
}

/// `log(2a)` where `a` is so large that its square, in `excess`, may have overflowed, and otherwise `log(1 + excess)`.
#[inline(always)]
fn inverse_hyperbolic<I: Isa>(isa: I, a: I::F32, excess: I::F32) -> I::F32 {
    let ops = isa.f32();
    let large = ops.gt(a, ops.splat(1e9));
    ops.add(log1p(isa, ops.select(a, excess, large)), ops.select(ops.splat(LN_2), ops.zero(), large))
}

/// The inverse hyperbolic sine, within 4 ULP.
#[inline(always)]
pub fn asinh<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let (a, square) = (ops.abs(x), ops.mul(x, x));
    let excess = ops.add(a, ops.div(square, ops.add(ops.one(), sqrt(isa, ops.add(square, ops.one())))));
    copysign(isa, inverse_hyperbolic(isa, a, excess), x)
}

/// The inverse hyperbolic cosine, within 4 ULP.
#[inline(always)]
pub fn acosh<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let above_one = ops.sub(x, ops.one());
    inverse_hyperbolic(isa, x, ops.mul_add(sqrt(isa, above_one), sqrt(isa, ops.add(x, ops.one())), above_one))
}

/// The inverse hyperbolic tangent, within 4 ULP.
#[inline(always)]
pub fn atanh<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let a = ops.abs(x);
    copysign(isa, ops.mul(log1p(isa, ops.div(ops.add(a, a), ops.sub(ops.one(), a))), ops.splat(0.5)), x)
}
