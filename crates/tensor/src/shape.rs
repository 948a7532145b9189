//! Concrete shapes.

use smallvec::SmallVec;

use crate::{Result, ensure, error};

pub type Shape = SmallVec<[usize; 5]>;

/// TensorFlow's own limit.
pub const MAX_RANK: usize = 254;

/// The number of elements in a valid shape. In a valid shape no product of dimensions overflows, even beside a zero.
#[inline]
pub fn element_count(shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, "a shape has rank {}, and the limit is {MAX_RANK}", shape.len());
    let bound = shape.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim.max(1)));
    match bound.filter(|&bound| bound <= isize::MAX as usize) {
        Some(count) => Ok(if shape.contains(&0) { 0 } else { count }),
        None => Err(error!("shape {shape:?} has too many elements")),
    }
}

/// Turns an axis that may count from the end into an index.
#[inline]
pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let limit = rank as i64;
    ensure!((-limit..limit).contains(&axis), "axis {axis} is outside [{}, {rank})", -limit);
    Ok(if axis < 0 { axis + limit } else { axis } as usize)
}
