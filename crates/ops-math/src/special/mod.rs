//! Special functions. Every dtype is computed in 64 bits.

mod bessel;
mod gamma;
mod incomplete;
mod normal;

use std::f64::consts::{FRAC_1_SQRT_2, PI, TAU};

use tenrill_graph::prelude::*;

use self::bessel::{i0e, i1e};
use crate::cast::run_in;
use crate::chain::{partial, times};
use crate::loops::{COSTLY, Map, Zip, broadcast_fact, broadcast_shape};

macro_rules! of_one {
    ($name:literal, $function:expr) => {
        op!($name, "(x: T) -> (y: T) where T: {floats}", |_| Special::OfOne($function))
    };
}

macro_rules! of_two {
    ($name:literal, $signature:literal, $function:expr) => {
        op!($name, $signature, |_| Special::OfTwo($function))
    };
}

pub const OPS: &[OpType] = &[
    of_one!("Lgamma", libm::lgamma).gradient(|b| times(b, call!("Digamma", b.input(0)).output())),
    of_one!("Digamma", gamma::digamma).gradient(|b| times(b, call!("Polygamma", 1, b.input(0)).output())),
    of_one!("Erfinv", |x| normal::quantile(0.5 * x, 0.5 * (1.0 - x.abs())) * FRAC_1_SQRT_2)
        .gradient(|b| times(b, b.output(0).square()?.exp()? * (PI.sqrt() / 2.0))),
    of_one!("Ndtri", |p| normal::quantile(p - 0.5, p.min(1.0 - p)))
        .gradient(|b| times(b, (b.output(0).square()? * 0.5)?.exp()? * TAU.sqrt())),
    of_one!("BesselI0", |x| i0e(x) * x.abs().exp()).gradient(|b| times(b, call!("BesselI1", b.input(0)).output())),
    of_one!("BesselI1", |x| i1e(x) * x.abs().exp()).gradient(|b| times(b, slope_of_first_order(b, "BesselI0"))),
    of_one!("BesselI0e", i0e).gradient(|b| of_scaled(b, call!("BesselI1e", b.input(0)).output())),
    of_one!("BesselI1e", i1e).gradient(|b| of_scaled(b, slope_of_first_order(b, "BesselI0e"))),
    of_two!("Igamma", "(a: T, x: T) -> (z: T) where T: {floats}", |a, x| incomplete::gamma(a, x).lower)
        .gradient(|b| of_incomplete_gamma(b, 1.0)),
    of_two!("Igammac", "(a: T, x: T) -> (z: T) where T: {floats}", |a, x| incomplete::gamma(a, x).upper)
        .gradient(|b| of_incomplete_gamma(b, -1.0)),
    of_two!("IgammaGradA", "(a: T, x: T) -> (z: T) where T: {float32, float64}", |a, x| incomplete::gamma(a, x).slope),
    of_two!("RandomGammaGrad", "(alpha: T, sample: T) -> (output: T) where T: {float32, float64}", |alpha, sample| {
        incomplete::gamma(alpha, sample).drift
    }),
    of_two!("Polygamma", "(a: T, x: T) -> (z: T) where T: {float32, float64}", gamma::polygamma)
        .gradient(|b| gradients![b => (), partial(b, 1, call!("Polygamma", b.input(0) + 1, b.input(1)).output())]),
    of_two!("Zeta", "(x: T, q: T) -> (z: T) where T: {float32, float64}", gamma::zeta).gradient(
        |b| gradients![b => (), partial(b, 1, b.input(0).neg()? * call!("Zeta", b.input(0) + 1, b.input(1)).output())],
    ),
    op!("Betainc", "(a: T, b: T, x: T) -> (z: T) where T: {float32, float64}", |_| Special::IncompleteBeta)
        .gradient(|b| gradients![b => (), (), partial(b, 2, beta_density(b.input(0), b.input(1), b.input(2)))]),
    op!("NextAfter", "(x1: T, x2: T) -> (output: T) where T: {float64, float32} = float32", |_| Special::NextAfter)
        .gradient(|b| gradients![b => b.unbroadcast(0, b.grad()), b.input(1).zeros_like()]),
];

