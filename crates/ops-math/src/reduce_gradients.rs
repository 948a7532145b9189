//! The gradients of reductions.

use tenrill_graph::prelude::*;

use crate::Reduce;
use crate::cast::computing_dtype;

pub fn sum(b: &Backward) -> Result<Gradients> {
    gradients![b => aligned(b, b.grad()?)?.broadcast_to(b.input(0).dynamic_shape())]
}

pub fn mean(b: &Backward) -> Result<Gradients> {
    // A 16-bit float cannot hold every count.
    let (dtype, wide) = (b.input(0).dtype(), computing_dtype(b.input(0).dtype()));
    let share = (b.grad()?.cast(wide)? / count(b, wide, 1))?.cast(dtype)?;
    gradients![b => aligned(b, share)?.broadcast_to(b.input(0).dynamic_shape())]
}

/// Elements that tie for the maximum or minimum share its gradient equally.
pub fn extreme(b: &Backward) -> Result<Gradients> {
    let winners = b.input(0).eq(aligned(b, b.output(0).clone()))?.cast(b.input(0).dtype())?;
    gradients![b => (&winners / winners.sum_keepdim(b.input(1)))? * aligned(b, b.grad()?)]
}

/// A factor gets the product of those before it and those after it. Nothing is divided, so zeros do no harm.
pub fn product(b: &Backward) -> Result<Gradients> {
    let (x, axes) = (b.input(0), axes(b)?);
    let [kept, _] = call!("ListDiff", x.axes(), &axes).outputs()?;
    let order = Array::concat([kept, axes], 0)?;
    let moved = x.transpose(&order)?;
    let rows = moved.reshape(Array::stack([b.output(0).dynamic_len(), count(b, DType::I32, 0)], 0))?;
    let scan = |reverse| call!("Cumprod", &rows, 1).attr("exclusive", true).attr("reverse", reverse).output();
    let others = (scan(false)? * scan(true))?.reshape_like(&moved)?.transpose(call!("InvertPermutation", order))?;
    gradients![b => aligned(b, b.grad()?)? * others.reshape_like(x)?.conj()]
}

/// For each axis of the input, whether it is reduced, if that is known now.
fn marks(b: &Backward) -> Option<SmallVec<[bool; 8]>> {
    Reduce::marks(&b.input(1).integers()?, b.input(0).rank()?).ok()
}

/// The reduced axes, as an int32 vector without negative numbers.
fn axes(b: &Backward) -> Result<Array> {
    match marks(b) {
        Some(marks) => constant((0..marks.len()).filter(|&axis| marks[axis]).collect::<Vec<_>>()),
        None => b.input(1).cast(DType::I32)?.reshape([-1])?.floor_mod(b.input(0).dynamic_rank()),
    }
}

/// How many elements each result is made of, but at least `least`.
fn count(b: &Backward, dtype: DType, least: usize) -> Result<Array> {
    let known = marks(b).zip(b.input(0).shape().0).and_then(|(marks, dims)| {
        dims.iter().zip(marks).filter(|(_, marked)| *marked).map(|(dim, _)| dim.size()).product::<Option<usize>>()
    });
    match known {
        Some(count) => constant_of(dtype, count.max(least)),
        None => b.input(0).dynamic_shape()?.gather(axes(b), 0)?.prod(0)?.maximum(least)?.cast(dtype),
    }
}

/// Something of the output's shape, with the axes put back that it needs to broadcast against the input.
pub fn aligned(b: &Backward, reduced: Array) -> Result<Array> {
    if b.get("keep_dims")? || reduced.rank() == Some(0) {
        return Ok(reduced);
    }
    if let Some(marks) = marks(b) {
        let leading = marks.iter().take_while(|&&marked| marked).count();
        let mut missing = marks[leading..].iter().enumerate().filter(|(_, marked)| **marked);
        return missing.try_fold(reduced, |array, (axis, _)| array.expand_dims(axis));
    }
    let axes = axes(b)?;
    reduced.reshape(call!("TensorScatterUpdate", b.input(0).dynamic_shape(), axes.expand_dims(1), axes.ones_like()))
}
