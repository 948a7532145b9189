//! Ops that add a border.

use tenrill_graph::prelude::*;

use crate::operands::{self, below};
use crate::strided::{Layout, copy, fill_part, read};
use crate::ungather::moved;

pub const OPS: &[OpType] = &[
    op!("Pad", "(input: T, paddings: Tpaddings) -> (output: T) where T: type; Tpaddings: {indices} = int32", |_| {
        Pad::Constant
    })
    .gradient(|b| gradients![b => interior(b)]),
    op!(
        "PadV2",
        "(input: T, paddings: Tpaddings, constant_values: T) -> (output: T) \
         where T: type; Tpaddings: {indices} = int32",
        |_| Pad::Constant
    )
    .gradient(|b| gradients![b => interior(b), (), moved(b, 2, 0)]),
    op!(
        "MirrorPad",
        "(input: T, paddings: Tpaddings) -> (output: T) \
         where T: type; Tpaddings: {indices} = int32; mode: {'REFLECT', 'SYMMETRIC'}",
        |node| if node.get::<&str>("mode")? == "REFLECT" { Pad::Reflect } else { Pad::Symmetric }
    )
    .gradient(|b| gradients![b => b.call("MirrorPadGrad").input(b.grad()).input(b.input(1))]),
];

/// The gradient without its border.
fn interior(b: &Backward) -> Result<Array> {
    b.grad()?.slice(b.input(1).cast(DType::I32)?.gather(0, 1), b.input(0).dynamic_shape())
}

/// What is added before and after each axis.
pub type Paddings = SmallVec<[[usize; 2]; 5]>;

/// Surrounds a tensor with the scalar `value`, or else with zeros.
pub fn pad(input: &Tensor, paddings: &[[usize; 2]], value: Option<&Tensor>, pool: Pool) -> Result<Tensor> {
    ensure!(value.is_none_or(|value| value.rank() == 0), "the value to pad with must be a scalar, got {value:?}");
    let shape = Dim::concrete(&padded(Dim::slice(input.shape()), Dim::slice(paddings.as_flattened()))?)?;
    if *shape == *input.shape() {
        return Ok(input.clone());
    }
    let mut output = Tensor::allocate(input.dtype(), &shape)?;
    let mut inside = Layout::of(&shape);
    // Thin borders along the last axis are quicker to fill along with everything else.
    let fill_all = paddings.last().is_some_and(|&last| last != [0, 0]) && output.len() <= 4096;
    if fill_all {
        fill_part(&mut output, &inside, value, pool)?;
    }
    for (axis, (&[before, after], &len)) in paddings.iter().zip(input.shape()).enumerate() {
        for (begin, width) in [(0, before), (before + len, after)] {
            if width > 0 && !fill_all {
                fill_part(&mut output, &inside.narrowed(axis, begin, width), value, pool)?;
            }
        }
        inside.slice(axis, before, len, 1);
    }
    copy(input, &Layout::of(input.shape()), &mut output, &inside, pool)?;
    Ok(output)
}

pub(crate) fn ensure_mirrors(axis: usize, len: usize, [before, after]: [usize; 2], skip: usize) -> Result<()> {
    let most = len.saturating_sub(skip);
    ensure!(before.max(after) <= most, "axis {axis} of size {len} can mirror {most}, not {before} and {after}");
    Ok(())
}

