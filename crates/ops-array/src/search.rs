//! Ops that find elements by their values.

use std::cmp::Ordering;

use num_traits::Float;
use tenrill_graph::prelude::*;

use crate::operands::{self, below, exceeds};

pub const OPS: &[OpType] = &[
    op!("Where", "(input: T) -> (index: int64) where T: {floats, integers, complex, quantized, bool} = bool", |_| {
        Where
    }),
    op!(
        "TopKV2",
        "(input: T, k: Tk) -> (values: T, indices: index_type) where sorted: bool = true; T: {floats, integers}; \
         Tk: {indices, int16} = int32; index_type: {indices, int16} = int32",
        |node| TopK { index_type: node.get("index_type")? }
    ),
    op!("CheckNumerics", "(tensor: T) -> (output: T) where T: {floats}; message: string; stateful", |node| {
        CheckNumerics { message: String::from_utf8_lossy(node.get("message")?).into() }
    }),
];

/// The coordinates of the elements that are not zero.
pub struct Where;

fn coordinates<C: Cell + PartialEq>(input: &Tensor) -> Result<Tensor> {
    let (values, zero, rank) = (input.cells::<C>()?, C::default(), input.rank());
    let count = values.iter().filter(|&value| *value != zero).count();
    let mut output = Tensor::allocate(DType::I64, &[count, rank])?;
    let Some((&width, outer)) = input.shape().split_last().filter(|_| count > 0) else { return Ok(output) };
    let mut slots = output.values_mut::<i64>()?.chunks_exact_mut(rank);
    let mut at: Integers = smallvec![0; rank - 1];
    let mut columns = [0u8; 256];
    for row in values.chunks_exact(width) {
        for (start, part) in (0..).step_by(columns.len()).zip(row.chunks(columns.len())) {
            // Without a branch on each value, which an irregular mask would keep mispredicting.
            let mut found = 0;
            for (column, value) in part.iter().enumerate() {
                columns[found & 255] = column as u8;
                found += usize::from(*value != zero);
            }
            for (&column, slot) in columns[..found].iter().zip(&mut slots) {
                match (slot, &at[..]) {
                    ([last], _) => *last = start + i64::from(column),
                    ([first, last], &[row]) => (*first, *last) = (row, start + i64::from(column)),
                    (slot, at) => {
                        slot[..rank - 1].copy_from_slice(at);
                        slot[rank - 1] = start + i64::from(column);
                    }
                }
            }
        }
        for (coordinate, &len) in at.iter_mut().zip(outer).rev() {
            *coordinate = if *coordinate + 1 < len as i64 { *coordinate + 1 } else { 0 };
            if *coordinate != 0 {
                break;
            }
        }
    }
    Ok(output)
}

impl Op for Where {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new([Dim::UNKNOWN, inputs[0].rank().map_or(Dim::UNKNOWN, Dim::from)])])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (input, dtype) = (&inputs[0], inputs[0].dtype());
        Ok(outputs![match dtype.size() {
            _ if dtype.is_float() || dtype.is_complex() => {
                for_dtype!(dtype, T in [f32, f64, f16, bf16, Complex32, Complex64] => coordinates::<T>(input))
            }
            1 => coordinates::<u8>(input),
            2 => coordinates::<u16>(input),
            4 => coordinates::<u32>(input),
            _ => coordinates::<u64>(input),
        }?])
    }
}

/// The largest values of each row, in falling order. Of equal ones the earlier comes first, and NaN is the largest.
pub struct TopK {
    index_type: DType,
}

impl TopK {
    fn shape(input: &[Dim], k: Dim) -> Result<Dims> {
        let (&width, outer) = input.split_last().ok_or_else(|| error!("the input must not be a scalar"))?;
        ensure!(!below(k, 0) && !exceeds(k, width), "cannot take the top {k:?} of {width:?} values");
        Ok(outer.iter().copied().chain([k]).collect())
    }
}

/// Orders candidates from best to worst.
#[inline]
fn rank<T: PartialOrd>((a, a_index): &(T, usize), (b, b_index): &(T, usize)) -> Ordering {
    let is_number = |value: &T| value.partial_cmp(value).is_some();
    b.partial_cmp(a).unwrap_or_else(|| is_number(a).cmp(&is_number(b))).then(a_index.cmp(b_index))
}

