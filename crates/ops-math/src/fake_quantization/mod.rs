//! Floats rounded to the levels that they would have as integers, for training a model that will be quantized.
//!
//! The arithmetic is TensorFlow's, step for step, since a rounding decides which level is nearest.

mod nudged;
mod symmetric;

use tenrill_graph::prelude::*;
use tenrill_kernels::simd;

pub use self::nudged::OPS as NUDGED_OPS;
pub use self::symmetric::OPS as SYMMETRIC_OPS;

/// A tensor whose positions along one axis each have a range of their own, or which has one range throughout.
#[derive(Clone, Copy)]
struct Channels<'a> {
    input: &'a Tensor,
    axis: Option<usize>,
    pool: Pool,
}

impl<'a> Channels<'a> {
    fn new(input: &'a Tensor, axis: Option<i64>, pool: Pool) -> Result<Self> {
        Ok(Self { input, axis: axis.map(|axis| resolve_axis(axis, input.rank())).transpose()?, pool })
    }

    /// The axes over which a range holds.
    fn other_axes(self) -> Integers {
        (0..self.input.rank()).filter(|&axis| Some(axis) != self.axis).map(|axis| axis as i64).collect()
    }

    /// The lowest and highest value of each channel.
    fn ranges<T: Element + Copy>(self, lows: &Tensor, highs: &Tensor) -> Result<Vec<[T; 2]>> {
        let count = self.axis.map(|axis| self.input.shape()[axis]);
        let (expected, given) = (count.as_slice(), [lows.shape(), highs.shape()]);
        ensure!(given == [expected; 2], "the minimum and the maximum must have shape {expected:?}, not {given:?}");
        Ok(lows.values()?.iter().zip(highs.values()?).map(|(&low, &high)| [low, high]).collect())
    }

    fn ensure_fits(self, gradient: &Tensor) -> Result<()> {
        let (shape, given) = (self.input.shape(), gradient.shape());
        ensure!(shape == given, "the input has shape {shape:?}, but its gradient {given:?}");
        Ok(())
    }

    /// Applies `function` to each element and the setting of its channel.
    fn map<T: Element + Copy, S: Sync>(self, settings: &[S], function: impl Fn(&S, T) -> T + Sync) -> Result<Tensor> {
        let (mut output, values) = (Tensor::allocate(T::DTYPE, self.input.shape())?, self.input.values::<T>()?);
        let run = match self.axis {
            Some(axis) if settings.len() > 1 => self.input.shape()[axis + 1..].iter().product(),
            _ => values.len(),
        };
        self.pool.rows(output.values_mut::<T>()?, 1, values.len(), &|range, output| {
            simd::widened(
                #[inline(always)]
                || {
                    let mut at = range.start;
                    while at < range.end {
                        let settings = &settings[at / run % settings.len()..];
                        let len = if run == 1 { settings.len() } else { run - at % run };
                        let pairs = output[at - range.start..].iter_mut().zip(&values[at..range.end.min(at + len)]);
                        match run {
                            1 => pairs.zip(settings).for_each(|((to, &x), setting)| *to = function(setting, x)),
                            _ => pairs.for_each(|(to, &x)| *to = function(&settings[0], x)),
                        }
                        at += len;
                    }
                },
            );
        });
        Ok(output)
    }
}

/// Keeps NaN, and unlike the standard one does not mind a range that is backwards.
#[inline(always)]
fn clamp<T: PartialOrd>(x: T, low: T, high: T) -> T {
    let x = if high < x { high } else { x };
    if x < low { low } else { x }
}
