//! Levels that span a range, which is nudged so that zero is one of them.

use tenrill_graph::prelude::*;

use super::{Channels, clamp};
use crate::{BinaryFn, binary, sum};

macro_rules! signature {
    ($($part:literal),*) => {
        concat!($($part,)* "num_bits: int = 8; narrow_range: bool = false")
    };
}

const FORWARD: &str = signature!("(inputs: float32, min: float32, max: float32) -> (outputs: float32) where ");
const BACKWARD: &str = signature!(
    "(gradients: float32, inputs: float32, min: float32, max: float32) ",
    "-> (backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32) where "
);

pub const OPS: &[OpType] = &[
    op!(
        "FakeQuantWithMinMaxArgs",
        signature!("(inputs: float32) -> (outputs: float32) where min: float = -6; max: float = 6; "),
        |node| Round(Scheme::fixed(node)?)
    )
    .gradient(gradients),
    op!("FakeQuantWithMinMaxVars", FORWARD, |node| Round(Scheme::new(node, None)?)).gradient(gradients),
    op!("FakeQuantWithMinMaxVarsPerChannel", FORWARD, |node| Round(Scheme::new(node, Some(-1))?)).gradient(gradients),
    op!(
        "FakeQuantWithMinMaxArgsGradient",
        signature!(
            "(gradients: float32, inputs: float32) -> (backprops: float32) where min: float = -6; max: float = 6; "
        ),
        |node| Route(Scheme::fixed(node)?)
    )
    .no_gradient(),
    op!("FakeQuantWithMinMaxVarsGradient", BACKWARD, |node| Route(Scheme::new(node, None)?)).no_gradient(),
    op!("FakeQuantWithMinMaxVarsPerChannelGradient", BACKWARD, |node| Route(Scheme::new(node, Some(-1))?))
        .no_gradient(),
];

/// The gradient op only finds the elements within the range: it has no gradient itself, so tangents would stop at it.
fn gradients(b: &Backward) -> Result<Gradients> {
    let (x, gradient) = (b.input(0), b.grad()?);
    let start = call!(format!("{}Gradient", b.signature.name), x.ones_like()).attrs_of(b.attrs);
    let inside = b.inputs.iter().fold(start, |call, input| call.input(input)).all()?.remove(0);
    // A nudged range holds zero, so an element's sign tells which end clipped it.
    let clipped = |side: Result<Array>, end| (inside.eq(0)? & side)?.select(&gradient, 0)?.sum_like(b.input(end));
    b.each(|input| match input {
        0 => &gradient * &inside,
        1 => clipped(x.lt(0), 1),
        _ => clipped(x.gt(0), 2),
    })
}

struct Scheme {
    /// The lowest and highest integer.
    integers: [f32; 2],
    /// Otherwise the last two inputs give the ranges.
    range: Option<[f32; 2]>,
    axis: Option<i64>,
}

#[derive(Clone, Copy)]
struct Levels {
    low: f32,
    high: f32,
    step: f32,
    /// Steps in one unit.
    density: f32,
    /// How many steps zero is above `low`.
    zero: f32,
}

impl Scheme {
    fn new(node: &Setup, axis: Option<i64>) -> Result<Self> {
        let bits: i64 = node.get("num_bits")?;
        ensure!((2..=16).contains(&bits), "num_bits must be from 2 to 16, not {bits}");
        let lowest = f32::from(node.get::<bool>("narrow_range")?);
        Ok(Self { integers: [lowest, ((1 << bits) - 1) as f32], range: None, axis })
    }

    fn fixed(node: &Setup) -> Result<Self> {
        let range @ [min, max]: [f32; 2] = [node.get("min")?, node.get("max")?];
        ensure!(min < max, "min {min} must be below max {max}");
        Ok(Self { range: Some(range), ..Self::new(node, None)? })
    }

    /// `None` for the range of zeros that a variable has before training sets it.
    fn levels(&self, inputs: &Inputs, channels: Channels) -> Result<Vec<Option<Levels>>> {
        let [lowest, highest] = self.integers;
        let nudge = |[min, max]: [f32; 2]| {
            let (step, density) = ((max - min) / (highest - lowest), (highest - lowest) / (max - min));
            let zero = clamp(lowest - min / step, lowest, highest).round();
            let (low, high) = ((lowest - zero) * step, (highest - zero) * step);
            ([min, max] != [0.0; 2]).then_some(Levels { low, high, step, density, zero: zero - lowest })
        };
        let ranges = match self.range {
            Some(range) => vec![range],
            None => channels.ranges(&inputs[inputs.len() - 2], &inputs[inputs.len() - 1])?,
        };
        Ok(ranges.into_iter().map(nudge).collect())
    }
}

struct Round(Scheme);

impl Op for Round {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        const ONLY_ZERO: Levels = Levels { low: 0.0, high: 0.0, step: 1.0, density: 1.0, zero: 0.0 };
        let channels = Channels::new(&inputs[0], self.0.axis, host.pool())?;
        let levels: Vec<_> = self.0.levels(inputs, channels)?.into_iter().map(|set| set.unwrap_or(ONLY_ZERO)).collect();
        let above_low = |levels: &Levels, x: f32| clamp(x, levels.low, levels.high) - levels.low;
        let nearest = |levels: &Levels, steps: f32| (steps - levels.zero + 0.5).floor() * levels.step;
        // The two differ in the last place, and so in where a tie goes.
        Ok(outputs![match (self.0.range, self.0.axis) {
            (None, None) => channels.map(&levels, |levels, x| nearest(levels, above_low(levels, x) / levels.step)),
            _ => channels.map(&levels, |levels, x| nearest(levels, above_low(levels, x) * levels.density)),
        }?])
    }
}

/// Hands each element's gradient to that element, or to the end of the range that clipped it.
struct Route(Scheme);

impl Op for Route {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(inputs[1..].iter().map(|input| input.like()).collect())
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (gradient, pool) = (&inputs[0], host.pool());
        let channels = Channels::new(&inputs[1], self.0.axis, pool)?;
        channels.ensure_fits(gradient)?;
        let ends =
            |levels: Option<Levels>| levels.map_or([f32::NEG_INFINITY, f32::INFINITY], |set| [set.low, set.high]);
        let ranges: Vec<_> = self.0.levels(inputs, channels)?.into_iter().map(ends).collect();
        let masked = |mask: Result<Tensor>| binary(BinaryFn::Mul, mask?, gradient.clone(), pool);
        let inside = channels.map(&ranges, |&[low, high], x: f32| f32::from((low <= x) & (x <= high)));
        let mut outputs: Outputs = outputs![masked(inside)?];
        if self.0.range.is_none() {
            let total = |mask| sum(masked(mask)?, &channels.other_axes(), pool);
            outputs.push(total(channels.map(&ranges, |&[low, _], x: f32| f32::from(x < low)))?);
            outputs.push(total(channels.map(&ranges, |&[_, high], x: f32| f32::from(x > high)))?);
        }
        Ok(outputs)
    }
}
