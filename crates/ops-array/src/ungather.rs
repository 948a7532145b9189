//! The gradients of gathers, and of other ops that only move elements.

use tenrill_graph::prelude::*;

/// Indices in a dtype that every op takes.
pub(crate) fn widened(indices: &Array) -> Result<Array> {
    if indices.dtype() == DType::I64 { Ok(indices.clone()) } else { indices.cast(DType::I32) }
}

/// The gradient of `params`, from that of the rows at `indices`.
pub fn picked_rows(params: &Array, indices: &Array, gradient: &Array) -> Result<Slices> {
    let (indices, dense_shape) = (widened(indices)?, params.dynamic_shape()?);
    if indices.rank() == Some(1) {
        return Ok(Slices { values: gradient.clone(), indices, dense_shape });
    }
    let count = indices.dynamic_len()?.expand_dims(0)?;
    let values = gradient.reshape(Array::concat([&count, &dense_shape.slice([1], [-1])?], 0))?;
    Ok(Slices { values, indices: indices.reshape(count)?, dense_shape })
}

/// The gradient of `params`, from that of a gather along any axis. `batch_dims` is not negative.
///
/// With the axes up to `axis` merged, every gather picks rows, so nothing has to be transposed.
pub fn ungather(params: &Array, indices: &Array, axis: &Array, batch_dims: &Array, gradient: &Array) -> Result<Array> {
    let axis = axis.cast(DType::I32)?.reshape([0; 0])?.floor_mod(params.dynamic_rank())?;
    let [batch, outer, len, inner] =
        merged(params, [Ok(batch_dims.clone()), axis - batch_dims, constant(1), constant(-1)])?;
    let [_, picks] = merged(indices, [Ok(batch_dims.clone()), constant(-1)])?;
    let (blocks, one) = ((&batch * &outer)?, constant(1i64)?);
    let starts = (call!("Range", 0, &blocks, 1).output()? * &len)?.reshape(Array::stack([&batch, &outer, &one], 0));
    let rows = (starts? + indices.cast(DType::I64)?.reshape(Array::stack([&batch, &one, &picks], 0)))?;
    let values = gradient.reshape(Array::stack([batch, outer, picks, inner], 0));
    call!("UnsortedSegmentSum", values, rows, blocks * len).output()?.reshape_like(params)
}

/// The gradient of an input of any op that only moves elements, to this output.
///
/// The op is applied again to the elements' numbers, which tells where each went.
pub fn moved(b: &Backward, input: usize, output: usize) -> Result<Array> {
    let (data, len) = (b.input(input), b.input(input).dynamic_len()?.cast(DType::I64)?);
    let numbers = call!("Range", 1, &len + 1, 1).output()?.reshape_like(data);
    let mut inputs = b.inputs.iter().enumerate();
    let mut again = call!(b.signature.name.clone()).attrs_of(b.attrs);
    for argument in &b.signature.input_arg {
        again = again.inputs(inputs.by_ref().take(b.argument_len(argument)?).map(|(index, other)| match index {
            _ if index == input => numbers.clone(),
            _ if other.dtype() == data.dtype() => other.zeros_like()?.cast(DType::I64),
            _ => Ok(other.clone()),
        }));
    }
    // What came from elsewhere becomes -1, which a segment sum drops.
    call!("UnsortedSegmentSum", b.grad_of(output), &again.all()?[output] - 1, len).output()?.reshape_like(data)
}

/// The int64 sizes that an array has with runs of these many axes merged. A run of -1 takes the rest.
fn merged<const N: usize>(array: &Array, runs: [Result<Array>; N]) -> Result<[Array; N]> {
    let shape = array.dynamic_shape()?.cast(DType::I64)?;
    let mut sizes = call!("SplitV", shape, Array::stack(runs, 0), 0).attr("num_split", N).outputs()?;
    sizes.iter_mut().try_for_each(|run| run.prod(0).map(|size| *run = size))?;
    Ok(sizes)
}
