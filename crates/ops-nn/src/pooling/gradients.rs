//! The gradients of pooling, and max pooling that tells where each maximum was.

use tenrill_graph::prelude::*;
use tenrill_ops_math::cast;

use super::{MaxPoolOfInputs, Pooling, Region, Statistic};
use crate::form::{ensure_shape, sizes, widened};
use crate::places::{collect, scatter};

macro_rules! image_attrs {
    ($paddings:literal) => {
        concat!(
            "ksize: list(int) >= 4; strides: list(int) >= 4; padding: {'SAME', 'VALID'",
            $paddings,
            "; data_format: {'NHWC', 'NCHW'} = 'NHWC'"
        )
    };
}

macro_rules! of_max {
    ($more_inputs:literal, $($attrs:expr),*) => {
        concat!("(orig_input: T, orig_output: T, grad: T", $more_inputs, ") -> (output: T) where ", $($attrs),*)
    };
}

macro_rules! of_max_v2 {
    ($default:literal) => {
        of_max!(
            ", ksize: int32, strides: int32",
            "padding: {'SAME', 'VALID'}; data_format: {'NHWC', 'NCHW'} = 'NHWC'; T: {floats, integers}",
            $default
        )
    };
}

pub const OPS: &[OpType] = &[
    op!(
        "AvgPoolGrad",
        concat!("(orig_input_shape: int32, grad: T) -> (output: T) where ", image_attrs!("}"), "; T: {floats}"),
        |node| AverageGradient(Region::of_images(Pooling::of(node, Statistic::Average)?)?)
    )
    .gradient(|b| gradients![b => (), b.call("AvgPool").input(b.grad())]),
    op!(
        "AvgPool3DGrad",
        concat!("(orig_input_shape: int32, grad: T) -> (output: T) where ", volume_attrs!(), "; T: {floats}"),
        |node| AverageGradient(Region::of_volumes(node, Statistic::Average)?)
    )
    .gradient(|b| gradients![b => (), b.call("AvgPool3D").input(b.grad())]),
    op!(
        "MaxPoolGrad",
        of_max!(
            "",
            image_attrs!(", 'EXPLICIT'}; explicit_paddings: list(int) = []"),
            "; T: {floats, integers} = float32"
        ),
        |node| MaxGradient { region: of_images(node)?, route: Route::ToFirst }
    )
    .gradient(|b| routed_back(b, "MaxPoolGradGrad")),
    op!("MaxPoolGradV2", of_max_v2!(" = float32"), |node| MaxGradientOfInputs(
        MaxPoolOfInputs::of(node)?,
        Route::ToFirst
    ))
    .gradient(|b| routed_back(b, "MaxPoolGradGradV2")),
    op!(
        "MaxPool3DGrad",
        concat!(
            "(orig_input: TInput, orig_output: TInput, grad: T) -> (output: T) where ",
            volume_attrs!(),
            "; T: {float16, bfloat16, float32} = float32; TInput: {float16, bfloat16, float32} = float32"
        ),
        |node| MaxGradient { region: Region::of_volumes(node, Statistic::Max)?, route: Route::ToAll }
    )
    .gradient(|b| routed_back(b, "MaxPool3DGradGrad")),
    op!("MaxPoolGradGrad", of_max!("", image_attrs!("}"), "; T: {floats, integers}"), |node| MaxGradient {
        region: of_images(node)?,
        route: Route::FromFirst
    })
    .gradient(|b| routed_back(b, "MaxPoolGrad")),
    op!("MaxPoolGradGradV2", of_max_v2!(""), |node| MaxGradientOfInputs(MaxPoolOfInputs::of(node)?, Route::FromFirst))
        .gradient(|b| routed_back(b, "MaxPoolGradV2")),
    op!("MaxPool3DGradGrad", of_max!("", volume_attrs!(), "; T: {floats, integers}"), |node| MaxGradient {
        region: Region::of_volumes(node, Statistic::Max)?,
        route: Route::FromFirst
    })
    .gradient(|b| routed_back(b, "MaxPool3DGrad")),
    op!(
        "MaxPoolWithArgmax",
        "(input: T) -> (output: T, argmax: Targmax) where ksize: list(int) >= 4; strides: list(int) >= 4; \
         Targmax: {indices} = int64; padding: {'SAME', 'VALID'}; include_batch_in_index: bool = false; \
         T: {floats, integers}",
        |node| WithArgmax::of(node)?
    )
    .gradient(
        |b| gradients![b => b.call("MaxPoolGradWithArgmax").input(b.input(0)).input(b.grad()).input(b.output(1))],
    ),
    op!(
        "MaxPoolGradWithArgmax",
        "(input: T, grad: T, argmax: Targmax) -> (output: T) where ksize: list(int) >= 4; strides: list(int) >= 4; \
         padding: {'SAME', 'VALID'}; include_batch_in_index: bool = false; Targmax: {indices}; T: {floats, integers}",
        |node| ArgmaxGradient(WithArgmax::of(node)?)
    )
    .gradient(|b| {
        let (gradient, batch_dims) = (b.grad()?, usize::from(!b.get::<bool>("include_batch_in_index")?));
        let shape = gradient.dynamic_shape()?;
        let merged = [shape.slice([0], [batch_dims]), shape.slice([batch_dims], [-1])?.prod(0)?.expand_dims(0)];
        let maxima = call!("GatherV2", gradient.reshape(Array::concat(merged, 0)), b.input(2), batch_dims);
        gradients![b => b.input(0).zeros_like(), maxima.attr("batch_dims", batch_dims)]
    }),
];

