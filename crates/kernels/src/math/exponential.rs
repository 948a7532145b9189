//! The exponential, the logarithm, and the functions made of them. Coefficients are minimax fits of relative error.

use std::f32::consts::LOG2_E;

use rten_simd::ops::{BitOps, FloatOps, IntOps, NumOps};
use rten_simd::{Isa, Simd, SimdUnaryOp};

use super::{at_least, clamp, polynomial};

/// `ln 2` in two parts. The first is short enough for its product with any exponent to be exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = -2.121_944_4e-4;
/// Adding this rounds a small number to an integer `n`, and leaves the biased exponent `n + 127` in the low bits.
const ROUND_AND_BIAS: f32 = 12_582_912.0 + 127.0;
/// `e^r`, for `|r| <= ln(2) / 2`.
const EXP: [f32; 6] = [1.0, 0.999_999_7, 0.499_991_5, 0.166_676_36, 0.041_897_93, 0.008_290_314];
/// `(e^r - 1) / r`, on the same interval.
const EXPM1_OVER_R: [f32; 6] = [1.0, 0.499_999_97, 0.166_665_43, 0.041_667_2, 0.008_366_514, 0.001_388_252_2];

/// An argument `n ln 2 + remainder`.
pub(super) struct Reduced<I: Isa> {
    biased_exponent: I::I32,
    pub(super) remainder: I::F32,
}

impl<I: Isa> Reduced<I> {
    #[inline(always)]
    fn new(isa: I, x: I::F32) -> Self {
        Self::near(isa, x, x)
    }

    /// Reduces `x` by the multiple of `ln 2` that is nearest to `target`.
    #[inline(always)]
    pub(super) fn near(isa: I, x: I::F32, target: I::F32) -> Self {
        let ops = isa.f32();
        let rounded = ops.mul_add(target, ops.splat(LOG2_E), ops.splat(ROUND_AND_BIAS));
        let n = ops.sub(rounded, ops.splat(ROUND_AND_BIAS));
        let remainder = ops.mul_add(n, ops.splat(-LN_2_LOW), ops.mul_add(n, ops.splat(-LN_2_HIGH), x));
        Reduced { biased_exponent: rounded.reinterpret_cast(), remainder }
    }

    /// The exponential, for `n` from -127, where it is zero, to 128, where it is infinite.
    #[inline(always)]
    pub(super) fn exp(self, isa: I) -> I::F32 {
        let power = isa.i32().shift_left::<23>(self.biased_exponent).reinterpret_cast();
        isa.f32().mul(polynomial(isa, self.remainder, EXP), power)
    }

    /// Two normal numbers whose product is `2^n`, which itself may be out of range.
    #[inline(always)]
    fn power_factors(&self, isa: I) -> (I::F32, I::F32) {
        let ints = isa.i32();
        let twice_biased = ints.sub(self.biased_exponent, ints.splat(ROUND_AND_BIAS.to_bits() as i32 - 2 * 127));
        let first = ints.shift_right::<1>(twice_biased);
        let second = ints.sub(twice_biased, first);
        (ints.shift_left::<23>(first).reinterpret_cast(), ints.shift_left::<23>(second).reinterpret_cast())
    }
}

/// `e^x`, within 1.5 ULP.
#[inline(always)]
pub fn exp<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let reduced = Reduced::new(isa, clamp(isa, x, -105.0, 89.0));
    let (first, second) = reduced.power_factors(isa);
    // 1 + (r + r² q), in the order that TensorFlow sums it, so that near ties mostly round as they do there.
    let ([_, higher @ ..], r) = (EXPM1_OVER_R, reduced.remainder);
    let fraction = ops.add(ops.mul_add(polynomial(isa, r, higher), ops.mul(r, r), r), ops.one());
    ops.mul(ops.mul(fraction, first), second)
}

