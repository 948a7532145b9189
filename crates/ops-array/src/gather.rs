//! Ops that pick slices by index.

use tenrill_graph::prelude::*;
use tenrill_kernels::copy::{self as engine, Index};

use crate::indices::{self, BadIndices, Tuples};
use crate::operands::{self, around};
use crate::strided::{Axis, Layout, StridedRead};
use crate::ungather::{picked_rows, ungather, widened};

pub const OPS: &[OpType] = &[
    op!(
        "Gather",
        "(params: Tparams, indices: Tindices) -> (output: Tparams) \
         where validate_indices: bool = true; Tparams: type; Tindices: {indices}",
        |_| Gather { batch_dims: 0 }
    )
    .gradient(|b| gradients![b => picked_rows(b.input(0), b.input(1), &b.grad()?)]),
    op!(
        "GatherV2",
        "(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams) \
         where batch_dims: int = 0; Tparams: type; Tindices: {indices, int16}; Taxis: {indices}",
        |node| Gather { batch_dims: node.get("batch_dims")? }
    )
    .gradient(gather_gradient),
    op!(
        "GatherNd",
        "(params: Tparams, indices: Tindices) -> (output: Tparams) \
         where Tparams: type; Tindices: {indices, int16}; bad_indices_policy: string = ''",
        |node| GatherNd(BadIndices::of(node)?)
    )
    .gradient(gather_nd_gradient),
];

fn gather_gradient(b: &Backward) -> Result<Gradients> {
    let (params, indices, axis, batch_dims) = (b.input(0), b.input(1), b.input(2), b.get::<i64>("batch_dims")?);
    let is_first = |axis: i64| axis == 0 || params.rank().is_some_and(|rank| axis == -(rank as i64));
    if batch_dims == 0 && axis.fact().integer().is_some_and(is_first) {
        return gradients![b => picked_rows(params, indices, &b.grad()?)];
    }
    let batch_dims =
        if batch_dims < 0 { indices.dynamic_rank()? + batch_dims } else { constant_of(DType::I32, batch_dims) };
    gradients![b => ungather(params, indices, axis, &batch_dims?, &b.grad()?)]
}

fn gather_nd_gradient(b: &Backward) -> Result<Gradients> {
    let (params, indices) = (b.input(0), b.input(1));
    if indices.rank() == Some(2) && indices.fact().dim(1) == Dim::ONE {
        return gradients![b => picked_rows(params, &indices.squeeze(1)?, &b.grad()?)];
    }
    let indices = widened(indices)?;
    let shape = params.dynamic_shape()?.cast(indices.dtype());
    gradients![b => b.call("ScatterNd").input(indices).input(b.grad()).input(shape)]
}

/// Rows shorter than this are worth a search for a pattern in indices that change from run to run.
const TINY_ROW_BYTES: usize = 32;

/// Replaces an axis of `params` by the slices that `indices` picks. The first `batch_dims` axes of both are paired.
pub fn gather(params: &Tensor, indices: &Tensor, axis: i64, batch_dims: i64, pool: Pool) -> Result<Tensor> {
    let (shape, axis, batch_dims) =
        gathered(Dim::slice(params.shape()), Dim::slice(indices.shape()), axis, batch_dims)?;
    let shape = Dim::concrete(&shape)?;
    let [_, rows, row_len] = around(params.shape(), axis);
    let tiny = row_len * params.dtype().size() < TINY_ROW_BYTES && indices.len() >= 256;
    if batch_dims == 0
        && (tiny || indices.len() == 1)
        && let Some(from) = progression(params.shape(), indices, axis)
    {
        return StridedRead { from, shape }.apply(params, pool);
    }
    let mut output = Tensor::allocate(params.dtype(), &shape)?;
    let indices = indices::widened(indices)?;
    if !output.is_empty() {
        let batches = params.shape()[..batch_dims].iter().product();
        gather_rows(params, [batches, rows, row_len], &indices, &mut output, pool)?;
    }
    Ok(output)
}

