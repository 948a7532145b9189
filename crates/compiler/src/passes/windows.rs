//! Makes a window do what graphs spell out around it: padding with zeros, and dilating by way of the batch.

use std::sync::Arc;

use tenrill_graph::Dim;
use tenrill_ops::array::blocks::{BatchToSpace, SpaceToBatch};
use tenrill_ops::array::pad::Pad;
use tenrill_ops::array::reshape::{ExpandDims, Squeeze};
use tenrill_ops::math::{Activation, Unary, UnaryFn};
use tenrill_ops::nn::{Convolution, Layout, Padding, Pooling, Statistic, Window};
use tenrill_tensor::{Result, Tensor};

use crate::program::{NodeId, Program, Value};

/// What a window's attrs can hold.
const MAX_STEP: usize = i32::MAX as usize;

pub fn fold_into_windows(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        dilate(program, id);
        Ok(())
    })?;
    program.rewrite(|program, id| {
        pad_convolution(program, id).or_else(|| pad_pooling(program, id));
        Ok(())
    })
}

/// Images, or sequences that a reshape makes into images of one row or column.
#[derive(Clone, Copy)]
struct Images {
    value: Value,
    /// The axis that sequences lack.
    missing: Option<usize>,
}

impl Images {
    fn behind(program: &Program, value: Value) -> Self {
        let sequences =
            reshaped_from(program, value).and_then(|source| Some((source, missing_axis(program, source, value)?)));
        sequences.map_or(Self { value, missing: None }, |(value, axis)| Self { value, missing: Some(axis) })
    }

    /// Items for the spatial axes that there are, as items for rows and columns.
    fn spread<T: Copy>(self, items: &[T], neutral: T) -> Option<[T; 2]> {
        match (self.missing, items) {
            (None, &[rows, cols]) => Some([rows, cols]),
            (None | Some(2), &[rows]) => Some([rows, neutral]),
            (Some(1), &[cols]) => Some([neutral, cols]),
            _ => None,
        }
    }

    /// Makes images of another value of the same kind.
    fn with_value(self, program: &mut Program, value: Value) -> Value {
        let Some(axis) = self.missing else { return value };
        let axis = program.add_constant(Tensor::scalar(axis as i32));
        program.add("ExpandDims", ExpandDims, &[value, axis], program.dtype(value))
    }
}

fn reshaped_from(program: &Program, value: Value) -> Option<Value> {
    let id = program.producer(value)?;
    program.any_op(id)?.only_reshapes(&program.facts(program.inputs(id))).then(|| program.inputs(id)[0])
}

/// The spatial axis of size 1 that is all that `images` have beyond `sequences`.
fn missing_axis(program: &Program, sequences: Value, images: Value) -> Option<usize> {
    let &[batch, len, channels] = program.fact(sequences).dims()? else { return None };
    let forms = [[batch, Dim::ONE, len, channels], [batch, len, Dim::ONE, channels]];
    forms.iter().position(|&form| program.fact(images).shape.same(&form.into())).map(|index| index + 1)
}

/// A window with more zeros around its input.
fn padded(window: Window, zeros: [[usize; 2]; 2]) -> Option<Window> {
    let Padding::Explicit(mut amounts) = window.padding else { return None };
    for (amount, more) in amounts.as_flattened_mut().iter_mut().zip(zeros.as_flattened()) {
        *amount = amount.checked_add(*more).filter(|&sum| sum <= MAX_STEP)?;
    }
    (window.layout == Layout::ChannelsLast).then_some(Window { padding: Padding::Explicit(amounts), ..window })
}

/// What a `Pad` of rows and columns with zeros takes, and its amounts.
fn zero_padding(program: &Program, images: Images) -> Option<(Value, [[usize; 2]; 2])> {
    let (pad, inputs) = program.produced_by::<Pad>(images.value)?;
    let paddings = pad.zero_paddings(&program.facts(inputs))?;
    let [[0, 0], spatial @ .., [0, 0]] = &paddings[..] else { return None };
    let rank = if images.missing.is_some() { 3 } else { 4 };
    Some((inputs[0], images.spread(spatial, [0, 0]).filter(|_| paddings.len() == rank)?))
}

