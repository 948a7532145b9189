//! Ops that write slices by index.

use tenrill_graph::prelude::*;

use crate::indices::{BadIndices, Tuples, picked_shape};
use crate::operands;
use crate::strided::filled;
use crate::ungather::widened;

pub const OPS: &[OpType] = &[
    op!(
        "ScatterNd",
        "(indices: Tindices, updates: T, shape: Tindices) -> (output: T) \
         where T: type; Tindices: {indices, int16}; bad_indices_policy: string = ''",
        |node| ScatterNd(BadIndices::of(node)?)
    )
    .gradient(|b| gradients![b => (), b.call("GatherNd").input(b.grad()).input(b.input(0))]),
    op!(
        "TensorScatterUpdate",
        "(tensor: T, indices: Tindices, updates: T) -> (output: T) \
         where T: type; Tindices: {indices, int16, uint16}; bad_indices_policy: string = ''",
        |node| TensorScatterUpdate(BadIndices::of(node)?)
    )
    .gradient(|b| {
        gradients![b =>
            b.call("TensorScatterUpdate").input(b.grad()).input(b.input(1)).input(b.input(2).zeros_like()),
            (),
            b.call("GatherNd").input(b.grad()).input(widened(b.input(1))),
        ]
    }),
];

/// The rows of a tensor of this shape that the updates go to.
fn destinations(shape: &[usize], indices: &Tensor, updates: &Tensor, policy: BadIndices) -> Result<Tuples> {
    let expected = picked_shape(Dim::slice(shape), Dim::slice(indices.shape()))?;
    ensure!(
        !shape.is_empty() && expected.admits(updates.shape()),
        "indices of shape {:?} into {shape:?} need updates of shape {expected:?}, not {:?}",
        indices.shape(),
        updates.shape()
    );
    ensure!(!shape.contains(&0) || indices.len() + updates.len() == 0, "cannot scatter into the empty shape {shape:?}");
    Tuples::new(indices, shape, policy)
}

/// Applies each update to its row, in order.
fn apply<C: Cell>(target: &mut Tensor, tuples: &Tuples, updates: &Tensor, update: impl Fn(&mut C, &C)) -> Result<()> {
    let (target, len) = (target.cells_mut::<C>()?, tuples.row_len.max(1));
    for (&row, values) in tuples.rows.values::<i64>()?.iter().zip(updates.cells::<C>()?.chunks_exact(len)) {
        if let Ok(row) = usize::try_from(row) {
            target[row * len..][..len].iter_mut().zip(values).for_each(|(slot, value)| update(slot, value));
        }
    }
    Ok(())
}

/// Sums the updates into zeros.
struct ScatterNd(BadIndices);

impl Op for ScatterNd {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[2].as_shape()?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (updates, dtype) = (&inputs[1], inputs[1].dtype());
        let mut output = filled(dtype, &Dim::concrete(&operands::vector(&inputs[2], "shape")?)?, None, host.pool())?;
        let tuples = destinations(output.shape(), &inputs[0], updates, self.0)?;
        match dtype {
            DType::Bool => apply::<u8>(&mut output, &tuples, updates, |any, &flag| *any |= flag),
            DType::String => {
                apply::<ByteString>(&mut output, &tuples, updates, |text, more| text.extend_from_slice(more))
            }
            _ if dtype.is_integer() => for_dtype!(dtype, T in integers => {
                apply::<T>(&mut output, &tuples, updates, |sum, &term| *sum = sum.wrapping_add(term))
            }),
            _ => for_dtype!(dtype, T in [f32, f64, f16, bf16, Complex32, Complex64] => {
                apply::<T>(&mut output, &tuples, updates, |sum, &term| *sum += term)
            }),
        }?;
        Ok(outputs![output])
    }
}

struct TensorScatterUpdate(BadIndices);

impl Op for TensorScatterUpdate {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let tuples = destinations(inputs[0].shape(), &inputs[1], &inputs[2], self.0)?;
        let mut output = inputs.take(0);
        for_cell!(output.dtype(), C => apply::<C>(&mut output, &tuples, &inputs[2], C::clone_from))?;
        Ok(outputs![output])
    }
}
