//! Convolutions, ordinary and depthwise, and their gradients.

mod batched;
mod bottleneck;
mod filter_gradient;
mod general;
mod prologue;
mod rules;
mod transposed;
mod volume;

use tenrill_dense::{self as dense, Filter, FilterShape, Geometry};
use tenrill_graph::prelude::*;

pub use self::bottleneck::{Bottleneck, Ending, Stage};
use self::filter_gradient::FilterGradient;
use self::general::Direction;
pub use self::prologue::{Pointwise, Prologue};
pub use self::transposed::TransposedConvolution;
use self::volume::{Role, Volumetric};
use crate::form::widened;
use crate::layer::{PackedProduct, Unshared, exhausted, run_as_product};
use crate::{Epilogue, Layout, Product, Window};

macro_rules! signature {
    ($inputs:literal, $types:literal, $cudnn:literal) => {
        concat!(
            $inputs,
            " -> (output: T) where T: ",
            $types,
            "; strides: list(int); ",
            $cudnn,
            "padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; \
             data_format: {'NHWC', 'NCHW'} = 'NHWC'; dilations: list(int) = [1, 1, 1, 1]"
        )
    };
}

macro_rules! volumetric {
    ($name:literal, $role:ident, $inputs:literal, $more:literal) => {
        op!(
            $name,
            concat!(
                $inputs,
                " -> (output: T) where T: {floats}; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; \
                 data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'; dilations: list(int) = [1, 1, 1, 1, 1]",
                $more
            ),
            |node| Volumetric::of(node, Role::$role)?
        )
    };
}

pub const OPS: &[OpType] = &[
    op!("Conv2D", signature!("(input: T, filter: T)", "{floats, int32}", "use_cudnn_on_gpu: bool = true; "), |node| {
        Convolution { window: Window::of(node)?, depthwise: false }
    })
    .gradient(|b| rules::PLANAR.of_forward(b)),
    op!("DepthwiseConv2dNative", signature!("(input: T, filter: T)", "{floats}", ""), |node| {
        Convolution { window: Window::of(node)?, depthwise: true }
    })
    .gradient(|b| rules::DEPTHWISE.of_forward(b)),
    op!(
        "Conv2DBackpropInput",
        signature!(
            "(input_sizes: int32, filter: T, out_backprop: T)",
            "{floats, int32}",
            "use_cudnn_on_gpu: bool = true; "
        ),
        |node| TransposedConvolution(Convolution { window: Window::of(node)?, depthwise: false })
    )
    .gradient(|b| rules::PLANAR.of_input_gradient(b)),
    op!(
        "DepthwiseConv2dNativeBackpropInput",
        signature!("(input_sizes: int32, filter: T, out_backprop: T)", "{floats}", ""),
        |node| TransposedConvolution(Convolution { window: Window::of(node)?, depthwise: true })
    )
    .gradient(|b| rules::DEPTHWISE.of_input_gradient(b)),
    op!(
        "Conv2DBackpropFilter",
        signature!("(input: T, filter_sizes: int32, out_backprop: T)", "{floats}", "use_cudnn_on_gpu: bool = true; "),
        |node| FilterGradient(Convolution { window: Window::of(node)?, depthwise: false })
    )
    .gradient(|b| rules::PLANAR.of_filter_gradient(b)),
    op!(
        "DepthwiseConv2dNativeBackpropFilter",
        signature!("(input: T, filter_sizes: int32, out_backprop: T)", "{floats}", ""),
        |node| FilterGradient(Convolution { window: Window::of(node)?, depthwise: true })
    )
    .gradient(|b| rules::DEPTHWISE.of_filter_gradient(b)),
    volumetric!("Conv3D", Forward, "(input: T, filter: T)", "").gradient(|b| rules::VOLUMETRIC.of_forward(b)),
    volumetric!("Conv3DBackpropFilterV2", FilterGradient, "(input: T, filter_sizes: int32, out_backprop: T)", "")
        .gradient(|b| rules::VOLUMETRIC.of_filter_gradient(b)),
    volumetric!(
        "Conv3DBackpropInputV2",
        InputGradient,
        "(input_sizes: Tshape, filter: T, out_backprop: T)",
        "; Tshape: {indices} = int32"
    )
    .gradient(|b| rules::VOLUMETRIC.of_input_gradient(b)),
    OpType::new(
        "Conv",
        "(input: T, filter: T) -> (output: T) where T: {floats, int32}; strides: list(int); \
                    padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; \
                    data_format: {'CHANNELS_FIRST', 'CHANNELS_LAST'} = 'CHANNELS_LAST'; dilations: list(int) = []; \
                    batch_dims: int = 1; groups: int = 1",
        batched::build,
    ),
];

