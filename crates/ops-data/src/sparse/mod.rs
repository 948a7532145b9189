//! Ops on sparse tensors, each given as its indices, values and dense shape.

pub(crate) mod cross;
pub(crate) mod product;
pub(crate) mod sets;

use tenrill_graph::prelude::*;
use tenrill_ops_array::ungather::moved;

use crate::indices::{dims_of, filled, size_fact, take_rows, vector_fact, widened};

pub const OPS: &[OpType] = &[
    op!(
        "SparseReshape",
        "(input_indices: int64, input_shape: int64, new_shape: int64) -> (output_indices: int64, output_shape: int64)",
        |_| SparseReshape
    )
    .no_gradient(),
    op!(
        "SparseFillEmptyRows",
        "(indices: int64, values: T, dense_shape: int64, default_value: T) -> (output_indices: int64, \
         output_values: T, empty_row_indicator: bool, reverse_index_map: int64) where T: type",
        |_| FillEmptyRows
    )
    .gradient(|b| gradients![b => (), b.grad_of(1)?.gather(b.output(3), 0), (), moved(b, 3, 1)]),
    op!(
        "SparseToDense",
        "(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T) -> (dense: T) \
         where validate_indices: bool = true; T: type; Tindices: {indices}",
        |node| ToDense { validate: node.get("validate_indices")? }
    )
    .gradient(|b| {
        let indices = b.input(0).reshape(Array::stack([constant(-1), b.input(1).dynamic_len()], 0));
        gradients![b => (), (), call!("GatherNd", b.grad(), indices).output()?.sum_like(b.input(2)), moved(b, 3, 0)]
    }),
    op!(
        "SparseReorder",
        "(input_indices: int64, input_values: T, input_shape: int64) -> (output_indices: int64, output_values: T) \
         where T: type",
        |_| Reorder
    )
    .gradient(|b| gradients![b => (), moved(b, 1, 1)]),
    op!(
        "SparseSlice",
        "(indices: int64, values: T, shape: int64, start: int64, size: int64) -> (output_indices: int64, \
         output_values: T, output_shape: int64) where T: type",
        |_| Slice
    )
    .gradient(|b| gradients![b => (), moved(b, 1, 1)]),
];

/// Indices and a dense shape that agree in rank. The indices may still be out of range or out of order.
pub(crate) struct Sparse<'a> {
    indices: &'a [i64],
    len: usize,
    pub shape: &'a [i64],
}

impl<'a> Sparse<'a> {
    pub fn new(indices: &'a Tensor, values: &Tensor, shape: &'a Tensor) -> Result<Self> {
        let (sparse, [values]) = (Self::without_values(indices, shape)?, dims_of("sparse values", values)?);
        ensure!(values == sparse.len, "there are {} sparse indices for {values} values", sparse.len);
        Ok(sparse)
    }

    fn without_values(indices: &'a Tensor, shape: &'a Tensor) -> Result<Self> {
        let ([len, rank], _) = (dims_of("sparse indices", indices)?, dims_of::<1>("the dense shape", shape)?);
        let shape = shape.values()?;
        ensure!(rank == shape.len(), "sparse indices of rank {rank} do not fit the dense shape {shape:?}");
        Ok(Self { indices: indices.values()?, len, shape })
    }

