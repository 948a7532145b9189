//! The gradients of reductions by segment.

use tenrill_graph::prelude::*;
use tenrill_ops_array::ungather::picked_rows;

use super::Reduction;

pub fn sum(b: &Backward) -> Result<Gradients> {
    gradients![b => spread(b, &b.grad()?)]
}

pub fn mean(b: &Backward) -> Result<Gradients> {
    let rows = spread(b, &b.grad()?)?;
    gradients![b => &rows / segment_sizes(b.input(1), &rows)]
}

/// Elements that tie for the maximum or minimum share its gradient equally.
pub fn extreme(b: &Backward) -> Result<Gradients> {
    let wins = b.input(0).eq(spread(b, b.output(0)))?;
    let winners = within_segment(b, SUM, wins.cast(b.input(0).dtype()))?.maximum(1);
    gradients![b => wins.select(spread(b, &b.grad()?)? / winners, 0)]
}

/// A factor gets the product of the others, which is zero if any of them is.
pub fn product(b: &Backward) -> Result<Gradients> {
    let is_zero = b.input(0).eq(0)?;
    let (zeros, nonzero) = (is_zero.cast(DType::I32)?, is_zero.select(1, b.input(0))?);
    let no_other_is_zero = zeros.eq(within_segment(b, SUM, Ok(zeros.clone())))?;
    let others = no_other_is_zero.select(within_segment(b, PRODUCT, Ok(nonzero.clone())) / nonzero, 0)?;
    gradients![b => spread(b, &b.grad()?)? * others.conj()]
}

pub fn sparse(b: &Backward, reduction: Reduction) -> Result<Gradients> {
    let rows = b.grad()?.gather(b.input(2), 0)?;
    let rows = match reduction {
        Reduction::Mean => (&rows / segment_sizes(b.input(2), &rows))?,
        Reduction::SqrtN => (&rows / segment_sizes(b.input(2), &rows)?.sqrt())?,
        _ => rows,
    };
    let slices = Gradient::Slices(picked_rows(b.input(0), b.input(1), &rows)?);
    gradients![b => if b.get("sparse_gradient")? { slices } else { Gradient::Dense(slices.dense()?) }]
}

/// A reduction's sorted and unsorted ops.
type Ops = [&'static str; 2];

const SUM: Ops = ["SegmentSum", "UnsortedSegmentSum"];
const PRODUCT: Ops = ["SegmentProd", "UnsortedSegmentProd"];

/// For each row, a reduction over its segment.
fn within_segment(b: &Backward, [sorted, unsorted]: Ops, data: Result<Array>) -> Result<Array> {
    let reduced = match b.inputs.get(2) {
        Some(count) => call!(unsorted, data, b.input(1), count),
        None => call!(sorted, data, b.input(1)),
    };
    spread(b, &reduced.output()?)
}

/// For each row, that of its segment. A negative id, which only unsorted ops allow, gets zeros.
fn spread(b: &Backward, segments: &Array) -> Result<Array> {
    if b.inputs.len() == 2 {
        return segments.gather(b.input(1), 0);
    }
    let shape = Array::concat([constant([1]), segments.dynamic_shape()?.slice([1], [-1])], 0);
    let zeros = call!("Fill", shape, constant_of(segments.dtype(), 0)).output()?;
    Array::concat([&zeros, segments], 0)?.gather(b.input(1).cast(DType::I64)?.maximum(-1)? + 1, 0)
}

/// For each of `rows`, the size of its sorted segment, in a shape that broadcasts against them.
fn segment_sizes(ids: &Array, rows: &Array) -> Result<Array> {
    let sizes = call!("SegmentSum", ids.ones_like(), ids).output()?.gather(ids, 0)?.cast(rows.dtype())?;
    sizes.reshape(rows.axes()?.eq(0)?.select(rows.dynamic_shape(), 1))
}
