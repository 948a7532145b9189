//! Small integer operands, read from tensors and from facts into the same form, so that one shape rule serves both.

use tenrill_graph::prelude::*;
use tenrill_tensor::MAX_RANK;

/// Lower values mean the same to every op, and the lowest would be taken for unknown.
const LOWEST: i64 = -(1 << 62);

/// The elements of an integer tensor.
#[inline]
pub fn elements(tensor: &Tensor) -> Result<Dims> {
    let mut dims = Dims::new();
    match tensor.dtype() {
        DType::I32 => dims.extend(tensor.cells::<i32>()?.iter().map(|&value| Dim::new(value.into()))),
        DType::I8 => dims.extend(tensor.cells::<i8>()?.iter().map(|&value| Dim::new(value.into()))),
        _ => dims.extend(tensor.integers()?.iter().map(|&value| Dim::new(value.max(LOWEST)))),
    }
    Ok(dims)
}

#[inline]
pub fn vector(tensor: &Tensor, name: &str) -> Result<Dims> {
    ensure!(tensor.rank() == 1, "{name} must be a vector, but has shape {:?}", tensor.shape());
    elements(tensor)
}

#[inline]
pub fn scalar(tensor: &Tensor, name: &str) -> Result<i64> {
    ensure!(tensor.rank() == 0, "{name} must be a scalar, but has shape {:?}", tensor.shape());
    tensor.integer()
}

/// The shape that a vector of sizes describes. A scalar counts as one size.
#[inline]
pub fn shape(tensor: &Tensor) -> Result<Shape> {
    ensure!(tensor.rank() <= 1, "a shape must be a vector, but has shape {:?}", tensor.shape());
    Dim::concrete(&elements(tensor)?)
}

/// What is known of the elements of a tensor that must have rank `rank`. `None` unless their number is known.
pub fn known(fact: &Fact, rank: usize) -> Option<Dims> {
    let dims = fact.dims().filter(|dims| dims.len() == rank)?;
    match fact.constant() {
        Some(tensor) => elements(tensor).ok(),
        None => fact.elements().or_else(|| {
            Dim::product(dims).size().filter(|&len| len <= 2 * MAX_RANK).map(|len| smallvec![Dim::UNKNOWN; len])
        }),
    }
}

/// A fact with the rank of another, and no more.
pub fn same_rank(fact: &Fact) -> Fact {
    fact.rank().map_or(Fact::UNKNOWN, Fact::of_rank)
}

/// Whether a value is known to be below a bound.
#[inline]
pub fn below(dim: Dim, bound: i64) -> bool {
    dim.value().is_some_and(|value| value < bound)
}

/// Whether `a` is known to be greater than `b`.
#[inline]
pub fn exceeds(a: Dim, b: Dim) -> bool {
    a.value().is_some_and(|a| below(b, a))
}

/// The sizes before an axis, along it and after it, each as one.
#[inline]
pub fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}

/// `dim / divisor`, which must leave nothing over.
pub fn divide(dim: Dim, divisor: Dim, name: &str) -> Result<Dim> {
    if let Some((size, parts)) = dim.value().zip(divisor.value()) {
        ensure!(parts > 0 && size % parts == 0, "{name} is {size}, which is not divisible by {parts}");
    }
    Ok(if divisor == Dim::ONE { dim } else { dim.combine(divisor, i64::checked_div) })
}
