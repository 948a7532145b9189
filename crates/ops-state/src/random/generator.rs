//! Streams whose position is kept in a variable, as `tf.random.Generator` keeps it.

use tenrill_graph::prelude::*;
use tenrill_kernels::philox::Philox;

use super::distribution::{Distribution, RESERVED_PER_VALUE};
use super::{Random, Source, ensure_philox, join};
use crate::variable::Variable;

macro_rules! draw {
    ($name:literal, $distribution:ident, $bounds:literal, $dtype:literal) => {
        op!(
            $name,
            concat!(
                "(resource: resource, algorithm: int64, shape: shape_dtype",
                $bounds,
                ") -> (output: dtype) where dtype: type = ",
                $dtype,
                "; shape_dtype: type = int64; stateful"
            ),
            |node| Random::new(node, Distribution::$distribution, Source::Variable)?
        )
    };
}

pub const OPS: &[OpType] = &[
    draw!("StatefulStandardNormalV2", Normal, "", "float32"),
    draw!("StatefulTruncatedNormal", Truncated, "", "float32"),
    draw!("StatefulUniform", Uniform, "", "float32"),
    draw!("StatefulUniformFullInt", Bits, "", "uint64"),
    draw!("StatefulUniformInt", Integers, ", minval: dtype, maxval: dtype", "int64"),
    op!("RngSkip", "(resource: resource, algorithm: int64, delta: int64) -> () where stateful", |_| Skip {
        reads: false
    }),
    op!("RngReadAndSkip", "(resource: resource, alg: int32, delta: uint64) -> (value: int64) where stateful", |_| {
        Skip { reads: true }
    }),
];

/// Moves the stream in the first input on, by the algorithm in the second, and gives where it was.
pub(super) fn advance(inputs: &Inputs, blocks: u64) -> Result<Philox> {
    ensure_philox(&inputs[1])?;
    let mut variable = inputs[0].object::<Variable>()?.lock();
    let state = variable.value_mut(DType::I64)?;
    let [len] = state.dims().context(|| "the generator's state")?;
    let [low, high, key, ..] = state.cells_mut::<u64>()? else {
        bail!("the generator's state has {len} numbers, and Philox needs 3")
    };
    let stream = Philox { key: *key, counter: join(*low, *high) };
    let next = stream.skip(blocks).counter;
    (*low, *high) = (next as u64, (next >> 64) as u64);
    Ok(stream)
}

/// Passes over as much of the stream as some number of values would take.
struct Skip {
    /// Whether it gives the state from before.
    reads: bool,
}

impl Op for Skip {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(self.reads.then(|| Fact::new([Dim::new(3)])).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        inputs[2].dims::<0>().context(|| "delta")?;
        let Philox { key, counter } = advance(inputs, inputs[2].cells::<u64>()?[0].wrapping_mul(RESERVED_PER_VALUE))?;
        let state = [counter as i64, (counter >> 64) as i64, key as i64];
        self.reads.then(|| Tensor::vector(&state)).into_iter().collect()
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
