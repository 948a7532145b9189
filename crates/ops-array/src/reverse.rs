//! Ops that reorder the positions along an axis.

use tenrill_graph::prelude::*;

use crate::strided::{Layout, Rearranges, StridedRead, copy, read_fact, run_by_plan};

pub const OPS: &[OpType] = &[
    op!("Reverse", "(tensor: T, dims: bool) -> (output: T) where T: {floats, integers, complex, bool, string}", |_| {
        Reverse
    })
    .gradient(|b| gradients![b => call!("Reverse", b.grad(), b.input(1))]),
    op!(
        "ReverseV2",
        "(tensor: T, axis: Tidx) -> (output: T) \
         where Tidx: {indices} = int32; T: {floats, integers, complex, bool, string}",
        |_| Reverse
    )
    .gradient(|b| gradients![b => call!("ReverseV2", b.grad(), b.input(1))]),
    op!(
        "ReverseSequence",
        "(input: T, seq_lengths: Tlen) -> (output: T) \
         where seq_dim: int; batch_dim: int = 0; T: type; Tlen: {indices} = int64",
        |node| ReverseSequence { sequence_axis: node.get("seq_dim")?, batch_axis: node.get("batch_dim")? }
    )
    .gradient(|b| gradients![b => b.call("ReverseSequence").input(b.grad()).input(b.input(1))]),
    op!(
        "Roll",
        "(input: T, shift: Tshift, axis: Taxis) -> (output: T) where T: type; Tshift: {indices}; Taxis: {indices}",
        |_| Roll
    )
    .gradient(|b| gradients![b => call!("Roll", b.grad(), -b.input(1), b.input(2))]),
];

/// Its second input lists the axes, or has a boolean for each.
pub struct Reverse;

impl Reverse {
    /// The axes that are reversed in a tensor of this rank.
    pub fn axes(rank: usize, operand: &Tensor) -> Result<Shape> {
        if operand.dtype() == DType::Bool {
            ensure!(operand.shape() == [rank], "expected a flag for each of {rank} axes, got {:?}", operand.shape());
            return Ok((0..rank)
                .zip(operand.values::<Bool>()?)
                .filter(|(_, flag)| flag.get())
                .map(|(axis, _)| axis)
                .collect());
        }
        ensure!(operand.rank() == 1, "the axes must be a vector, but have shape {:?}", operand.shape());
        let mut axes = Shape::new();
        for axis in operand.integers()? {
            let axis = resolve_axis(axis, rank)?;
            ensure!(!axes.contains(&axis), "axis {axis} is listed twice");
            axes.push(axis);
        }
        Ok(axes)
    }
}

impl Rearranges for Reverse {
    fn plan(&self, shape: &[usize], operands: &[&Tensor]) -> Result<StridedRead> {
        let mut from = Layout::of(shape);
        if !shape.is_empty() {
            for axis in Self::axes(shape.len(), operands[0])? {
                from.slice(axis, shape[axis].saturating_sub(1), shape[axis], -1);
            }
        }
        Ok(StridedRead::new(from))
    }
}

impl Op for Reverse {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(dims) = inputs[0].dims() else { return Ok(facts![]) };
        Ok(facts![read_fact(inputs[0], dims.into(), |shape| Some(
            self.plan(shape, &[inputs[1].constant()?]).ok()?.from
        ))])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        let (Some(dims), Some(operand)) = (inputs[0].dims(), inputs[1].constant()) else { return false };
        Self::axes(dims.len(), operand).is_ok_and(|axes| axes.iter().all(|&axis| dims[axis] == Dim::ONE))
    }

    run_by_plan!();
}

struct ReverseSequence {
    sequence_axis: usize,
    batch_axis: usize,
}

impl Op for ReverseSequence {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, shape, Self { sequence_axis, batch_axis }) = (&inputs[0], inputs[0].shape(), self);
        ensure!(
            sequence_axis != batch_axis && *sequence_axis.max(batch_axis) < shape.len(),
            "seq_dim {sequence_axis} and batch_dim {batch_axis} must be two axes of {shape:?}"
        );
        let (batch, steps) = (shape[*batch_axis], shape[*sequence_axis]);
        ensure!(inputs[1].shape() == [batch], "expected {batch} lengths, got shape {:?}", inputs[1].shape());
        let (mut output, whole) = (Tensor::allocate(input.dtype(), shape)?, Layout::of(shape));
        for (index, len) in inputs[1].integers()?.into_iter().enumerate() {
            ensure!((0..=steps as i64).contains(&len), "length {len}, at position {index}, is outside [0, {steps}]");
            let (sequence, len) = (whole.narrowed(*batch_axis, index, 1), len as usize);
            let rest = sequence.narrowed(*sequence_axis, len, steps - len);
            copy(input, &rest, &mut output, &rest, host.pool())?;
            let (to, mut from) = (sequence.narrowed(*sequence_axis, 0, len), sequence);
            from.slice(*sequence_axis, len.saturating_sub(1), len, -1);
            copy(input, &from, &mut output, &to, host.pool())?;
        }
        Ok(outputs![output])
    }
}

struct Roll;

/// Copies the blocks that shifts, each of an axis and a distance, cut a tensor into.
fn roll(
    input: &Tensor,
    output: &mut Tensor,
    [from, to]: [&Layout; 2],
    shifts: &[(usize, usize)],
    pool: Pool,
) -> Result<()> {
    let Some((&(axis, shift), others)) = shifts.split_first() else { return copy(input, from, output, to, pool) };
    let kept = input.shape()[axis] - shift;
    roll(input, output, [&from.narrowed(axis, 0, kept), &to.narrowed(axis, shift, kept)], others, pool)?;
    roll(input, output, [&from.narrowed(axis, kept, shift), &to.narrowed(axis, 0, shift)], others, pool)
}

impl Op for Roll {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, shifts, axes) = (&inputs[0], &inputs[1], &inputs[2]);
        ensure!(input.rank() > 0, "cannot roll a scalar");
        ensure!(
            shifts.rank() <= 1 && shifts.shape() == axes.shape(),
            "shift and axis must be scalars or vectors of one length, not {:?} and {:?}",
            shifts.shape(),
            axes.shape()
        );
        let mut totals: Shape = smallvec![0; input.rank()];
        for (shift, axis) in shifts.integers()?.into_iter().zip(axes.integers()?) {
            let axis = resolve_axis(axis, input.rank())?;
            let len = input.shape()[axis].max(1);
            totals[axis] = (totals[axis] + shift.rem_euclid(len as i64) as usize) % len;
        }
        let shifts: SmallVec<[_; 4]> = totals.into_iter().enumerate().filter(|&(_, shift)| shift > 0).collect();
        if shifts.is_empty() || input.is_empty() {
            return Ok(outputs![inputs.take(0)]);
        }
        let (mut output, whole) = (Tensor::allocate(input.dtype(), input.shape())?, Layout::of(input.shape()));
        roll(input, &mut output, [&whole, &whole], &shifts, host.pool())?;
        Ok(outputs![output])
    }
}
