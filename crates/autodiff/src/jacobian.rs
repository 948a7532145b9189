//! Derivatives of closures, from tapes and accumulators together.

use tenrill_graph::array::{Array, Gradient, constant, constant_of};
use tenrill_graph::call;
use tenrill_tensor::{Result, ensure};

use crate::{Accumulator, Source, Tape, TapeOptions, tape};

/// A closure that applies ops to some arrays.
pub type Differentiable<'a> = &'a mut dyn FnMut(&[Array]) -> Result<Vec<Array>>;

pub(crate) fn watching_nothing(persistent: bool) -> Tape {
    Tape::with_options(TapeOptions { persistent, watch_variables: false, ..Default::default() })
}

fn accumulator(primals: &[Array], tangents: &[Array]) -> Result<Accumulator> {
    ensure!(primals.len() == tangents.len(), "got {} tangents for {} sources", tangents.len(), primals.len());
    let accumulator = Accumulator::new();
    primals.iter().zip(tangents).try_for_each(|(primal, tangent)| accumulator.watch(primal, tangent))?;
    Ok(accumulator)
}

/// The result of `body`, and the gradient of its sum for each source that it depends on.
pub fn gradients(
    sources: impl IntoIterator<Item: Source>,
    body: impl FnOnce() -> Result<Array>,
) -> Result<(Array, Vec<Option<Gradient>>)> {
    let (sources, tape) = (tape::arrays(sources), watching_nothing(false));
    sources.iter().for_each(|source| tape.watch(source));
    let result = tape.record(body)?;
    tape.gradient(&result, sources).map(|gradients| (result, gradients))
}

/// The result of `body`, and its derivative as the sources move along `tangents`, if it depends on them.
pub fn jvp(
    sources: impl IntoIterator<Item: Source>,
    tangents: &[Array],
    body: impl FnOnce() -> Result<Array>,
) -> Result<(Array, Option<Array>)> {
    let accumulator = accumulator(&tape::arrays(sources), tangents)?;
    let result = accumulator.record(body)?;
    accumulator.tangent(&result).map(|tangent| (result, tangent))
}

/// The Hessian of the sum of `body`'s result, times `vectors`: a part for each source, or `None` where it is zero.
pub fn hessian_vector_product(
    sources: impl IntoIterator<Item: Source>,
    vectors: &[Array],
    body: impl FnOnce() -> Result<Array>,
) -> Result<Vec<Option<Array>>> {
    let sources = tape::arrays(sources);
    let accumulator = accumulator(&sources, vectors)?;
    accumulator.record(|| {
        let gradients = gradients(&sources, body)?.1.into_iter();
        gradients.map(|gradient| gradient.map_or(Ok(None), |gradient| accumulator.tangent(gradient.dense()?))).collect()
    })
}

/// The derivative of each element of `body`'s result by each of the source's, if it depends on the source. Its shape is
/// the result's and then the source's. `body` runs once, and its tape is walked for each element of the result.
pub fn jacobian(source: impl Source, body: impl FnOnce() -> Result<Array>) -> Result<Option<Array>> {
    let tape = watching_nothing(true);
    tape.watch(&source);
    let result = tape.record(body)?;
    let (dims, dtype) = (result.dims()?, result.dtype());
    let len: usize = dims.iter().product();
    ensure!(len > 0, "the result has shape {dims:?}, and so no elements to differentiate");
    let mut rows = Vec::new();
    for index in 0..len {
        let unit = call!("OneHot", index, len, constant_of(dtype, 1), constant_of(dtype, 0)).output()?;
        let row = tape.gradient_with([&result], &[Some(unit.reshape(&dims)?)], [&source])?.remove(0);
        let Some(row) = row else { return Ok(None) };
        rows.push(row.dense()?);
    }
    let shape = Array::concat([constant(&dims)?, rows[0].dynamic_shape()?], 0)?;
    Array::stack(rows, 0)?.reshape(shape).map(Some)
}
