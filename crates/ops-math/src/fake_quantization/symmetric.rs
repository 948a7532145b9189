//! Levels that are multiples of one step, which is the least that covers a range.

use num_traits::{AsPrimitive, Float};
use tenrill_graph::prelude::*;

use super::{Channels, clamp};
use crate::{BinaryFn, Reduce, Reduction, binary};

const BY_ATTRS: &str = "(input: T, input_min: T, input_max: T) -> (output: T) where signed_input: bool = true; \
    num_bits: int = 8; range_given: bool = false; T: {floats}; \
    round_mode: {'HALF_TO_EVEN', 'HALF_UP'} = 'HALF_TO_EVEN'; narrow_range: bool = false; axis: int = -1";

pub const OPS: &[OpType] = &[
    op!("QuantizeAndDequantizeV2", BY_ATTRS, |node| Round::new(node)?).gradient(|b| gradients![b => b.grad()]),
    op!(
        "QuantizeAndDequantizeV3",
        "(input: T, input_min: T, input_max: T, num_bits: int32) -> (output: T) where signed_input: bool = true; \
         range_given: bool = true; T: {floats}; narrow_range: bool = false; axis: int = -1",
        |node| Round::new(node)?
    )
    .gradient(|b| gradients![b => b.grad()]),
    op!("QuantizeAndDequantizeV4", BY_ATTRS, |node| Round::new(node)?).gradient(|b| {
        let all = masked_gradient(b, b.inputs)?;
        b.each(|input| &all[input])
    }),
    op!(
        "QuantizeAndDequantizeV4Grad",
        "(gradients: T, input: T, input_min: T, input_max: T) \
         -> (input_backprop: T, input_min_backprop: T, input_max_backprop: T) where T: {floats}; axis: int = -1",
        |node| Mask { axis: channel_axis(node)? }
    )
    .gradient(|b| gradients![b => masked_gradient(b, &b.inputs[1..])?[0].clone()]),
];

/// `operands` are the input and the ends of its range.
fn masked_gradient(b: &Backward, operands: &[Array]) -> Result<[Array; 3]> {
    let start = b.call("QuantizeAndDequantizeV4Grad").input(b.grad());
    operands.iter().fold(start, |call, operand| call.input(operand)).outputs()
}

fn channel_axis(node: &Setup) -> Result<Option<i64>> {
    let axis = node.get("axis")?;
    ensure!(axis >= -1, "the axis must be -1, for none, or more, not {axis}");
    Ok((axis >= 0).then_some(axis))
}

struct Round {
    is_signed: bool,
    is_narrow: bool,
    /// For the versions in which it is no input.
    bits: i64,
    /// Otherwise the range is that of the input.
    has_range: bool,
    rounds_up: bool,
    axis: Option<i64>,
}

struct Levels<T> {
    low: T,
    high: T,
    step: T,
    /// Steps in one unit.
    density: T,
}

impl Round {
    fn new(node: &Setup) -> Result<Self> {
        Ok(Self {
            is_signed: node.get("signed_input")?,
            is_narrow: node.get("narrow_range")?,
            bits: node.get_or("num_bits", 0)?,
            has_range: node.get("range_given")?,
            rounds_up: node.get_or("round_mode", "")? == "HALF_UP",
            axis: channel_axis(node)?,
        })
    }

    /// The lowest and highest integer.
    fn integers(&self, inputs: &Inputs) -> Result<[i64; 2]> {
        let scalar = |bits: &Tensor| bits.dims::<0>().and_then(|_| bits.integer()).context(|| "num_bits");
        let (bits, most) = (inputs.iter().nth(3).map_or(Ok(self.bits), scalar)?, 62 - i64::from(self.is_signed));
        ensure!((1..=most).contains(&bits), "num_bits must be from 1 to {most}, not {bits}");
        let half = 1 << (bits - 1);
        Ok(if self.is_signed { [i64::from(self.is_narrow) - half, half - 1] } else { [0, 2 * half - 1] })
    }

    fn round<T>(&self, channels: Channels, ranges: Vec<[T; 2]>, integers: [i64; 2]) -> Result<Tensor>
    where
        T: Element + Float + AsPrimitive<f64>,
        f64: AsPrimitive<T>,
    {
        let [lowest, highest]: [T; 2] = integers.map(|integer| (integer as f64).as_());
        let fit = |integer: T, end: T| if integer * end > T::zero() { integer / end } else { T::max_value() };
        let levels = |[low, high]: [T; 2]| {
            let (below, above) = (fit(lowest, low), fit(highest, high));
            let (step, density) = if below < above { (low / lowest, below) } else { (high / highest, above) };
            let (low, high) = match (self.has_range, below < above) {
                (false, _) => (T::neg_infinity(), T::infinity()),
                (_, true) => (low, highest * step),
                (_, false) => (lowest * step, high),
            };
            Levels { low, high, step, density }
        };
        let (rounds_up, half): (_, T) = (self.rounds_up, 0.5f64.as_());
        channels.map(&ranges.into_iter().map(levels).collect::<Vec<_>>(), move |levels, x: T| {
            let steps = clamp(x, levels.low, levels.high) * levels.density;
            let even: T = AsPrimitive::<f64>::as_(steps).round_ties_even().as_();
            levels.step * if rounds_up { (steps + half).floor() } else { even }
        })
    }
}

impl Op for Round {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (channels, integers) = (Channels::new(&inputs[0], self.axis, host.pool())?, self.integers(inputs)?);
        let end = |input: usize, reduction| -> Result<Tensor> {
            if self.has_range {
                return Ok(inputs[input].clone());
            }
            let extreme: &dyn Op = &Reduce { reduction, keep_dims: false };
            Ok(extreme.evaluate([inputs[0].clone(), Tensor::vector(&channels.other_axes())?], host)?.remove(0))
        };
        let (lows, highs) = (end(1, Reduction::Min)?, end(2, Reduction::Max)?);
        for_dtype!(lows.dtype(), T in floats => {
            let ranges = channels.ranges::<T>(&lows, &highs)?;
            if let Some([low, high]) = ranges.iter().find(|[low, high]| self.has_range && low > high) {
                bail!("input_min {low} must not be above input_max {high}");
            }
            Ok(outputs![self.round(channels, ranges, integers)?])
        })
    }
}

/// Keeps the gradient of the elements that are within their range.
struct Mask {
    axis: Option<i64>,
}

impl Op for Mask {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(inputs[1..].iter().map(|input| input.like()).collect())
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (channels, dtype) = (Channels::new(&inputs[1], self.axis, host.pool())?, inputs[1].dtype());
        channels.ensure_fits(&inputs[0])?;
        let inside = for_dtype!(dtype, T in floats => {
            let ranges = channels.ranges::<T>(&inputs[2], &inputs[3])?;
            channels.map(&ranges, |&[low, high], x: T| T::from(u8::from((low <= x) & (x <= high))))
        })?;
        let zeros = Tensor::zeros(dtype, inputs[2].shape())?;
        Ok(outputs![binary(BinaryFn::Mul, inside, inputs[0].clone(), host.pool())?, zeros.clone(), zeros])
    }
}
