//! Turns float32 formulas into the single functions that they spell: activations, clips and small powers.

use std::f32::consts::FRAC_1_SQRT_2;

use tenrill_ops::math::Activation::{self, *};
use tenrill_ops::math::{BinaryFn, ClipByValue, Unary, UnaryFn};
use tenrill_tensor::{DType, Result};

use super::formula::{Product, is_about};
use crate::program::{Program, Value};

const SIXTH: f32 = 1.0 / 6.0;

pub fn recognize_activations(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        let &[value] = &program.node(id).outputs[..] else { return Ok(()) };
        if program.dtype(value) != DType::F32 {
            return Ok(());
        }
        let found = gated(program, value).or_else(|| clip(program, value)).or_else(|| leaky_relu(program, value));
        let simpler = match found {
            Some((name, activation, x)) => Some(program.add_unary(name, UnaryFn::Activation(activation), x)),
            None => without_identity(program, value).or_else(|| small_power(program, value)),
        };
        if let Some(simpler) = simpler {
            program.replace(value, simpler);
        }
        Ok(())
    })
}

/// The name for profiles, the function, and its argument.
type Found = (&'static str, Activation, Value);

/// `x` times a gate that is a function of `x`, and the hard sigmoid, which is such a gate alone.
fn gated(program: &Program, value: Value) -> Option<Found> {
    let Product { scale, factors } = program.product(value);
    let activated = |value, activation| program.argument(value, UnaryFn::Activation(activation));
    let plus =
        |value, constant| program.with_scalar(value, BinaryFn::Add).filter(|sum| sum.1 == constant).map(|sum| sum.0);
    let relu6_of_three_more = |gate| plus(activated(gate, Relu6)?, 3.0);
    let normal_tail = |gate| program.scaled(program.argument(gate, UnaryFn::Erfc)?, -FRAC_1_SQRT_2);
    let one_plus_erf = |gate| program.scaled(program.argument(plus(gate, 1.0)?, UnaryFn::Erf)?, FRAC_1_SQRT_2);
    let one_plus_tanh = |gate| {
        let cubic = program.scaled(activated(plus(gate, 1.0)?, Tanh)?, 0.797_884_6)?;
        program.either_way(cubic, BinaryFn::Add, |x, cube| {
            let cube = program.product(cube);
            (is_about(cube.scale, 0.044715) && cube.factors[..] == [x; 3]).then_some(x)
        })
    };
    let with_gate = |x: Value, gate: Value| {
        let forms = [
            ("Silu", Silu, 1.0, activated(gate, Sigmoid)),
            ("Gelu", Gelu, 0.5, normal_tail(gate).or_else(|| one_plus_erf(gate))),
            ("GeluTanh", GeluTanh, 0.5, one_plus_tanh(gate)),
            ("HardSwish", HardSwish, SIXTH, relu6_of_three_more(gate)),
            ("HardSwish", HardSwish, 1.0, activated(gate, HardSigmoid { slope: SIXTH })),
        ];
        let form = forms.into_iter().find(|form| is_about(scale, form.2) && form.3 == Some(x))?;
        (program.uses(gate) == 1).then_some((form.0, form.1, x))
    };
    match factors[..] {
        [gate] if is_about(scale, SIXTH) => {
            Some(("HardSigmoid", HardSigmoid { slope: SIXTH }, relu6_of_three_more(gate)?))
        }
        [a, b] => with_gate(a, b).or_else(|| with_gate(b, a)),
        _ => None,
    }
}

/// `(x, min, max)`, if the value is `x` held between two constants.
fn bounds(program: &Program, value: Value) -> Option<(Value, f32, f32)> {
    let found = if let Some((Unary(UnaryFn::Activation(activation)), &[x])) = program.produced_by(value) {
        match *activation {
            Relu => (x, 0.0, f32::INFINITY),
            Relu6 => (x, 0.0, 6.0),
            Clip { min, max } => (x, min, max),
            _ => return None,
        }
    } else if let Some((ClipByValue, &[x, min, max])) = program.produced_by(value) {
        (x, program.scalar(min)?, program.scalar(max)?)
    } else if let Some((x, min)) = program.with_scalar(value, BinaryFn::Maximum) {
        (x, min, f32::INFINITY)
    } else {
        let (x, max) = program.with_scalar(value, BinaryFn::Minimum)?;
        (x, f32::NEG_INFINITY, max)
    };
    (found.1 <= found.2).then_some(found)
}

fn clip(program: &Program, value: Value) -> Option<Found> {
    let (mut x, mut min, mut max) = bounds(program, value)?;
    match bounds(program, x).filter(|_| program.uses(x) == 1) {
        Some((inner, low, high)) => (x, min, max) = (inner, low.clamp(min, max), high.clamp(min, max)),
        None if program.produced_by::<Unary>(value).is_some() => return None,
        None => {}
    }
    let line = || {
        let (sloped, _) = program.with_scalar(x, BinaryFn::Add).filter(|sum| sum.1 == 0.5 && program.uses(x) == 1)?;
        let Product { scale, factors } = program.product(sloped);
        let slope = if is_about(scale, SIXTH) { SIXTH } else { scale };
        (factors.len() == 1).then(|| ("HardSigmoid", HardSigmoid { slope }, factors[0]))
    };
    Some(match (min, max) {
        (0.0, f32::INFINITY) => ("Relu", Relu, x),
        (0.0, 6.0) => ("Relu6", Relu6, x),
        (0.0, 1.0) => line().unwrap_or(("Clip", Clip { min, max }, x)),
        _ => ("Clip", Clip { min, max }, x),
    })
}

/// `max(x, slope * x)`.
fn leaky_relu(program: &Program, value: Value) -> Option<Found> {
    program.either_way(value, BinaryFn::Maximum, |x, sloped| {
        let (same, slope) = program.with_scalar(sloped, BinaryFn::Mul)?;
        (same == x && slope > 0.0 && slope < 1.0).then_some(("LeakyRelu", LeakyRelu(slope), x))
    })
}

/// `x`, for `x * 1`, `x / 1` and `x` to the power 1.
fn without_identity(program: &Program, value: Value) -> Option<Value> {
    let by_one = |function| program.arguments(value, function).filter(|&[_, y]| program.scalar(y) == Some(1.0));
    let times_one = program.with_scalar(value, BinaryFn::Mul).filter(|product| product.1 == 1.0);
    times_one.map(|product| product.0).or_else(|| by_one(BinaryFn::Div).or(by_one(BinaryFn::Pow)).map(|[x, _]| x))
}

/// A power of up to 4 either way, in halves, as a few multiplications and a root.
fn small_power(program: &mut Program, value: Value) -> Option<Value> {
    let [x, exponent] = program.arguments(value, BinaryFn::Pow)?;
    let exponent = program.scalar(exponent).filter(|y| (0.5..=4.0).contains(&y.abs()) && (2.0 * y).fract() == 0.0)?;
    let mut unary = |function, x| program.add_unary("Pow", function, x);
    let (base, count) = match (exponent.fract() == 0.0, exponent > 0.0) {
        (true, true) => (x, exponent),
        (true, false) => (unary(UnaryFn::Reciprocal, x), -exponent),
        (false, true) => (unary(UnaryFn::Sqrt, x), 2.0 * exponent),
        (false, false) => (unary(UnaryFn::Rsqrt, x), -2.0 * exponent),
    };
    // Squaring a root would double its rounding error, which is harmless only for a low power.
    (count <= 4.0).then(|| integer_power(program, base, count as u32))
}

fn integer_power(program: &mut Program, base: Value, count: u32) -> Value {
    if count == 1 {
        return base;
    }
    let half = integer_power(program, base, count / 2);
    let square = program.add_unary("Pow", UnaryFn::Square, half);
    if count % 2 == 1 { program.add_binary("Pow", BinaryFn::Mul, square, base) } else { square }
}
