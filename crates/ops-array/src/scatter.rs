//! Ops that write slices by index. Updates of one slice apply in their order.

use tenrill_graph::prelude::*;

use crate::combine::{Combine, Destinations};
use crate::edit::{Edit, Edited};
use crate::indices::{BadIndices, Tuples, picked_shape};
use crate::strided::filled;
use crate::ungather::widened;
use crate::{broadcast_to, operands};

const TENSOR_SCATTER: &str = "(tensor: T, indices: Tindices, updates: T) -> (output: T) \
    where T: type; Tindices: {indices}; bad_indices_policy: string = ''";

pub const OPS: &[OpType] = &[
    op!(
        "ScatterNd",
        "(indices: Tindices, updates: T, shape: Tindices) -> (output: T) \
         where T: type; Tindices: {indices, int16}; bad_indices_policy: string = ''",
        |node| ScatterNd(ScatterSlices::new(node, Combine::Add)?)
    )
    .gradient(|b| gradients![b => (), b.call("GatherNd").input(b.grad()).input(b.input(0))]),
    op!(
        "TensorScatterUpdate",
        "(tensor: T, indices: Tindices, updates: T) -> (output: T) \
         where T: type; Tindices: {indices, int16, uint16}; bad_indices_policy: string = ''",
        |node| Edited::new(ScatterSlices::new(node, Combine::Replace)?)
    )
    .gradient(|b| {
        gradients![b =>
            b.call("TensorScatterUpdate").input(b.grad()).input(b.input(1)).input(b.input(2).zeros_like()),
            (),
            at_indices(b, &b.grad()?),
        ]
    }),
    op!("TensorScatterAdd", TENSOR_SCATTER, |node| Edited::new(ScatterSlices::new(node, Combine::Add)?))
        .gradient(|b| gradients![b => b.passed(0), (), at_indices(b, &b.grad()?)]),
    op!("TensorScatterSub", TENSOR_SCATTER, |node| Edited::new(ScatterSlices::new(node, Combine::Sub)?))
        .gradient(|b| gradients![b => b.passed(0), (), -at_indices(b, &b.grad()?)?]),
    op!("TensorScatterMin", TENSOR_SCATTER, |node| Edited::new(ScatterSlices::new(node, Combine::Min)?))
        .gradient(extreme_gradients),
    op!("TensorScatterMax", TENSOR_SCATTER, |node| Edited::new(ScatterSlices::new(node, Combine::Max)?))
        .gradient(extreme_gradients),
    op!(
        "ScatterNdNonAliasingAdd",
        "(input: T, indices: Tindices, updates: T) -> (output: T) \
         where T: {floats, integers, complex, quantized, bool}; Tindices: {indices}; bad_indices_policy: string = ''",
        |node| Edited::new(ScatterSlices::new(node, Combine::Add)?)
    )
    .gradient(|b| gradients![b => b.passed(0), (), at_indices(b, &b.grad()?)]),
];

/// The slices of an array like the first input that the second input names.
fn at_indices(b: &Backward, array: &Array) -> Result<Array> {
    b.call("GatherNd").input(array).input(widened(b.input(1))).output()
}

/// An element and the updates that tie with it for the maximum or minimum share its gradient equally.
fn extreme_gradients(b: &Backward) -> Result<Gradients> {
    let (output, dtype) = (b.output(0), b.output(0).dtype());
    let (kept, taken) = (b.input(0).eq(output)?.cast(dtype)?, b.input(2).eq(at_indices(b, output))?.cast(dtype)?);
    let share = (b.grad()? / b.call("TensorScatterAdd").input(&kept).input(b.input(1)).input(&taken))?;
    gradients![b => &share * kept, (), at_indices(b, &share) * taken]
}

fn scatter(combine: Combine, target: &mut Tensor, tuples: &Tuples, updates: &Tensor, pool: Pool) -> Result<()> {
    combine.rows(target, Some(Destinations { rows: tuples.rows.values()?, row_len: tuples.row_len }), updates, pool)
}

/// Takes tuples of leading coordinates, and a slice for each.
pub struct ScatterSlices {
    combine: Combine,
    policy: BadIndices,
}

impl ScatterSlices {
    pub fn new(node: &Setup, combine: Combine) -> Result<Self> {
        Ok(Self { combine, policy: BadIndices::of(node)? })
    }
}

impl Edit for ScatterSlices {
    fn apply(&self, target: &mut Tensor, operands: &[&Tensor], pool: Pool) -> Result<()> {
        let (shape, indices, updates) = (target.shape(), operands[0], operands[1]);
        let expected = picked_shape(Dim::slice(shape), Dim::slice(indices.shape()))?;
        ensure!(
            !shape.is_empty() && expected.admits(updates.shape()),
            "indices of shape {:?} into {shape:?} need updates of shape {expected:?}, not {:?}",
            indices.shape(),
            updates.shape()
        );
        ensure!(
            !shape.contains(&0) || indices.len() + updates.len() == 0,
            "cannot scatter into the empty shape {shape:?}"
        );
        let tuples = Tuples::new(indices, shape, self.policy)?;
        scatter(self.combine, target, &tuples, updates, pool)
    }
}

/// The rows of a tensor of this shape that `indices` name, if they all exist and `updates` is their shape.
pub fn checked_rows(shape: &[usize], indices: &Tensor, updates: &[usize]) -> Result<Tuples> {
    let expected = rows_shape(shape, indices)?;
    ensure!(*updates == *expected, "the updates of {shape:?} must have shape {expected:?}, not {updates:?}");
    Tuples::new(&indices.view(0, &[indices.len(), 1])?, shape, BadIndices::Fail)
}

fn rows_shape(shape: &[usize], indices: &Tensor) -> Result<Shape> {
    let row = shape.get(1..).ok_or_else(|| error!("a scalar has no rows to update"))?;
    Ok(indices.shape().iter().chain(row).copied().collect())
}

/// Takes indices along the first axis, and a row for each or one scalar for all.
pub struct ScatterRows(pub Combine);

impl Edit for ScatterRows {
    fn apply(&self, target: &mut Tensor, operands: &[&Tensor], pool: Pool) -> Result<()> {
        let (indices, mut updates) = (operands[0], operands[1].clone());
        if updates.rank() == 0 {
            updates = broadcast_to(&updates, &rows_shape(target.shape(), indices)?, pool)?;
        }
        let tuples = checked_rows(target.shape(), indices, updates.shape())?;
        scatter(self.0, target, &tuples, &updates, pool)
    }
}

/// Sums the updates into zeros.
struct ScatterNd(ScatterSlices);

impl Op for ScatterNd {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[2].as_shape()?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let shape = Dim::concrete(&operands::vector(&inputs[2], "shape")?)?;
        let mut output = filled(inputs[1].dtype(), &shape, None, host.pool())?;
        self.0.apply(&mut output, &[&inputs[0], &inputs[1]], host.pool())?;
        Ok(outputs![output])
    }
}