/// In each batch, `source` is blocks of `rows` rows, from each of which the batch's share of `indices` picks.
pub(crate) fn gather_rows(
    source: &Tensor,
    [batches, rows, row_len]: [usize; 3],
    indices: &Tensor,
    target: &mut Tensor,
    pool: Pool,
) -> Result<()> {
    let (count, read, written) = (indices.len() / batches, source.len() / batches, target.len() / batches);
    for batch in 0..batches {
        let list = indices::list(indices, batch * count..(batch + 1) * count)?;
        let outcome = match source.dtype().size() {
            0 => for_cell!(source.dtype(), C => {
                let source = &source.cells::<C>()?[batch * read..][..read];
                clone_rows(source, [rows, row_len], list, &mut target.cells_mut()?[batch * written..][..written])
            }),
            size => {
                let source = &source.bytes()?[batch * read * size..][..read * size];
                let target = &mut target.bytes_mut()?[batch * written * size..][..written * size];
                engine::gather(pool, source, [rows, row_len * size], list, target)
            }
        };
        outcome.map_err(|(at, index)| {
            error!("index {index}, at position {}, is outside [0, {rows})", batch * count + at)
        })?;
    }
    Ok(())
}

fn clone_rows<C: Cell>(
    source: &[C],
    [rows, len]: [usize; 2],
    list: Index,
    target: &mut [C],
) -> Result<(), (usize, i64)> {
    engine::first_outside(list, rows).map_or(Ok(()), Err)?;
    let mut slots = target.chunks_exact_mut(len);
    for block in source.chunks_exact(rows * len) {
        for (index, slot) in indices::values(list).zip(&mut slots) {
            slot.clone_from_slice(&block[index as usize * len..][..len]);
        }
    }
    Ok(())
}

/// The output's shape, and the axis and the batch rank counted from the front.
#[inline]
fn gathered(params: &[Dim], indices: &[Dim], axis: i64, batch_dims: i64) -> Result<(Dims, usize, usize)> {
    let axis = resolve_axis(axis, params.len())?;
    let batch = usize::try_from(if batch_dims < 0 { batch_dims + indices.len() as i64 } else { batch_dims });
    let batch = batch.ok().filter(|&batch| batch <= axis.min(indices.len()));
    let batch =
        batch.ok_or_else(|| error!("batch_dims {batch_dims} does not suit axis {axis} and indices {indices:?}"))?;
    let mut shape = Dims::from_slice(&params[..axis]);
    for (dim, &other) in shape.iter_mut().zip(&indices[..batch]) {
        *dim =
            dim.merge(other).ok_or_else(|| error!("{params:?} and {indices:?} differ in their {batch} batch axes"))?;
    }
    shape.extend_from_slice(&indices[batch..]);
    shape.extend_from_slice(&params[axis + 1..]);
    Ok((shape, axis, batch))
}

/// The gather as a layout, if the indices are in range and rise or fall evenly along each of their axes.
fn progression(params: &[usize], indices: &Tensor, axis: usize) -> Option<Layout> {
    let (pattern, last) = match indices::list(indices, 0..indices.len()).ok()? {
        Index::I32(values) => indices::pattern(values, indices.shape())?,
        Index::I64(values) => indices::pattern(values, indices.shape())?,
    };
    let [blocks, rows, row_len] = around(params, axis);
    if last >= rows {
        return None;
    }
    let mut axes: SmallVec<[Axis; 6]> = smallvec![Axis { len: blocks, stride: (rows * row_len) as isize }];
    axes.extend(pattern.axes.iter().map(|&Axis { len, stride }| Axis { len, stride: stride * row_len as isize }));
    axes.push(Axis { len: row_len, stride: 1 });
    Some(Layout { offset: pattern.offset * row_len, axes })
}

/// Its inputs are the params, the indices and, unless it is 0, the axis.
pub struct Gather {
    pub batch_dims: i64,
}

