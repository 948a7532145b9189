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
    op!("LRN", signature!("(input: T)"), |node| LocalResponseNorm::of(node)?),
    op!("LRNGrad", signature!("(input_grads: T, input_image: T, output_image: T)"), |node| {
        LocalResponseNorm::of(node)?
    }),
];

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
