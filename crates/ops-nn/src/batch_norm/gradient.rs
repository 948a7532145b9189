//! The gradients of batch normalization.

use std::sync::LazyLock;

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{BinaryFn, Function, Program, ProgramBuilder};
use tenrill_ops_math::cast;

use super::{BatchNorm, chain};
use crate::form::{ensure_shape, widened};

/// `(x - mean) * dy`.
static CORRELATION: LazyLock<Program> = LazyLock::new(|| {
    let mut program = ProgramBuilder::default();
    let [dy, x, mean] = std::array::from_fn(|_| program.input());
    let centered = program.apply(Function::Binary(BinaryFn::Sub), &[x, mean]);
    let result = program.apply(Function::Binary(BinaryFn::Mul), &[centered, dy]);
    program.finish(&[result])
});

/// `(dy - (x - mean) * slope - mean_dy) * factor`.
static THROUGH_STATISTICS: LazyLock<Program> = LazyLock::new(|| {
    let mut program = ProgramBuilder::default();
    let [dy, x, mean, slope, mean_dy, factor] = std::array::from_fn(|_| program.input());
    let mut apply = |function, a, b| program.apply(Function::Binary(function), &[a, b]);
    let centered = apply(BinaryFn::Sub, x, mean);
    let (along_x, deviation) = (apply(BinaryFn::Mul, centered, slope), apply(BinaryFn::Sub, dy, mean_dy));
    let rest = apply(BinaryFn::Sub, deviation, along_x);
    let result = apply(BinaryFn::Mul, rest, factor);
    program.finish(&[result])
});

static SCALED: LazyLock<Program> = LazyLock::new(|| chain(&[BinaryFn::Mul]));

/// Takes the gradient of `y`, then `x`, the scale, and the mean and variance that were used.
///
/// Gives the gradients of `x`, the scale and the offset, and two empty vectors.
pub(super) struct BatchNormGradient(pub BatchNorm);

impl BatchNormGradient {
    fn channels(&self, x: Option<&[Dim]>, [scale, mean, variance]: [Dim; 3]) -> Result<Dim> {
        self.0.channels(x, [scale, mean, mean, variance])?;
        self.0.channels(x, [scale, variance, mean, variance])
    }
}

impl Op for BatchNormGradient {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let (shape, length) = (inputs[0].shape.merge(&inputs[1].shape)?, |index: usize| inputs[index].ranked());
        let ([scale], [mean], [variance]) = (length(2)?, length(3)?, length(4)?);
        let (per_channel, empty) =
            (Fact::new([self.channels(shape.dims(), [scale, mean, variance])?]), Fact::new([Dim::ZERO]));
        Ok(facts![Fact::new(shape), per_channel.clone(), per_channel, empty.clone(), empty])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (pool, shape, norm) = (host.pool(), inputs[1].shape(), &self.0);
        ensure_shape("y_backprop", Dim::slice(inputs[0].shape()), Dim::slice(shape))?;
        let ([scale], [mean], [variance]) = (inputs[2].dims()?, inputs[3].dims()?, inputs[4].dims()?);
        self.channels(Some(Dim::slice(shape)), [scale, mean, variance].map(Dim::from))?;
        let (dy, x, by_channel) =
            (widened(&inputs[0], pool)?, widened(&inputs[1], pool)?, norm.by_channel(shape, pool));
        let (dy, x, mean) = (dy.values()?, x.values()?, inputs[3].values()?);
        let mut dx = Tensor::allocate(DType::F32, shape)?;
        by_channel.map(&CORRELATION, &[dy, x], &[mean], dx.values_mut()?);
        let (mut d_scale, d_offset) = (by_channel.sum(dx.values()?)?, by_channel.sum(dy)?);
        let (mut factors, mut slopes, mut means) = (inputs[2].clone(), d_scale.clone(), d_offset.clone());
        let (factors, slopes, means) =
            (factors.values_mut::<f32>()?, slopes.values_mut::<f32>()?, means.values_mut::<f32>()?);
        let count = by_channel.count() as f32;
        for (channel, (d_scale, variance)) in
            d_scale.values_mut::<f32>()?.iter_mut().zip(inputs[4].values::<f32>()?).enumerate()
        {
            let deviation = if x.is_empty() { 1.0 } else { (variance + norm.epsilon).sqrt() };
            *d_scale /= deviation;
            factors[channel] /= deviation;
            slopes[channel] /= count * (variance + norm.epsilon);
            means[channel] /= count;
        }
        match norm.training {
            true => by_channel.map(&THROUGH_STATISTICS, &[dy, x], &[mean, slopes, means, factors], dx.values_mut()?),
            false => by_channel.map(&SCALED, &[dy], &[factors], dx.values_mut()?),
        }
        let empty = Tensor::allocate(DType::F32, &[0])?;
        Ok(outputs![cast(dx, inputs[1].dtype(), pool)?, d_scale, d_offset, empty.clone(), empty])
    }
}
