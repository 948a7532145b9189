//! Functions of a vector of `f32`, to be inlined into a kernel that runs under [`crate::simd::dispatch`].
//!
//! Each gives NaN for NaN and the right limit at the infinities. Each states its largest error against `f64`, in units
//! in the last place (ULP), at every SIMD level. A result below the smallest normal number may be zero.

mod activation;
mod complex;
mod error_function;
mod exponential;
mod power;
mod trigonometry;

pub use activation::{Activation, VectorLoop};
pub use complex::{angles, exponentials, magnitudes};
pub use error_function::{erf, erfc, gelu};
pub use exponential::{exp, exp_nonpositive, expm1, gelu_tanh, log, log1p, sigmoid, silu, softplus, tanh};
pub use power::{floor_mod, pow, truncate_mod};
pub use trigonometry::{acos, acosh, asin, asinh, atan, atan2, atanh, cos, cosh, sin, sinh, tan};

use rten_simd::Isa;
use rten_simd::ops::{BitOps, FloatOps, NumOps};

/// Whether the instruction set's `min` and `max` give NaN when their second operand is NaN. Those of x86 do, and x86
/// alone has wide vectors.
#[inline(always)]
fn min_max_keep_second_nan<I: Isa>() -> bool {
    size_of::<I::F32>() > 16
}

/// The larger of `x` and `bound`; NaN where `x` is.
#[inline(always)]
pub fn at_least<I: Isa>(isa: I, x: I::F32, bound: I::F32) -> I::F32 {
    let ops = isa.f32();
    if min_max_keep_second_nan::<I>() { ops.max(bound, x) } else { ops.select(bound, x, ops.lt(x, bound)) }
}

/// The smaller of `x` and `bound`; NaN where `x` is.
#[inline(always)]
pub fn at_most<I: Isa>(isa: I, x: I::F32, bound: I::F32) -> I::F32 {
    let ops = isa.f32();
    if min_max_keep_second_nan::<I>() { ops.min(bound, x) } else { ops.select(bound, x, ops.gt(x, bound)) }
}

/// `x` held between `min` and `max`; NaN where `x` is.
#[inline(always)]
pub fn clamp<I: Isa>(isa: I, x: I::F32, min: f32, max: f32) -> I::F32 {
    at_least(isa, at_most(isa, x, isa.f32().splat(max)), isa.f32().splat(min))
}

/// The larger operand; NaN where either is.
#[inline(always)]
pub fn maximum<I: Isa>(isa: I, x: I::F32, y: I::F32) -> I::F32 {
    isa.f32().select(at_least(isa, x, y), y, isa.f32().eq(y, y))
}

/// The smaller operand; NaN where either is.
#[inline(always)]
pub fn minimum<I: Isa>(isa: I, x: I::F32, y: I::F32) -> I::F32 {
    isa.f32().select(at_most(isa, x, y), y, isa.f32().eq(y, y))
}

/// The magnitude of `x` with the sign of `sign`.
#[inline(always)]
pub fn copysign<I: Isa>(isa: I, x: I::F32, sign: I::F32) -> I::F32 {
    let ops = isa.f32();
    ops.or(ops.abs(x), ops.and(sign, ops.splat(-0.0)))
}

/// The square root, correctly rounded.
#[inline(always)]
pub fn sqrt<I: Isa>(isa: I, x: I::F32) -> I::F32 {
    crate::simd::each_lane(isa, [x], |[x]| x.sqrt())
}

/// The polynomial with these coefficients, the constant one first.
#[inline(always)]
fn polynomial<I: Isa, const N: usize>(isa: I, x: I::F32, coefficients: [f32; N]) -> I::F32 {
    let ops = isa.f32();
    let mut sum = ops.splat(coefficients[N - 1]);
    for degree in (0..N - 1).rev() {
        sum = ops.mul_add(sum, x, ops.splat(coefficients[degree]));
    }
    sum
}
