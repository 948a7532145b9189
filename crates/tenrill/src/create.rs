//! Making arrays.

use tenrill_graph::array::{self, Arg, Array, CallBuilder, Literal};
use tenrill_tensor::{DType, Result};

use crate::context::ensure_default;

/// An array from a [`Tensor`](crate::Tensor), a string or Rust numbers, which keep their type: `array([[1f32, 2.]])`.
pub fn array(value: impl Into<Arg>) -> Result<Array> {
    ensure_default();
    array::constant(value)
}

/// Rust numbers as an array of some dtype.
pub fn array_of(dtype: DType, value: impl Literal) -> Result<Array> {
    ensure_default();
    array::constant_of(dtype, value)
}

pub fn zeros(dtype: DType, shape: impl Into<Arg>) -> Result<Array> {
    crate::ops::fill(shape, array_of(dtype, 0))
}

pub fn ones(dtype: DType, shape: impl Into<Arg>) -> Result<Array> {
    crate::ops::fill(shape, array_of(dtype, 1))
}

/// Standard normal float32 values. The same seed gives the same ones.
pub fn random_normal(shape: impl Into<Arg>, seed: i64) -> Result<Array> {
    crate::ops::stateless_random_normal(shape, [seed, 0])
}

/// Float32 values that are uniform in `[0, 1)`. The same seed gives the same ones.
pub fn random_uniform(shape: impl Into<Arg>, seed: i64) -> Result<Array> {
    crate::ops::stateless_random_uniform(shape, [seed, 0])
}

/// Starts a call of any op, by its name. [`ops`](crate::ops) has a typed function for each.
pub fn call(op: impl Into<std::borrow::Cow<'static, str>>) -> CallBuilder {
    ensure_default();
    array::call(op)
}
