//! Activation functions as data, for the epilogues of other kernels.

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::{at_least, clamp, expm1, gelu, gelu_tanh, sigmoid, silu, softplus, tanh};
use crate::simd;

/// An activation function. Every one gives NaN for NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Relu,
    Relu6,
    /// With the slope below zero.
    LeakyRelu(f32),
    Clip {
        min: f32,
        max: f32,
    },
    Sigmoid,
    Tanh,
    Silu,
    Gelu,
    GeluTanh,
    /// `slope * x + 0.5`, held between 0 and 1.
    HardSigmoid {
        slope: f32,
    },
    /// `x * relu6(x + 3) / 6`.
    HardSwish,
    Elu,
    Selu,
    Softplus,
    Softsign,
}

/// A loop over vectors that is compiled once for each function it may be given, so that no choice is made inside it.
pub trait VectorLoop<I: Isa> {
    type Output;

    /// Must be `#[inline(always)]`.
    fn run(self, function: impl Fn(I::F32) -> I::F32) -> Self::Output;
}

impl Activation {
    pub const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
    pub const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;

    /// Runs `body` with this function.
    #[inline(always)]
    pub fn specialize<I: Isa, Body: VectorLoop<I>>(self, isa: I, body: Body) -> Body::Output {
        let ops = isa.f32();
        macro_rules! run {
            (|$x:ident| $result:expr) => {
                body.run(
                    #[inline(always)]
                    |$x| $result,
                )
            };
        }
        match self {
            Self::Relu => run!(|x| at_least(isa, x, ops.zero())),
            Self::Relu6 => run!(|x| clamp(isa, x, 0.0, 6.0)),
            Self::LeakyRelu(slope) => run!(|x| ops.select(x, ops.mul(x, ops.splat(slope)), ops.gt(x, ops.zero()))),
            Self::Clip { min, max } => run!(|x| clamp(isa, x, min, max)),
            Self::Sigmoid => run!(|x| sigmoid(isa, x)),
            Self::Tanh => run!(|x| tanh(isa, x)),
            Self::Silu => run!(|x| silu(isa, x)),
            Self::Gelu => run!(|x| gelu(isa, x)),
            Self::GeluTanh => run!(|x| gelu_tanh(isa, x)),
            Self::HardSigmoid { slope } => run!(|x| hard_sigmoid(isa, x, slope)),
            Self::HardSwish => run!(|x| ops.mul(x, hard_sigmoid(isa, x, 1.0 / 6.0))),
            Self::Elu => run!(|x| scaled_elu(isa, x, 1.0, 1.0)),
            Self::Selu => run!(|x| scaled_elu(isa, x, Self::SELU_SCALE, Self::SELU_ALPHA)),
            Self::Softplus => run!(|x| softplus(isa, x)),
            Self::Softsign => run!(|x| ops.div(x, ops.add(ops.abs(x), ops.one()))),
        }
    }

    /// The function of one vector. In a loop, prefer a form below, which chooses the function once.
    #[inline(always)]
    pub fn vector<I: Isa>(self, isa: I, x: I::F32) -> I::F32 {
        self.vectors(isa, [x])[0]
    }

    /// The function of each of a few vectors that are held in registers.
    #[inline(always)]
    pub fn vectors<I: Isa, const N: usize>(self, isa: I, xs: [I::F32; N]) -> [I::F32; N] {
        struct Registers<I: Isa, const N: usize>([I::F32; N]);
        impl<I: Isa, const N: usize> VectorLoop<I> for Registers<I, N> {
            type Output = [I::F32; N];

            #[inline(always)]
            fn run(mut self, function: impl Fn(I::F32) -> I::F32) -> Self::Output {
                for x in &mut self.0 {
                    *x = function(*x);
                }
                self.0
            }
        }
        self.specialize(isa, Registers::<I, N>(xs))
    }

    /// Applies the function in place. This is an ordinary call of a few nanoseconds, which inlines nothing.
    pub fn apply(self, values: &mut [f32]) {
        struct Apply<'a>(Activation, &'a mut [f32]);
        struct InPlace<'a, I>(I, &'a mut [f32]);
        impl SimdOp for Apply<'_> {
            type Output = ();

            #[inline(always)]
            fn eval<I: Isa>(self, isa: I) {
                self.0.specialize(isa, InPlace(isa, self.1));
            }
        }
        impl<I: Isa> VectorLoop<I> for InPlace<'_, I> {
            type Output = ();

            #[inline(always)]
            fn run(self, function: impl Fn(I::F32) -> I::F32) {
                simd::map_in_place(self.0, self.1, function);
            }
        }
        simd::dispatch(Apply(self, values));
    }
}

#[inline(always)]
fn hard_sigmoid<I: Isa>(isa: I, x: I::F32, slope: f32) -> I::F32 {
    let ops = isa.f32();
    clamp(isa, ops.mul_add(x, ops.splat(slope), ops.splat(0.5)), 0.0, 1.0)
}

#[inline(always)]
fn scaled_elu<I: Isa>(isa: I, x: I::F32, scale: f64, alpha: f64) -> I::F32 {
    let ops = isa.f32();
    let negative = ops.mul(expm1(isa, x), ops.splat((scale * alpha) as f32));
    ops.select(negative, ops.mul(x, ops.splat(scale as f32)), ops.lt(x, ops.zero()))
}