    #[inline]
    fn index(&self, at: usize) -> &'a [i64] {
        &self.indices[at * self.shape.len()..][..self.shape.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a [i64]> + Clone {
        (0..self.len).map(|at| self.index(at))
    }

    /// The first size of the dense shape.
    pub fn rows(&self) -> Result<usize> {
        let rows = self.shape.first().and_then(|&rows| usize::try_from(rows).ok());
        rows.ok_or_else(|| error!("the dense shape {:?} has no number of rows", self.shape))
    }

    pub fn check_bounds(&self) -> Result<()> {
        let inside = |index: &[i64]| index.iter().zip(self.shape).all(|(at, &size)| (0..size).contains(at));
        match self.iter().find(|index| !inside(index)) {
            Some(index) => bail!("index {index:?} is outside the dense shape {:?}", self.shape),
            None => Ok(()),
        }
    }
}

/// The number of elements of a dense shape.
pub(crate) fn dense_len(shape: &[i64]) -> Result<i64> {
    let len = shape.iter().try_fold(1i64, |len, &size| len.checked_mul(size).filter(|_| size >= 0));
    len.ok_or_else(|| error!("{shape:?} is not a valid shape"))
}

pub struct SparseReshape;

impl SparseReshape {
    /// `requested`, with its -1 worked out.
    fn shape(input: &[i64], requested: &[i64]) -> Result<Integers> {
        let fixed: Integers = requested.iter().copied().filter(|&size| size != -1).collect();
        let (len, part) = (dense_len(input)?, dense_len(&fixed)?);
        let rest = match requested.len() - fixed.len() {
            0 if len == part => 1,
            1 if part > 0 && len % part == 0 => len / part,
            _ => bail!("cannot reshape {input:?} to {requested:?}"),
        };
        Ok(requested.iter().map(|&size| if size == -1 { rest } else { size }).collect())
    }
}

impl Op for SparseReshape {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let [rank] = inputs[2].ranked()?;
        // An unknown element may be the -1, but then stays unknown.
        let known = |size: &Dim| if size.value() == Some(-1) { Dim::UNKNOWN } else { *size };
        let sizes = inputs[2].elements().unwrap_or_default().iter().map(known).collect();
        Ok(facts![Fact::new([inputs[0].dim(0), rank]), Fact::of_elements([rank], sizes)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (sparse, [rank]) = (Sparse::without_values(&inputs[0], &inputs[1])?, dims_of("new_shape", &inputs[2])?);
        let shape = Self::shape(sparse.shape, inputs[2].values()?)?;
        if shape[..] == *sparse.shape {
            return Ok(outputs![inputs.take(0), inputs.take(1)]);
        }
        ensure!(sparse.len == 0 || !shape.contains(&0), "shape {shape:?} has no room for {} values", sparse.len);
        let mut indices = Tensor::allocate(DType::I64, &[sparse.len, rank])?;
        for (new, old) in indices.values_mut::<i64>()?.chunks_exact_mut(rank.max(1)).zip(sparse.iter()) {
            let offset = |offset: i64, (&at, &size): (&i64, &i64)| offset.wrapping_mul(size).wrapping_add(at);
            let mut rest = old.iter().zip(sparse.shape).fold(0, offset);
            for axis in (1..rank).rev() {
                (new[axis], rest) = (rest % shape[axis], rest / shape[axis]);
            }
            new[0] = rest;
        }
        Ok(outputs![indices, Tensor::vector(&shape)?])
    }
}

pub struct FillEmptyRows;

impl Op for FillEmptyRows {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let ([len, rank], rows) = (inputs[0].ranked()?, size_fact(inputs[2]));
        Ok(facts![Fact::new([Dim::UNKNOWN, rank]), Fact::of_rank(1), vector_fact(rows), vector_fact(len)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (sparse, []) = (Sparse::new(&inputs[0], &inputs[1], &inputs[2])?, dims_of("default_value", &inputs[3])?);
        let (rows, rank) = (sparse.rows()?, sparse.shape.len());
        let mut counts = filled(rows, 0)?;
        for index in sparse.iter() {
            *counts.get_mut(index[0] as usize).ok_or_else(|| error!("index {index:?} is outside {rows} rows"))? += 1;
        }
        let len = counts.iter().map(|&count: &usize| count.max(1)).sum();
        let (mut indices, mut is_empty) =
            (Tensor::zeros(DType::I64, &[len, rank])?, Tensor::allocate(DType::Bool, &[rows])?);
        let (new_indices, mut start) = (indices.values_mut::<i64>()?, 0);
        for (row, (count, is_empty)) in counts.iter_mut().zip(is_empty.values_mut::<Bool>()?).enumerate() {
            (*is_empty, new_indices[start * rank]) = ((*count == 0).into(), row as i64);
            (*count, start) = (start, start + (*count).max(1));
        }
        let (mut next_of_row, mut places) = (counts, Tensor::allocate(DType::I64, &[sparse.len])?);
        for (index, place) in sparse.iter().zip(places.values_mut::<i64>()?) {
            let next = &mut next_of_row[index[0] as usize];
            new_indices[*next * rank..][..rank].copy_from_slice(index);
            (*place, *next) = (*next as i64, *next + 1);
        }
        let values = scatter(&[len], places.values()?, &inputs[1], &inputs[3])?;
        Ok(outputs![indices, values, is_empty, places])
    }
}

/// A tensor that holds `values`, or a single value over again, at `offsets`, and `default` elsewhere.
fn scatter(shape: &[usize], offsets: &[i64], values: &Tensor, default: &Tensor) -> Result<Tensor> {
    let mut output = Tensor::allocate(values.dtype(), shape)?;
    for_cell!(values.dtype(), C => {
        let cells = output.cells_mut::<C>()?;
        cells.fill(C::clone(&default.cells()?[0]));
        for (&offset, value) in offsets.iter().zip(values.cells::<C>()?.iter().cycle()) {
            cells[offset as usize].clone_from(value);
        }
    });
    Ok(output)
}

struct ToDense {
    validate: bool,
}

impl Op for ToDense {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[1].as_shape()?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let [len, rank] = match *inputs[0].shape() {
            [] => [1, 1],
            [len] => [len, 1],
            _ => dims_of("sparse_indices", &inputs[0])?,
        };
        let (indices, shape, values) = (&widened(&inputs[0])?, &inputs[1].integers()?, &inputs[2]);
        ensure!(inputs[1].shape() == [rank], "sparse indices of rank {rank} do not fit the dense shape {shape:?}");
        ensure!(
            values.rank() == 0 || values.shape() == [len],
            "{len} indices have values of shape {:?}",
            values.shape()
        );
        ensure!(rank > 0 || len <= 1, "a scalar cannot hold {len} values");
        dims_of::<0>("default_value", &inputs[3])?;
        dense_len(shape)?;
        let sparse = Sparse { indices, len, shape };
        sparse.check_bounds()?;
        let offset = |index: &[i64]| index.iter().zip(shape).fold(0, |offset, (at, size)| offset * size + at);
        let offsets: Vec<i64> = sparse.iter().map(offset).collect();
        if self.validate
            && let Some(at) = offsets.windows(2).position(|pair| pair[0] >= pair[1])
        {
            bail!("indices must be sorted and distinct, but {:?} follows {:?}", sparse.index(at + 1), sparse.index(at));
        }
        let shape: Shape = shape.iter().map(|&size| size as usize).collect();
        Ok(outputs![scatter(&shape, &offsets, values, &inputs[3])?])
    }
}

struct Reorder;

impl Op for Reorder {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].ranked::<2>()?), Fact::new(inputs[1].ranked::<1>()?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let sparse = Sparse::new(&inputs[0], &inputs[1], &inputs[2])?;
        if sparse.iter().is_sorted() {
            return Ok(outputs![inputs.take(0), inputs.take(1)]);
        }
        let mut order: Vec<_> = (0..sparse.len).collect();
        order.sort_by_key(|&at| sparse.index(at));
        Ok(outputs![take_rows(&inputs[0], &order)?, take_rows(&inputs[1], &order)?])
    }
}

