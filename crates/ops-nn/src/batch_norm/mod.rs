//! Batch normalization.

mod gradient;
mod rules;

use std::sync::LazyLock;

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::{BinaryFn, Function, Program, ProgramBuilder, Source, View};
use tenrill_kernels::reduce::{Along, FloatFold, reduce};
use tenrill_ops_math::cast;

use self::gradient::BatchNormGradient;
use crate::Layout;

macro_rules! signature {
    ($U:literal, $more_outputs:literal, $types:literal, $more_formats:literal) => {
        concat!(
            concat!("(x: T, scale: ", $U, ", offset: ", $U, ", mean: ", $U, ", variance: ", $U, ") -> "),
            concat!("(y: T, batch_mean: ", $U, ", batch_variance: ", $U, ", reserve_space_1: ", $U),
            concat!(", reserve_space_2: ", $U, $more_outputs, ") where ", $types, "; epsilon: float = 1e-04; "),
            concat!("exponential_avg_factor: float = 1.0; data_format: {'NHWC', 'NCHW'", $more_formats, "} = 'NHWC'; "),
            "is_training: bool = true"
        )
    };
}

macro_rules! gradient {
    ($name:literal, $inputs:literal, $outputs:literal, $types:literal, $more_formats:literal) => {
        op!(
            $name,
            concat!(
                concat!("(y_backprop: T, x: T, ", $inputs, ") -> (x_backprop: T, ", $outputs),
                concat!(") where ", $types, "; epsilon: float = 1e-04; "),
                concat!("data_format: {'NHWC', 'NCHW'", $more_formats, "} = 'NHWC'; is_training: bool = true")
            ),
            |node| BatchNormGradient(BatchNorm::of(node)?)
        )
    };
}

pub const OPS: &[OpType] = &[
    op!("FusedBatchNorm", signature!("T", "", "T: {float32}", ""), |node| BatchNorm::of(node)?)
        .gradient(|b| rules::first_order(b, "FusedBatchNormGrad")),
    op!("FusedBatchNormV2", signature!("U", "", "T: {float16, bfloat16, float32}; U: {float32}", ""), |node| {
        BatchNorm::of(node)?
    })
    .gradient(|b| rules::first_order(b, "FusedBatchNormGradV2")),
    op!(
        "FusedBatchNormV3",
        signature!(
            "U",
            ", reserve_space_3: U",
            "T: {float16, bfloat16, float32}; U: {bfloat16, float32}",
            ", 'NDHWC', 'NCDHW'"
        ),
        |node| BatchNorm::of(node)?
    )
    .gradient(|b| rules::first_order(b, "FusedBatchNormGradV3")),
    gradient!(
        "FusedBatchNormGrad",
        "scale: T, reserve_space_1: T, reserve_space_2: T",
        "scale_backprop: T, offset_backprop: T, reserve_space_3: T, reserve_space_4: T",
        "T: {float32}",
        ""
    )
    .gradient(rules::second_order),
    gradient!(
        "FusedBatchNormGradV2",
        "scale: float32, reserve_space_1: U, reserve_space_2: U",
        "scale_backprop: U, offset_backprop: U, reserve_space_3: U, reserve_space_4: U",
        "T: {float16, bfloat16, float32}; U: {float32}",
        ""
    )
    .gradient(rules::second_order),
    gradient!(
        "FusedBatchNormGradV3",
        "scale: float32, reserve_space_1: U, reserve_space_2: U, reserve_space_3: U",
        "scale_backprop: U, offset_backprop: U, reserve_space_4: U, reserve_space_5: U",
        "T: {float16, bfloat16, float32}; U: {float32}",
        ", 'NDHWC', 'NCDHW'"
    )
    .gradient(rules::second_order),
];

/// Takes `x`, a scale, an offset, and the running mean and variance.
///
/// Gives `y`, the new running mean and variance, the mean and variance that were used, and in one version a zero.
pub struct BatchNorm {
    pub layout: Layout,
    pub epsilon: f32,
    /// Whether the mean and variance are those of the batch.
    pub training: bool,
    /// The share of the batch's statistics in the new running ones.
    batch_weight: f32,
    outputs: usize,
}

/// `(x - mean) * factor + offset`.
static NORMALIZE: LazyLock<Program> = LazyLock::new(|| chain(&[BinaryFn::Sub, BinaryFn::Mul, BinaryFn::Add]));
static SQUARED_DEVIATION: LazyLock<Program> = LazyLock::new(|| chain(&[BinaryFn::SquaredDifference]));

/// Applies each function to the result so far and one more input.
fn chain(functions: &[BinaryFn]) -> Program {
    let mut program = ProgramBuilder::default();
    let inputs: Vec<_> = (0..=functions.len()).map(|_| program.input()).collect();
    let step = |value, (&function, &input)| program.apply(Function::Binary(function), &[value, input]);
    let result = functions.iter().zip(&inputs[1..]).fold(inputs[0], step);
    program.finish(&[result])
}

/// A tensor as three axes, with its channels in the middle.
struct ByChannel {
    shape: [usize; 3],
    pool: Pool,
}

impl ByChannel {
    fn map(&self, program: &Program, whole: &[&[f32]], per_channel: &[&[f32]], out: &mut [f32]) {
        let mut views: SmallVec<[_; 4]> = smallvec![View::dense(&self.shape); whole.len()];
        views.resize(whole.len() + per_channel.len(), View::dense(&[1, self.shape[1], 1]));
        let sources: SmallVec<[_; 4]> = whole.iter().chain(per_channel).map(|values| Source::Slice(values)).collect();
        program.run(self.pool, &program.tiling(&self.shape, &views, 0), &sources, &mut [out.into()]);
    }

