//! Ops on ragged tensors, each given as its nested row splits and its values.

pub mod to_dense;

use std::ops::Range;

use num_traits::AsPrimitive;
use tenrill_graph::prelude::*;
use tenrill_ops_array::ungather::picked_rows;

use crate::indices::{Splits, check_rows, filled, splits_tensor, take_rows, vector_fact, widened};
use crate::segment::number::Number;

pub const OPS: &[OpType] = &[
    op!(
        "RaggedRange",
        "(starts: T, limits: T, deltas: T) -> (rt_nested_splits: Tsplits, rt_dense_values: T) \
         where T: {indices, bfloat16, float32, float64} = int32; Tsplits: {indices} = int64",
        |node| RaggedRange { splits_type: node.get("Tsplits")? }
    )
    .no_gradient(),
    op!(
        "RaggedGather",
        "(params_nested_splits: PARAMS_RAGGED_RANK * Tsplits, params_dense_values: Tvalues, indices: Tindices) -> \
         (output_nested_splits: OUTPUT_RAGGED_RANK * Tsplits, output_dense_values: Tvalues) where Tvalues: type; \
         Tindices: {indices}; Tsplits: {indices} = int64; PARAMS_RAGGED_RANK: int >= 1; OUTPUT_RAGGED_RANK: int >= 0",
        |node| Gather { output_levels: node.get("OUTPUT_RAGGED_RANK")? }
    )
    .gradient(gather_gradient),
    op!(
        "RaggedTensorToSparse",
        "(rt_nested_splits: RAGGED_RANK * Tsplits, rt_dense_values: T) -> (sparse_indices: int64, sparse_values: T, \
         sparse_dense_shape: int64) where RAGGED_RANK: int >= 1; T: type; Tsplits: {indices} = int64",
        |_| ToSparse
    )
    .gradient(|b| b.each(|index| (index + 1 == b.inputs.len()).then(|| b.grad_of(1)?.reshape_like(b.input(index))))),
];

/// A gather of the rows' numbers tells which were picked.
fn gather_gradient(b: &Backward) -> Result<Gradients> {
    let (levels, last) = (b.inputs.len() - 2, b.outputs.len() - 1);
    let numbers = call!("Range", 0, b.input(levels).dynamic_dim(0), 1);
    let picked = b.call("RaggedGather").inputs(&b.inputs[..levels]).input(numbers).input(b.input(levels + 1)).all()?;
    b.each(|index| (index == levels).then(|| picked_rows(b.input(levels), &picked[last], &b.grad_of(last)?)))
}

/// The first `levels` inputs as row splits, outermost first, over the input that follows them.
fn nested_splits<'a>(
    inputs: &'a Inputs,
    levels: usize,
    read: fn(&'a Tensor, usize) -> Result<Splits<'a>>,
) -> Result<Vec<Splits<'a>>> {
    let mut values = *inputs[levels].shape().first().ok_or_else(|| error!("ragged values cannot be a scalar"))?;
    let mut nested = Vec::new();
    for level in (0..levels).rev() {
        let splits = read(&inputs[level], values)?;
        values = splits.rows();
        nested.push(splits);
    }
    nested.reverse();
    Ok(nested)
}

struct RaggedRange {
    splits_type: DType,
}

impl RaggedRange {
    fn ranges<T: Number + AsPrimitive<f64> + AsPrimitive<i64>>(&self, inputs: &Inputs, rows: usize) -> Result<Outputs> {
        let columns = [inputs[0].values::<T>()?, inputs[1].values()?, inputs[2].values()?];
        let row = |row: usize| columns.map(|column| column[row.min(column.len() - 1)]);
        let count = |[start, limit, delta]: [T; 3]| {
            let real = |value: T| -> f64 { value.as_() };
            ensure!(real(delta) != 0.0, "a delta cannot be zero");
            let steps = if T::DTYPE.is_float() {
                // In the dtype's own precision, which decides whether the last step falls short of the limit.
                let span = T::narrow(T::add(limit.widen(), T::divide(start.widen(), -1.0)));
                real(T::narrow(T::divide(span.widen(), real(delta)))).ceil()
            } else {
                let [start, limit, delta] =
                    [start, limit, delta].map(|value| i128::from(AsPrimitive::<i64>::as_(value)));
                ((limit - start + delta - delta.signum()) / delta) as f64
            };
            ensure!(steps <= i32::MAX.into(), "the range from {} to {} is too long", real(start), real(limit));
            Ok(steps as usize)
        };
        let counts: Vec<usize> = (0..rows).map(row).map(count).collect::<Result<_>>()?;
        let splits = splits_tensor(self.splits_type, counts.iter().copied())?;
        let mut values = Tensor::allocate(T::DTYPE, &[counts.iter().sum()])?;
        let steps = counts.iter().enumerate().flat_map(|(index, &count)| {
            let [start, _, delta] = row(index);
            std::iter::successors(Some(start), move |value| Some(T::narrow(T::add(value.widen(), delta.widen()))))
                .take(count)
        });
        values.values_mut()?.iter_mut().zip(steps).for_each(|(value, step)| *value = step);
        Ok(outputs![splits, values])
    }
}