/// `e^x` for `x <= 0`, as in a softmax, within 3 ULP. It is a third cheaper than [`exp`], and holds up to 88.
#[inline(always)]
pub fn exp_nonpositive<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    Reduced::new(isa, at_least(isa, x, isa.f32().splat(-88.0))).exp(isa)
}

/// `e^x - 1`, within 3 ULP.
#[inline(always)]
pub fn expm1<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    let reduced = Reduced::new(isa, clamp(isa, x, -20.0, 89.0));
    let (first, second) = reduced.power_factors(isa);
    let fraction = ops.mul(polynomial(isa, reduced.remainder, EXPM1_OVER_R), reduced.remainder);
    // 2^n (1 + fraction) - 1, with `second` factored out so that nothing overflows early.
    let ints = isa.i32();
    let inverse_second = ints.sub(ints.splat(254 << 23), second.reinterpret_cast()).reinterpret_cast();
    ops.mul(ops.mul_add(fraction, first, ops.sub(first, inverse_second)), second)
}

/// The natural logarithm, within 1.5 ULP.
#[inline(always)]
pub fn log<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    rten_vecmath::Ln::apply(isa, x)
}

/// `log(1 + x)`, within 3 ULP.
#[inline(always)]
pub fn log1p<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    rten_vecmath::Ln1p::apply(isa, x)
}

/// `log(1 + e^x)`, within 5 ULP.
#[inline(always)]
pub fn softplus<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    let ops = isa.f32();
    ops.add(at_least(isa, x, ops.zero()), log1p(isa, exp_nonpositive(isa, ops.neg(ops.abs(x)))))
}

/// `numerator / (1 + e^exponent)`.
#[inline(always)]
fn over_one_plus_exp<I: Isa>(isa: I, numerator: I::F32, exponent: I::F32) -> I::F32 {
    let ops = isa.f32();
    ops.div(numerator, ops.add(Reduced::new(isa, clamp(isa, exponent, -88.0, 89.0)).exp(isa), ops.one()))
}

/// `1 / (1 + e^-x)`, within 4 ULP.
#[inline(always)]
pub fn sigmoid<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    over_one_plus_exp(isa, isa.f32().one(), isa.f32().neg(x))
}

/// `x sigmoid(x)`, within 4 ULP wherever the sigmoid is a normal number.
#[inline(always)]
pub fn silu<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    over_one_plus_exp(isa, x, isa.f32().neg(x))
}

/// `x/2 (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3)))`, within 4 ULP of `x`.
#[inline(always)]
pub fn gelu_tanh<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    // (1 + tanh u) / 2 is sigmoid(2u).
    const SCALE: f32 = -1.595_769_2;
    let ops = isa.f32();
    over_one_plus_exp(isa, x, ops.mul(x, polynomial(isa, ops.mul(x, x), [SCALE, SCALE * 0.044715])))
}

/// The hyperbolic tangent, within 6 ULP, and never beyond 1.
#[inline(always)]
pub fn tanh<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    const NUMERATOR: [f32; 5] = [1.0, 0.133_839_8, 0.003_498_996, 2.066_126e-5, 1.341_981_9e-8];
    const DENOMINATOR: [f32; 5] = [1.0, 0.467_173, 0.025_890_205, 3.291_038_2e-4, 7.804_728e-7];
    // The fit holds up to 9, where tanh rounds to 1, and rises above 1 from there.
    odd_rational_up_to_one(isa, clamp(isa, x, -12.0, 12.0), NUMERATOR, DENOMINATOR)
}

/// `x P(x^2) / Q(x^2)`, held between -1 and 1.
#[inline(always)]
pub(super) fn odd_rational_up_to_one<I: Isa, const N: usize>(isa: I, x: I::F32, p: [f32; N], q: [f32; N]) -> I::F32 {
    let ops = isa.f32();
    let square = ops.mul(x, x);
    clamp(isa, ops.div(ops.mul(x, polynomial(isa, square, p)), polynomial(isa, square, q)), -1.0, 1.0)
}
