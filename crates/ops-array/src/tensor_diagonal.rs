//! The diagonal of a tensor of shape `S + S`: the elements whose two halves of coordinates are equal.

use tenrill_graph::prelude::*;

use crate::strided::{Axis, Layout, copy, filled, read};

pub const OPS: &[OpType] = &[
    op!("Diag", "(diagonal: T) -> (output: T) where T: {floats, complex, indices}", |_| Diag)
        .gradient(|b| gradients![b => call!("DiagPart", b.grad())]),
    op!("DiagPart", "(input: T) -> (diagonal: T) where T: {floats, complex, indices}", |_| DiagPart)
        .gradient(|b| gradients![b => call!("Diag", b.grad())]),
];

fn diagonal(len: usize) -> Layout {
    Layout { offset: 0, axes: smallvec![Axis { len, stride: len as isize + 1 }] }
}

fn doubled(dims: &[Dim]) -> Result<Dims> {
    ensure!(!dims.is_empty(), "the diagonal must not be a scalar");
    Ok(dims.iter().chain(dims).copied().collect())
}

fn halved(dims: &[Dim]) -> Result<Dims> {
    let (first, second) = dims.split_at(dims.len() / 2);
    let half = first.iter().zip(second).map(|(a, &b)| a.merge(b)).collect::<Option<Dims>>();
    half.filter(|half| half.len() == second.len()).ok_or_else(|| error!("shape {dims:?} is not two equal halves"))
}

struct Diag;

impl Op for Diag {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].dims().into_iter().map(|dims| doubled(dims).map(Fact::new)).collect()
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, len) = (&inputs[0], inputs[0].len());
        let mut output =
            filled(input.dtype(), &Dim::concrete(&doubled(Dim::slice(input.shape()))?)?, None, host.pool())?;
        copy(input, &Layout::of(&[len]), &mut output, &diagonal(len), host.pool())?;
        Ok(outputs![output])
    }
}

struct DiagPart;

impl Op for DiagPart {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].dims().into_iter().map(|dims| halved(dims).map(Fact::new)).collect()
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let shape = Dim::concrete(&halved(Dim::slice(inputs[0].shape()))?)?;
        Ok(outputs![read(&inputs[0], &diagonal(element_count(&shape)?), &shape, host.pool())?])
    }
}