impl Gather {
    /// The axis as given, if it is known.
    pub fn axis(inputs: &[&Fact]) -> Option<i64> {
        inputs.get(2).map_or(Some(0), |axis| axis.integer().filter(|_| axis.rank() == Some(0)))
    }

    /// The gather as one strided read, if the indices are constant and allow it.
    fn as_read(&self, inputs: &[&Fact]) -> Option<StridedRead> {
        let params = inputs[0].shape.concrete().filter(|shape| element_count(shape).is_ok())?;
        let indices = inputs[1].constant().filter(|_| self.batch_dims == 0)?;
        let (shape, axis, _) = gathered(Dim::slice(&params), inputs[1].dims()?, Self::axis(inputs)?, 0).ok()?;
        Some(StridedRead { from: progression(&params, indices, axis)?, shape: Dim::concrete(&shape).ok()? })
    }
}

impl Op for Gather {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let (Some(params), Some(indices)) = (inputs[0].dims(), inputs[1].dims()) else { return Ok(facts![]) };
        let Some(axis) = Self::axis(inputs) else {
            let rank = (params.len() + indices.len()).checked_sub(1).filter(|_| self.batch_dims == 0);
            return Ok(facts![rank.map_or(Fact::UNKNOWN, Fact::of_rank)]);
        };
        let (shape, ..) = gathered(params, indices, axis, self.batch_dims)?;
        let picked = || {
            let elements = inputs[0].elements().filter(|_| params.len() == 1)?;
            let pick = |index: &Dim| index.size().and_then(|index| elements.get(index).copied());
            inputs[1].elements()?.iter().map(pick).collect::<Option<Dims>>()
        };
        Ok(facts![picked().map_or_else(|| Fact::new(&shape[..]), |picked| Fact::of_elements(&shape[..], picked))])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let axis = if inputs.len() > 2 { operands::scalar(&inputs[2], "axis")? } else { 0 };
        Ok(outputs![gather(&inputs[0], &inputs[1], axis, self.batch_dims, host.pool())?])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        let whole = |read: StridedRead| {
            Dim::product(Dim::slice(&read.shape)) == Dim::product(inputs[0].dims().unwrap_or_default())
                && read.from.is_contiguous()
        };
        self.as_read(inputs).is_some_and(whole)
    }

    fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
        Ok(self.as_read(inputs).map(|read| Prepared::new(read, [0])))
    }
}

/// Picks the slice that each row of `indices` gives the leading coordinates of.
pub fn gather_nd(params: &Tensor, indices: &Tensor, policy: BadIndices, pool: Pool) -> Result<Tensor> {
    ensure!(params.rank() > 0, "params must not be a scalar");
    let shape = indices::picked_shape(Dim::slice(params.shape()), Dim::slice(indices.shape()))?;
    let mut output = Tensor::allocate(params.dtype(), &Dim::concrete(shape.dims().unwrap_or_default())?)?;
    let mut tuples = Tuples::new(indices, params.shape(), policy)?;
    ensure!(tuples.rows.is_empty() || !params.is_empty(), "cannot gather from the empty shape {:?}", params.shape());
    if output.is_empty() {
        return Ok(output);
    }
    let row_len = tuples.row_len;
    let rows = tuples.rows.values_mut::<i64>()?;
    let ignored: Vec<usize> = (0..rows.len()).filter(|&position| rows[position] < 0).collect();
    ignored.iter().for_each(|&position| rows[position] = 0);
    gather_rows(params, [1, params.len() / row_len, row_len], &tuples.rows, &mut output, pool)?;
    for_cell!(output.dtype(), C => for position in ignored {
        output.cells_mut::<C>()?[position * row_len..][..row_len].fill(C::default());
    });
    Ok(output)
}

pub struct GatherNd(pub BadIndices);

impl Op for GatherNd {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let (Some(params), Some(indices)) = (inputs[0].dims(), inputs[1].dims()) else { return Ok(facts![]) };
        Ok(facts![Fact::new(indices::picked_shape(params, indices)?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![gather_nd(&inputs[0], &inputs[1], self.0, host.pool())?])
    }
}