impl Op for RaggedRange {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::of_rank(1), Fact::of_rank(1)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let shapes = [0, 1, 2].map(|index| inputs[index].shape());
        let rows = shapes.iter().find_map(|shape| shape.first().copied()).unwrap_or(1);
        ensure!(
            shapes.iter().all(|&shape| shape.is_empty() || shape == [rows]),
            "starts, limits and deltas must be scalars, or vectors of one length, got shapes {shapes:?}"
        );
        for_dtype!(inputs[0].dtype(), T in [i32, i64, f32, f64, bf16] => self.ranges::<T>(inputs, rows))
    }
}

struct Gather {
    output_levels: usize,
}

impl Op for Gather {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let row = inputs[inputs.len() - 2].dims().and_then(|dims| dims.get(1..));
        let values = Fact::new(PartialShape(row.map(|row| [Dim::UNKNOWN].iter().chain(row).copied().collect())));
        Ok(std::iter::repeat_n(Fact::of_rank(1), self.output_levels).chain([values]).collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (levels, dtype) = (inputs.len() - 2, inputs[0].dtype());
        let (nested, indices) = (nested_splits(inputs, levels, Splits::within)?, &inputs[levels + 1]);
        let rows = widened(indices)?;
        check_rows(&rows, nested[0].rows())?;
        let mut outputs = Outputs::new();
        for axis in 1..indices.rank() {
            let lengths = filled(element_count(&indices.shape()[..axis])?, indices.shape()[axis])?;
            outputs.push(splits_tensor(dtype, lengths.into_iter())?);
        }
        let mut spans: Vec<Range<usize>> = rows.iter().map(|&row| row as usize..row as usize + 1).collect();
        // A scalar index takes away the outermost dimension.
        for (level, splits) in nested.iter().enumerate() {
            if level > 0 || indices.rank() > 0 {
                let lengths = spans.iter().flat_map(Range::clone).map(|row| splits.span(row..row + 1).len());
                outputs.push(splits_tensor(dtype, lengths)?);
            }
            spans.iter_mut().for_each(|span| *span = splits.span(span.clone()));
        }
        let (made, expected) = (outputs.len(), self.output_levels);
        ensure!(made == expected, "the output has ragged rank {made}, but OUTPUT_RAGGED_RANK is {expected}");
        let mut value_rows = Vec::new();
        value_rows.try_reserve_exact(spans.iter().map(Range::len).sum())?;
        value_rows.extend(spans.into_iter().flatten());
        outputs.push(take_rows(&inputs[levels], &value_rows)?);
        Ok(outputs)
    }
}

struct ToSparse;

impl Op for ToSparse {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let values = inputs[inputs.len() - 1].dims();
        let (len, rank) = values
            .map_or((Dim::UNKNOWN, Dim::UNKNOWN), |dims| (Dim::product(dims), (dims.len() + inputs.len() - 1).into()));
        Ok(facts![Fact::new([len, rank]), vector_fact(len), vector_fact(rank)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let levels = inputs.len() - 1;
        let (nested, values) = (nested_splits(inputs, levels, Splits::new)?, &inputs[levels]);
        let block = &values.shape()[1..];
        let widths = nested.iter().map(Splits::widest).chain(block.iter().copied());
        let shape: Integers = [nested[0].rows()].into_iter().chain(widths).map(|size| size as i64).collect();
        let mut indices = Tensor::allocate(DType::I64, &[values.len(), shape.len()])?;
        // The row of each level that holds the current value.
        let mut rows: Shape = smallvec![0; levels];
        for (mut at, index) in indices.values_mut::<i64>()?.chunks_exact_mut(shape.len()).enumerate() {
            for (position, &size) in index[levels + 1..].iter_mut().zip(block).rev() {
                (*position, at) = ((at % size) as i64, at / size);
            }
            for (level, (splits, row)) in nested.iter().zip(&mut rows).enumerate().rev() {
                while splits.span(*row..*row + 1).end <= at {
                    *row += 1;
                }
                (index[level + 1], at) = ((at - splits.span(*row..*row).start) as i64, *row);
            }
            index[0] = at as i64;
        }
        Ok(outputs![indices, values.view(0, &[values.len()])?, Tensor::vector(&shape)?])
    }
}