/// Takes images and a filter.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    pub window: Window,
    /// Whether the filter's last axes are channels and a multiplier, not the inputs of a group and all outputs.
    pub depthwise: bool,
}

impl Convolution {
    fn shape(&self, input: [Dim; 4], filter: [Dim; 4]) -> Result<[Dim; 4]> {
        let ([.., channels], [height, width, inputs, outputs]) = (self.window.layout.to_nhwc(input), filter);
        let wrong = |rule| error!("cannot convolve {input:?} with a filter of shape {filter:?}: {rule}");
        if self.depthwise {
            let channels = channels.merge(inputs).ok_or_else(|| wrong("their channels differ"))?;
            return self.window.output(input, [height, width], channels * outputs);
        }
        if filter.contains(&Dim::ZERO) {
            return Err(wrong("the filter is empty"));
        }
        if let Some((channels, inputs)) = channels.size().zip(inputs.size()) {
            if channels == 0 || channels % inputs != 0 {
                return Err(wrong("the channels must be a positive multiple of the filter's inputs"));
            }
            if outputs.size().is_some_and(|outputs| outputs % (channels / inputs) != 0) {
                return Err(wrong("the filter's outputs must divide evenly among the groups"));
            }
        }
        self.window.output(input, [height, width], outputs)
    }

    fn concrete_shape(&self, input: [usize; 4], filter: [usize; 4]) -> Result<[usize; 4]> {
        let shape = Dim::concrete(&self.shape(input.map(Dim::from), filter.map(Dim::from))?)?;
        Ok(std::array::from_fn(|axis| shape[axis]))
    }

    /// The filter as groups, for shapes that agree.
    fn filter_shape(&self, channels: usize, [height, width, inputs, outputs]: [usize; 4]) -> FilterShape {
        let (inputs, outputs) = if self.depthwise { (1, inputs * outputs) } else { (inputs, outputs) };
        FilterShape { height, width, inputs, outputs, groups: channels / inputs, dilations: self.window.dilations }
    }

    /// The filter as groups, if it is a float32 constant that is not empty and suits the input.
    pub fn constant_filter<'a>(&self, input: &Fact, filter: &'a Fact) -> Option<(&'a Tensor, FilterShape)> {
        let weights = filter.constant().filter(|weights| weights.dtype() == DType::F32 && !weights.is_empty())?;
        self.infer(&[input, filter]).ok()?;
        let [.., channels] = self.window.layout.to_nhwc(input.ranked().ok()?);
        Some((weights, self.filter_shape(channels.size()?, weights.dims().ok()?)))
    }

    fn packed(&self, weights: &Tensor, shape: FilterShape, packer: &mut dyn Packer) -> Result<PackedConvolution> {
        // A single strided channel fills vectors as a dot product.
        let is_single = (shape.inputs, shape.groups, shape.outputs, self.window.strides[1]) == (1, 1, 1, 1);
        let by_channel = shape.is_depthwise() || is_single;
        let weights_shape = weights.dims()?;
        let weights = match by_channel {
            true => Weights::Depthwise(weights.clone()),
            false => Weights::Packed(PackedFilter::new(weights, shape, packer)?),
        };
        Ok(PackedConvolution { convolution: *self, weights_shape, shape, weights })
    }
}

fn multiply_adds(shape: &FilterShape, geometry: Result<Geometry>) -> usize {
    let per_pixel = shape.height * shape.width * shape.inputs * shape.outputs;
    geometry.map_or(0, |geometry| geometry.output_pixels().saturating_mul(per_pixel))
}

impl Op for Convolution {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(self.shape(inputs[0].ranked()?, inputs[1].ranked()?)?)])
    }

    run_as_product!();

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        let (Ok(input), Ok([height, width, ..])) = (inputs[0].dims(), inputs[1].dims::<4>()) else { return 0 };
        let geometry = self.window.geometry(input, [height, width]);
        geometry.map_or(0, |geometry| geometry.output_pixels().saturating_mul(inputs[1].len()))
    }
}

