//! Making complex numbers, and taking them apart.

use num_complex::Complex;
use num_traits::Float;
use tenrill_graph::prelude::*;
use tenrill_kernels::math;

use crate::loops::{COSTLY, Map, Zip, broadcast_fact, broadcast_shape, no_kernel};

macro_rules! part {
    ($name:literal, $arguments:literal, $part:ident) => {
        op!($name, concat!($arguments, " where T: {complex} = complex64; Tout: {float32, float64} = float32"), |node| {
            check_precision(node.get("Tout")?, node.get("T")?)?;
            ComplexPart::$part
        })
    };
}

pub const OPS: &[OpType] = &[
    op!(
        "Complex",
        "(real: T, imag: T) -> (out: Tout) where T: {float32, float64} = float32; Tout: {complex} = complex64",
        |node| {
            check_precision(node.get("T")?, node.get("Tout")?)?;
            FromParts
        }
    )
    .gradient(|b| {
        b.each(|index| b.unbroadcast(index, call!(["Real", "Imag"][index], b.grad()).attr("Tout", b.input(0).dtype())))
    }),
    part!("Real", "(input: T) -> (output: Tout)", Real).gradient(|b| gradients![b => real_gradient(b)]),
    part!("Imag", "(input: T) -> (output: Tout)", Imag).gradient(|b| gradients![b => imaginary_gradient(b)]),
    part!("Angle", "(input: T) -> (output: Tout)", Angle)
        .gradient(|b| gradients![b => imaginary_gradient(b)? / b.input(0).conj()]),
    part!("ComplexAbs", "(x: T) -> (y: Tout)", Magnitude).gradient(
        |b| gradients![b => real_gradient(b)? * call!("DivNoNan", b.input(0), b.output(0).cast(b.input(0).dtype()))],
    ),
    op!("Conj", "(input: T) -> (output: T) where T: {complex, variant} = complex64", |_| Conjugate)
        .gradient(|b| gradients![b => call!("Conj", b.grad())]),
];

fn real_gradient(b: &Backward) -> Result<Array> {
    b.grad()?.cast(b.input(0).dtype())
}

/// The gradient of the output, times `i`.
fn imaginary_gradient(b: &Backward) -> Result<Array> {
    call!("Complex", 0, b.grad()).attr("Tout", b.input(0).dtype()).output()
}

fn check_precision(part: DType, whole: DType) -> Result<()> {
    ensure!(2 * part.size() == whole.size(), NotFound, "the parts of {whole} are not {part}");
    Ok(())
}

struct FromParts;

impl Op for FromParts {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![broadcast_fact(inputs)?])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let shape = broadcast_shape(inputs)?;
        let zip = Zip::new(inputs, &shape, host.pool());
        Ok(outputs![for_dtype!(inputs[0].dtype(), T in [f32, f64] => zip.each(Complex::<T>::new))?])
    }
}

/// A real number from a complex one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ComplexPart {
    Real,
    Imag,
    Angle,
    Magnitude,
}

impl ComplexPart {
    fn of<F: Element + Float>(self, map: Map) -> Result<Tensor>
    where
        Complex<F>: Element,
    {
        match self {
            Self::Real => map.each(|z: Complex<F>| z.re),
            Self::Imag => map.each(|z: Complex<F>| z.im),
            Self::Angle => Map { cost: COSTLY, ..map }.each(Complex::<F>::arg),
            Self::Magnitude => Map { cost: COSTLY, ..map }.each(Complex::<F>::norm),
        }
    }
}

impl Op for ComplexPart {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let map = Map::new(&inputs[0], host.pool());
        Ok(outputs![match (inputs[0].dtype(), self) {
            (DType::Complex64, Self::Magnitude) => {
                map.slices(&|numbers: &[Complex32], out| math::magnitudes(bytemuck::cast_slice(numbers), out))
            }
            (DType::Complex64, Self::Angle) => {
                map.slices(&|numbers: &[Complex32], out| math::angles(bytemuck::cast_slice(numbers), out))
            }
            (DType::Complex64, _) => self.of::<f32>(map),
            _ => self.of::<f64>(map),
        }?])
    }
}

#[derive(Debug)]
struct Conjugate;

impl Op for Conjugate {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let map = Map::new(&inputs[0], host.pool());
        Ok(outputs![match inputs[0].dtype() {
            DType::Complex64 => map.each(|z: Complex32| z.conj()),
            DType::Complex128 => map.each(|z: Complex64| z.conj()),
            dtype => no_kernel(self, dtype),
        }?])
    }
}
