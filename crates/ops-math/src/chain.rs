//! The chain rule for elementwise functions. A complex gradient takes the conjugate of the derivative.

use tenrill_graph::array::Arg;
use tenrill_graph::prelude::*;

/// The gradient of the input of a function whose derivative is `slope`.
pub fn times(b: &Backward, slope: impl Into<Arg>) -> Result<Gradients> {
    gradients![b => b.grad()? * constant(slope)?.conj()]
}

/// The gradient of the input of a function whose derivative is `1 / inverse_slope`.
pub fn over(b: &Backward, inverse_slope: impl Into<Arg>) -> Result<Gradients> {
    gradients![b => b.grad()? / constant(inverse_slope)?.conj()]
}

/// The gradient of one input of a function that broadcasts, from the partial derivative.
pub fn partial(b: &Backward, input: usize, slope: impl Into<Arg>) -> Result<Array> {
    b.unbroadcast(input, b.grad()? * constant(slope)?.conj())
}

/// The gradients of two inputs from `first` on, of which the output takes the former where `condition` holds.
pub(crate) fn chosen(b: &Backward, condition: &Array, first: usize) -> Result<Gradients> {
    b.each(|index| match index.checked_sub(first) {
        Some(0) => b.unbroadcast(index, condition.select(b.grad(), 0)).map(Some),
        Some(_) => b.unbroadcast(index, condition.select(0, b.grad())).map(Some),
        None => Ok(None),
    })
}
