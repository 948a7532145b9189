//! Reducing the rows of a tensor by segment.

pub(crate) mod bags;
pub mod lookup;
pub(crate) mod number;
mod rules;

use bags::Bags;
use number::Number;
use tenrill_graph::prelude::*;

use crate::indices::{check_rows, count_sorted, dims_of, filled, size_fact, size_of_scalar, widened};

macro_rules! sorted {
    ($name:literal, $reduction:ident, $types:literal) => {
        op!(
            $name,
            concat!("(data: T, segment_ids: Tindices) -> (output: T) where T: {", $types, "}; Tindices: {indices}"),
            |_| Segment(Reduction::$reduction)
        )
    };
}

macro_rules! unsorted {
    ($name:literal, $reduction:ident, $types:literal, $indices:literal) => {
        op!(
            $name,
            concat!(
                "(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> (output: T) where T: {",
                $types,
                "}; Tindices: {",
                $indices,
                "}; Tnumsegments: {indices} = int32"
            ),
            |_| UnsortedSegment(Reduction::$reduction)
        )
    };
}

macro_rules! sparse {
    ($name:literal, $reduction:ident, $types:literal $(, $count:literal)?) => {
        op!(
            $name,
            concat!(
                "(data: T, indices: Tidx, segment_ids: Tsegmentids", $(", num_segments: ", $count,)?
                ") -> (output: T) where T: {", $types, "}; Tidx: {indices} = int32; ",
                $($count, ": {indices} = int32; ",)?
                "Tsegmentids: {indices} = int32; sparse_gradient: bool = false"
            ),
            |_| SparseSegment(Reduction::$reduction)
        )
        .gradient(|b| rules::sparse(b, Reduction::$reduction))
    };
}

pub const OPS: &[OpType] = &[
    sorted!("SegmentSum", Sum, "floats, integers, complex, quantized").gradient(rules::sum),
    sorted!("SegmentMean", Mean, "floats, integers, complex, quantized").gradient(rules::mean),
    sorted!("SegmentProd", Product, "floats, integers, complex, quantized").gradient(rules::product),
    sorted!("SegmentMax", Max, "floats, integers").gradient(rules::extreme),
    sorted!("SegmentMin", Min, "floats, integers").gradient(rules::extreme),
    unsorted!("UnsortedSegmentSum", Sum, "floats, integers, complex, quantized", "indices, int16").gradient(rules::sum),
    unsorted!("UnsortedSegmentProd", Product, "floats, integers, complex, quantized", "indices")
        .gradient(rules::product),
    unsorted!("UnsortedSegmentMax", Max, "floats, integers", "indices").gradient(rules::extreme),
    unsorted!("UnsortedSegmentMin", Min, "floats, integers", "indices").gradient(rules::extreme),
    sparse!("SparseSegmentSum", Sum, "floats, integers"),
    sparse!("SparseSegmentMean", Mean, "floats"),
    sparse!("SparseSegmentSqrtN", SqrtN, "floats"),
    sparse!("SparseSegmentSumWithNumSegments", Sum, "floats, integers", "Tnumsegments"),
    sparse!("SparseSegmentMeanWithNumSegments", Mean, "floats", "Tnumsegments"),
    sparse!("SparseSegmentSqrtNWithNumSegments", SqrtN, "floats", "Tnumsegments"),
];

/// Fewer elements than this are not worth a second thread.
const ELEMENTS_PER_TASK: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    /// The sum, divided by the square root of the count.
    SqrtN,
    Product,
    Max,
    Min,
}

impl Reduction {
    #[inline(always)]
    fn divisor(self, count: usize) -> f64 {
        match self {
            Self::Mean => count.max(1) as f64,
            Self::SqrtN => (count.max(1) as f64).sqrt(),
            _ => 1.0,
        }
    }
}

/// Which row of the data goes to which segment. Both are in range, except that negative segments are left out.
struct Assignment<'a> {
    /// `None` means each row in turn.
    rows: Option<&'a [i64]>,
    segments: &'a [i64],
    count: usize,
    /// If so, the maximum or minimum of an empty segment is zero.
    is_sorted: bool,
}

