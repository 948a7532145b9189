//! Random choices among given things: classes by their logits, and orders of rows.

use tenrill_graph::prelude::*;
use tenrill_ops_array::gather;
use tenrill_ops_math::cast;

use super::distribution::{RESERVED_PER_VALUE, uniform_double};
use super::{Source, Words};

pub const OPS: &[OpType] = &[
    op!(
        "Multinomial",
        "(logits: T, num_samples: int32) -> (output: output_dtype) \
         where seed: int = 0; seed2: int = 0; T: {floats, integers}; output_dtype: {indices} = int64; stateful",
        |node| Multinomial { source: Source::own(node)?, dtype: node.get("output_dtype")? }
    )
    .no_gradient(),
    op!(
        "StatelessMultinomial",
        "(logits: T, num_samples: int32, seed: Tseed) -> (output: output_dtype) \
         where T: {floats, integers}; Tseed: {indices} = int64; output_dtype: {indices} = int64",
        |node| Multinomial { source: Source::Seed(2), dtype: node.get("output_dtype")? }
    )
    .no_gradient(),
    op!("RandomShuffle", "(value: T) -> (output: T) where seed: int = 0; seed2: int = 0; T: type; stateful", |node| {
        Shuffle(Source::own(node)?)
    })
    .no_gradient(),
    op!(
        "StatelessShuffle",
        "(value: T, key: uint64, counter: uint64, alg: int32) -> (output: T) where T: type",
        |_| Shuffle(Source::Key)
    ),
];

const CYCLES_PER_VALUE: usize = 30;

struct Multinomial {
    source: Source,
    dtype: DType,
}

/// Fills `totals` with the running sum of the classes' weights. A class whose logit is not finite has none.
fn accumulate(logits: &[f64], totals: &mut [f64]) {
    let largest = logits.iter().copied().filter(|logit| logit.is_finite()).fold(f64::MIN, f64::max);
    let mut sum = 0.0;
    for (total, logit) in totals.iter_mut().zip(logits) {
        sum += if logit.is_finite() { (logit - largest).exp() } else { 0.0 };
        *total = sum;
    }
}

impl Op for Multinomial {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let count = inputs[1].integer().filter(|&count| count >= 0).map_or(Dim::UNKNOWN, Dim::new);
        Ok(facts![Fact::new([inputs[0].ranked::<2>()?[0], count])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let ([rows, classes], pool) = (inputs[0].dims().context(|| "logits")?, host.pool());
        ensure!(classes > 0, "the logits have shape [{rows}, 0], so there is no class to draw");
        let count = inputs[1].dims::<0>().and_then(|_| inputs[1].integer()).context(|| "num_samples")?;
        let count = usize::try_from(count).map_err(|_| error!("num_samples is {count}, which is negative"))?;
        let mut samples = Tensor::allocate(DType::I64, &[rows, count])?;
        // Each sample takes two words.
        let stream = self.source.take(inputs, 2 * (rows * count.next_multiple_of(4)) as u64 * RESERVED_PER_VALUE)?;
        let logits = cast(inputs[0].clone(), DType::F64, pool)?;
        let logits = logits.values::<f64>()?;
        let cycles = (logits.len() + samples.len()) * CYCLES_PER_VALUE;
        pool.rows(samples.values_mut::<i64>()?, count, cycles, &|rows, samples| {
            let (mut words, mut totals) = (Words::new(stream, 2 * (rows.start * count) as u64), vec![0.0; classes]);
            for (row, samples) in rows.zip(samples.chunks_exact_mut(count)) {
                accumulate(&logits[row * classes..][..classes], &mut totals);
                for sample in samples {
                    let target = uniform_double(words.draw(), words.draw()) * totals[classes - 1];
                    *sample = totals.partition_point(|&total| total <= target) as i64;
                }
            }
        });
        Ok(outputs![cast(samples, self.dtype, pool)?])
    }

    fn effect(&self) -> Effect {
        self.source.effect()
    }
}

struct Shuffle(Source);

impl Op for Shuffle {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (&[rows @ (2..), ..], 2..) = (inputs[0].shape(), inputs[0].len()) else {
            return Ok(outputs![inputs.take(0)]);
        };
        let mut words = Words::new(self.0.take(inputs, (rows as u64 - 1).div_ceil(4))?, 0);
        let mut order = Tensor::allocate(DType::I64, &[rows])?;
        let positions = order.values_mut::<i64>()?;
        positions.iter_mut().zip(0..).for_each(|(position, row)| *position = row);
        (0..rows - 1).for_each(|row| positions.swap(row, row + words.below(rows - row)));
        Ok(outputs![gather(&inputs[0], &order, 0, 0, host.pool())?])
    }

    fn effect(&self) -> Effect {
        self.0.effect()
    }
}