    fn count(&self) -> usize {
        self.shape[0] * self.shape[2]
    }

    fn sum(&self, x: &[f32]) -> Result<Tensor> {
        let mut sums = Tensor::allocate(DType::F32, &[self.shape[1]])?;
        reduce(self.pool, &FloatFold::Sum, x, &self.shape, &[true, false, true], sums.values_mut()?)?;
        Ok(sums)
    }

    fn mean(&self, x: &[f32]) -> Result<Tensor> {
        let mut means = self.sum(x)?;
        means.values_mut::<f32>()?.iter_mut().for_each(|sum| *sum /= self.count() as f32);
        Ok(means)
    }
}

impl BatchNorm {
    fn of(node: &Setup) -> Result<Self> {
        Ok(Self {
            layout: Layout::of(node)?,
            epsilon: node.get("epsilon")?,
            training: node.get("is_training")?,
            batch_weight: node.get_or("exponential_avg_factor", 1.0)?,
            outputs: node.signature.output_arg.len(),
        })
    }

    fn channel_axis(&self, rank: usize) -> usize {
        if self.layout == Layout::ChannelsLast { rank - 1 } else { 1 }
    }

    fn by_channel(&self, shape: &[usize], pool: Pool) -> ByChannel {
        let Along { outer, len, inner } = Along::axis(shape, self.channel_axis(shape.len()));
        ByChannel { shape: [outer, len, inner], pool }
    }

    /// The number of channels, which each of the other inputs must have as its length.
    fn channels(&self, x: Option<&[Dim]>, lengths: [Dim; 4]) -> Result<Dim> {
        let mut channels = Dim::UNKNOWN;
        if let Some(x) = x {
            ensure!(matches!(x.len(), 4 | 5), "x must have rank 4 or 5, got shape {x:?}");
            channels = x[self.channel_axis(x.len())];
        }
        let used = if self.training && self.batch_weight == 1.0 { 2 } else { 4 };
        (lengths[..used].iter().try_fold(channels, |channels, &len| channels.merge(len))).ok_or_else(|| {
            error!("scale, offset, mean and variance have lengths {lengths:?}, for {channels:?} channels")
        })
    }

    /// Moves a running statistic towards the batch's, which is multiplied by `correction`.
    fn update(&self, running: &Tensor, batch: &Tensor, correction: f32) -> Result<Tensor> {
        let mut updated = batch.clone();
        let values = updated.values_mut::<f32>()?;
        values.iter_mut().for_each(|value| *value *= self.batch_weight * correction);
        if self.batch_weight != 1.0 {
            let kept = running.values::<f32>()?.iter().map(|old| old * (1.0 - self.batch_weight));
            values.iter_mut().zip(kept).for_each(|(value, kept)| *value += kept);
        }
        Ok(updated)
    }
}

impl Op for BatchNorm {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let length = |index: usize| inputs[index].ranked().map(|[len]| len);
        let channels = self.channels(inputs[0].dims(), [length(1)?, length(2)?, length(3)?, length(4)?])?;
        let mut facts = facts![Fact::new([channels]); 5];
        facts[0] = inputs[0].like();
        facts.resize(self.outputs, Fact::scalar());
        Ok(facts)
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (pool, shape) = (host.pool(), inputs[0].shape());
        let length = |index: usize| inputs[index].dims().map(|[len]| Dim::from(len));
        self.channels(Some(Dim::slice(shape)), [length(1)?, length(2)?, length(3)?, length(4)?])?;
        let floats = |index: usize| cast(inputs[index].clone(), DType::F32, pool);
        let (x, offset, mut factors) = (floats(0)?, floats(2)?, floats(1)?);
        let mut statistics = [floats(3)?, floats(4)?, floats(3)?, floats(4)?];
        let mut y = Tensor::allocate(DType::F32, shape)?;
        if x.is_empty() {
            factors.values_mut()?.fill(f32::NAN);
            statistics.fill(factors);
        } else {
            let (by_channel, x, y) = (self.by_channel(shape, pool), x.values()?, y.values_mut()?);
            if self.training {
                let mean = by_channel.mean(x)?;
                by_channel.map(&SQUARED_DEVIATION, &[x], &[mean.values()?], y);
                let (variance, count) = (by_channel.mean(y)?, by_channel.count());
                let running_mean = self.update(&statistics[0], &mean, 1.0)?;
                let unbiased = count as f32 / (count - 1).max(1) as f32;
                statistics = [running_mean, self.update(&statistics[1], &variance, unbiased)?, mean, variance];
            }
            let [.., mean, variance] = &statistics;
            for (factor, variance) in factors.values_mut::<f32>()?.iter_mut().zip(variance.values::<f32>()?) {
                *factor /= (variance + self.epsilon).sqrt();
            }
            by_channel.map(&NORMALIZE, &[x], &[mean.values()?, factors.values()?, offset.values()?], y);
        }
        let mut outputs = outputs![cast(y, inputs[0].dtype(), pool)?];
        for statistic in statistics.into_iter().chain([Tensor::scalar(0f32)]).take(self.outputs - 1) {
            outputs.push(cast(statistic, inputs[1].dtype(), pool)?);
        }
        Ok(outputs)
    }
}