fn pad_convolution(program: &mut Program, id: NodeId) -> Option<()> {
    let (convolution, filter) = (*program.op::<Convolution>(id)?, program.inputs(id)[1]);
    let images = Images::behind(program, program.inputs(id)[0]);
    let (source, zeros) = zero_padding(program, images)?;
    let convolution = Convolution { window: padded(convolution.window, zeros)?, ..convolution };
    let input = images.with_value(program, source);
    program.set_op(id, program.node(id).op_name, Arc::new(convolution), &[input, filter]);
    Some(())
}

/// A maximum skips its padding, which is as good as zeros if no value is negative and no window misses them all.
fn pad_pooling(program: &mut Program, id: NodeId) -> Option<()> {
    let pooling = *program.op::<Pooling>(id).filter(|pooling| pooling.statistic == Statistic::Max)?;
    let (source, zeros) = zero_padding(program, Images { value: program.inputs(id)[0], missing: None })?;
    let (Unary(UnaryFn::Activation(Activation::Relu | Activation::Relu6)), _) = program.produced_by(source)? else {
        return None;
    };
    let window = padded(pooling.window, zeros)?;
    let Padding::Explicit(amounts) = window.padding else { return None };
    let has_pixels = [1, 2].iter().all(|&axis| program.fact(source).dim(axis).size().is_some_and(|size| size > 0));
    let overlaps = amounts.iter().zip(pooling.taps).all(|(pair, taps)| pair.iter().all(|&amount| amount < taps));
    (has_pixels && overlaps).then(|| {
        program.set_op(id, program.node(id).op_name, Arc::new(Pooling { window, ..pooling }), &[source]);
    })
}

/// `SpaceToBatchND`, a plain convolution and `BatchToSpaceND` are one dilated convolution.
fn dilate(program: &mut Program, id: NodeId) -> Option<()> {
    program.op::<BatchToSpace>(id)?;
    let &[batched, block, crops] = program.inputs(id) else { return None };
    let convolved = reshaped_from(program, batched).unwrap_or(batched);
    let (&convolution, &[input, filter]) = program.produced_by::<Convolution>(convolved)? else { return None };
    let images = Images::behind(program, input);
    let (_, &[source, first_block, paddings]) = program.produced_by::<SpaceToBatch>(images.value)? else { return None };
    let plain = Window { layout: Layout::ChannelsLast, strides: [1, 1], dilations: [1, 1], padding: Padding::VALID };
    let reshapes_back = images.missing == missing_axis(program, batched, convolved)
        && images.missing.is_some() == (batched != convolved);
    if convolution.window != plain || !reshapes_back || program.uses(batched) > 1 || program.uses(convolved) > 1 {
        return None;
    }
    let sizes = |value| -> Option<Vec<usize>> {
        let integers = program.fact(value).integers()?;
        integers.iter().map(|&size| usize::try_from(size).ok().filter(|&size| size <= MAX_STEP)).collect()
    };
    let block = sizes(block).filter(|block| Some(block) == sizes(first_block).as_ref() && !block.contains(&0))?;
    let (paddings, crops) = (sizes(paddings)?, sizes(crops)?);
    let zeros: Vec<usize> =
        paddings.iter().zip(&crops).map(|(pad, &crop)| pad.checked_sub(crop)).collect::<Option<_>>()?;
    if [paddings.len(), crops.len()] != [2 * block.len(); 2] {
        return None;
    }
    let window =
        padded(Window { dilations: images.spread(&block, 1)?, ..plain }, images.spread(zeros.as_chunks().0, [0, 0])?)?;
    let (op_name, dtype) = (program.node(program.producer(convolved)?).op_name, program.dtype(source));
    let input = images.with_value(program, source);
    let mut result = program.add(op_name, Convolution { window, ..convolution }, &[input, filter], dtype);
    if let Some(axis) = images.missing {
        result = program.add("Squeeze", Squeeze { axes: vec![axis as i64] }, &[result], dtype);
    }
    program.replace_node(id, &[result]);
    Some(())
}
