//! Random numbers, from a node's own stream, a variable's, or a given key. Seeded streams equal TensorFlow's.

pub(crate) mod choice;
mod distribution;
pub(crate) mod generator;
pub(crate) mod rejection;
pub mod words;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use distribution::{Distribution, RESERVED_PER_VALUE};
use tenrill_graph::prelude::*;
use tenrill_kernels::philox::Philox;
use words::{Words, seeded, seeds};

const STATEFUL: &str =
    "(shape: T) -> (output: dtype) where seed: int = 0; seed2: int = 0; dtype: {floats}; T: {indices}; stateful";
const SEEDED: &str = "(shape: T, seed: Tseed) -> (output: dtype) \
    where dtype: {floats} = float32; T: {indices} = int32; Tseed: {indices} = int64";
const KEYED: &str = "(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> (output: dtype) \
    where dtype: {floats} = float32; Tshape: {indices} = int32";

pub const OPS: &[OpType] = &[
    op!("RandomUniform", STATEFUL, |node| Random::new(node, Distribution::Uniform, Source::own(node)?)?).no_gradient(),
    op!("RandomStandardNormal", STATEFUL, |node| Random::new(node, Distribution::Normal, Source::own(node)?)?)
        .no_gradient(),
    op!("TruncatedNormal", STATEFUL, |node| Random::new(node, Distribution::Truncated, Source::own(node)?)?)
        .no_gradient(),
    op!(
        "RandomUniformInt",
        "(shape: T, minval: Tout, maxval: Tout) -> (output: Tout) \
         where seed: int = 0; seed2: int = 0; Tout: {indices}; T: {indices}; stateful",
        |node| Random::new(node, Distribution::Integers, Source::own(node)?)?
    ),
    op!("StatelessRandomUniform", SEEDED, |node| Random::new(node, Distribution::Uniform, Source::Seed(1))?)
        .no_gradient(),
    op!("StatelessRandomNormal", SEEDED, |node| Random::new(node, Distribution::Normal, Source::Seed(1))?)
        .no_gradient(),
    op!("StatelessTruncatedNormal", SEEDED, |node| Random::new(node, Distribution::Truncated, Source::Seed(1))?)
        .no_gradient(),
    op!("StatelessRandomUniformV2", KEYED, |node| Random::new(node, Distribution::Uniform, Source::Key)?).no_gradient(),
    op!("StatelessRandomNormalV2", KEYED, |node| Random::new(node, Distribution::Normal, Source::Key)?).no_gradient(),
    op!("StatelessTruncatedNormalV2", KEYED, |node| Random::new(node, Distribution::Truncated, Source::Key)?)
        .no_gradient(),
    op!(
        "StatelessRandomUniformIntV2",
        "(shape: Tshape, key: uint64, counter: uint64, alg: int32, minval: dtype, maxval: dtype) -> (output: dtype) \
         where dtype: {indices, uint32, uint64}; Tshape: {indices} = int32",
        |node| Random::new(node, Distribution::Integers, Source::Key)?
    )
    .no_gradient(),
    op!(
        "StatelessRandomUniformInt",
        "(shape: T, seed: Tseed, minval: dtype, maxval: dtype) -> (output: dtype) \
         where dtype: {indices}; T: {indices}; Tseed: {indices} = int64",
        |node| Random::new(node, Distribution::Integers, Source::Seed(1))?
    )
    .no_gradient(),
    op!(
        "StatelessRandomUniformFullInt",
        "(shape: T, seed: Tseed) -> (output: dtype) where dtype: {indices, uint32, uint64} = uint64; \
         T: {indices} = int32; Tseed: {indices, uint32, uint64} = int64",
        |node| Random::new(node, Distribution::Bits, Source::Seed(1))?
    )
    .no_gradient(),
    op!(
        "StatelessRandomUniformFullIntV2",
        "(shape: Tshape, key: uint64, counter: uint64, alg: int32) -> (output: dtype) \
         where dtype: {indices, uint32, uint64} = uint64; Tshape: {indices} = int32",
        |node| Random::new(node, Distribution::Bits, Source::Key)?
    )
    .no_gradient(),
    op!(
        "NonDeterministicInts",
        "(shape: shape_dtype) -> (output: dtype) where dtype: type = int64; shape_dtype: type = int64; stateful",
        |node| Random::new(node, Distribution::Bits, Source::Fresh)?
    ),
    op!(
        "StatelessRandomGetKeyCounter",
        "(seed: Tseed) -> (key: uint64, counter: uint64) where Tseed: {indices} = int64",
        |_| KeyCounter { with_algorithm: false }
    ),
    op!(
        "StatelessRandomGetKeyCounterAlg",
        "(seed: Tseed) -> (key: uint64, counter: uint64, alg: int32) where Tseed: {indices} = int64",
        |_| KeyCounter { with_algorithm: true }
    ),
    op!("StatelessRandomGetAlg", "() -> (alg: int32) where stateful", |_| Algorithm),
];

