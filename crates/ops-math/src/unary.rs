//! Functions of one tensor's elements, the activations among them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI};

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::Function;
use tenrill_kernels::elementwise::UnaryFn::{self, *};
use tenrill_kernels::math::Activation as A;

use crate::binary::{divide, maximum, minimum};
use crate::cast::{computing_dtype, run_in};
use crate::chain::{over, times};
use crate::loops::{COSTLY, Map, apply_f32, no_kernel};

macro_rules! unary {
    ($name:literal, $function:expr, $types:literal) => {
        op!($name, concat!("(x: T) -> (y: T) where T: ", $types), |_| Unary($function))
    };
    ($name:literal, $function:expr) => {
        unary!($name, $function, "{floats, complex}")
    };
}

macro_rules! activation {
    ($name:literal, $function:ident, $types:literal) => {
        op!($name, concat!("(features: T) -> (activations: T) where T: ", $types), |_| Unary(Activation(A::$function)))
    };
}

pub const OPS: &[OpType] = &[
    unary!("Neg", Neg, "{floats, signed, complex}").gradient(|b| gradients![b => -b.grad()?]),
    unary!("Abs", Abs, "{floats, signed}").gradient(|b| times(b, b.input(0).sign())),
    unary!("Sign", Sign, "{floats, signed, complex}").gradient(|b| gradients![b => b.input(0).zeros_like()]),
    unary!("Square", Square, "{floats, integers, complex}").gradient(|b| times(b, b.input(0) * 2)),
    unary!("Reciprocal", Reciprocal, "{floats, signed, complex}")
        .gradient(|b| gradients![b => call!("ReciprocalGrad", b.output(0), b.grad())]),
    unary!("Inv", Reciprocal, "{floats, signed, complex}")
        .gradient(|b| gradients![b => call!("ReciprocalGrad", b.output(0), b.grad())]),
    unary!("Sqrt", Sqrt).gradient(|b| gradients![b => call!("SqrtGrad", b.output(0), b.grad())]),
    unary!("Rsqrt", Rsqrt).gradient(|b| gradients![b => call!("RsqrtGrad", b.output(0), b.grad())]),
    unary!("Exp", Exp).gradient(|b| times(b, b.output(0))),
    unary!("Expm1", Expm1).gradient(|b| times(b, b.input(0).exp())),
    unary!("Log", Log).gradient(|b| over(b, b.input(0))),
    unary!("Log1p", Log1p).gradient(|b| over(b, b.input(0) + 1)),
    unary!("Sin", Sin).gradient(|b| times(b, b.input(0).cos())),
    unary!("Cos", Cos).gradient(|b| times(b, -b.input(0).sin()?)),
    unary!("Tan", Tan).gradient(|b| over(b, b.input(0).cos()?.square())),
    unary!("Asin", Asin).gradient(|b| over(b, (1 - b.input(0).square()?)?.sqrt())),
    unary!("Acos", Acos).gradient(|b| over(b, -(1 - b.input(0).square()?)?.sqrt()?)),
    unary!("Atan", Atan).gradient(|b| over(b, 1 + b.input(0).square()?)),
    unary!("Sinh", Sinh).gradient(|b| times(b, call!("Cosh", b.input(0)))),
    unary!("Cosh", Cosh).gradient(|b| times(b, call!("Sinh", b.input(0)))),
    unary!("Asinh", Asinh).gradient(|b| over(b, call!("Cosh", b.output(0)))),
    unary!("Acosh", Acosh).gradient(|b| over(b, call!("Sinh", b.output(0)))),
    unary!("Atanh", Atanh).gradient(|b| over(b, 1 - b.input(0).square()?)),
    unary!("Tanh", Activation(A::Tanh)).gradient(|b| gradients![b => call!("TanhGrad", b.output(0).conj(), b.grad())]),
    unary!("Sigmoid", Activation(A::Sigmoid))
        .gradient(|b| gradients![b => call!("SigmoidGrad", b.output(0).conj(), b.grad())]),
    unary!("Erf", Erf, "{floats}").gradient(|b| times(b, bell(b.input(0))? * FRAC_2_SQRT_PI)),
    unary!("Erfc", Erfc, "{floats}").gradient(|b| times(b, bell(b.input(0))? * -FRAC_2_SQRT_PI)),
    unary!("Floor", Floor, "{floats}").no_gradient(),
    unary!("Ceil", Ceil, "{floats}").no_gradient(),
    unary!("Rint", Round, "{floats}").no_gradient(),
    unary!("Round", Round, "{floats, signed, complex}").no_gradient(),
    activation!("Relu", Relu, "{floats, integers, qint8}")
        .gradient(|b| gradients![b => call!("ReluGrad", b.grad(), b.output(0))]),
    activation!("Relu6", Relu6, "{floats, integers}")
        .gradient(|b| gradients![b => call!("Relu6Grad", b.grad(), b.output(0))]),
    activation!("Elu", Elu, "{floats}").gradient(|b| gradients![b => call!("EluGrad", b.grad(), b.output(0))]),
    activation!("Selu", Selu, "{floats}").gradient(|b| gradients![b => call!("SeluGrad", b.grad(), b.output(0))]),
    activation!("Softplus", Softplus, "{floats}")
        .gradient(|b| gradients![b => call!("SoftplusGrad", b.grad(), b.input(0))]),
    activation!("Softsign", Softsign, "{floats}")
        .gradient(|b| gradients![b => call!("SoftsignGrad", b.grad(), b.input(0))]),
    op!("LeakyRelu", "(features: T) -> (activations: T) where alpha: float = 0.2; T: {floats} = float32", |node| {
        Unary(Activation(A::LeakyRelu(node.get("alpha")?)))
    })
    .gradient(|b| gradients![b => b.call("LeakyReluGrad").input(b.grad()).input(b.input(0))]),
];

