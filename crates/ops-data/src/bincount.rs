//! Counting values into bins, and finding the bins that values fall in.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use tenrill_graph::prelude::*;

use crate::indices::{Splits, dims_of, size_fact, size_of_scalar, widened};
use crate::segment::number::Number;
use crate::sparse::Sparse;

macro_rules! bincount {
    ($name:literal, $inputs:literal, $rows:expr) => {
        op!(
            $name,
            concat!(
                "(",
                $inputs,
                ", size: Tidx, weights: T) -> (output: T) where Tidx: {indices}; T: {indices, float32, float64}; \
                 binary_output: bool = false"
            ),
            |node| Bincount { rows: $rows, binary: node.get("binary_output")? }
        )
    };
}

macro_rules! sparse_count {
    ($name:literal, $inputs:literal, $rows:expr) => {
        op!(
            $name,
            concat!(
                "(",
                $inputs,
                ", weights: output_type) -> (output_indices: int64, output_values: output_type, \
                 output_dense_shape: int64) where T: {indices}; minlength: int >= -1 = -1; maxlength: int >= -1 = -1; \
                 binary_output: bool; output_type: {indices, float32, float64}"
            ),
            |node| SparseCount {
                rows: $rows,
                binary: node.get("binary_output")?,
                min_size: node.get("minlength")?,
                max_size: node.get("maxlength")?
            }
        )
    };
}

pub const OPS: &[OpType] = &[
    sparse_count!("DenseCountSparseOutput", "values: T", Rows::Dense),
    sparse_count!("SparseCountSparseOutput", "indices: int64, values: T, dense_shape: int64", Rows::Sparse),
    sparse_count!("RaggedCountSparseOutput", "splits: int64, values: T", Rows::Ragged),
    op!("Bincount", "(arr: int32, size: int32, weights: T) -> (bins: T) where T: {indices, float32, float64}", |_| {
        Bincount { rows: Rows::One, binary: false }
    }),
    bincount!("DenseBincount", "input: Tidx", Rows::Dense),
    bincount!("SparseBincount", "indices: int64, values: Tidx, dense_shape: int64", Rows::Sparse),
    bincount!("RaggedBincount", "splits: int64, values: Tidx", Rows::Ragged),
    op!(
        "Bucketize",
        "(input: T) -> (output: int32) where T: {indices, float32, float64}; boundaries: list(float)",
        |node| Bucketize::new(node.get("boundaries")?)?
    ),
];

/// How the inputs divide the values into rows, each of which is counted apart.
#[derive(Clone, Copy)]
enum Rows {
    One,
    Dense,
    Sparse,
    Ragged,
}

/// Values, with the runs of them that belong to each row.
struct Batch<'a> {
    values: &'a Tensor,
    /// `None` if the output has no dimension for rows.
    rows: Option<usize>,
    runs: SmallVec<[(usize, Range<usize>); 1]>,
}

impl Rows {
    fn count(self, inputs: &[&Fact]) -> Option<Option<Dim>> {
        Some(match self {
            Self::One => None,
            Self::Dense => (inputs[0].rank()? == 2).then(|| inputs[0].dim(0)),
            Self::Sparse => (inputs[2].dim(0).size()? != 1).then(|| size_fact(inputs[2])),
            Self::Ragged => Some(Splits::rows_fact(inputs[0])),
        })
    }

    fn batch<'a>(self, inputs: &'a Inputs) -> Result<Batch<'a>> {
        let whole = |values: &'a Tensor| Batch { values, rows: None, runs: smallvec![(0, 0..values.len())] };
        Ok(match (self, inputs[0].shape()) {
            (Self::One, _) | (Self::Dense, [] | [_]) => whole(&inputs[0]),
            (Self::Dense, &[rows, width]) => {
                let runs = (0..rows.min(inputs[0].len())).map(|row| (row, row * width..(row + 1) * width)).collect();
                Batch { values: &inputs[0], rows: Some(rows), runs }
            }
            (Self::Dense, shape) => bail!("expected rank 2 at most, got shape {shape:?}"),
            (Self::Sparse, _) => {
                let sparse = Sparse::new(&inputs[0], &inputs[1], &inputs[2])?;
                sparse.check_bounds()?;
                let rows = sparse.rows()?;
                if sparse.shape.len() == 1 {
                    return Ok(whole(&inputs[1]));
                }
                let runs = sparse.iter().enumerate().map(|(at, index)| (index[0] as usize, at..at + 1)).collect();
                Batch { values: &inputs[1], rows: Some(rows), runs }
            }
            (Self::Ragged, _) => {
                dims_of::<1>("values", &inputs[1])?;
                let splits = Splits::new(&inputs[0], inputs[1].len())?;
                Batch { values: &inputs[1], rows: Some(splits.rows()), runs: splits.iter().enumerate().collect() }
            }
        })
    }
}