struct Slice;

impl Op for Slice {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let [_, rank] = inputs[0].ranked()?;
        Ok(facts![Fact::new([Dim::UNKNOWN, rank]), Fact::of_rank(1), vector_fact(rank)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let sparse = Sparse::new(&inputs[0], &inputs[1], &inputs[2])?;
        let (rank, start, size) = (sparse.shape.len(), inputs[3].values::<i64>()?, inputs[4].values::<i64>()?);
        ensure!(
            inputs[3].shape() == [rank] && inputs[4].shape() == [rank] && size.iter().all(|&size| size >= 0),
            "cannot slice {size:?} from {start:?} in the dense shape {:?}",
            sparse.shape
        );
        dense_len(sparse.shape)?;
        let end = |axis: usize| start[axis].saturating_add(size[axis]);
        let inside = |&at: &usize| (0..rank).all(|axis| (start[axis]..end(axis)).contains(&sparse.index(at)[axis]));
        let kept: Vec<_> = (0..sparse.len).filter(inside).collect();
        let mut indices = take_rows(&inputs[0], &kept)?;
        indices.values_mut::<i64>()?.iter_mut().zip(start.iter().cycle()).for_each(|(at, start)| *at -= start);
        let clipped = |axis: usize| sparse.shape[axis].saturating_sub(start[axis]).clamp(0, size[axis]);
        Ok(outputs![
            indices,
            take_rows(&inputs[1], &kept)?,
            Tensor::vector(&(0..rank).map(clipped).collect::<Integers>())?
        ])
    }
}