fn bell(x: &Array) -> Result<Array> {
    x.square()?.neg()?.exp()
}

pub struct Unary(pub UnaryFn);

impl Op for Unary {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (function, dtype, pool) = (self.0, inputs[0].dtype(), host.pool());
        if dtype == DType::F32 {
            let shape = Shape::from_slice(inputs[0].shape());
            return Ok(outputs![apply_f32(Function::Unary(function), inputs, &shape, pool)?]);
        }
        let map = Map::new(&inputs[0], pool);
        Ok(outputs![match dtype {
            DType::I32 => int32s(function, map),
            DType::I64 => int64s(function, map),
            DType::U64 => uint64s(function, map),
            DType::F64 => doubles(function, map),
            DType::Complex128 => complexes(function, Map { cost: COSTLY, ..map }),
            DType::Complex64 if function == Exp && have_finite_powers(inputs[0].values()?) => {
                map.slices(&|numbers: &[Complex32], out: &mut [Complex32]| {
                    tenrill_kernels::math::exponentials(bytemuck::cast_slice(numbers), bytemuck::cast_slice_mut(out));
                })
            }
            DType::Complex64 => return run_in(DType::Complex128, 1, self, inputs, pool),
            _ if computing_dtype(dtype) != dtype => return run_in(computing_dtype(dtype), 1, self, inputs, pool),
            _ => no_kernel(function, dtype),
        }?])
    }
}

fn have_finite_powers(exponents: &[Complex32]) -> bool {
    const LARGEST_EXPONENT: f32 = 88.0;
    exponents.iter().fold(true, |all, z| all & (z.re.abs() < LARGEST_EXPONENT) & z.im.is_finite())
}

macro_rules! integer_functions {
    ($($name:ident: $T:ty),*) => {$(
        fn $name(function: UnaryFn, map: Map) -> Result<Tensor> {
            match function {
                Neg => map.each(<$T>::wrapping_neg),
                Abs => map.each(|x: $T| x.abs_diff(0) as $T),
                Sign => map.each(|x: $T| x.cmp(&0) as $T),
                Square => map.each(|x: $T| x.wrapping_mul(x)),
                Round => Ok(map.input.clone()),
                Activation(A::Relu) => map.each(|x: $T| x.clamp(0, <$T>::MAX)),
                Activation(A::Relu6) => map.each(|x: $T| x.clamp(0, 6)),
                _ => no_kernel(function, <$T>::DTYPE),
            }
        }
    )*};
}

integer_functions!(int32s: i32, int64s: i64, uint64s: u64);