impl Batch<'_> {
    fn checked_values(&self) -> Result<Cow<'_, [i64]>> {
        let values = widened(self.values)?;
        match values.iter().position(|&value| value < 0) {
            Some(at) => bail!("value {at} is {}, which is negative", values[at]),
            None => Ok(values),
        }
    }

    fn check_weights(&self, weights: &Tensor) -> Result<()> {
        let (values, given) = (self.values.shape(), weights.shape());
        ensure!(weights.is_empty() || given == values, "values of shape {values:?} have weights of shape {given:?}");
        Ok(())
    }
}

fn tally<T: Number<Wide = T>>(bin: T, weight: Option<&T>, binary: bool) -> T {
    if binary { T::ONE } else { T::add(bin, weight.copied().unwrap_or(T::ONE)) }
}

struct Bincount {
    rows: Rows,
    binary: bool,
}

impl Bincount {
    fn count<T: Number<Wide = T>>(&self, batch: &Batch, size: usize, weights: &[T], bins: &mut [T]) -> Result<()> {
        let values = batch.checked_values()?;
        for (row, run) in &batch.runs {
            let bins = &mut bins[row * size..][..size];
            for (at, &value) in run.clone().zip(&values[run.clone()]) {
                if let Some(bin) = bins.get_mut(value as usize) {
                    *bin = tally(*bin, weights.get(at), self.binary);
                }
            }
        }
        Ok(())
    }
}

impl Op for Bincount {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let size = size_fact(inputs[inputs.len() - 2]);
        let shape = self.rows.count(inputs).map(|rows| rows.into_iter().chain([size]).collect());
        Ok(facts![Fact::new(PartialShape(shape))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (size, weights) = (size_of_scalar("size", &inputs[inputs.len() - 2])?, &inputs[inputs.len() - 1]);
        let batch = self.rows.batch(inputs)?;
        batch.check_weights(weights)?;
        let mut bins = Tensor::zeros(weights.dtype(), &batch.rows.into_iter().chain([size]).collect::<Shape>())?;
        for_dtype!(bins.dtype(), T in [f32, i32, i64, f64] => {
            self.count::<T>(&batch, size, weights.values()?, bins.values_mut()?)
        })?;
        Ok(outputs![bins])
    }
}

/// Counts into a sparse tensor. A negative size means no limit.
struct SparseCount {
    rows: Rows,
    binary: bool,
    min_size: i64,
    max_size: i64,
}

impl SparseCount {
    fn count<T: Number<Wide = T>>(&self, batch: &Batch, weights: &[T]) -> Result<Outputs> {
        let (values, mut bins, mut size) = (batch.checked_values()?, BTreeMap::new(), self.min_size.max(0));
        for (row, run) in &batch.runs {
            for at in run.clone().filter(|&at| self.max_size < 0 || values[at] < self.max_size) {
                let bin = bins.entry([*row as i64, values[at]]).or_insert(T::ZERO);
                *bin = tally(*bin, weights.get(at), self.binary);
                size = size.max(values[at].saturating_add(1));
            }
        }
        let size = if self.max_size < 0 { size } else { self.max_size };
        let shape: Integers = batch.rows.map(|rows| rows as i64).into_iter().chain([size]).collect();
        let indices: Vec<i64> = bins.keys().flat_map(|index| &index[2 - shape.len()..]).copied().collect();
        let indices = Tensor::new(&[bins.len(), shape.len()], &indices)?;
        Ok(outputs![indices, Tensor::vector(&bins.into_values().collect::<Vec<_>>())?, Tensor::vector(&shape)?])
    }
}

impl Op for SparseCount {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::of_rank(2), Fact::of_rank(1), Fact::of_rank(1)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (batch, weights) = (self.rows.batch(inputs)?, &inputs[inputs.len() - 1]);
        batch.check_weights(weights)?;
        for_dtype!(weights.dtype(), T in [f32, i32, i64, f64] => self.count::<T>(&batch, weights.values()?))
    }
}

struct Bucketize {
    boundaries: Vec<f32>,
}

impl Bucketize {
    fn new(boundaries: Vec<f32>) -> Result<Self> {
        ensure!(!boundaries.windows(2).any(|pair| pair[0] > pair[1]), "boundaries {boundaries:?} are not sorted");
        Ok(Self { boundaries })
    }

    fn fill<T: Element + Copy>(
        &self,
        input: &Tensor,
        buckets: &mut [i32],
        below: impl Fn(T, f32) -> bool,
    ) -> Result<()> {
        for (bucket, &value) in buckets.iter_mut().zip(input.values()?) {
            *bucket = self.boundaries.partition_point(|&boundary| !below(value, boundary)) as i32;
        }
        Ok(())
    }
}

impl Op for Bucketize {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (input, mut output) = (&inputs[0], Tensor::allocate(DType::I32, inputs[0].shape())?);
        let buckets = output.values_mut()?;
        // As in C, an integer is rounded to float32 for the comparison.
        match input.dtype() {
            DType::F32 => self.fill(input, buckets, |value: f32, boundary| value < boundary),
            DType::F64 => self.fill(input, buckets, |value: f64, boundary| value < boundary.into()),
            DType::I32 => self.fill(input, buckets, |value: i32, boundary| (value as f32) < boundary),
            _ => self.fill(input, buckets, |value: i64, boundary| (value as f32) < boundary),
        }?;
        Ok(outputs![output])
    }
}
