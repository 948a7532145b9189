//! Gamma and Poisson samples. Each is drawn by rejection, from a part of the stream that is its own.

use tenrill_graph::prelude::*;
use tenrill_kernels::philox::Philox;
use tenrill_ops_math::cast;

use super::distribution::{RESERVED_PER_VALUE, normal_doubles, uniform_doubles};
use super::{Source, requested_shape};

pub const OPS: &[OpType] = &[
    op!(
        "RandomGamma",
        "(shape: S, alpha: T) -> (output: T) \
         where seed: int = 0; seed2: int = 0; S: {indices}; T: {float16, float32, float64}; stateful",
        |node| Sample::new(node, gamma, Source::own(node)?)?
    )
    .gradient(gamma_gradient),
    op!(
        "StatelessRandomGammaV2",
        "(shape: T, seed: Tseed, alpha: dtype) -> (output: dtype) \
         where dtype: {float16, float32, float64}; T: {indices}; Tseed: {indices} = int64",
        |node| Sample::new(node, gamma, Source::Seed(1))?
    )
    .gradient(gamma_gradient),
    op!(
        "StatelessRandomGammaV3",
        "(shape: shape_dtype, key: uint64, counter: uint64, alg: int32, alpha: dtype) -> (output: dtype) \
         where dtype: {float16, float32, float64}; shape_dtype: {indices} = int32",
        |node| Sample::new(node, gamma, Source::Key)?
    )
    .gradient(gamma_gradient),
    op!(
        "RandomPoissonV2",
        "(shape: S, rate: R) -> (output: dtype) where seed: int = 0; seed2: int = 0; S: {indices}; \
         R: {indices, float16, float32, float64} = float64; dtype: {indices, float16, float32, float64} = int64; \
         stateful",
        |node| Sample::new(node, poisson, Source::own(node)?)?
    ),
    op!(
        "StatelessRandomPoisson",
        "(shape: T, seed: Tseed, lam: Rtype) -> (output: dtype) where Rtype: {indices, float16, float32, float64}; \
         dtype: {indices, float16, float32, float64}; T: {indices}; Tseed: {indices} = int64",
        |node| Sample::new(node, poisson, Source::Seed(1))?
    )
    .no_gradient(),
];

/// A sample moves with alpha so that its quantile stays the same.
fn gamma_gradient(b: &Backward) -> Result<Gradients> {
    let last = b.inputs.len() - 1;
    let (alpha, wide) = (b.input(last), if b.input(last).dtype() == DType::F64 { DType::F64 } else { DType::F32 });
    let by_alpha = || {
        let slopes = call!("RandomGammaGrad", alpha.cast(wide), b.output(0).cast(wide));
        (b.grad()?.cast(wide)? * slopes)?.sum_like(alpha)?.cast(alpha.dtype())
    };
    b.each(|input| (input == last).then(by_alpha))
}

const CYCLES_PER_SAMPLE: usize = 300;

/// Draws one sample for a parameter.
type Law = fn(Philox, f64) -> f64;

/// Takes a shape first, and the law's parameters last.
struct Sample {
    law: Law,
    source: Source,
    dtype: DType,
}

impl Sample {
    fn new(node: &Setup, law: Law, source: Source) -> Result<Self> {
        Ok(Self { law, source, dtype: node.output_types()?[0].dtype })
    }

    /// Otherwise the shape that is asked for already ends with that of the parameters.
    fn appends_parameters(&self) -> bool {
        matches!(self.source, Source::Own(_))
    }
}

