//! Ops that make evenly spaced numbers.

use num_traits::{AsPrimitive, Float};
use tenrill_graph::prelude::*;

use crate::operands;

pub const OPS: &[OpType] = &[
    op!(
        "Range",
        "(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx) \
         where Tidx: {floats, signed, uint16, uint32, uint64} = int32",
        |_| Range
    )
    .no_gradient(),
    op!("LinSpace", "(start: T, stop: T, num: Tidx) -> (output: T) where T: {floats}; Tidx: {indices} = int32", |_| {
        LinSpace
    })
    .no_gradient(),
];

pub struct Range;

/// The start, limit and delta, which must head for the limit.
fn bounds<T: Element + Copy + PartialOrd + std::fmt::Display>(inputs: [&Tensor; 3]) -> Result<[T; 3]> {
    ensure!(inputs.iter().all(|input| input.rank() <= 1), "start, limit and delta must be scalars, got {inputs:?}");
    let [start, limit, delta]: [T; 3] = [*inputs[0].item()?, *inputs[1].item()?, *inputs[2].item()?];
    let zero = T::default();
    ensure!(
        delta > zero && start <= limit || delta < zero && start >= limit,
        "steps of {delta} do not lead from {start} to {limit}"
    );
    Ok([start, limit, delta])
}

fn integer_len([start, limit, delta]: [i128; 3]) -> usize {
    (start.abs_diff(limit) as u64).div_ceil(delta.unsigned_abs() as u64) as usize
}

/// Rounding can put the last step on the limit, which a range never reaches.
fn float_len<T: Float>([start, limit, delta]: [T; 3]) -> Result<usize> {
    let len = ((limit - start) / delta).abs().ceil().to_usize().ok_or_else(|| error!("the range is too long"))?;
    let last = len.checked_sub(1).and_then(T::from).map(|steps| start + steps * delta);
    let reaches = last.is_some_and(|last| len > 1 && if delta > T::zero() { last >= limit } else { last <= limit });
    Ok(len - usize::from(reaches))
}

fn range_len(inputs: [&Tensor; 3]) -> Result<usize> {
    match inputs[0].dtype() {
        dtype if dtype.is_float() => for_dtype!(dtype, T in floats => float_len(bounds::<T>(inputs)?)),
        dtype => for_dtype!(dtype, T in integers => Ok(integer_len(bounds::<T>(inputs)?.map(i128::from)))),
    }
}

fn fill_floats<T: Float + 'static>(values: &mut [T], start: T, delta: T)
where
    usize: AsPrimitive<T>,
{
    for (index, value) in values.iter_mut().enumerate() {
        *value = start + index.as_() * delta;
    }
}

impl Op for Range {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        if let [Some(start), Some(limit), Some(delta)] = [0, 1, 2].map(|index| inputs[index].constant()) {
            return Ok(facts![Fact::new([range_len([start, limit, delta])?.into()])]);
        }
        let counts_up = inputs[0].integer() == Some(0) && inputs[2].integer() == Some(1);
        let limit = operands::known(inputs[1], 0).map(|limit| limit[0]);
        let len = limit.filter(|&limit| counts_up && !operands::below(limit, 0));
        Ok(facts![Fact::new([len.unwrap_or(Dim::UNKNOWN)])])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (start, delta, dtype) = (&inputs[0], &inputs[2], inputs[0].dtype());
        let mut output = Tensor::allocate(dtype, &[range_len([start, &inputs[1], delta])?])?;
        if dtype.is_float() {
            for_dtype!(dtype, T in floats => {
                fill_floats::<T>(output.values_mut()?, *start.item()?, *delta.item()?);
                Ok(outputs![output])
            })
        } else {
            for_dtype!(dtype, T in integers => {
                let (mut next, delta) = (*start.item::<T>()?, *delta.item::<T>()?);
                for value in output.values_mut::<T>()? {
                    (*value, next) = (next, next.wrapping_add(delta));
                }
                Ok(outputs![output])
            })
        }
    }
}

struct LinSpace;

impl Op for LinSpace {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let len = operands::known(inputs[2], 0).map(|len| len[0]).filter(|&len| !operands::below(len, 1));
        Ok(facts![Fact::new([len.unwrap_or(Dim::UNKNOWN)])])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (start, stop, len) = (&inputs[0], &inputs[1], operands::scalar(&inputs[2], "num")?);
        ensure!(start.rank() + stop.rank() == 0, "start and stop must be scalars, got {start:?} and {stop:?}");
        ensure!(len > 0, "num must be positive, not {len}");
        let (mut output, last) = (Tensor::allocate(start.dtype(), &[len as usize])?, len as usize - 1);
        for_dtype!(start.dtype(), T in floats => {
            let (start, stop, values) = (*start.item::<T>()?, *stop.item::<T>()?, output.values_mut()?);
            fill_floats(values, start, (stop - start) / AsPrimitive::<T>::as_(last));
            values[last] = stop;
            values[0] = start;
            Ok(outputs![output])
        })
    }
}