impl Product for Convolution {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs> {
        let (input, filter, layout) = (inputs[0].dims()?, inputs[1].dims()?, self.window.layout);
        let out_shape = self.concrete_shape(input, filter)?;
        if inputs[1].is_empty() || element_count(&out_shape)? == 0 {
            return Ok(outputs![Tensor::zeros(inputs[0].dtype(), &out_shape)?]);
        }
        let shape = self.filter_shape(layout.to_nhwc(input)[3], filter);
        if inputs[0].dtype() == DType::F32 {
            return self.packed(&inputs[1], shape, &mut Unshared(pool))?.run_with(inputs, pool, epilogue);
        }
        let geometry = self.window.geometry(input, [shape.height, shape.width])?;
        let out = layout.in_kernel_form(pool, &inputs[0], &out_shape, |images, out| {
            let weights = widened(&inputs[1], pool)?;
            if weights.dtype() != DType::F32 {
                return general::convolve(pool, Direction::Forward, &geometry, &shape, images, &weights, out);
            }
            let packed = self.packed(&weights, shape, &mut Unshared(pool))?;
            packed.convolve(pool, &geometry, images.values()?, out.values_mut()?, &dense::Epilogue::default())
        })?;
        Ok(outputs![out])
    }

    fn pack(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<PackedProduct>> {
        let Some((weights, shape)) = self.constant_filter(inputs[0], inputs[1]) else { return Ok(None) };
        Ok(Some((Arc::new(self.packed(weights, shape, packer)?), vec![0])))
    }
}

struct PackedFilter(Filter);

impl PackedFilter {
    fn new(weights: &Tensor, shape: FilterShape, packer: &mut dyn Packer) -> Result<Arc<Self>> {
        let pool = packer.pool();
        packer.pack(weights, &format!("convolution {shape:?}"), || {
            Filter::new(pool, weights.values()?, shape).map(Self).map_err(exhausted)
        })
    }
}

impl Packed for PackedFilter {
    fn unpack(&self, original: &mut Tensor) -> Result<()> {
        self.0.unpack(original.values_mut()?);
        Ok(())
    }
}

enum Weights {
    Packed(Arc<PackedFilter>),
    Depthwise(Tensor),
}

/// Takes float32 images with the channels that it was packed for.
struct PackedConvolution {
    convolution: Convolution,
    weights_shape: [usize; 4],
    shape: FilterShape,
    weights: Weights,
}

impl PackedConvolution {
    fn geometry(&self, input: [usize; 4]) -> Result<Geometry> {
        let (window, shape) = (&self.convolution.window, &self.shape);
        let channels = shape.inputs * shape.groups;
        ensure!(window.layout.to_nhwc(input)[3] == channels, "expected {channels} channels, got shape {input:?}");
        window.geometry(input, [shape.height, shape.width])
    }

    fn convolve(
        &self,
        pool: Pool,
        geometry: &Geometry,
        input: &[f32],
        out: &mut [f32],
        epilogue: &dense::Epilogue,
    ) -> Result<()> {
        match &self.weights {
            Weights::Packed(filter) => filter.0.convolve(pool, geometry, input, out, epilogue),
            Weights::Depthwise(weights) => {
                self.shape.depthwise(weights.values()?).convolve(pool, geometry, input, out, epilogue)
            }
        }
        Ok(())
    }
}

impl Op for PackedConvolution {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.convolution.infer(&[inputs[0], &Fact::new(&self.weights_shape[..])])
    }

    run_as_product!();

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        multiply_adds(&self.shape, inputs[0].dims().and_then(|input| self.geometry(input)))
    }
}

impl Product for PackedConvolution {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs> {
        let (geometry, layout) = (self.geometry(inputs[0].dims()?)?, self.convolution.window.layout);
        let shape = layout.arrange([geometry.batch, geometry.rows.output, geometry.cols.output, self.shape.outputs]);
        let out = match layout {
            Layout::ChannelsLast => epilogue.fill(inputs, &shape, self.shape.outputs, |inputs, out, epilogue| {
                self.convolve(pool, &geometry, inputs[0].values()?, out, epilogue)
            }),
            Layout::ChannelsFirst => layout.in_kernel_form(pool, &inputs[0], &shape, |images, out| {
                self.convolve(pool, &geometry, images.values()?, out.values_mut()?, &epilogue.terms()?)
            }),
        };
        Ok(outputs![out?])
    }
}
