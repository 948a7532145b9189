//! Ops that deal slices out to several tensors, and merge them again.

use tenrill_graph::prelude::*;

use crate::gather::gather_rows;
use crate::strided::filled;

const STITCH: &str = "(indices: N * int32, data: N * T) -> (merged: T) where N: int >= 1; T: type";

pub const OPS: &[OpType] = &[
    op!(
        "DynamicPartition",
        "(data: T, partitions: int32) -> (outputs: num_partitions * T) where num_partitions: int >= 1; T: type",
        |node| DynamicPartition { count: node.get("num_partitions")? }
    )
    .gradient(|b| {
        let (data, partitions) = (b.input(0), b.input(1));
        let places = call!("Range", 0, partitions.dynamic_len(), 1).output()?.reshape_like(partitions);
        let places = b.call("DynamicPartition").input(places).input(partitions).all()?;
        let parts = (0..b.outputs.len()).map(|index| b.grad_of(index));
        gradients![b => call!("DynamicStitch").inputs(places).inputs(parts).output()?.reshape_like(data)]
    }),
    op!("DynamicStitch", STITCH, |_| DynamicStitch).gradient(stitch_gradients),
    op!("ParallelDynamicStitch", STITCH, |_| DynamicStitch).gradient(stitch_gradients),
];

/// A row that a later one replaces gets nothing. Stitching the rows' numbers tells which remain.
fn stitch_gradients(b: &Backward) -> Result<Gradients> {
    let (indices, mut total, mut numbers) = (&b.inputs[..b.inputs.len() / 2], constant(0)?, Vec::new());
    for part in indices {
        let first = &total + 1;
        total = (total + part.dynamic_len())?;
        numbers.push(call!("Range", first, &total + 1, 1).output()?.reshape_like(part));
    }
    let sources = call!("DynamicStitch").inputs(indices).inputs(numbers).output()? - 1;
    let rows = call!("UnsortedSegmentSum", b.grad(), sources, total);
    let lengths = Array::stack(indices.iter().map(Array::dynamic_len), 0);
    let parts = call!("SplitV", rows, lengths, 0).attr("num_split", indices.len()).all()?;
    b.each(|index| index.checked_sub(indices.len()).map(|part| parts[part].reshape_like(b.input(index))))
}

/// The shape of `rows` slices of `data`, whose shape must start with that of the indices.
fn rows_shape(rows: Dim, indices: &[Dim], data: &[Dim]) -> Result<Dims> {
    let fits = data.len() >= indices.len() && indices.iter().zip(data).all(|(a, &b)| a.merge(b).is_some());
    ensure!(fits, "the data's shape {data:?} must start with the indices' shape {indices:?}");
    Ok(std::iter::once(rows).chain(data[indices.len()..].iter().copied()).collect())
}

struct DynamicPartition {
    count: usize,
}

impl Op for DynamicPartition {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let (Some(data), Some(indices)) = (inputs[0].dims(), inputs[1].dims()) else { return Ok(facts![]) };
        Ok(facts![Fact::new(rows_shape(Dim::UNKNOWN, indices, data)?); self.count])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (data, partitions) = (&inputs[0], inputs[1].values::<i32>()?);
        let mut shape = Dim::concrete(&rows_shape(Dim::ONE, Dim::slice(inputs[1].shape()), Dim::slice(data.shape()))?)?;
        let row_len = element_count(&shape)?;
        // A counting sort of the row numbers by partition.
        let mut ends: SmallVec<[usize; 8]> = smallvec![0; self.count];
        for &partition in partitions {
            let size = ends.get_mut(partition as usize);
            *size.ok_or_else(|| error!("partition {partition} is outside [0, {})", self.count))? += 1;
        }
        ends.iter_mut().fold(0, |start, size| start + std::mem::replace(size, start));
        let mut order = Tensor::allocate(DType::I64, &[partitions.len()])?;
        let sorted = order.values_mut::<i64>()?;
        for (row, &partition) in (0..).zip(partitions) {
            sorted[ends[partition as usize]] = row;
            ends[partition as usize] += 1;
        }
        let mut start = 0;
        let part = |end: usize| {
            let rows = order.view(start, &[end - start])?;
            (shape[0], start) = (rows.len(), end);
            let mut output = Tensor::allocate(data.dtype(), &shape)?;
            if !output.is_empty() {
                gather_rows(data, [1, partitions.len(), row_len], &rows, &mut output, host.pool())?;
            }
            Ok(output)
        };
        ends.into_iter().map(part).collect()
    }
}

/// Later slices replace earlier ones, and rows that no index names are zeros.
struct DynamicStitch;

/// One more than the highest index.
fn stitched_rows<'a>(indices: impl Iterator<Item = &'a Tensor>) -> Result<Dim> {
    let mut rows = 0;
    for indices in indices {
        let values = indices.values::<i32>()?;
        let (lowest, highest) = values.iter().fold((0, -1), |(low, high), &index| (index.min(low), index.max(high)));
        ensure!(lowest >= 0, "index {lowest} is negative");
        rows = rows.max(i64::from(highest) + 1);
    }
    Ok(Dim::new(rows))
}

impl Op for DynamicStitch {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let (indices, data) = inputs.split_at(inputs.len() / 2);
        let constants: Option<Vec<&Tensor>> = indices.iter().map(|fact| fact.constant()).collect();
        let rows = constants.map_or(Ok(Dim::UNKNOWN), |constants| stitched_rows(constants.into_iter()))?;
        let mut shape = PartialShape::UNKNOWN;
        for (indices, data) in indices.iter().zip(data).filter_map(|(indices, data)| indices.dims().zip(data.dims())) {
            shape = shape.merge(&rows_shape(rows, indices, data)?.into())?;
        }
        let elements = || {
            let len = shape.concrete().filter(|shape| shape.len() == 1 && shape[0] <= tenrill_tensor::MAX_RANK)?[0];
            let mut elements: Dims = smallvec![Dim::UNKNOWN; len];
            for (indices, data) in indices.iter().zip(data) {
                let values = data.elements();
                for (position, index) in indices.integers()?.into_iter().enumerate() {
                    elements[index as usize] =
                        *values.as_ref().map_or(Some(&Dim::UNKNOWN), |values| values.get(position))?;
                }
            }
            elements.iter().any(|&element| element != Dim::UNKNOWN).then_some(elements)
        };
        Ok(facts![match elements() {
            Some(elements) => Fact::of_elements(shape, elements),
            None => Fact::new(shape),
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let count = inputs.len() / 2;
        let rows = stitched_rows(inputs.iter().take(count))?;
        let shape_of =
            |part: usize| rows_shape(rows, Dim::slice(inputs[part].shape()), Dim::slice(inputs[count + part].shape()));
        let shape = shape_of(0)?;
        for part in 1..count {
            let other = shape_of(part)?;
            ensure!(other == shape, "slices of shapes {:?} and {:?} cannot be stitched", &shape[1..], &other[1..]);
        }
        let mut output = filled(inputs[count].dtype(), &Dim::concrete(&shape)?, None, host.pool())?;
        let len = element_count(&output.shape()[1..])?.max(1);
        for_cell!(output.dtype(), C => {
            let target = output.cells_mut::<C>()?;
            for (indices, data) in inputs.iter().zip(inputs.iter().skip(count)) {
                for (&row, values) in indices.values::<i32>()?.iter().zip(data.cells::<C>()?.chunks_exact(len)) {
                    match values {
                        [value] => target[row as usize].clone_from(value),
                        _ => target[row as usize * len..][..len].clone_from_slice(values),
                    }
                }
            }
        });
        Ok(outputs![output])
    }
}