/// The gradients of an op that moves values to or from the maxima. `opposite` moves them the other way.
fn routed_back(b: &Backward, opposite: &'static str) -> Result<Gradients> {
    let (mut routed, mut images, mut gradient) = (b.call(opposite), b.input(0).clone(), b.grad()?);
    if b.get::<&str>("padding")? == "EXPLICIT" {
        // `MaxPoolGradGrad` has no such mode.
        let border = constant(b.get::<Vec<i64>>("explicit_paddings")?)?.reshape([4, 2])?;
        images = call!("PadV2", images, &border, f64::NEG_INFINITY).output()?;
        (routed, gradient) = (routed.attr("padding", "VALID"), gradient.pad(border)?);
    }
    let routed = routed.input(images).input(b.input(1)).input(gradient);
    let routed = b.inputs[3..].iter().fold(routed, |call, window| call.input(window));
    gradients![b => b.input(0).zeros_like(), b.input(1).zeros_like(), routed]
}

fn of_images(node: &Setup) -> Result<Region> {
    Region::of_images(Pooling::of(node, Statistic::Max)?)
}

/// Takes the shape of the input, and the gradient of the output.
struct AverageGradient(Region);

impl Op for AverageGradient {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].as_shape()?.merge(&PartialShape::of_rank(self.0.rank))?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (region, pool, name) = (self.0, host.pool(), "orig_input_shape");
        let shape = match region.rank {
            4 => Shape::from_slice(&sizes::<4>(name, &inputs[0])?),
            _ => Shape::from(sizes::<5>(name, &inputs[0])?),
        };
        ensure_shape("grad", Dim::slice(inputs[1].shape()), &region.output(Dim::slice(&shape))?)?;
        let places = region.places(&shape)?;
        Ok(outputs![region.layout.in_kernel_form(pool, &inputs[1], &shape, |gradient, out| {
            for_dtype!(out.dtype(), T in [f32, f64] => {
                let gradient = gradient.values::<T>()?;
                places.spread(pool, out.values_mut::<T>()?, |pixel, output, _, sums| {
                    let share = (places.under(pixel).count() as T).recip();
                    places.under(pixel).for_each(|(_, start)| {
                        sums[start..].iter_mut().zip(&gradient[output.clone()]).for_each(|(sum, term)| *sum += term * share);
                    });
                });
                Ok(())
            })
        })?])
    }
}

/// Where a gradient goes, between a window's output and its largest inputs.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    ToFirst,
    /// To each input that is within `TIE` of the output, as TensorFlow has it for volumes.
    ToAll,
    /// The other way, for the second order.
    FromFirst,
}

const TIE: f32 = 1e-5;

/// Takes the input, the output, and a gradient.
struct MaxGradient {
    region: Region,
    route: Route,
}

