//! Local response normalization.

use tenrill_graph::prelude::*;
use tenrill_kernels::pooling::LocalResponse;
use tenrill_ops_math::cast;

use crate::form::{ensure_shape, widened};

macro_rules! signature {
    ($inputs:literal) => {
        concat!(
            $inputs,
            " -> (output: T) where depth_radius: int = 5; bias: float = 1.0; alpha: float = 1.0; beta: float = 0.5; \
             T: {float16, bfloat16, float32} = float32"
        )
    };
}

pub const OPS: &[OpType] = &[
    op!("LRN", signature!("(input: T)"), |node| LocalResponseNorm::of(node)?)
        .gradient(|b| gradients![b => b.call("LRNGrad").input(b.grad()).input(b.input(0)).input(b.output(0))]),
    op!("LRNGrad", signature!("(input_grads: T, input_image: T, output_image: T)"), |node| {
        LocalResponseNorm::of(node)?
    })
    .gradient(second_order),
];

/// `LRNGrad` is `dy * norm^-beta - 2 * alpha * beta * x * window(dy * y / norm)`.
fn second_order(b: &Backward) -> Result<Gradients> {
    let (dy, x, y, gradient) = (b.input(0), b.input(1), b.input(2), &b.grad()?);
    let (alpha, beta, radius) = (b.get::<f32>("alpha")?, b.get::<f32>("beta")?, b.get::<i64>("depth_radius")?);
    let ones = call!("Fill", Array::stack([x.dynamic_dim(-1), x.dynamic_dim(-1)], 0), constant_of(x.dtype(), 1));
    let reach = x.dynamic_dim(-1)?.cast(DType::I64)?.minimum(radius)?;
    let band = call!("MatrixBandPart", ones, &reach, &reach).output()?;
    let window = |terms: Result<Array>| terms?.matmul(&band);
    let norm = &((window(x.square())? * alpha)? + b.get::<f32>("bias")?)?;
    let direct = &(gradient * norm.pow(-beta))?;
    let shared = &((window(gradient * x)? * (-2.0 * alpha * beta)) / norm)?;
    let of_x = || {
        let of_norm = ((direct * -beta)? - shared * y)? * (dy / norm);
        ((x * window(of_norm))? - (gradient * beta)? * window((dy * y) / norm))? * (2.0 * alpha)
    };
    gradients![b => direct + shared * y, of_x(), shared * dy]
}

/// Takes images. For its gradient, it takes the output's gradient, the images and the output.
struct LocalResponseNorm(LocalResponse);

impl LocalResponseNorm {
    fn of(node: &Setup) -> Result<Self> {
        let (radius, bias) = (node.get("depth_radius")?, node.get("bias")?);
        Ok(Self(LocalResponse { radius, bias, alpha: node.get("alpha")?, beta: node.get("beta")? }))
    }
}

impl Op for LocalResponseNorm {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].ranked::<4>()?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (pool, shape @ [.., channels]) = (host.pool(), inputs[0].dims::<4>()?);
        inputs
            .iter()
            .try_for_each(|input| ensure_shape("each image", Dim::slice(input.shape()), Dim::slice(&shape)))?;
        let floats = inputs.iter().map(|input| widened(input, pool)).collect::<Result<SmallVec<[_; 3]>>>()?;
        let mut out = Tensor::allocate(DType::F32, &shape)?;
        match &floats[..] {
            [gradient, input, output] => {
                let operands = [gradient.values()?, input.values()?, output.values()?];
                self.0.gradient(pool, channels, operands, out.values_mut()?);
            }
            _ => self.0.run(pool, channels, floats[0].values()?, out.values_mut()?),
        }
        Ok(outputs![cast(out, inputs[0].dtype(), pool)?])
    }
}
