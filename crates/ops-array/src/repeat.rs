//! Ops that repeat a tensor.

use tenrill_graph::prelude::*;

use crate::operands::{self, below};
use crate::strided::{Axis, Layout, Rearranges, StridedRead, read_fact, run_by_plan};

pub const OPS: &[OpType] = &[
    op!("BroadcastTo", "(input: T, shape: Tidx) -> (output: T) where T: type; Tidx: {indices} = int32", |_| {
        BroadcastTo
    })
    .gradient(|b| gradients![b => b.grad()?.sum_like(b.input(0))]),
    op!(
        "Tile",
        "(input: T, multiples: Tmultiples) -> (output: T) where T: type; Tmultiples: {indices} = int32",
        |_| Tile
    )
    .gradient(|b| {
        let x = b.input(0);
        // Each axis becomes two: which copy, and where in it.
        let pairs = Array::stack([b.input(1).cast(DType::I32), x.dynamic_shape()], 1)?.reshape([-1]);
        gradients![b => b.grad()?.reshape(pairs)?.sum(x.axes()? * 2)]
    }),
];

/// Repeats a tensor along its axes of size 1, and along new leading ones.
pub fn broadcast_to(input: &Tensor, shape: &[usize], pool: Pool) -> Result<Tensor> {
    StridedRead::new(broadcast_layout(input.shape(), shape)?).apply(input, pool)
}

fn broadcast_layout(input: &[usize], shape: &[usize]) -> Result<Layout> {
    let mismatch = || error!("cannot broadcast {input:?} to {shape:?}");
    let added = shape.len().checked_sub(input.len()).ok_or_else(mismatch)?;
    let mut layout = Layout::repeating(shape);
    for (axis, given) in layout.axes[added..].iter_mut().zip(Layout::of(input).axes).filter(|(_, given)| given.len != 1)
    {
        ensure!(axis.len == given.len, "{}", mismatch());
        axis.stride = given.stride;
    }
    Ok(layout)
}

pub struct BroadcastTo;

impl Rearranges for BroadcastTo {
    fn plan(&self, shape: &[usize], operands: &[&Tensor]) -> Result<StridedRead> {
        Ok(StridedRead::new(broadcast_layout(shape, &operands::shape(operands[0])?)?))
    }
}

impl Op for BroadcastTo {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(mut shape) = inputs[1].as_shape()?.0 else { return Ok(facts![]) };
        for (dim, &given) in shape.iter_mut().rev().zip(inputs[0].dims().unwrap_or_default().iter().rev()) {
            if given.size().is_some_and(|size| size != 1) {
                *dim = dim.merge(given).ok_or_else(|| error!("cannot broadcast size {given:?} to {dim:?}"))?;
            }
        }
        let sizes = Dim::concrete(&shape).ok();
        Ok(facts![read_fact(inputs[0], shape, |input| broadcast_layout(input, &sizes?).ok())])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        let (Some(input), Some(shape)) = (inputs[0].dims(), inputs[1].elements()) else { return false };
        let Some((added, kept)) = shape.len().checked_sub(input.len()).map(|at| shape.split_at(at)) else {
            return false;
        };
        added.iter().all(|&dim| dim == Dim::ONE) && kept.iter().zip(input).all(|(a, &b)| a.same(b))
    }

    run_by_plan!();
}

pub struct Tile;

impl Tile {
    fn shape(input: &[Dim], multiples: &[Dim]) -> Result<Dims> {
        ensure!(multiples.len() == input.len(), "multiples {multiples:?} need one value for each axis of {input:?}");
        ensure!(!multiples.iter().any(|&multiple| below(multiple, 0)), "multiples {multiples:?} must not be negative");
        Ok(input.iter().zip(multiples).map(|(&dim, &multiple)| dim * multiple).collect())
    }

    fn layout(input: &[usize], multiples: &[usize]) -> Layout {
        let repeated = Layout::of(input).axes.into_iter().zip(multiples);
        let axes = repeated.flat_map(|(axis, &len)| [Axis { len, stride: 0 }, axis]);
        Layout { offset: 0, axes: axes.filter(|axis| axis.len != 1).collect() }
    }
}

impl Rearranges for Tile {
    fn plan(&self, input: &[usize], operands: &[&Tensor]) -> Result<StridedRead> {
        let multiples = operands::vector(operands[0], "multiples")?;
        let shape = Dim::concrete(&Self::shape(Dim::slice(input), &multiples)?)?;
        Ok(StridedRead { from: Self::layout(input, &Dim::concrete(&multiples)?), shape })
    }
}

impl Op for Tile {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![match (inputs[0].dims(), operands::known(inputs[1], 1)) {
            (Some(input), Some(multiples)) => read_fact(inputs[0], Self::shape(input, &multiples)?, |input| {
                Some(Self::layout(input, &Dim::concrete(&multiples).ok()?))
            }),
            (None, Some(multiples)) => Fact::of_rank(multiples.len()),
            (_, None) => operands::same_rank(inputs[0]),
        }])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        let once =
            |multiples: Dims| Some(multiples.len()) == inputs[0].rank() && multiples.iter().all(|&m| m == Dim::ONE);
        operands::known(inputs[1], 1).is_some_and(once)
    }

    run_by_plan!();
}
