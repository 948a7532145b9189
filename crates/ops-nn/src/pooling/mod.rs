//! Max and average pooling.

macro_rules! volume_attrs {
    () => {
        "ksize: list(int) >= 5; strides: list(int) >= 5; padding: {'SAME', 'VALID'}; \
         data_format: {'NDHWC', 'NCDHW'} = 'NDHWC'"
    };
}

mod gradients;
mod region;

use tenrill_dense::Axis;
use tenrill_graph::prelude::*;
use tenrill_kernels::pooling::{self, Slide};
use tenrill_ops_math::cast;

pub use self::gradients::OPS as GRADIENT_OPS;
use self::region::Region;
use crate::{Layout, Padding, Window};

pub const OPS: &[OpType] = &[
    op!(
        "MaxPool",
        "(input: T) -> (output: T) where T: {floats, signed, uint8, uint16, qint8} = float32; ksize: list(int) >= 4; \
         strides: list(int) >= 4; padding: {'SAME', 'VALID', 'EXPLICIT'}; explicit_paddings: list(int) = []; \
         data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'",
        |node| Pooling::of(node, Statistic::Max)?
    )
    .gradient(|b| max_gradient(b, "MaxPoolGrad")),
    op!(
        "MaxPoolV2",
        "(input: T, ksize: int32, strides: int32) -> (output: T) where \
         T: {floats, signed, uint8, uint16, qint8} = float32; padding: {'SAME', 'VALID'}; \
         data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'",
        |node| MaxPoolOfInputs::of(node)?
    )
    .gradient(|b| max_gradient(b, "MaxPoolGradV2")),
    op!(
        "AvgPool",
        "(value: T) -> (output: T) where ksize: list(int) >= 4; strides: list(int) >= 4; padding: {'SAME', 'VALID'}; \
         data_format: {'NHWC', 'NCHW'} = 'NHWC'; T: {floats}",
        |node| Pooling::of(node, Statistic::Average)?
    )
    .gradient(|b| gradients![b => b.call("AvgPoolGrad").input(b.input(0).dynamic_shape()).input(b.grad())]),
    op!(
        "MaxPool3D",
        concat!("(input: T) -> (output: T) where ", volume_attrs!(), "; T: {float16, bfloat16, float32}"),
        |node| Region::of_volumes(node, Statistic::Max)?
    )
    .gradient(|b| max_gradient(b, "MaxPool3DGrad")),
    op!("AvgPool3D", concat!("(input: T) -> (output: T) where ", volume_attrs!(), "; T: {floats}"), |node| {
        Region::of_volumes(node, Statistic::Average)?
    })
    .gradient(|b| gradients![b => b.call("AvgPool3DGrad").input(b.input(0).dynamic_shape()).input(b.grad())]),
];

fn max_gradient(b: &Backward, op: &'static str) -> Result<Gradients> {
    let routed = b.call(op).input(b.input(0)).input(b.output(0)).input(b.grad());
    gradients![b => b.inputs[1..].iter().fold(routed, |call, window| call.input(window))]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Max,
    Average,
}

#[derive(Clone, Copy, Debug)]
pub struct Pooling {
    pub statistic: Statistic,
    pub window: Window,
    pub taps: [usize; 2],
    /// How many neighbouring channels become one. Above 1, the window is a single pixel.
    pub channel_group: usize,
}

impl Pooling {
    fn of(node: &Setup, statistic: Statistic) -> Result<Self> {
        let layout = Layout::of(node)?;
        let (sizes, strides): (Vec<i64>, Vec<i64>) = (node.get("ksize")?, node.get("strides")?);
        Self::new(statistic, layout, Padding::of(node, layout)?, &sizes, &strides)
    }

    fn new(statistic: Statistic, layout: Layout, padding: Padding, sizes: &[i64], strides: &[i64]) -> Result<Self> {
        let [batch, rows, cols, channel_group] = layout.steps("ksize", sizes)?;
        let steps: [usize; 4] = layout.steps("strides", strides)?;
        let unsupported = |what| error!(Unimplemented, "{what}, got ksize {sizes:?} and strides {strides:?}");
        if batch != 1 || steps[0] != 1 {
            return Err(unsupported("pooling cannot cross the batch"));
        }
        if channel_group > 1 && (statistic != Statistic::Max || [rows, cols] != [1, 1] || steps[3] != channel_group) {
            return Err(unsupported("pooling across channels takes the maximum, in one pixel and without overlap"));
        }
        if let Padding::Explicit(amounts) = padding {
            ensure!(
                amounts.iter().zip([rows, cols]).all(|(pair, taps)| pair.iter().all(|&amount| amount < taps)),
                "padding {amounts:?} must be smaller than the window of {rows} by {cols}"
            );
        }
        // As in TensorFlow, pooling across channels keeps every pixel, whatever the strides.
        let strides = if channel_group > 1 { [1, 1] } else { [steps[1], steps[2]] };
        let window = Window { layout, strides, dilations: [1, 1], padding };
        Ok(Self { statistic, window, taps: [rows, cols], channel_group })
    }