impl Op for Sample {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let asked = inputs[0].as_shape()?;
        if !self.appends_parameters() {
            return Ok(facts![Fact::new(asked)]);
        }
        let known = asked.dims().zip(inputs[1].dims());
        Ok(known.map(|(asked, each)| Fact::new(&[asked, each].concat()[..])).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (mut shape, parameters, pool) = (requested_shape(&inputs[0])?, &inputs[inputs.len() - 1], host.pool());
        let each = parameters.shape();
        if self.appends_parameters() {
            shape.extend_from_slice(each);
        }
        ensure!(shape.ends_with(each), "the shape {shape:?} must end with that of the parameters, {each:?}");
        let mut samples = Tensor::allocate(DType::F64, &shape)?;
        let stream = self.source.take(inputs, samples.len() as u64 * RESERVED_PER_VALUE)?;
        let highest = match self.dtype {
            DType::I32 => i32::MAX.into(),
            DType::I64 => (i64::MAX as f64).next_down(),
            _ => f64::INFINITY,
        };
        let parameters = cast(parameters.clone(), DType::F64, pool)?;
        let (parameters, len) = (parameters.values::<f64>()?, samples.len());
        pool.rows(samples.values_mut::<f64>()?, 1, len * CYCLES_PER_SAMPLE, &|range, samples| {
            for (index, sample) in range.zip(samples) {
                // The stream serves all the samples of one parameter, and then the next.
                let (row, column) = (index / parameters.len(), index % parameters.len());
                let turn = (column * (len / parameters.len()) + row) as u64;
                let drawn = (self.law)(stream.skip(turn * RESERVED_PER_VALUE), parameters[column]);
                *sample = if drawn > highest { highest } else { drawn };
            }
        });
        Ok(outputs![cast(samples, self.dtype, pool)?])
    }

    fn effect(&self) -> Effect {
        self.source.effect()
    }
}

/// Gives the values of one block after another, each block's last first.
fn one_by_one(values: fn([u32; 4]) -> [f64; 2]) -> impl FnMut(&mut Philox) -> f64 {
    let (mut block, mut left) = ([0.0; 2], 0);
    move |stream| {
        if left == 0 {
            (block, left, *stream) = (values(stream.block()), 2, stream.skip(1));
        }
        left -= 1;
        block[left]
    }
}

/// The method of Marsaglia and Tsang (2000).
fn gamma(mut stream: Philox, alpha: f64) -> f64 {
    let (stream, mut uniform, mut normal) = (&mut stream, one_by_one(uniform_doubles), one_by_one(normal_doubles));
    if alpha == 1.0 {
        return -(-uniform(stream)).ln_1p();
    }
    let d = alpha + if alpha < 1.0 { 2.0 / 3.0 } else { -1.0 / 3.0 };
    let c = 1.0 / 3.0 / d.sqrt();
    loop {
        let x = normal(stream);
        let root = 1.0 + c * x;
        if root <= 0.0 {
            continue;
        }
        let (v, u) = (root * root * root, uniform(stream));
        if u < 1.0 - 0.0331 * (x * x) * (x * x) || u.ln() < 0.5 * x * x + d * (1.0 - v + v.ln()) {
            return d * v * if alpha < 1.0 { uniform(stream).powf(1.0 / alpha) } else { 1.0 };
        }
    }
}

/// Knuth's product of uniforms for a low rate, and otherwise Hörmann's transformed rejection (1993).
fn poisson(mut stream: Philox, rate: f64) -> f64 {
    let mut uniform = one_by_one(uniform_doubles);
    if rate < 10.0 {
        let (least, mut product, mut count) = ((-rate).exp(), uniform(&mut stream), 0.0);
        while product > least {
            (product, count) = (product * uniform(&mut stream), count + 1.0);
        }
        return count;
    }
    if !rate.is_finite() {
        return rate;
    }
    let b = 0.931 + 2.53 * rate.sqrt();
    let a = -0.059 + 0.02483 * b;
    loop {
        let (u, v) = (uniform(&mut stream) - 0.5, uniform(&mut stream));
        let margin = 0.5 - u.abs();
        let count = ((2.0 * a / margin + b) * u + rate + 0.43).floor();
        if margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2.0) {
            return count;
        }
        if count < 0.0 || (margin < 0.013 && v > margin) {
            continue;
        }
        let height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
        if height.ln() <= -rate + count * rate.ln() - libm::lgamma(count + 1.0) {
            return count;
        }
    }
}
