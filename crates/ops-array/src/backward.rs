//! Ops that only gradients use: they undo a broadcast, a concatenation, a slice or a mirrored border.

use tenrill_graph::prelude::*;

use crate::operands::{self, around, below};
use crate::pad::{ensure_mirrors, paddings_of};
use crate::slice::{Masks, Slice};
use crate::strided::{copy, filled};

pub const OPS: &[OpType] = &[
    op!("BroadcastGradientArgs", "(s0: T, s1: T) -> (r0: T, r1: T) where T: {indices} = int32", |_| BroadcastAxes)
        .no_gradient(),
    op!(
        "ConcatOffset",
        "(concat_dim: int32, shape: N * shape_type) -> (offset: N * shape_type) \
         where N: int >= 2; shape_type: {indices} = int32",
        |_| ConcatOffset
    )
    .no_gradient(),
    op!(
        "StridedSliceGrad",
        "(shape: Index, begin: Index, end: Index, strides: Index, dy: T) -> (output: T) \
         where T: type; Index: {indices}; begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0; \
         new_axis_mask: int = 0; shrink_axis_mask: int = 0",
        |node| Unslice(Slice::Strided(Masks::of(node)?))
    )
    .gradient(|b| {
        let slice = b.call("StridedSlice").input(b.grad());
        gradients![b => (), (), (), (), slice.input(b.input(1)).input(b.input(2)).input(b.input(3))]
    }),
    op!(
        "MirrorPadGrad",
        "(input: T, paddings: Tpaddings) -> (output: T) \
         where T: type; Tpaddings: {indices} = int32; mode: {'REFLECT', 'SYMMETRIC'}",
        |node| Unmirror { skip: (node.get::<&str>("mode")? == "REFLECT").into() }
    )
    .gradient(|b| gradients![b => b.call("MirrorPad").input(b.grad()).input(b.input(1))]),
];

fn vector_fact(elements: Dims) -> Fact {
    Fact::of_elements([elements.len().into()], elements)
}

fn vector_tensor(dtype: DType, elements: &[Dim]) -> Result<Tensor> {
    let values: Integers = elements.iter().filter_map(|element| element.value()).collect();
    Tensor::from_integers(dtype, &[elements.len()], &values)
}

/// For each of two shapes, the axes of their broadcast on which it has size 1 or is missing. Equal shapes have none.
pub struct BroadcastAxes;

impl BroadcastAxes {
    /// Gives `None` for a shape whose axes depend on a size that is not known.
    fn of(a: &[Dim], b: &[Dim]) -> Result<[Option<Dims>; 2]> {
        ensure!(!a.iter().chain(b).any(|&size| below(size, 0)), "{a:?} and {b:?} must be valid shapes");
        let rank = Dim::broadcast(a, b)?.len();
        if a.len() == b.len() && a.iter().zip(b).all(|(a, &b)| a.same(b)) {
            return Ok([Some(Dims::new()), Some(Dims::new())]);
        }
        let differ = a.len() != b.len() || a.iter().zip(b).any(|(a, &b)| a.merge(b).is_none());
        Ok([a, b].map(|shape| {
            let (sizes, missing) = (Dim::concrete(shape).ok()?, rank - shape.len());
            let axes: Dims =
                (0..rank).filter(|&axis| axis < missing || sizes[axis - missing] == 1).map(Dim::from).collect();
            (differ || axes.is_empty()).then_some(axes)
        }))
    }
}

impl Op for BroadcastAxes {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let axes = match (operands::known(inputs[0], 1), operands::known(inputs[1], 1)) {
            (Some(a), Some(b)) => Self::of(&a, &b)?,
            _ => [None, None],
        };
        Ok(axes.into_iter().map(|axes| axes.map_or(Fact::of_rank(1), vector_fact)).collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let axes = Self::of(&operands::vector(&inputs[0], "s0")?, &operands::vector(&inputs[1], "s1")?)?;
        axes.iter().flatten().map(|axes| vector_tensor(inputs[0].dtype(), axes)).collect()
    }
}

/// Where each of several shapes begins in their concatenation.
struct ConcatOffset;

impl ConcatOffset {
    fn of(axis: i64, shapes: &[Dims]) -> Result<Vec<Dims>> {
        let first = &shapes[0];
        let (axis, mut next) = (resolve_axis(axis, first.len())?, smallvec![Dim::ZERO; first.len()]);
        let place = |shape: &Dims| {
            let agrees = |index: usize| index == axis || shape[index].merge(first[index]).is_some();
            ensure!(
                shape.len() == first.len() && (0..first.len()).all(agrees),
                "shapes {first:?} and {shape:?} cannot be joined along axis {axis}"
            );
            let offset = Dims::clone(&next);
            next[axis] = next[axis] + shape[axis];
            Ok(offset)
        };
        shapes.iter().map(place).collect()
    }
}

