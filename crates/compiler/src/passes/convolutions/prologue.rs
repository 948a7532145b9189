//! Lets a pointwise convolution do what comes before it: squeeze-and-excite's gates, or the joins, batch
//! normalization and activation of a densely connected network.

use tenrill_graph::Dim;
use tenrill_ops::array::join::Concat;
use tenrill_ops::math::{Binary, BinaryFn};
use tenrill_ops::nn::{Epilogue, Pointwise, Prologue};
use tenrill_tensor::Result;

use super::ConvLayer;
use crate::passes::epilogue::steps_before;
use crate::program::{Program, Value, Values};

/// Joins are opened up to this many parts.
const MAX_PARTS: usize = 64;
/// A narrower part wastes most of each vector.
const MIN_PART_CHANNELS: usize = 8;

pub fn fuse_prologues(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        let Some(layer) = ConvLayer::at(program, id).filter(ConvLayer::is_matrix_product) else { return Ok(()) };
        let found = match gates(program, layer.input) {
            Some(inputs) => Some((Prologue::Gates, inputs)),
            None => join(program, &layer)?,
        };
        if let Some((prologue, mut inputs)) = found {
            inputs.push(layer.filter);
            layer.replace_product(program, "PointwiseConv2D", Pointwise::new(prologue, layer.shape), inputs);
        }
        Ok(())
    })
}

/// The images and the gates whose product is `value`.
fn gates(program: &Program, value: Value) -> Option<Values> {
    let (Binary(BinaryFn::Mul), &[a, b]) = program.produced_by(value)? else { return None };
    let is_gating = |&[images, gates]: &[Value; 2]| {
        let Some(&[batch, _, _, channels]) = program.fact(images).dims() else { return false };
        program.fact(gates).shape.same(&[batch, Dim::ONE, Dim::ONE, channels].into())
    };
    [[a, b], [b, a]].into_iter().find(is_gating).filter(|_| program.uses(value) == 1).map(Values::from_iter)
}

fn join(program: &Program, layer: &ConvLayer) -> Result<Option<(Prologue, Values)>> {
    let (source, steps) =
        steps_before(program, layer.input, layer.shape.inputs)?.unwrap_or((layer.input, Epilogue::NONE));
    let (mut parts, mut pending) = (Values::new(), vec![source]);
    while let Some(value) = pending.pop() {
        match channel_parts(program, value).filter(|inner| parts.len() + pending.len() + inner.len() <= MAX_PARTS) {
            Some(inner) => pending.extend(inner.iter().rev()),
            None => parts.push(value),
        }
    }
    let saves_a_step = source != layer.input || (parts.len() > 1 && program.uses(source) == 1);
    let is_wide = layer.shape.inputs >= MIN_PART_CHANNELS;
    Ok((saves_a_step && is_wide).then(|| (Prologue::Join { parts: parts.len(), steps }, parts)))
}

/// The images whose channels are joined in `value`.
fn channel_parts(program: &Program, value: Value) -> Option<&[Value]> {
    let (concat, inputs) = program.produced_by::<Concat>(value)?;
    let parts = &inputs[concat.parts(inputs.len())];
    let is_wide =
        |&part: &Value| program.fact(part).dim(3).size().is_some_and(|channels| channels >= MIN_PART_CHANNELS);
    (concat.axis(&program.facts(inputs)) == Some(3) && parts.len() > 1 && parts.iter().all(is_wide)).then_some(parts)
}