impl Op for MaxGradient {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let pooled = self.region.infer(inputs)?;
        let input = || inputs[0].shape.merge(&PartialShape::of_rank(self.region.rank));
        Ok(if self.route == Route::FromFirst { pooled } else { facts![Fact::new(input()?)] })
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (region, pool, input_shape) = (self.region, host.pool(), inputs[0].shape());
        let pooled_shape = Dim::concrete(&region.output(Dim::slice(input_shape))?)?;
        let (from, to) =
            if self.route == Route::FromFirst { (input_shape, &*pooled_shape) } else { (&*pooled_shape, input_shape) };
        ensure_shape("orig_output", Dim::slice(inputs[1].shape()), Dim::slice(&pooled_shape))?;
        ensure_shape("grad", Dim::slice(inputs[2].shape()), Dim::slice(from))?;
        let (places, input) = (region.places(input_shape)?, region.layout.enter(&inputs[0], pool)?);
        Ok(outputs![region.layout.in_kernel_form(pool, &inputs[2], to, |gradient, out| {
            match (self.route, out.dtype()) {
                (Route::ToAll, _) => {
                    let pooled = region.layout.enter(&inputs[1], pool)?;
                    let (input, pooled, gradient) = (input.values::<f32>()?, pooled.values::<f32>()?, gradient.values()?);
                    places.spread(pool, out.values_mut::<f32>()?, |pixel, output, volume, sums| {
                        places.under(pixel).for_each(|(_, start)| {
                            let terms = pooled[output.clone()].iter().zip(&gradient[output.clone()]);
                            for ((sum, x), (largest, &term)) in sums[start..].iter_mut().zip(&input[volume + start..]).zip(terms) {
                                *sum += if (x - largest).abs() < TIE { term } else { 0.0 };
                            }
                        });
                    });
                }
                (Route::ToFirst, DType::F32) => {
                    let kernel = region.plane.kernel(input.dims()?)?;
                    kernel.max_gradient(pool, input.values()?, gradient.values()?, out.values_mut()?);
                }
                (route, dtype) => {
                    *out = for_dtype!(dtype, T in [f32, f64, i32, i64] => {
                        let winners = places.winners::<T>(pool, input.values()?, None, inputs[1].len())?;
                        let (positions, terms) = (winners.iter().map(|winner| winner.map(|winner| winner.input)), gradient.values::<T>()?);
                        match route {
                            Route::ToFirst => scatter(out.shape(), positions, terms),
                            _ => collect(out.shape(), positions.map(|at| at.map_or(T::default(), |at| terms[at]))),
                        }
                    })?;
                }
            }
            Ok(())
        })?])
    }
}

/// A [`MaxGradient`] whose window and strides are its last two inputs.
struct MaxGradientOfInputs(MaxPoolOfInputs, Route);

impl Op for MaxGradientOfInputs {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[usize::from(self.1 == Route::FromFirst)].ranked::<4>()?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let region = Region::of_images(self.0.with(&inputs[3].integers()?, &inputs[4].integers()?)?)?;
        MaxGradient { region, route: self.1 }.run(inputs, host)
    }
}

/// Gives each maximum and its position.
struct WithArgmax {
    region: Region,
    index_dtype: DType,
    /// Whether positions count through the whole batch, and not through each image.
    counts_batch: bool,
}

impl WithArgmax {
    fn of(node: &Setup) -> Result<Self> {
        let (index_dtype, counts_batch) = (node.get("Targmax")?, node.get("include_batch_in_index")?);
        Ok(Self { region: of_images(node)?, index_dtype, counts_batch })
    }
}

impl Op for WithArgmax {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![self.region.infer(inputs)?.remove(0); 2])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, pool) = (widened(&inputs[0], host.pool())?, host.pool());
        let (shape, places) =
            (Dim::concrete(&self.region.output(Dim::slice(input.shape()))?)?, self.region.places(input.shape())?);
        let period = if self.counts_batch { input.len() } else { places.lengths()[0] };
        for_dtype!(input.dtype(), T in [f32, f64, i32, i64] => {
            let winners = places.winners::<T>(pool, input.values()?, None, element_count(&shape)?)?;
            let maxima = collect(&shape, winners.iter().map(|winner| winner.map_or(T::MIN, |winner| winner.value)))?;
            let positions = winners.iter().map(|winner| winner.map_or(-1, |winner| (winner.input % period) as i64));
            Ok(outputs![cast(maxima, inputs[0].dtype(), pool)?, cast(collect(&shape, positions)?, self.index_dtype, pool)?])
        })
    }
}

/// Takes the input, the gradient of the output, and the positions of the maxima.
struct ArgmaxGradient(WithArgmax);

impl Op for ArgmaxGradient {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[0].ranked::<4>()?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (WithArgmax { region, counts_batch, .. }, input, pool) = (&self.0, &inputs[0], host.pool());
        let pooled = region.output(Dim::slice(input.shape()))?;
        ensure_shape("grad", Dim::slice(inputs[1].shape()), &pooled)?;
        ensure_shape("argmax", Dim::slice(inputs[2].shape()), &pooled)?;
        let [period, outputs] =
            if *counts_batch { [input.len(), inputs[1].len()] } else { region.places(input.shape())?.lengths() };
        let (positions, gradient) = (inputs[2].integers()?, widened(&inputs[1], pool)?);
        if let Some(position) = positions.iter().find(|&&position| !(0..period as i64).contains(&position)) {
            bail!("argmax holds {position}, which is outside [0, {period})");
        }
        let positions = positions.iter().enumerate().map(|(index, &at)| Some(index / outputs * period + at as usize));
        let sums = for_dtype!(gradient.dtype(), T in [f32, f64, i32, i64] => {
            scatter::<T>(input.shape(), positions, gradient.values()?)
        })?;
        Ok(outputs![cast(sums, input.dtype(), pool)?])
    }
}