fn doubles(function: UnaryFn, map: Map) -> Result<Tensor> {
    let costly: fn(f64) -> f64 = match function {
        Activation(A::Relu) => return map.each(|x| maximum(x, 0.0f64)),
        Activation(activation) => return Map { cost: COSTLY, ..map }.each(|x| activate(activation, x)),
        Neg => return map.each(|x: f64| -x),
        Abs => return map.each(f64::abs),
        Sign => return map.each(|x: f64| if x == 0.0 { 0.0 } else { x.signum() }),
        Square => return map.each(|x: f64| x * x),
        Sqrt => return map.each(f64::sqrt),
        Rsqrt => return map.each(|x: f64| x.sqrt().recip()),
        Reciprocal => return map.each(f64::recip),
        Exp => f64::exp,
        Expm1 => f64::exp_m1,
        Log => f64::ln,
        Log1p => f64::ln_1p,
        Sin => f64::sin,
        Cos => f64::cos,
        Tan => f64::tan,
        Asin => f64::asin,
        Acos => f64::acos,
        Atan => f64::atan,
        Sinh => f64::sinh,
        Cosh => f64::cosh,
        Asinh => libm::asinh,
        Acosh => |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        Atanh => libm::atanh,
        Erf => libm::erf,
        Erfc => libm::erfc,
        Floor => f64::floor,
        Ceil => f64::ceil,
        Round => f64::round_ties_even,
    };
    Map { cost: COSTLY, ..map }.each(costly)
}

fn activate(activation: A, x: f64) -> f64 {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let hard_sigmoid = |slope: f64| (slope * x + 0.5).clamp(0.0, 1.0);
    let elu = |alpha: f64| if x < 0.0 { alpha * x.exp_m1() } else { x };
    match activation {
        A::Relu => maximum(x, 0.0),
        A::Relu6 => x.clamp(0.0, 6.0),
        A::LeakyRelu(slope) => x * if x > 0.0 { 1.0 } else { slope.into() },
        A::Clip { min, max } => maximum(minimum(x, max.into()), min.into()),
        A::Sigmoid => sigmoid(x),
        A::Tanh => x.tanh(),
        A::Silu => x * sigmoid(x),
        A::Gelu => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
        A::GeluTanh => x * sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))),
        A::HardSigmoid { slope } => hard_sigmoid(slope.into()),
        A::HardSwish => x * hard_sigmoid(1.0 / 6.0),
        A::Elu => elu(1.0),
        A::Selu => A::SELU_SCALE * elu(A::SELU_ALPHA),
        A::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        A::Softsign => x / (1.0 + x.abs()),
    }
}

fn complexes(function: UnaryFn, map: Map) -> Result<Tensor> {
    type C = Complex64;
    /// Far from the imaginary axis the usual formula divides two infinities.
    fn tanh(z: C) -> C {
        if z.re.abs() > 300.0 { z.re.signum().into() } else { z.tanh() }
    }
    /// The usual formula cancels on the left of the plane, so that half is mirrored.
    fn asinh(z: C) -> C {
        if z.re < 0.0 { -(-z).asinh() } else { z.asinh() }
    }
    map.each::<C, C>(match function {
        Neg => |z: C| -z,
        Sign => |z: C| if z == C::ZERO { z } else { z / z.norm() },
        Square => |z: C| z * z,
        Sqrt => C::sqrt,
        Rsqrt => |z: C| divide(C::ONE, z.sqrt()),
        Reciprocal => |z: C| divide(C::ONE, z),
        Exp => C::exp,
        Expm1 => |z: C| C::new(z.re.exp_m1() * z.im.cos() - 2.0 * (z.im / 2.0).sin().powi(2), z.exp().im),
        Log => C::ln,
        Log1p => |z: C| match z.norm_sqr() {
            small @ ..0.25 => C::new((2.0 * z.re + small).ln_1p() / 2.0, (z + 1.0).arg()),
            _ => (z + 1.0).ln(),
        },
        Sin => C::sin,
        Cos => C::cos,
        Tan => |z: C| -C::I * tanh(C::I * z),
        Asin => C::asin,
        Acos => C::acos,
        Atan => C::atan,
        Sinh => C::sinh,
        Cosh => C::cosh,
        Asinh => asinh,
        Acosh => C::acosh,
        Atanh => C::atanh,
        Activation(A::Tanh) => tanh,
        Activation(A::Sigmoid) => |z: C| divide(C::ONE, (-z).exp() + 1.0),
        _ => return no_kernel(function, DType::Complex128),
    } as fn(C) -> C)
}