    fn shape(&self, input: [Dim; 4]) -> Result<[Dim; 4]> {
        let ([.., mut channels], group) = (self.window.layout.to_nhwc(input), self.channel_group);
        if group > 1 {
            let whole = channels.size().is_none_or(|channels| channels % group == 0);
            ensure!(whole, Unimplemented, "{channels:?} channels cannot be pooled in groups of {group}");
            channels = channels.combine(group.into(), i64::checked_div);
        }
        self.window.output(input, self.taps.map(Dim::from), channels)
    }

    /// With channels first, each plane is an image of one channel.
    fn kernel(&self, input: [usize; 4]) -> Result<pooling::Pooling> {
        let [_, rows, cols, channels] = self.window.layout.to_nhwc(input);
        let channels_last = self.window.layout == Layout::ChannelsLast;
        if self.channel_group > 1 {
            let groups = |input, taps| Slide { input, output: input / taps, taps, stride: taps, padding: 0 };
            let (line, inner) = if channels_last { (cols * channels, 1) } else { (channels, rows * cols) };
            return Ok(pooling::Pooling {
                rows: groups(1, 1),
                cols: groups(line, self.channel_group),
                channels: inner,
            });
        }
        let slide = |Axis { input, output, stride, padding }, taps| Slide {
            input,
            output,
            taps,
            stride,
            padding: padding as usize,
        };
        let geometry = self.window.geometry(input, self.taps)?;
        let (rows, cols) = (slide(geometry.rows, self.taps[0]), slide(geometry.cols, self.taps[1]));
        Ok(pooling::Pooling { rows, cols, channels: if channels_last { channels } else { 1 } })
    }

    fn apply(&self, pool: Pool, input: &Tensor) -> Result<Tensor> {
        let dims = input.dims::<4>()?;
        let shape = Dim::concrete(&self.shape(dims.map(Dim::from))?)?;
        if element_count(&shape)? == 0 {
            return Tensor::allocate(input.dtype(), &shape);
        }
        // float32 holds every value of the narrower types.
        let wide = match input.dtype() {
            DType::F64 => DType::F64,
            DType::I32 | DType::I64 => DType::I64,
            _ => DType::F32,
        };
        let (kernel, values) = (self.kernel(dims)?, cast(input.clone(), wide, pool)?);
        let mut out = Tensor::allocate(wide, &shape)?;
        match (wide, self.statistic) {
            (DType::F32, Statistic::Max) => kernel.max(pool, values.values()?, out.values_mut()?),
            (DType::F32, Statistic::Average) => kernel.average(pool, values.values()?, out.values_mut()?),
            (DType::F64, Statistic::Max) => {
                kernel.fold(pool, values.values()?, out.values_mut()?, f64::MIN, f64::max, |max, _| max);
            }
            (DType::F64, Statistic::Average) => {
                kernel.fold(pool, values.values()?, out.values_mut()?, 0.0, |a, b| a + b, |sum, len| sum / len as f64);
            }
            _ => kernel.fold(pool, values.values()?, out.values_mut()?, i64::MIN, i64::max, |max, _| max),
        }
        cast(out, input.dtype(), pool)
    }
}

impl Op for Pooling {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(self.shape(inputs[0].ranked()?)?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        Ok(outputs![self.apply(host.pool(), &inputs[0])?])
    }
}

/// Max pooling whose window and strides are inputs.
struct MaxPoolOfInputs {
    layout: Layout,
    padding: Padding,
}

impl MaxPoolOfInputs {
    fn of(node: &Setup) -> Result<Self> {
        let layout = Layout::of(node)?;
        Ok(Self { layout, padding: Padding::of(node, layout)? })
    }

    fn with(&self, sizes: &[i64], strides: &[i64]) -> Result<Pooling> {
        Pooling::new(Statistic::Max, self.layout, self.padding, sizes, strides)
    }

    fn known(&self, inputs: &[&Fact]) -> Result<Option<Pooling>> {
        inputs[1].integers().zip(inputs[2].integers()).map(|(sizes, strides)| self.with(&sizes, &strides)).transpose()
    }
}

impl Op for MaxPoolOfInputs {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.known(inputs)?.map_or(Ok(facts![Fact::of_rank(4)]), |pooling| pooling.infer(inputs))
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        self.with(&inputs[1].integers()?, &inputs[2].integers()?)?.run(inputs, host)
    }

    fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
        Ok(self.known(inputs)?.map(|pooling| Prepared::new(pooling, [0])))
    }
}
