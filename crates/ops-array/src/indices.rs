//! Large index operands: lists of rows, and tuples of coordinates.

use std::borrow::Cow;
use std::ops::Range;

use tenrill_graph::prelude::*;
use tenrill_kernels::copy::Index;

use crate::strided::Layout;

/// What becomes of a tuple of coordinates that is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadIndices {
    Fail,
    /// A gather gives zeros for it, and a scatter skips it.
    Ignore,
}

impl BadIndices {
    pub fn of(node: &Setup) -> Result<Self> {
        match node.get_or("bad_indices_policy", "")? {
            "" | "DEFAULT" | "ERROR" => Ok(Self::Fail),
            "IGNORE" => Ok(Self::Ignore),
            other => bail!("bad_indices_policy is {other:?}, not DEFAULT, ERROR or IGNORE"),
        }
    }
}

/// The indices as int32 or int64.
#[inline]
pub(crate) fn widened(indices: &Tensor) -> Result<Cow<'_, Tensor>> {
    if matches!(indices.dtype(), DType::I32 | DType::I64) {
        return Ok(Cow::Borrowed(indices));
    }
    let mut wide = Tensor::allocate(DType::I32, indices.shape())?;
    for_dtype!(indices.dtype(), T in [i16, u16, i8, u8] => {
        let pairs = wide.values_mut::<i32>()?.iter_mut().zip(indices.values::<T>()?);
        pairs.for_each(|(wide, &index)| *wide = index.into());
        Ok(Cow::Owned(wide))
    })
}

/// Part of an int32 or int64 tensor.
#[inline]
pub(crate) fn list(indices: &Tensor, range: Range<usize>) -> Result<Index<'_>> {
    Ok(match indices.dtype() {
        DType::I32 => Index::I32(&indices.values()?[range]),
        _ => Index::I64(&indices.values()?[range]),
    })
}

#[inline]
pub(crate) fn values(list: Index<'_>) -> impl Iterator<Item = i64> {
    let (narrow, wide) = match list {
        Index::I32(narrow) => (narrow, &[][..]),
        Index::I64(wide) => (&[][..], wide),
    };
    narrow.iter().map(|&index| i64::from(index)).chain(wide.iter().copied())
}

/// The layout whose offsets these indices are, and the highest of them. There is none if any is negative.
pub(crate) fn pattern<I: Copy + Into<i64>>(values: &[I], shape: &[usize]) -> Option<(Layout, usize)> {
    let first: i64 = (*values.first()?).into();
    let (mut layout, mut lowest, mut highest) = (Layout::of(shape), first, first);
    for axis in layout.axes.iter_mut().rev().filter(|axis| axis.len > 1) {
        // The indices so far are a block, which each step along this axis must repeat at an even distance.
        let block = axis.stride as usize;
        let step = values[block].into().checked_sub(first)?;
        let mut chunks = values[..block * axis.len - block].chunks(256).zip(values[block..].chunks(256));
        let uneven = |bits: i64, (&a, &b): (&I, &I)| bits | (b.into().wrapping_sub(a.into()) ^ step);
        chunks.all(|(before, after)| before.iter().zip(after).fold(0, uneven) == 0).then_some(())?;
        let reach = step.checked_mul(axis.len as i64 - 1)?;
        (lowest, highest) = (lowest.checked_add(reach.min(0))?, highest.checked_add(reach.max(0))?);
        axis.stride = step as isize;
    }
    layout.axes.retain(|axis| axis.len > 1);
    layout.offset = first as usize;
    (lowest >= 0).then_some((layout, highest as usize))
}

/// The shape of the slices of `params` that the tuples along the last axis of `indices` name.
pub(crate) fn picked_shape(params: &[Dim], indices: &[Dim]) -> Result<PartialShape> {
    let (depth, tuples) = indices.split_last().ok_or_else(|| error!("the indices must not be a scalar"))?;
    let Some(depth) = depth.size() else { return Ok(PartialShape::UNKNOWN) };
    let slice = params.get(depth..).ok_or_else(|| error!("{depth} coordinates are too many for shape {params:?}"))?;
    Ok(tuples.iter().chain(slice).copied().collect::<Dims>().into())
}

/// Tuples of leading coordinates, as the rows of a matrix.
pub struct Tuples {
    /// An int64 row for each tuple, or -1 for one that is ignored.
    pub rows: Tensor,
    pub row_len: usize,
}

impl Tuples {
    /// The shapes have passed [`picked_shape`].
    pub(crate) fn new(indices: &Tensor, shape: &[usize], policy: BadIndices) -> Result<Self> {
        let (&depth, outer) = indices.shape().split_last().unwrap_or((&0, &[]));
        let (limits, slice) = shape.split_at(depth);
        let mut rows = Tensor::zeros(DType::I64, outer)?;
        let indices = widened(indices)?;
        for_dtype!(indices.dtype(), I in [i32, i64] => {
            flatten(indices.values::<I>()?, limits, policy, rows.values_mut()?)
        })?;
        Ok(Self { rows, row_len: slice.iter().product() })
    }
}

fn flatten<I: Copy + Into<i64>>(tuples: &[I], limits: &[usize], policy: BadIndices, rows: &mut [i64]) -> Result<()> {
    for (tuple, row) in tuples.chunks_exact(limits.len().max(1)).zip(rows) {
        let coordinates = || tuple.iter().map(|&coordinate| coordinate.into());
        let step =
            |row: i64, (at, &limit): (i64, &usize)| ((at as u64) < limit as u64).then(|| row * limit as i64 + at);
        *row = match coordinates().zip(limits).try_fold(0, step) {
            Some(row) => row,
            None if policy == BadIndices::Ignore => -1,
            None => bail!("index {:?} is outside {limits:?}", coordinates().collect::<Integers>()),
        };
    }
    Ok(())
}