impl Assignment<'_> {
    /// `row_shape` is the end of the data's shape.
    fn reduce(&self, reduction: Reduction, data: &Tensor, row_shape: &[usize], pool: Pool) -> Result<Tensor> {
        let shape: Shape = [self.count].iter().chain(row_shape).copied().collect();
        let mut output = Tensor::allocate(data.dtype(), &shape)?;
        if output.is_empty() {
            return Ok(output);
        }
        match (reduction, self.rows) {
            (Reduction::Max | Reduction::Min, _) => for_dtype!(data.dtype(), T in reals => {
                self.extremes::<T>(reduction, [T::MIN, T::MAX], data.values()?, output.values_mut()?)
            })?,
            (_, Some(rows)) if data.dtype() == DType::F32 => {
                self.bags(reduction, data.values()?, rows, output.values_mut()?, pool)?;
            }
            (Reduction::Sum, None) if data.dtype() == DType::F32 => {
                self.sums(data.values()?, output.values_mut()?, pool)
            }
            _ => for_dtype!(data.dtype(), T in numbers => {
                self.accumulate::<T>(reduction, data.values()?, output.values_mut()?)
            })?,
        }
        Ok(output)
    }

    /// Folds each row into its segment's row of `totals`.
    #[inline(always)]
    fn fold<T: Copy, Total: Copy>(&self, data: &[T], totals: &mut [Total], step: impl Fn(Total, T) -> Total) {
        let width = totals.len() / self.count;
        for (at, &segment) in self.segments.iter().enumerate().filter(|&(_, &segment)| segment >= 0) {
            let row = &data[self.rows.map_or(at, |rows| rows[at] as usize) * width..][..width];
            let totals = &mut totals[segment as usize * width..][..width];
            totals.iter_mut().zip(row).for_each(|(total, &value)| *total = step(*total, value));
        }
    }

    /// Each thread goes through all of the rows, and adds those of its own segments.
    fn sums(&self, data: &[f32], output: &mut [f32], pool: Pool) {
        let width = output.len() / self.count;
        let per_task = self.count.div_ceil(((data.len() + output.len()) / ELEMENTS_PER_TASK).clamp(1, pool.threads()));
        pool.chunks(output, per_task * width, |task, sums| {
            sums.fill(0.0);
            for (&segment, row) in self.segments.iter().zip(data.chunks_exact(width)) {
                let own = (segment as usize).checked_sub(task * per_task).filter(|&own| own < per_task && segment >= 0);
                if let Some(own) = own {
                    sums[own * width..][..width].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
                }
            }
        });
    }

    fn sizes(&self) -> Result<Vec<usize>> {
        let mut sizes = filled(self.count, 0)?;
        self.segments.iter().filter(|&&segment| segment >= 0).for_each(|&segment| sizes[segment as usize] += 1);
        Ok(sizes)
    }

    fn accumulate<T: Number>(&self, reduction: Reduction, data: &[T], output: &mut [T]) -> Result<()> {
        let mut totals = filled(output.len(), if reduction == Reduction::Product { T::ONE } else { T::ZERO })?;
        match reduction {
            Reduction::Product => self.fold(data, &mut totals, |total, value| T::multiply(total, value.widen())),
            _ => self.fold(data, &mut totals, |total, value| T::add(total, value.widen())),
        }
        if matches!(reduction, Reduction::Mean | Reduction::SqrtN) {
            for (totals, size) in totals.chunks_exact_mut(output.len() / self.count).zip(self.sizes()?) {
                totals.iter_mut().for_each(|total| *total = T::divide(*total, reduction.divisor(size)));
            }
        }
        output.iter_mut().zip(totals).for_each(|(output, total)| *output = T::narrow(total));
        Ok(())
    }

    /// `bounds` are the lowest and highest finite values. NaN wins.
    fn extremes<T>(&self, reduction: Reduction, bounds: [T; 2], data: &[T], output: &mut [T]) -> Result<()>
    where
        T: Copy + Default + PartialOrd,
    {
        let width = output.len() / self.count;
        if self.is_sorted {
            output.fill(T::default());
            let mut first = 0;
            for run in self.segments.chunk_by(|a, b| a == b) {
                output[run[0] as usize * width..][..width].copy_from_slice(&data[first * width..][..width]);
                first += run.len();
            }
        } else {
            output.fill(bounds[usize::from(reduction == Reduction::Min)]);
        }
        let is_nan = |value: T| value.partial_cmp(&value).is_none();
        match reduction {
            Reduction::Max => {
                self.fold(data, output, |best, value| if value > best || is_nan(value) { value } else { best })
            }
            _ => self.fold(data, output, |best, value| if value < best || is_nan(value) { value } else { best }),
        }
        Ok(())
    }

    fn bags(&self, reduction: Reduction, table: &[f32], rows: &[i64], output: &mut [f32], pool: Pool) -> Result<()> {
        let width = output.len() / self.count;
        let mut splits = filled(self.count + 1, 0)?;
        self.segments.iter().enumerate().for_each(|(at, &segment)| splits[segment as usize + 1] = at + 1);
        (0..self.count).for_each(|bag| splits[bag + 1] = splits[bag + 1].max(splits[bag]));
        let per_task = self.count.div_ceil((rows.len().saturating_mul(width) / ELEMENTS_PER_TASK).max(1));
        pool.chunks(output, per_task * width, |task, output| {
            let splits = &splits[task * per_task..][..=output.len() / width];
            Bags { table, width, rows, splits, reduction }.reduce(output, width);
        });
        Ok(())
    }
}

