//! Collections of tensors: lists and optionals, which are values, and the older arrays and stacks, which are resources.

pub mod array;
mod array_state;
pub(crate) mod batched;
pub mod list;
pub mod optional;
mod rules;
mod sequence;
pub(crate) mod stack;
pub(crate) mod variant;

use sequence::Sequence;
use tenrill_graph::prelude::*;

/// `rest` with one more dimension in front.
fn stacked(first: Dim, rest: &PartialShape) -> Fact {
    Fact::new(PartialShape(rest.dims().map(|rest| [first].iter().chain(rest).copied().collect())))
}

/// The shape without its first dimension.
fn row_shape(shape: &PartialShape) -> Result<PartialShape> {
    let Some(dims) = shape.dims() else { return Ok(PartialShape::UNKNOWN) };
    Ok(dims.get(1..).ok_or_else(|| error!("expected rank 1 or more, got a scalar"))?.into())
}

fn scalar_index(tensor: &Tensor) -> Result<i32> {
    tensor.dims::<0>()?;
    tensor.item().copied()
}

fn size(tensor: &Tensor) -> Result<usize> {
    let size = scalar_index(tensor)?;
    usize::try_from(size).map_err(|_| error!("the size must not be negative, got {size}"))
}

fn index_vector(tensor: &Tensor) -> Result<&[i32]> {
    tensor.dims::<1>().context(|| "indices")?;
    tensor.values()
}

/// The rows of a tensor, which share its elements.
fn rows(tensor: &Tensor) -> Result<impl ExactSizeIterator<Item = Result<Tensor>>> {
    let (&count, shape) = tensor.shape().split_first().ok_or_else(|| error!("a scalar has no rows"))?;
    let len = element_count(shape)?;
    Ok((0..count).map(move |row| tensor.view(row * len, shape)))
}

/// Each row with the index that it goes to.
fn indexed_rows(tensor: &Tensor, indices: &Tensor) -> Result<impl Iterator<Item = (i32, Result<Tensor>)>> {
    let (indices, rows) = (index_vector(indices)?, rows(tensor)?);
    ensure!(indices.len() == rows.len(), "there are {} indices for {} rows", indices.len(), rows.len());
    Ok(indices.iter().copied().zip(rows))
}

/// Runs of rows, which share the tensor's elements.
fn split(tensor: &Tensor, lengths: &Tensor) -> Result<Vec<Tensor>> {
    lengths.dims::<1>().context(|| "lengths")?;
    let (lengths, count) = (lengths.values::<i64>()?, rows(tensor)?.len());
    let total = lengths.iter().try_fold(0usize, |total, &length| total.checked_add(length.try_into().ok()?));
    ensure!(total == Some(count), "the lengths {lengths:?} do not add up to the {count} rows");
    let (mut shape, mut start) = (Shape::from_slice(tensor.shape()), 0);
    let piece = |&length: &i64| {
        shape[0] = length as usize;
        tensor.view(start, &shape).inspect(|piece| start += piece.len())
    };
    lengths.iter().map(piece).collect()
}
