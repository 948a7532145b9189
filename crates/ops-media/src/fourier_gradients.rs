//! The gradients of Fourier transforms over the last `axes` axes. A transform's adjoint is its inverse, scaled.

use tenrill_graph::prelude::*;

const FORWARD: [&str; 3] = ["FFT", "FFT2D", "FFT3D"];
const INVERSE: [&str; 3] = ["IFFT", "IFFT2D", "IFFT3D"];
const FROM_REAL: [&str; 3] = ["RFFT", "RFFT2D", "RFFT3D"];

pub fn forward(b: &Backward, axes: usize) -> Result<Gradients> {
    gradients![b => adjoint(&b.grad()?, axes)]
}

pub fn inverse(b: &Backward, axes: usize) -> Result<Gradients> {
    gradients![b => call!(FORWARD[axes - 1], b.grad()).output()? / points(b.output(0), axes)]
}

/// The bins that a real transform leaves out have no gradient.
pub fn from_real(b: &Backward, axes: usize) -> Result<Gradients> {
    let batch = b.input(0).dynamic_shape()?.slice([0], (b.input(0).dynamic_rank()? - axes)?.expand_dims(0));
    let spectrum = padded_to(&b.grad()?, Array::concat([&batch?, b.input(1)], 0)?)?;
    let signal = call!("Real", adjoint(&spectrum, axes)).attr("Tout", b.input(0).dtype()).output()?;
    gradients![b => padded_to(&signal, b.input(0).dynamic_shape()?)]
}

/// A bin counts twice, unless it is its own mirror image.
pub fn to_real(b: &Backward, axes: usize) -> Result<Gradients> {
    let (signal, dtype) = (b.output(0), b.input(0).dtype());
    let spectrum = b.call(FROM_REAL[axes - 1]).input(b.grad()).input(b.input(1)).output()?;
    let doubled_bins = (call!("Range", 0, spectrum.dynamic_dim(-1), 1).output()? * 2)?;
    let counts = doubled_bins.floor_mod(signal.dynamic_dim(-1))?.eq(0)?.select(1, 2)?.cast(signal.dtype())?;
    let weighted = (spectrum * (counts / points(signal, axes))?.cast(dtype))?;
    gradients![b => padded_to(&weighted, b.input(0).dynamic_shape()?)]
}

fn adjoint(spectrum: &Array, axes: usize) -> Result<Array> {
    call!(INVERSE[axes - 1], spectrum).output()? * points(spectrum, axes)
}

/// The size of one transform, in the array's dtype.
fn points(array: &Array, axes: usize) -> Result<Array> {
    let first = (array.dynamic_rank()? - axes)?.expand_dims(0);
    array.dynamic_shape()?.slice(first, [axes])?.prod(0)?.cast(array.dtype())
}

/// With zeros at the end of each axis.
fn padded_to(array: &Array, shape: Array) -> Result<Array> {
    array.pad(Array::stack([shape.zeros_like(), &shape - array.dynamic_shape()], 1))
}