fn split_rows(data: &Tensor) -> Result<(usize, &[usize])> {
    data.shape().split_first().map(|(&rows, rest)| (rows, rest)).ok_or_else(|| error!("the data cannot be a scalar"))
}

/// The fact of an output with `count` in place of the data's first `replaced` dimensions.
fn output_fact(data: &Fact, replaced: Option<usize>, count: Dim) -> Facts {
    let row = data.dims().zip(replaced).and_then(|(dims, replaced)| dims.get(replaced..));
    facts![Fact::new(PartialShape(row.map(|row| [count].iter().chain(row).copied().collect())))]
}

struct Segment(Reduction);

impl Op for Segment {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(output_fact(inputs[0], Some(1), Dim::UNKNOWN))
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let ((rows, row_shape), [ids]) = (split_rows(&inputs[0])?, dims_of("segment_ids", &inputs[1])?);
        ensure!(ids == rows, "there are {ids} segment ids for {rows} rows");
        let segments = &widened(&inputs[1])?;
        let assignment = Assignment { rows: None, segments, count: count_sorted(segments)?, is_sorted: true };
        Ok(outputs![assignment.reduce(self.0, &inputs[0], row_shape, host.pool())?])
    }
}

struct UnsortedSegment(Reduction);

impl Op for UnsortedSegment {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(output_fact(inputs[0], inputs[1].rank(), size_fact(inputs[2])))
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (shape, ids) = (inputs[0].shape(), inputs[1].shape());
        let row_shape = shape.strip_prefix(ids);
        let row_shape = row_shape.ok_or_else(|| error!("data of shape {shape:?} has segment ids of shape {ids:?}"))?;
        let (segments, count) = (&widened(&inputs[1])?, size_of_scalar("num_segments", &inputs[2])?);
        if let Some(segment) = segments.iter().find(|&&segment| segment >= count as i64) {
            bail!("segment id {segment} is not below {count}");
        }
        let assignment = Assignment { rows: None, segments, count, is_sorted: false };
        Ok(outputs![assignment.reduce(self.0, &inputs[0], row_shape, host.pool())?])
    }
}

/// Takes the data, indices of its rows, their sorted segment ids, and perhaps the number of segments.
pub struct SparseSegment(pub Reduction);

impl Op for SparseSegment {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(output_fact(inputs[0], Some(1), inputs.get(3).map_or(Dim::UNKNOWN, |count| size_fact(count))))
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (table_rows, row_shape) = split_rows(&inputs[0])?;
        let ([indices], [ids]) = (dims_of("indices", &inputs[1])?, dims_of("segment_ids", &inputs[2])?);
        ensure!(ids == indices, "there are {ids} segment ids for {indices} indices");
        let (rows, segments) = (&widened(&inputs[1])?, &widened(&inputs[2])?);
        let used = count_sorted(segments)?;
        let count = if inputs.len() > 3 { size_of_scalar("num_segments", &inputs[3])? } else { used };
        ensure!(used <= count, "segment id {} is not below {count}", used - 1);
        check_rows(rows, table_rows)?;
        let assignment = Assignment { rows: Some(rows), segments, count, is_sorted: true };
        Ok(outputs![assignment.reduce(self.0, &inputs[0], row_shape, host.pool())?])
    }
}
