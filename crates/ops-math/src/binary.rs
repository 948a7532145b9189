//! Arithmetic on two tensors, with broadcasting.

use std::ops;

use num_complex::Complex;
use num_traits::{Float, Zero};
use tenrill_graph::Standalone;
use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::BinaryFn::{self, *};
use tenrill_kernels::elementwise::Function;

use crate::cast::{computing_dtype, if_int32, run_in};
use crate::chain::{chosen, partial};
use crate::loops::{COSTLY, Zip, apply_f32, broadcast_fact, broadcast_shape, no_kernel, scalar_result, scalars};

macro_rules! binary {
    ($name:literal, $function:ident, $clauses:literal) => {
        op!($name, concat!("(x: T, y: T) -> (z: T) where T: ", $clauses), |_| Binary($function))
    };
}

pub const OPS: &[OpType] = &[
    binary!("Add", Add, "{floats, signed, uint8, complex, string}")
        .gradient(|b| b.each(|index| b.unbroadcast(index, b.grad()))),
    binary!("AddV2", Add, "{floats, integers, complex}; commutative; aggregate")
        .gradient(|b| b.each(|index| b.unbroadcast(index, b.grad()))),
    binary!("Sub", Sub, "{floats, integers, complex}")
        .gradient(|b| gradients![b => b.unbroadcast(0, b.grad()), -b.unbroadcast(1, b.grad())?]),
    binary!("Mul", Mul, "{floats, integers, complex}; commutative")
        .gradient(|b| b.each(|index| partial(b, index, b.input(1 - index)))),
    binary!("Div", Div, "{floats, integers, complex}").gradient(|b| quotient_gradients(b, "Div")),
    binary!("RealDiv", Div, "{floats, integers, complex}").gradient(|b| quotient_gradients(b, "RealDiv")),
    binary!("DivNoNan", DivNoNan, "{floats, complex}").gradient(|b| quotient_gradients(b, "DivNoNan")),
    binary!("MulNoNan", MulNoNan, "{floats, complex}").gradient(|b| {
        gradients![b =>
            b.unbroadcast(0, call!("MulNoNan", b.grad(), b.input(1).conj())),
            b.unbroadcast(1, call!("MulNoNan", b.input(0).conj(), b.grad())),
        ]
    }),
    binary!("FloorDiv", FloorDiv, "{floats, integers, complex}").no_gradient(),
    binary!("TruncateDiv", TruncateDiv, "{floats, integers, complex}").no_gradient(),
    binary!("FloorMod", FloorMod, "{floats, integers}")
        .gradient(|b| gradients![b => b.unbroadcast(0, b.grad()), -partial(b, 1, b.input(0).floor_div(b.input(1)))?]),
    binary!("Mod", TruncateMod, "{floats, indices}"),
    binary!("TruncateMod", TruncateMod, "{floats, indices}"),
    binary!("Pow", Pow, "{floats, signed, complex}").gradient(power_gradients),
    binary!("Maximum", Maximum, "{floats, integers}").gradient(|b| chosen(b, &b.input(0).ge(b.input(1))?, 0)),
    binary!("Minimum", Minimum, "{floats, integers}").gradient(|b| chosen(b, &b.input(0).le(b.input(1))?, 0)),
    binary!("SquaredDifference", SquaredDifference, "{floats, indices, complex}; commutative").gradient(|b| {
        // The result is real, even in a complex dtype.
        let doubled = b.grad()? + b.grad()?.conj();
        let gradient = ((b.input(0) - b.input(1))? * doubled)?;
        gradients![b => b.unbroadcast(0, &gradient), -b.unbroadcast(1, &gradient)?]
    }),
    op!("Atan2", "(y: T, x: T) -> (z: T) where T: {floats}", |_| Binary(Atan2)).gradient(|b| {
        let (y, x) = (b.input(0), b.input(1));
        let scaled = (b.grad()? / (x.square()? + y.square()))?;
        gradients![b => b.unbroadcast(0, &scaled * x), -b.unbroadcast(1, &scaled * y)?]
    }),
];

fn quotient_gradients(b: &Backward, divide: &'static str) -> Result<Gradients> {
    gradients![b =>
        b.unbroadcast(0, call!(divide, b.grad(), b.input(1).conj())),
        -partial(b, 1, call!(divide, b.output(0), b.input(1)))?,
    ]
}

fn power_gradients(b: &Backward) -> Result<Gradients> {
    let (base, exponent) = (b.input(0), b.input(1));
    // The exponent gets nothing where the base has no logarithm.
    let logarithm = || if base.dtype().is_complex() { base.ne(0) } else { base.gt(0) }?.select(base, 1)?.log();
    gradients![b => partial(b, 0, exponent * base.pow(exponent - 1)), partial(b, 1, b.output(0) * logarithm())]
}

pub struct Binary(pub BinaryFn);