impl Op for ConcatOffset {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let shapes: Option<Vec<Dims>> = inputs[1..].iter().map(|shape| operands::known(shape, 1)).collect();
        Ok(match inputs[0].integer().zip(shapes) {
            Some((axis, shapes)) => Self::of(axis, &shapes)?.into_iter().map(vector_fact).collect(),
            None => inputs[1..].iter().map(|shape| shape.like()).collect(),
        })
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let shapes = inputs.iter().skip(1).map(|shape| operands::vector(shape, "each shape"));
        let offsets = Self::of(operands::scalar(&inputs[0], "concat_dim")?, &shapes.collect::<Result<Vec<_>>>()?)?;
        offsets.iter().map(|offset| vector_tensor(inputs[1].dtype(), offset)).collect()
    }
}

/// Takes a shape, the bounds of a slice of it, and that slice's elements. The other elements are zeros.
struct Unslice(Slice);

impl Op for Unslice {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].as_shape()?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (shape, part) = (Dim::concrete(&operands::vector(&inputs[0], "shape")?)?, &inputs[4]);
        let len = element_count(&shape)?;
        let place = self.0.resolve(&shape, &[&inputs[1], &inputs[2], &inputs[3]])?.plan(&shape)?;
        ensure!(*place.shape == *part.shape(), "the slice has shape {:?}, but dy has {:?}", place.shape, part.shape());
        if part.len() == len && place.from.is_contiguous() {
            return Ok(outputs![part.view(0, &shape)?]);
        }
        let mut output = filled(part.dtype(), &shape, None, host.pool())?;
        copy(part, &place.from.packed(), &mut output, &place.from, host.pool())?;
        Ok(outputs![output])
    }
}

/// Adds each element of a mirrored border to the one that it mirrors.
struct Unmirror {
    /// 1 where the edge is not repeated.
    skip: usize,
}

impl Unmirror {
    fn shape(padded: &[Dim], paddings: &[Dim]) -> Result<Dims> {
        ensure!(
            paddings.len() == 2 * padded.len(),
            "paddings {paddings:?} need two values for each axis of {padded:?}"
        );
        let shape: Dims =
            padded.iter().zip(paddings.chunks_exact(2)).map(|(&dim, pair)| dim - pair[0] - pair[1]).collect();
        ensure!(
            !shape.iter().chain(paddings).any(|&dim| below(dim, 0)),
            "{padded:?} cannot have paddings {paddings:?}"
        );
        Ok(shape)
    }

    fn along<T: Element + Copy>(
        &self,
        input: &Tensor,
        axis: usize,
        [before, after]: [usize; 2],
        add: fn(T, T) -> T,
    ) -> Result<Tensor> {
        let ([_, padded, inner], mut shape) = (around(input.shape(), axis), Shape::from_slice(input.shape()));
        let len = padded - before - after;
        shape[axis] = len;
        let mut output = Tensor::allocate(T::DTYPE, &shape)?;
        let blocks = output.values_mut::<T>()?.chunks_mut((len * inner).max(1));
        for (out, block) in blocks.zip(input.values::<T>()?.chunks((padded * inner).max(1))) {
            out.copy_from_slice(&block[before * inner..][..len * inner]);
            let leading = (0..before).map(|step| (before - 1 - step, step + self.skip));
            for (from, to) in leading.chain((0..after).map(|step| (before + len + step, len - 1 - self.skip - step))) {
                let sums = out[to * inner..][..inner].iter_mut();
                sums.zip(&block[from * inner..]).for_each(|(sum, &term)| *sum = add(*sum, term));
            }
        }
        Ok(output)
    }
}

impl Op for Unmirror {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![match inputs[0].dims().zip(operands::known(inputs[1], 2)) {
            Some((dims, paddings)) => Fact::new(Self::shape(dims, &paddings)?),
            None => operands::same_rank(inputs[0]),
        }])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (paddings, mut sums) = (paddings_of(&inputs[1])?, inputs[0].clone());
        let shape = Dim::concrete(&Self::shape(Dim::slice(sums.shape()), Dim::slice(paddings.as_flattened()))?)?;
        for (axis, &pair) in paddings.iter().enumerate().filter(|(_, pair)| **pair != [0, 0]) {
            ensure_mirrors(axis, shape[axis], pair, self.skip)?;
            sums = match sums.dtype() {
                dtype if dtype.is_integer() => {
                    for_dtype!(dtype, T in integers => self.along(&sums, axis, pair, T::wrapping_add))
                }
                dtype => for_dtype!(dtype, T in [f32, f64, f16, bf16, Complex32, Complex64] => {
                    self.along::<T>(&sums, axis, pair, |sum, term| sum + term)
                }),
            }?;
        }
        Ok(outputs![sums])
    }
}
