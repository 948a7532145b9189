//! Recognizes layer norm and RMS norm in the primitives that Keras 2, Keras 3 and hand-written models spell them in.
//!
//! The bare normalization is found first. The scale and the offset after it, and a sum before it, are then folded in.

use std::sync::Arc;

use tenrill_graph::prelude::*;
use tenrill_kernels::normalize;
use tenrill_ops::array::fill::Fill;
use tenrill_ops::array::reshape::{Reshape, StaticReshape};
use tenrill_ops::math::BinaryFn::{Add, Div, Mul, SquaredDifference, Sub};
use tenrill_ops::math::UnaryFn::{Neg, Reciprocal, Rsqrt, Sqrt, Square};
use tenrill_ops::math::{Activation, Reduce, Reduction, UnaryFn};
use tenrill_ops::nn::{BatchNorm, Layout};

use crate::program::{NodeId, Program, Value, Values};

/// A model's claim of a longer row is not trusted with an allocation.
const MAX_WIDTH: usize = 1 << 20;

/// Takes the input, a scale and an offset as long as a row, and perhaps a residual of the input's shape.
#[derive(Clone, Copy)]
struct LayerNorm {
    center: bool,
    epsilon: f32,
}

impl Op for LayerNorm {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (Self { center, epsilon }, scale, offset) = (*self, inputs[1].values()?, inputs[2].values()?);
        let residual = inputs.iter().nth(3).map(Tensor::values).transpose()?;
        let mut output = Tensor::allocate(DType::F32, inputs[0].shape())?;
        let norm = normalize::LayerNorm { center, epsilon, scale, offset };
        norm.run(host.pool(), inputs[0].values()?, residual, output.values_mut()?);
        Ok(outputs![output])
    }
}

pub fn fuse_layer_norms(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        let Some(&value) = program.node(id).outputs.first().filter(|&&value| program.dtype(value) == DType::F32) else {
            return Ok(());
        };
        let found = normalization(program, value).or_else(|| as_batch_norm(program, value));
        if let Some(fused) = found.and_then(|found| found.add_to(program)).or_else(|| with_parameter(program, value)) {
            program.replace(value, fused);
        }
        Ok(())
    })?;
    program.rewrite(|program, id| {
        take_residual(program, id);
        Ok(())
    })
}

/// The last `axes` axes of `x`.
#[derive(Clone, Copy, PartialEq)]
struct Rows {
    x: Value,
    axes: usize,
}

#[derive(Clone, Copy)]
struct Found {
    rows: Rows,
    norm: LayerNorm,
    scale: Option<Value>,
    offset: Option<Value>,
}

impl Found {
    fn add_to(self, program: &mut Program) -> Option<Value> {
        let dims = program.float_dims(self.rows.x)?;
        let row = &dims[dims.len() - self.rows.axes..];
        let width = Dim::product(row).size().filter(|width| (1..=MAX_WIDTH).contains(width))?;
        self.scale
            .iter()
            .chain(&self.offset)
            .all(|&parameter| spans_row(program, parameter, dims, width))
            .then_some(())?;
        let mut or_filled = |parameter: Option<Value>, neutral: f32| {
            parameter.or_else(|| Some(program.add_constant(Tensor::vector(&vec![neutral; width]).ok()?)))
        };
        let inputs = [self.rows.x, or_filled(self.scale, 1.0)?, or_filled(self.offset, 0.0)?];
        Some(program.add(self.norm.name(), self.norm, &inputs, DType::F32))
    }
}

impl LayerNorm {
    fn name(self) -> &'static str {
        if self.center { "LayerNorm" } else { "RmsNorm" }
    }
}

/// Whether `parameter` has one element for each of the `width` in a row of a tensor of shape `dims`.
fn spans_row(program: &Program, parameter: Value, dims: &[Dim], width: usize) -> bool {
    program.fact(parameter).shape.concrete().is_some_and(|shape| {
        let own = &shape[shape.iter().take_while(|&&len| len == 1).count()..];
        shape.len() <= dims.len() && dims.ends_with(Dim::slice(own)) && own.iter().product::<usize>() == width
    })
}