/// Applies `function` to two tensors of one dtype, in the buffer of one of them if nothing else refers to it.
pub fn binary(function: BinaryFn, x: Tensor, y: Tensor, pool: Pool) -> Result<Tensor> {
    ensure!(x.dtype() == y.dtype(), "cannot apply {function:?} to {} and {}", x.dtype(), y.dtype());
    Ok((&Binary(function) as &dyn Op).evaluate([x, y], &Standalone(pool))?.remove(0))
}

impl Binary {
    /// The result for two elements of shapes, which may be symbols.
    fn on_dims(&self, x: Dim, y: Dim) -> Dim {
        if_int32(match self.0 {
            Add => x + y,
            Sub => x - y,
            Mul => x * y,
            Div | FloorDiv | TruncateDiv if y == Dim::ONE => x,
            FloorDiv => x.combine(y, |x, y| (y > 0).then(|| x.div_euclid(y))),
            FloorMod => x.combine(y, |x, y| (y > 0).then(|| x.rem_euclid(y))),
            Maximum | Minimum if x.same(y) => x,
            // A symbol is a size, so it is not negative.
            Maximum if x.value().is_none() && y.value().is_some_and(|y| y <= 0) => x,
            Maximum if y.value().is_none() && x.value().is_some_and(|x| x <= 0) => y,
            Maximum => x.combine(y, |x, y| Some(x.max(y))),
            Minimum => x.combine(y, |x, y| Some(x.min(y))),
            _ => Dim::UNKNOWN,
        })
    }
}