/// `I0(x) - I1(x) / x`, scaled or not.
fn slope_of_first_order(b: &Backward, order_zero: &'static str) -> Result<Array> {
    b.input(0).eq(0)?.select(0.5, call!(order_zero, b.input(0)).output()? - (b.output(0) / b.input(0)))
}

/// The gradient of `f(x) exp(-|x|)`, given `f'(x) exp(-|x|)`.
fn of_scaled(b: &Backward, slope: Result<Array>) -> Result<Gradients> {
    times(b, slope? - (b.input(0).sign()? * b.output(0)))
}

fn lgamma(x: &Array) -> Result<Array> {
    call!("Lgamma", x).output()
}

fn of_incomplete_gamma(b: &Backward, sign: f64) -> Result<Gradients> {
    let (a, x) = (b.input(0), b.input(1));
    let density = || (((a - 1)? * x.log())? - (x + lgamma(a)))?.exp();
    gradients![b => partial(b, 0, call!("IgammaGradA", a, x).output()? * sign), partial(b, 1, density()? * sign)]
}

fn beta_density(a: &Array, b: &Array, x: &Array) -> Result<Array> {
    let log_beta = (lgamma(a)? + lgamma(b))? - lgamma(&(a + b)?);
    ((call!("Xlogy", a - 1, x).output()? + call!("Xlog1py", b - 1, x.neg()).output())? - log_beta)?.exp()
}

enum Special {
    OfOne(fn(f64) -> f64),
    OfTwo(fn(f64, f64) -> f64),
    IncompleteBeta,
    NextAfter,
}

impl Op for Special {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![broadcast_fact(inputs)?])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (shape, pool, dtype) = (broadcast_shape(inputs)?, host.pool(), inputs[0].dtype());
        let zip = || Zip { cost: COSTLY, ..Zip::new(inputs, &shape, pool) };
        let map = Map { cost: COSTLY, ..Map::new(&inputs[0], pool) };
        Ok(outputs![match (self, dtype) {
            (Self::NextAfter, DType::F32) => zip().each(libm::nextafterf),
            (Self::NextAfter, _) => zip().each(libm::nextafter),
            (&Self::OfOne(function), DType::F32) => map.each(|x: f32| function(x.into()) as f32),
            (&Self::OfOne(function), DType::F64) => map.each(function),
            (&Self::OfTwo(function), DType::F64) => zip().each(function),
            (Self::IncompleteBeta, DType::F64) => incomplete_betas(inputs, &shape, pool),
            _ => return run_in(DType::F64, inputs.len(), self, inputs, pool),
        }?])
    }
}

fn incomplete_betas(inputs: &Inputs, shape: &[usize], pool: Pool) -> Result<Tensor> {
    let stray = inputs.iter().map(Tensor::shape).find(|own| !own.is_empty() && own != &shape);
    ensure!(stray.is_none(), "each input must be a scalar or have shape {shape:?}, not {:?}", stray.unwrap_or(shape));
    let operands: [&[f64]; 3] = [inputs[0].values()?, inputs[1].values()?, inputs[2].values()?];
    let mut result = Tensor::allocate(DType::F64, shape)?;
    let cycles = result.len().saturating_mul(COSTLY);
    pool.rows(result.values_mut()?, 1, cycles, &|range, out: &mut [f64]| {
        for (index, out) in range.zip(out) {
            let [a, b, x] = operands.map(|values| values[index.min(values.len() - 1)]);
            *out = incomplete::beta(a, b, x);
        }
    });
    Ok(result)
}

/// The polynomial with these coefficients, the constant one first.
fn polynomial(x: f64, coefficients: &[f64]) -> f64 {
    coefficients.iter().rev().fold(0.0, |sum, coefficient| sum * x + coefficient)
}