/// Leaves the `k` best of a row in `best`, in order.
fn select<T: Copy + PartialOrd>(row: &[T], k: usize, best: &mut Vec<(T, usize)>) {
    const BLOCK: usize = 32;
    let trim = |best: &mut Vec<(T, usize)>| {
        let worst = best.select_nth_unstable_by(k - 1, rank).1.0;
        best.truncate(k);
        worst
    };
    best.clear();
    best.extend(row[..k].iter().copied().zip(0..));
    let mut bar = trim(best);
    for (start, block) in (k..).step_by(BLOCK).zip(row[k..].chunks(BLOCK)) {
        let passes = |value: T| !value.le(&bar);
        // Most blocks have no candidate, which a loop without branches finds out with vectors.
        if block.iter().fold(false, |any, &value| any | passes(value)) {
            best.extend(block.iter().copied().zip(start..).filter(|&(value, _)| passes(value)));
            if best.len() >= 2 * k {
                bar = trim(best);
            }
        }
    }
    trim(best);
    best.sort_unstable_by(rank);
}

fn top_positions<T: Element + Copy + PartialOrd>(
    input: &Tensor,
    k: usize,
    output: &mut [i64],
    pool: Pool,
) -> Result<()> {
    const TASK_VALUES: usize = 1 << 14;
    let (values, width) = (input.values::<T>()?, input.shape()[input.rank() - 1]);
    let rows_per_task = TASK_VALUES.div_ceil(width);
    pool.chunks(output, rows_per_task * k, |task, output| {
        let mut best = Vec::with_capacity(width.min(2 * k + 32));
        for (row, output) in values[task * rows_per_task * width..].chunks_exact(width).zip(output.chunks_exact_mut(k))
        {
            select(row, k, &mut best);
            output.iter_mut().zip(&best).for_each(|(slot, &(_, position))| *slot = position as i64);
        }
    });
    Ok(())
}

impl Op for TopK {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(input) = inputs[0].dims() else { return Ok(facts![]) };
        let k = operands::known(inputs[1], 0).map_or(Dim::UNKNOWN, |k| k[0]);
        Ok(facts![Fact::new(Self::shape(input, k)?); 2])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, k) = (&inputs[0], operands::scalar(&inputs[1], "k")?);
        let shape = Dim::concrete(&Self::shape(Dim::slice(input.shape()), Dim::new(k))?)?;
        let mut positions = Tensor::allocate(DType::I64, &shape)?;
        if !positions.is_empty() {
            let positions = positions.values_mut()?;
            for_dtype!(input.dtype(), T in reals => top_positions::<T>(input, k as usize, positions, host.pool()))?;
        }
        let axis = shape.len() as i64 - 1;
        let values = crate::gather(input, &positions, axis, axis, Pool::SERIAL)?;
        let mut indices = Tensor::allocate(self.index_type, &shape)?;
        for_dtype!(self.index_type, I in [i32, i64, i16] => {
            for (index, &position) in indices.values_mut::<I>()?.iter_mut().zip(positions.values::<i64>()?) {
                *index = num_traits::cast(position).ok_or_else(|| error!("index {position} does not fit in {}", self.index_type))?;
            }
            Ok(outputs![values, indices])
        })
    }
}

struct CheckNumerics {
    message: String,
}

impl Op for CheckNumerics {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        fn check<T: Float>(values: &[T], message: &str) -> Result<()> {
            if values.iter().fold(true, |finite, value| finite & value.is_finite()) {
                return Ok(());
            }
            let found =
                match (values.iter().any(|value| value.is_infinite()), values.iter().any(|value| value.is_nan())) {
                    (true, true) => "Inf and NaN",
                    (true, false) => "Inf",
                    (false, _) => "NaN",
                };
            bail!("{message}: the tensor has {found} values")
        }
        for_dtype!(inputs[0].dtype(), T in floats => check(inputs[0].values::<T>()?, &self.message))?;
        Ok(outputs![inputs.take(0)])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