/// `skip` is 1 where the edge is not repeated.
fn mirror(input: &Tensor, paddings: &[[usize; 2]], skip: usize, pool: Pool) -> Result<Tensor> {
    let shape = Dim::concrete(&padded(Dim::slice(input.shape()), Dim::slice(paddings.as_flattened()))?)?;
    let mut inside = Layout::of(&shape);
    for (axis, (&[before, after], &len)) in paddings.iter().zip(input.shape()).enumerate() {
        ensure_mirrors(axis, len, [before, after], skip)?;
        inside.slice(axis, before, len, 1);
    }
    let mut output = Tensor::allocate(input.dtype(), &shape)?;
    copy(input, &Layout::of(input.shape()), &mut output, &inside, pool)?;
    // From the last axis outwards, each border mirrors what is there already, and so takes in the corners.
    for (axis, (&[before, after], &len)) in paddings.iter().zip(input.shape()).enumerate().rev() {
        inside.offset = inside.offset.wrapping_sub(before * inside.axes[axis].stride as usize);
        inside.axes[axis].len = shape[axis];
        for (begin, width, first) in
            [(0, before, 2 * before + skip), (before + len, after, (before + len).saturating_sub(skip))]
        {
            if width > 0 {
                let mut from = inside.clone();
                from.slice(axis, first - 1, width, -1);
                let sizes: Shape = from.axes.iter().map(|axis| axis.len).collect();
                // A view of the output would force a copy of all of it on the next write.
                let border = read(&output, &from, &sizes, pool)?.into_exclusive()?;
                copy(&border, &from.packed(), &mut output, &inside.narrowed(axis, begin, width), pool)?;
            }
        }
    }
    Ok(output)
}

/// `paddings` has two values for each axis.
pub(crate) fn padded(input: &[Dim], paddings: &[Dim]) -> Result<Dims> {
    ensure!(paddings.len() == 2 * input.len(), "paddings {paddings:?} need two values for each axis of {input:?}");
    ensure!(!paddings.iter().any(|&width| below(width, 0)), "paddings {paddings:?} must not be negative");
    Ok(input.iter().zip(paddings.chunks_exact(2)).map(|(&dim, widths)| dim + widths[0] + widths[1]).collect())
}

/// The rows of a matrix of two columns, none of them negative.
pub(crate) fn paddings_of(tensor: &Tensor) -> Result<Paddings> {
    ensure!(matches!(tensor.shape(), [_, 2]), "paddings must have shape [n, 2], not {:?}", tensor.shape());
    let widths = tensor.integers()?;
    ensure!(widths.iter().all(|&width| width >= 0), "paddings {widths:?} must not be negative");
    Ok(widths.chunks_exact(2).map(|pair| [pair[0] as usize, pair[1] as usize]).collect())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pad {
    /// With the third input, or else with zeros.
    Constant,
    Reflect,
    Symmetric,
}

impl Pad {
    /// The paddings, if they are known and valid.
    pub fn paddings(inputs: &[&Fact]) -> Option<Paddings> {
        let widths = Dim::concrete(&operands::known(inputs[1], 2)?).ok()?;
        let valid = inputs[1].dim(1).size() == Some(2) && inputs[0].rank().is_none_or(|rank| 2 * rank == widths.len());
        valid.then(|| widths.chunks_exact(2).map(|pair| [pair[0], pair[1]]).collect())
    }

    /// The paddings, if they are known and the border is zeros.
    pub fn zero_paddings(&self, inputs: &[&Fact]) -> Option<Paddings> {
        let is_zero =
            |value: &Tensor| value.rank() == 0 && value.bytes().is_ok_and(|b| b.iter().all(|&byte| byte == 0));
        let zeros = *self == Self::Constant && inputs.get(2).is_none_or(|value| value.constant().is_some_and(is_zero));
        Self::paddings(inputs).filter(|_| zeros)
    }
}

impl Op for Pad {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(paddings) = operands::known(inputs[1], 2) else { return Ok(facts![operands::same_rank(inputs[0])]) };
        Ok(facts![match inputs[0].dims() {
            Some(dims) => Fact::new(padded(dims, &paddings)?),
            None => Fact::of_rank(paddings.len() / 2),
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, paddings) = (&inputs[0], paddings_of(&inputs[1])?);
        Ok(outputs![match self {
            Self::Constant => pad(input, &paddings, inputs.iter().nth(2), host.pool())?,
            Self::Reflect => mirror(input, &paddings, 1, host.pool())?,
            Self::Symmetric => mirror(input, &paddings, 0, host.pool())?,
        }])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        inputs[0].rank().is_some()
            && inputs.get(2).is_none_or(|value| value.rank() == Some(0))
            && Self::paddings(inputs).is_some_and(|paddings| paddings.iter().all(|&pair| pair == [0, 0]))
    }
}