impl Op for Binary {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let result = broadcast_fact(inputs)?;
        let is_int16 = |fact: &&Fact| fact.constant().is_some_and(|constant| constant.dtype() == DType::I16);
        let len = result.dims().and_then(|dims| Dim::product(dims).size()).filter(|_| !inputs.iter().any(is_int16));
        let operand = |fact: &Fact| {
            let len = len.filter(|len| (1..=tenrill_tensor::MAX_RANK).contains(len))?;
            fact.elements().filter(|elements| [1, len].contains(&elements.len()))
        };
        let (Some(len), x, y) = (len, operand(inputs[0]), operand(inputs[1])) else { return Ok(facts![result]) };
        if x.is_none() && y.is_none() {
            return Ok(facts![result]);
        }
        let at = |elements: &Option<Dims>, index: usize| {
            elements.as_ref().map_or(Dim::UNKNOWN, |all| all[index % all.len()])
        };
        let elements = (0..len).map(|index| self.on_dims(at(&x, index), at(&y, index))).collect();
        Ok(facts![Fact::of_elements(result.shape, elements)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        // Counters and rates are scalars, for which setting up a loop would cost far more than the arithmetic.
        macro_rules! on_scalars {
            ($($T:ty: $($function:ident $method:path),+;)*) => {$(
                if let Some([x, y]) = scalars::<$T>(inputs) {
                    match self.0 {
                        $($function => return scalar_result(inputs, $method(x, y)),)+
                        _ => {}
                    }
                }
            )*};
        }
        on_scalars! {
            f32: Add ops::Add::add, Sub ops::Sub::sub, Mul ops::Mul::mul, Div ops::Div::div;
            i32: Add i32::wrapping_add, Sub i32::wrapping_sub, Mul i32::wrapping_mul;
        }
        self.run_loop(inputs, host)
    }
}

impl Binary {
    #[inline(never)]
    fn run_loop(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (function, dtype, pool) = (self.0, inputs[0].dtype(), host.pool());
        let shape = broadcast_shape(inputs)?;
        if dtype == DType::F32 {
            return Ok(outputs![apply_f32(Function::Binary(function), inputs, &shape, pool)?]);
        }
        let zip = Zip::new(inputs, &shape, pool);
        Ok(outputs![match dtype {
            DType::I32 => int32s(function, zip),
            DType::I64 => int64s(function, zip),
            DType::U64 => uint64s(function, zip),
            DType::F64 => doubles(function, zip),
            DType::Complex64 => complexes::<f32>(function, zip),
            DType::Complex128 => complexes::<f64>(function, zip),
            DType::String if function == Add =>
                zip.each_ref(|x: &ByteString, y| ByteString::from_iter(x.iter().chain(y).copied())),
            _ if computing_dtype(dtype) != dtype => return run_in(computing_dtype(dtype), 2, self, inputs, pool),
            _ => no_kernel(function, dtype),
        }?])
    }
}

macro_rules! integer_arithmetic {
    ($($name:ident: $T:ty),*) => {$(
        fn $name(function: BinaryFn, zip: Zip) -> Result<Tensor> {
            let is_negative = |x: $T| i128::from(x) < 0;
            let seconds = if zip.shape.contains(&0) { &[] } else { zip.inputs[1].values::<$T>()? };
            match function {
                Div | FloorDiv | TruncateDiv | FloorMod | TruncateMod => ensure!(!seconds.contains(&0), "integer division by zero"),
                Pow => ensure!(!seconds.iter().any(|&y| is_negative(y)), "an integer cannot be raised to a negative power"),
                _ => {}
            }
            let rounds_up = |x: $T, y: $T| x.wrapping_rem(y) != 0 && is_negative(x) != is_negative(y);
            match function {
                Add => zip.each(<$T>::wrapping_add),
                Sub => zip.each(<$T>::wrapping_sub),
                Mul => zip.each(<$T>::wrapping_mul),
                Div | TruncateDiv => zip.each(<$T>::wrapping_div),
                TruncateMod => zip.each(<$T>::wrapping_rem),
                FloorDiv => zip.each(|x: $T, y| x.wrapping_div(y) - <$T>::from(rounds_up(x, y))),
                FloorMod => zip.each(|x: $T, y| x.wrapping_rem(y) + if rounds_up(x, y) { y } else { 0 }),
                // `wrapping_pow` takes 32 bits of exponent, so it is given the two halves in turn.
                Pow => zip.each(|x: $T, y| {
                    let (high, low) = ((y as u64 >> 32) as u32, y as u32);
                    x.wrapping_pow(1 << 16).wrapping_pow(1 << 16).wrapping_pow(high).wrapping_mul(x.wrapping_pow(low))
                }),
                Maximum => zip.each(<$T>::max),
                Minimum => zip.each(<$T>::min),
                SquaredDifference => zip.each(|x: $T, y| x.wrapping_sub(y).wrapping_pow(2)),
                DivNoNan | MulNoNan | Atan2 => no_kernel(function, <$T>::DTYPE),
            }
        }
    )*};
}

integer_arithmetic!(int32s: i32, int64s: i64, uint64s: u64);

/// The larger, or NaN if either is.
pub(crate) fn maximum<F: Float>(x: F, y: F) -> F {
    if x < y || y.is_nan() { y } else { x }
}

/// The smaller, or NaN if either is.
pub(crate) fn minimum<F: Float>(x: F, y: F) -> F {
    if x > y || y.is_nan() { y } else { x }
}

fn doubles(function: BinaryFn, zip: Zip) -> Result<Tensor> {
    let costly = Zip { cost: COSTLY, ..zip };
    match function {
        Add => zip.each(|x: f64, y| x + y),
        Sub => zip.each(|x: f64, y| x - y),
        Mul => zip.each(|x: f64, y| x * y),
        Div => zip.each(|x: f64, y| x / y),
        DivNoNan => zip.each(|x: f64, y| if y == 0.0 { 0.0 } else { x / y }),
        MulNoNan => zip.each(|x: f64, y| if y == 0.0 { 0.0 } else { x * y }),
        FloorDiv => costly.each(|x: f64, y| (x / y).floor()),
        TruncateDiv => costly.each(|x: f64, y| (x / y).trunc()),
        FloorMod => costly.each(|x: f64, y| match x % y {
            rest if rest != 0.0 && (rest < 0.0) != (y < 0.0) => rest + y,
            rest => rest,
        }),
        TruncateMod => costly.each(|x: f64, y| x % y),
        Pow => costly.each(f64::powf),
        Maximum => zip.each(maximum::<f64>),
        Minimum => zip.each(minimum::<f64>),
        SquaredDifference => zip.each(|x: f64, y| (x - y) * (x - y)),
        Atan2 => costly.each(f64::atan2),
    }
}

fn complexes<F: Float>(function: BinaryFn, zip: Zip) -> Result<Tensor>
where
    Complex<F>: Element,
{
    let costly = Zip { cost: COSTLY, ..zip };
    match function {
        Add => zip.each(|x: Complex<F>, y| x + y),
        Sub => zip.each(|x: Complex<F>, y| x - y),
        Mul => zip.each(|x: Complex<F>, y| x * y),
        Div => costly.each(divide::<F>),
        DivNoNan => costly.each(|x: Complex<F>, y| if y.is_zero() { y } else { divide(x, y) }),
        MulNoNan => zip.each(|x: Complex<F>, y| if y.is_zero() { y } else { x * y }),
        Pow => costly.each(|x: Complex<F>, y| if x.is_zero() && y.re > F::zero() { x } else { x.powc(y) }),
        SquaredDifference => zip.each(|x: Complex<F>, y| Complex::from((x - y).norm_sqr())),
        // Only `ClipByValue` asks for these, and it treats the parts separately.
        Maximum => zip.each(|x: Complex<F>, y| Complex::new(maximum(x.re, y.re), maximum(x.im, y.im))),
        Minimum => zip.each(|x: Complex<F>, y| Complex::new(minimum(x.re, y.re), minimum(x.im, y.im))),
        _ => no_kernel(function, Complex::<F>::DTYPE),
    }
}

/// The divisor is scaled first, so that the square of its magnitude neither overflows nor underflows.
pub(crate) fn divide<F: Float>(x: Complex<F>, y: Complex<F>) -> Complex<F> {
    let scale = y.re.abs().max(y.im.abs());
    if scale.is_zero() || scale.is_infinite() { x.unscale(scale) } else { x.unscale(scale) / y.unscale(scale) }
}
