//! The gradient of a convolution with respect to its filter.

use tenrill_graph::prelude::*;
use tenrill_ops_math::cast;

use super::{Convolution, general};
use crate::form::{ensure_shape, known_sizes, sizes};

/// Takes this convolution's input, the shape of its filter, and the gradient of its output.
pub(super) struct FilterGradient(pub Convolution);

impl FilterGradient {
    pub fn apply(&self, pool: Pool, input: &Tensor, filter: [usize; 4], gradient: &Tensor) -> Result<Tensor> {
        let (dims, window) = (input.dims()?, self.0.window);
        let expected = self.0.shape(dims.map(Dim::from), filter.map(Dim::from))?;
        ensure_shape("out_backprop", Dim::slice(gradient.shape()), &expected)?;
        if filter.contains(&0) {
            return Tensor::zeros(input.dtype(), &filter);
        }
        let shape = self.0.filter_shape(window.layout.to_nhwc(dims)[3], filter);
        let geometry = window.geometry(dims, [shape.height, shape.width])?;
        let (images, gradient) = (window.layout.enter(input, pool)?, window.layout.enter(gradient, pool)?);
        let mut out = Tensor::allocate(images.dtype(), &filter)?;
        match images.dtype() {
            DType::F32 => shape.gradient(pool, &geometry, images.values()?, gradient.values()?, out.values_mut()?),
            _ => general::filter_gradient(
                pool,
                &geometry,
                &shape,
                [images.values()?, gradient.values()?],
                out.values_mut()?,
            ),
        }
        cast(out, input.dtype(), pool)
    }
}

impl Op for FilterGradient {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(known_sizes::<4>(inputs[1])?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![self.apply(host.pool(), &inputs[0], sizes("filter_sizes", &inputs[1])?, &inputs[2])?])
    }

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        let (Ok(filter), Ok(gradient)) = (sizes::<4>("", &inputs[1]), inputs[2].dims()) else { return 0 };
        let [batch, rows, cols, _] = self.0.window.layout.to_nhwc(gradient);
        (batch * rows * cols).saturating_mul(filter.iter().product())
    }
}