/// The rows of which a value is the mean, with its axes kept.
fn mean_of(program: &Program, value: Value) -> Option<Rows> {
    let (&Reduce { reduction: Reduction::Mean, keep_dims: true }, &[x, axes]) = program.produced_by(value)? else {
        return None;
    };
    let marks = Reduce::marks(&program.fact(axes).integers()?, program.fact(x).rank()?).ok()?;
    marks.is_sorted().then(|| Rows { x, axes: marks.iter().filter(|&&marked| marked).count() })
}

/// The rows that a value is, less their mean.
fn centered(program: &Program, value: Value) -> Option<Rows> {
    let [x, mean] = program.arguments(value, Sub)?;
    mean_of(program, mean).filter(|rows| rows.x == x)
}

/// The rows of which a value is the mean square, and whether that is about their mean.
fn second_moment(program: &Program, value: Value) -> Option<(Rows, bool)> {
    let value = program.argument(value, UnaryFn::Activation(Activation::Relu)).unwrap_or(value);
    let squared = |value| {
        program.argument(value, Square).or_else(|| program.either_way(value, Mul, |x, y| (x == y).then_some(x)))
    };
    let mean_square = |value| mean_of(program, value).and_then(|rows| Some(Rows { x: squared(rows.x)?, ..rows }));
    // The variance of rows does not change when their mean is taken away first.
    let uncentered = |rows: Rows| centered(program, rows.x).filter(|inner| inner.axes == rows.axes);

    if let Some([squares, square]) = program.arguments(value, Sub) {
        let rows = mean_square(squares)
            .filter(|&rows| squared(square).and_then(|mean| mean_of(program, mean)) == Some(rows))?;
        return Some((uncentered(rows).unwrap_or(rows), true));
    }
    if let Some(rows) = mean_square(value) {
        return Some(uncentered(rows).map_or((rows, false), |rows| (rows, true)));
    }
    let Rows { x: squares, axes } = mean_of(program, value)?;
    let about_mean = |x, mean| mean_of(program, mean).filter(|&rows| rows == Rows { x, axes });
    Some((program.either_way(squares, SquaredDifference, about_mean)?, true))
}

/// For `second_moment + epsilon`.
fn smoothed(program: &Program, value: Value) -> Option<Found> {
    let (moment, epsilon) = program.with_scalar(value, Add)?;
    let (rows, center) = second_moment(program, moment)?;
    Some(Found { rows, norm: LayerNorm { center, epsilon }, scale: None, offset: None })
}

/// For `rsqrt(second_moment + epsilon)`, perhaps times a scale.
fn factor(program: &Program, value: Value) -> Option<Found> {
    let bare = |value| {
        let inverted = || program.argument(program.argument(value, Reciprocal)?, Sqrt);
        smoothed(program, program.argument(value, Rsqrt).or_else(inverted)?)
    };
    bare(value).or_else(|| {
        program.either_way(value, Mul, |inverse, scale| Some(Found { scale: Some(scale), ..bare(inverse)? }))
    })
}

fn normalization(program: &Program, value: Value) -> Option<Found> {
    let applied = |numerator: Value, found: Found| {
        let fits = if found.norm.center {
            centered(program, numerator) == Some(found.rows)
        } else {
            numerator == found.rows.x
        };
        fits.then_some(found)
    };
    let divided = || {
        let [numerator, root] = program.arguments(value, Div)?;
        applied(numerator, smoothed(program, program.argument(root, Sqrt)?)?)
    };
    // `x * factor + (offset - mean * factor)`, as `tf.nn.batch_normalization` has it.
    let distributed = |scaled: Value, shift: Value| {
        program.either_way(scaled, Mul, |x, multiplier| {
            let found = factor(program, multiplier).filter(|found| found.norm.center && found.rows.x == x)?;
            let other_factor =
                |value| program.either_way(value, Mul, |other, same| (same == multiplier).then_some(other));
            let (offset, mean) = match program.arguments(shift, Sub) {
                Some([offset, scaled_mean]) => (Some(offset), other_factor(scaled_mean)?),
                None => (None, program.argument(other_factor(shift)?, Neg)?),
            };
            (mean_of(program, mean)? == found.rows).then_some(Found { offset, ..found })
        })
    };
    (program.either_way(value, Mul, |numerator, multiplier| applied(numerator, factor(program, multiplier)?)))
        .or_else(divided)
        .or_else(|| program.either_way(value, Add, distributed))
}

