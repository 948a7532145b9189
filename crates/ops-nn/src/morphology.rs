//! Grayscale dilation: the largest sum of a pixel and a filter's tap.

use tenrill_dense::Axis;
use tenrill_graph::prelude::*;
use tenrill_ops_math::cast;

use crate::form::{ensure_shape, widened};
use crate::places::{Places, collect, scatter};
use crate::{Layout, Padding, Window};

macro_rules! dilation {
    ($name:literal, $more:literal, $gradient_of:expr) => {
        op!(
            $name,
            concat!(
                "(input: T, filter: T",
                $more,
                ": T) where T: {floats, integers}; strides: list(int) >= 4; rates: list(int) >= 4; \
                 padding: {'SAME', 'VALID'}"
            ),
            |node| Dilation::of(node, $gradient_of)?
        )
    };
}

pub const OPS: &[OpType] = &[
    dilation!("Dilation2D", ") -> (output", None).gradient(|b| {
        b.each(|index| {
            let op = ["Dilation2DBackpropInput", "Dilation2DBackpropFilter"][index];
            b.call(op).input(b.input(0)).input(b.input(1)).input(b.grad())
        })
    }),
    dilation!("Dilation2DBackpropInput", ", out_backprop: T) -> (in_backprop", Some(0))
        .gradient(|b| second_order(b, 0)),
    dilation!("Dilation2DBackpropFilter", ", out_backprop: T) -> (filter_backprop", Some(1))
        .gradient(|b| second_order(b, 1)),
];

/// The rule of the op that gives the gradient of this operand: each window reads the tap that won it.
fn second_order(b: &Backward, operand: usize) -> Result<Gradients> {
    let (images, filter) = (b.input(0), b.input(1));
    let size = filter.dims()?;
    let &[rows, columns, channels] = &size[..] else { bail!("a filter has three axes, not shape {size:?}") };
    let tap_shape = constant([rows * columns, channels])?;
    let taps = |images: Result<Array>| {
        let patches = b.call("ExtractImagePatches").input(images).attr("ksizes", [1, rows, columns, 1]).output()?;
        patches.reshape(Array::concat([&patches.dynamic_shape()?.slice([0], [3])?, &tap_shape], 0))
    };
    let sums = taps(Ok(images.clone()))? + filter.reshape(&tap_shape);
    let winners = taps(images.ones_like())?.ne(0)?.select(sums, f64::NEG_INFINITY)?.argmax(3);
    let wins = call!("OneHot", winners, rows * columns, true, false).attr("axis", 3).output()?;
    let values = if operand == 0 { taps(b.grad()) } else { b.grad()?.reshape(&tap_shape) };
    gradients![b => images.zeros_like(), filter.zeros_like(), wins.select(values, 0)?.sum(3)]
}

/// Takes images and a filter.
struct Dilation {
    window: Window,
    /// With this, it also takes the output's gradient, and gives that of this input.
    gradient_of: Option<usize>,
}

impl Dilation {
    fn of(node: &Setup, gradient_of: Option<usize>) -> Result<Self> {
        let layout = Layout::ChannelsLast;
        let spatial = |name| layout.spatial_steps(node, name).map(|[_, rows, cols, _]| [rows, cols]);
        let (strides, dilations, padding) = (spatial("strides")?, spatial("rates")?, Padding::of(node, layout)?);
        Ok(Self { window: Window { layout, strides, dilations, padding }, gradient_of })
    }

    fn output(&self, input: [Dim; 4], filter @ [height, width, channels]: [Dim; 3]) -> Result<[Dim; 4]> {
        let differ = || error!("images {input:?} and filter {filter:?} must have the same channels");
        self.window.output(input, [height, width], channels.merge(input[3]).ok_or_else(differ)?)
    }
}

impl Op for Dilation {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let output = self.output(inputs[0].ranked()?, inputs[1].ranked()?)?;
        Ok(facts![self.gradient_of.map_or(Fact::new(output), |index| inputs[index].like())])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (dims, taps @ [height, width, channels], pool) = (inputs[0].dims()?, inputs[1].dims()?, host.pool());
        let shape = Dim::concrete(&self.output(dims.map(Dim::from), taps.map(Dim::from))?)?;
        if self.gradient_of.is_some() {
            ensure_shape("out_backprop", Dim::slice(inputs[2].shape()), Dim::slice(&shape))?;
        }
        let (geometry, [down, across]) = (self.window.geometry(dims, [height, width])?, self.window.dilations);
        let axes = [Axis { input: 1, output: 1, stride: 1, padding: 0 }, geometry.rows, geometry.cols];
        let places = Places { axes, taps: [1, height, width], dilations: [1, down, across], channels };
        let wide = inputs.iter().map(|input| widened(input, pool)).collect::<Result<Vec<_>>>()?;
        let result = for_dtype!(wide[0].dtype(), T in [f32, f64, i32, i64] => {
            let winners = places.winners::<T>(pool, wide[0].values()?, Some(wide[1].values()?), element_count(&shape)?)?;
            match self.gradient_of {
                None => collect(&shape, winners.iter().map(|winner| winner.map_or(T::MIN, |winner| winner.value))),
                Some(index) => {
                    let positions = winners.iter().map(|winner| winner.map(|winner| [winner.input, winner.tap][index]));
                    scatter::<T>(inputs[index].shape(), positions, wide[2].values()?)
                }
            }
        })?;
        Ok(outputs![cast(result, inputs[0].dtype(), pool)?])
    }
}
