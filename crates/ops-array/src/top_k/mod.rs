//! The op that finds the largest values of each row.

mod variants;

use num_traits::AsPrimitive;
use tenrill_graph::prelude::*;

pub use self::variants::OPS as VARIANT_OPS;
use crate::operands::{self, below, exceeds};
use crate::ungather::ungather;

pub const OPS: &[OpType] = &[op!(
    "TopKV2",
    "(input: T, k: Tk) -> (values: T, indices: index_type) where sorted: bool = true; T: {floats, integers}; \
         Tk: {indices, int16} = int32; index_type: {indices, int16} = int32",
    |node| TopK { index_type: node.get("index_type")? }
)
.gradient(|b| {
    let last = (b.input(0).dynamic_rank()? - 1)?;
    gradients![b => ungather(b.input(0), b.output(1), &last, &last, &b.grad()?)]
})];

/// Gives the values in falling order. Of equal ones the earlier comes first, and NaN is the largest.
struct TopK {
    index_type: DType,
}

impl TopK {
    fn shape(input: &[Dim], k: Dim) -> Result<Dims> {
        let (&width, outer) = input.split_last().ok_or_else(|| error!("the input must not be a scalar"))?;
        ensure!(!below(k, 0) && !exceeds(k, width), "cannot take the top {k:?} of {width:?} values");
        Ok(outer.iter().copied().chain([k]).collect())
    }
}

/// A value's key above its position, so that better candidates are lower and compare without a branch.
type Candidate = u128;

/// Up to this many candidates are kept in order as they come.
const FEW: usize = 16;
/// How many values are tested at once against the worst that is kept.
const BLOCK: usize = 16;
/// The fewest values worth a task of their own.
const TASK_VALUES: usize = 1 << 13;

/// An integer that falls as the value rises.
#[inline]
fn float_key(value: f64) -> u64 {
    // Adding zero makes the two zeros one.
    let bits = (value + 0.0).to_bits();
    if value.is_nan() { 0 } else { bits ^ ((!bits as i64 >> 63) as u64 >> 1) }
}

/// Adds a candidate to sorted ones, and drops the worst.
#[inline]
fn insert(best: &mut [Candidate], mut candidate: Candidate) {
    for kept in best {
        (*kept, candidate) = (candidate.min(*kept), candidate.max(*kept));
    }
}

/// Keeps the `k` best, with the worst of them last.
fn trim(best: &mut Vec<Candidate>, k: usize) {
    best.select_nth_unstable(k - 1);
    best.truncate(k);
}

/// Leaves the `k` best of a row in `best`, in order.
fn select<T: Copy + PartialOrd>(row: &[T], k: usize, key: impl Fn(T) -> u64, best: &mut Vec<Candidate>) {
    let candidate = |position: usize| Candidate::from(key(row[position])) << 64 | position as Candidate;
    let first = row.len().min(k.max(BLOCK));
    best.clear();
    if k <= FEW {
        best.resize(k, Candidate::MAX);
        (0..first).for_each(|position| insert(best, candidate(position)));
    } else {
        best.extend((0..first).map(candidate));
        trim(best, k);
    }
    for (start, block) in (first..).step_by(BLOCK).zip(row[first..].chunks(BLOCK)) {
        let bar = row[best[k - 1] as usize];
        let passes = |value: &T| !value.le(&bar);
        // Most blocks have no candidate, which a loop without branches finds out with vectors.
        if <&[T; BLOCK]>::try_from(block).is_ok_and(|block| !block.iter().fold(false, |any, value| any | passes(value)))
        {
            continue;
        }
        let mut passing = block.iter().rev().fold(0u32, |bits, value| bits << 1 | u32::from(passes(value)));
        while passing != 0 {
            let candidate = candidate(start + passing.trailing_zeros() as usize);
            if k <= FEW {
                insert(best, candidate)
            } else {
                best.push(candidate)
            }
            passing &= passing - 1;
        }
        if best.len() >= 2 * k {
            trim(best, k);
        }
    }
    if k > FEW {
        trim(best, k);
        best.sort_unstable();
    }
}

/// The top values of a tensor that is not empty, and their positions.
fn top<T: Element + Copy + PartialOrd>(
    input: &Tensor,
    [values, positions]: &mut [Tensor; 2],
    key: impl Fn(T) -> u64 + Sync,
    pool: Pool,
) -> Result<()> {
    let (width, k) = (input.shape()[input.rank() - 1], values.shape()[input.rank() - 1]);
    let (input, positions) = (input.values::<T>()?, positions.values_mut::<i64>()?);
    let rows_per_task = TASK_VALUES.div_ceil(width);
    pool.chunks(positions, rows_per_task * k, |task, positions| {
        let mut best = Vec::with_capacity(width.min(2 * k + BLOCK));
        for (row, positions) in
            input[task * rows_per_task * width..].chunks_exact(width).zip(positions.chunks_exact_mut(k))
        {
            select(row, k, &key, &mut best);
            positions.iter_mut().zip(&best).for_each(|(position, &candidate)| *position = candidate as i64);
        }
    });
    let outputs = values.values_mut::<T>()?.chunks_exact_mut(k).zip(positions.chunks_exact(k));
    for (row, (values, positions)) in input.chunks_exact(width).zip(outputs) {
        values.iter_mut().zip(positions).for_each(|(value, &position)| *value = row[position as usize]);
    }
    Ok(())
}

impl Op for TopK {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(input) = inputs[0].dims() else { return Ok(facts![]) };
        let k = operands::known(inputs[1], 0).map_or(Dim::UNKNOWN, |k| k[0]);
        Ok(facts![Fact::new(Self::shape(input, k)?); 2])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, dtype, k) = (&inputs[0], inputs[0].dtype(), operands::scalar(&inputs[1], "k")?);
        let shape = Dim::concrete(&Self::shape(Dim::slice(input.shape()), Dim::new(k))?)?;
        let mut found = [Tensor::allocate(dtype, &shape)?, Tensor::allocate(DType::I64, &shape)?];
        match dtype {
            _ if found[0].is_empty() => Ok(()),
            _ if dtype.is_float() => for_dtype!(dtype, T in floats => {
                top(input, &mut found, |value: T| float_key(AsPrimitive::as_(value)), host.pool())
            }),
            _ => for_dtype!(dtype, T in integers => {
                top(input, &mut found, |value: T| AsPrimitive::as_(T::MAX.abs_diff(value)), host.pool())
            }),
        }?;
        let [values, positions] = found;
        let mut indices = Tensor::allocate(self.index_type, &shape)?;
        for_dtype!(self.index_type, I in [i32, i64, i16] => {
            for (index, &position) in indices.values_mut::<I>()?.iter_mut().zip(positions.values::<i64>()?) {
                let too_large = || error!("index {position} does not fit in {}", self.index_type);
                *index = num_traits::cast(position).ok_or_else(too_large)?;
            }
            Ok(outputs![values, indices])
        })
    }
}