/// Keras 2 reshapes its input to `[1, rows, width, 1]`, has a training batch norm treat each row as a channel, and
/// reshapes the result back.
fn as_batch_norm(program: &Program, value: Value) -> Option<Found> {
    let reshaped = |value| {
        let fixed = program.produced_by::<StaticReshape>(value).map(|(_, inputs)| inputs[0]);
        fixed.or_else(|| program.produced_by::<Reshape>(value).map(|(_, inputs)| inputs[0]))
    };
    let normalized = reshaped(value)?;
    let (op, inputs) = program.produced_by::<BatchNorm>(normalized)?;
    let (x, [one, _, width, also_one]) = (reshaped(inputs[0])?, program.fact(inputs[0]).ranked().ok()?);
    let dims = program.float_dims(x)?;
    let axes = (1..=dims.len()).find(|&axes| Dim::product(&dims[dims.len() - axes..]).same(width))?;
    let fits = op.training
        && op.layout == Layout::ChannelsFirst
        && normalized == program.output(program.producer(normalized)?)
        && [one, also_one] == [Dim::ONE; 2]
        && program.fact(x).shape.same(&program.fact(value).shape)
        && is_filled(program, inputs[1], 1.0)
        && is_filled(program, inputs[2], 0.0);
    let norm = LayerNorm { center: true, epsilon: op.epsilon };
    fits.then_some(Found { rows: Rows { x, axes }, norm, scale: None, offset: None })
}

fn is_filled(program: &Program, value: Value, element: f32) -> bool {
    let source = program.produced_by::<Fill>(value).map_or(value, |(_, inputs)| inputs[1]);
    let values = program.constant(source).and_then(|tensor| tensor.values::<f32>().ok());
    values.is_some_and(|values| values.iter().all(|&other| other == element))
}

/// The norm that `value` scales or offsets, with that done too.
fn with_parameter(program: &mut Program, value: Value) -> Option<Value> {
    let find = |function, position: usize| {
        program.either_way(value, function, |normalized, parameter| {
            let (&norm, inputs) =
                program.produced_by::<LayerNorm>(normalized).filter(|_| program.uses(normalized) == 1)?;
            let width = Dim::product(program.fact(inputs[1]).dims()?).size()?;
            let is_free = is_filled(program, inputs[2], 0.0) && (function == Add || is_filled(program, inputs[1], 1.0));
            let mut inputs = Values::from_slice(inputs);
            inputs[position] = parameter;
            (is_free && spans_row(program, parameter, program.fact(normalized).dims()?, width))
                .then_some((norm, inputs))
        })
    };
    let (norm, inputs) = find(Mul, 1).or_else(|| find(Add, 2))?;
    Some(program.add(norm.name(), norm, &inputs, DType::F32))
}

fn take_residual(program: &mut Program, id: NodeId) {
    if let (Some(&norm), &[sum, scale, offset]) = (program.op::<LayerNorm>(id), program.inputs(id))
        && let Some([x, residual]) = program.arguments(sum, Add)
        && program.uses(sum) == 1
        && program.fact(x).shape.same(&program.fact(residual).shape)
    {
        program.set_op(id, norm.name(), Arc::new(norm), &[x, scale, offset, residual]);
    }
}
