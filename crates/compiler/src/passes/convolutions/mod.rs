//! Rewrites of convolutions that already have their epilogues.

mod bottleneck;
mod prologue;
mod subsample;

use std::sync::Arc;

use tenrill_dense::FilterShape;
use tenrill_ops::nn::{Convolution, Epilogue, Layer, Layout, Padding, Product};

pub use self::bottleneck::fuse_bottlenecks;
pub use self::prologue::fuse_prologues;
pub use self::subsample::skip_unread_pixels;
use crate::program::{NodeId, Program, Value, Values};

/// A convolution of float32 images, channels last, with a constant filter.
struct ConvLayer {
    id: NodeId,
    convolution: Convolution,
    shape: FilterShape,
    epilogue: Epilogue,
    input: Value,
    filter: Value,
    residual: Option<Value>,
}

impl ConvLayer {
    fn at(program: &Program, id: NodeId) -> Option<Self> {
        let (&convolution, epilogue) = match program.op::<Layer>(id) {
            Some(layer) => (layer.product::<Convolution>()?, layer.epilogue.clone()),
            None => (program.op(id)?, Epilogue::NONE),
        };
        let &[input, filter, ref residual @ ..] = program.inputs(id) else { return None };
        let (_, shape) = convolution.constant_filter(program.fact(input), program.fact(filter))?;
        let layer = Self { id, convolution, shape, epilogue, input, filter, residual: residual.first().copied() };
        (convolution.window.layout == Layout::ChannelsLast && program.constant(filter).is_some()).then_some(layer)
    }

    /// The strides, if the filter is one tap and meets no padding.
    fn sampling_strides(&self) -> Option<[usize; 2]> {
        let window = &self.convolution.window;
        let unpadded = matches!(window.padding, Padding::Same | Padding::VALID);
        (unpadded && (self.shape.height, self.shape.width) == (1, 1)).then_some(window.strides)
    }

    /// Whether it is one matrix product of all the pixels.
    fn is_matrix_product(&self) -> bool {
        self.shape.is_pointwise() && self.sampling_strides() == Some([1, 1])
    }

    fn to_op(&self) -> (Layer, Values) {
        let layer = Layer { product: Arc::new(self.convolution), epilogue: self.epilogue.clone() };
        (layer, [self.input, self.filter].into_iter().chain(self.residual).collect())
    }

    /// Puts another product in place of the convolution, under the same epilogue.
    fn replace_product(&self, program: &mut Program, op_name: &'static str, product: impl Product, mut inputs: Values) {
        inputs.extend(self.residual);
        let layer = Layer { product: Arc::new(product), epilogue: self.epilogue.clone() };
        program.set_op(self.id, op_name, Arc::new(layer), &inputs);
    }
}