/// TensorFlow's numbers for algorithms.
const PHILOX: i32 = 1;
const THREEFRY: i32 = 2;
const ANY_ALGORITHM: i32 = 3;

/// A node's stream, which each run takes its own part of.
struct Stream {
    start: Philox,
    used: AtomicU64,
}

enum Source {
    Own(Arc<Stream>),
    /// This input is a seed.
    Seed(usize),
    /// The inputs after the shape are a key, a counter and an algorithm.
    Key,
    /// The inputs before the shape are a variable and an algorithm.
    Variable,
    /// Another stream in each run.
    Fresh,
}

impl Source {
    fn own(node: &Setup) -> Result<Self> {
        let start = seeded(seeds(node)?);
        node.state(|| Ok(Stream { start, used: AtomicU64::new(0) })).map(Self::Own)
    }

    fn effect(&self) -> Effect {
        match self {
            Self::Own(_) | Self::Fresh => Effect::Reads,
            Self::Variable => Effect::Writes,
            Self::Seed(_) | Self::Key => Effect::None,
        }
    }

    fn shape_input(&self) -> usize {
        if matches!(self, Self::Variable) { 2 } else { 0 }
    }

    /// Where this run's values come from. The next run starts this many `blocks` later.
    fn take(&self, inputs: &Inputs, blocks: u64) -> Result<Philox> {
        match self {
            Self::Own(own) => Ok(own.start.skip(own.used.fetch_add(blocks, Relaxed))),
            Self::Seed(input) => scramble(&inputs[*input]),
            Self::Variable => generator::advance(inputs, blocks),
            Self::Fresh => Ok(seeded([0, 0])),
            Self::Key => {
                let (key, counter) = (&inputs[1], &inputs[2]);
                ensure!(
                    key.shape() == [1] && counter.rank() == 1 && counter.len() >= 2,
                    "expected a key of shape [1] and a counter of shape [2], got {:?} and {:?}",
                    key.shape(),
                    counter.shape()
                );
                ensure_philox(&inputs[3])?;
                let counter = counter.values()?;
                Ok(Philox { key: *key.item()?, counter: join(counter[0], counter[1]) })
            }
        }
    }
}

fn ensure_philox(algorithm: &Tensor) -> Result<()> {
    let number = algorithm.dims::<0>().and_then(|_| algorithm.integer()).context(|| "the algorithm")?;
    match i32::try_from(number) {
        Ok(PHILOX | ANY_ALGORITHM) => Ok(()),
        Ok(THREEFRY) => bail!(Unimplemented, "ThreeFry is not supported: use Philox"),
        _ => bail!("alg {number} names no algorithm"),
    }
}

fn requested_shape(sizes: &Tensor) -> Result<Shape> {
    sizes.dims::<1>().context(|| "the shape")?;
    Dim::concrete(&sizes.integers()?.into_iter().map(Dim::new).collect::<Dims>())
}

fn join(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

/// The stream of a stateless seed, which is mixed so that similar seeds give unrelated streams.
fn scramble(seed: &Tensor) -> Result<Philox> {
    const KEY: u64 = 0x0246_1e29_3ec8_f720;
    ensure!(seed.shape() == [2], "the seed must have shape [2], got {:?}", seed.shape());
    let seed = seed.integers()?;
    let [a, b, c, d] = Philox { key: KEY, counter: join(seed[0] as u64, seed[1] as u64) }.block().map(u64::from);
    Ok(Philox { key: b << 32 | a, counter: join(0, d << 32 | c) })
}

pub struct Random {
    distribution: Distribution,
    source: Source,
    dtype: DType,
}

impl Random {
    fn new(node: &Setup, distribution: Distribution, source: Source) -> Result<Self> {
        Ok(Self { distribution, source, dtype: node.output_types()?[0].dtype })
    }
}

impl Op for Random {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[self.source.shape_input()].as_shape()?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let mut output = Tensor::allocate(self.dtype, &requested_shape(&inputs[self.source.shape_input()])?)?;
        let stream = self.source.take(inputs, output.len() as u64 * RESERVED_PER_VALUE)?;
        self.distribution.fill(host.pool(), stream, inputs, &mut output)?;
        Ok(outputs![output])
    }

    fn effect(&self) -> Effect {
        self.source.effect()
    }
}

struct KeyCounter {
    with_algorithm: bool,
}

impl Op for KeyCounter {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        let algorithm = self.with_algorithm.then(Fact::scalar);
        Ok([Fact::new([Dim::ONE]), Fact::new([Dim::new(2)])].into_iter().chain(algorithm).collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let Philox { key, counter } = scramble(&inputs[0])?;
        let (key, counter) = (Tensor::vector(&[key])?, Tensor::vector(&[counter as u64, (counter >> 64) as u64])?);
        Ok([key, counter].into_iter().chain(self.with_algorithm.then(|| Tensor::scalar(PHILOX))).collect())
    }
}

struct Algorithm;

impl Op for Algorithm {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Tensor::scalar(PHILOX)])
    }
}
