//! Spares a convolution the pixels that are dropped or averaged after it. The stages of residual and of densely
//! connected networks each end so.

use std::sync::Arc;

use tenrill_ops::nn::{Layout, Padding, Pooling, Statistic, Window};
use tenrill_tensor::{DType, Result};

use super::ConvLayer;
use crate::program::{NodeId, Program, Value};

pub fn skip_unread_pixels(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        pool_first(program, id);
        // A convolution that has become strided may in turn read only some pixels of its own input.
        let mut reader = Some(id);
        while let Some(id) = reader {
            reader = ConvLayer::at(program, id).and_then(|layer| subsample(program, layer.input));
        }
        Ok(())
    })
}

/// The average of a linear function of pixels is that function of their average.
fn pool_first(program: &mut Program, id: NodeId) -> Option<()> {
    let (&pooling, images) = (program.op::<Pooling>(id)?, program.inputs(id)[0]);
    let mut layer = ConvLayer::at(program, program.producer(images)?)?;
    let is_linear = layer.is_matrix_product() && layer.residual.is_none() && layer.epilogue.activation.is_none();
    let shrinks = pooling.window.layout == Layout::ChannelsLast && pooling.window.strides != [1, 1];
    (is_linear && shrinks && pooling.statistic == Statistic::Average && program.uses(images) == 1).then(|| {
        layer.input = program.add(program.node(id).op_name, pooling, &[layer.input], DType::F32);
        let (op, inputs) = layer.to_op();
        program.set_op(id, program.node(layer.id).op_name, Arc::new(op), &inputs);
    })
}

/// Moves the strides of all the readers of `images` into their producer, and returns that.
fn subsample(program: &mut Program, images: Value) -> Option<NodeId> {
    let mut producer = ConvLayer::at(program, program.producer(images)?)?;
    let readers: Vec<_> =
        program.consumers(images).into_iter().map(|id| ConvLayer::at(program, id)).collect::<Option<_>>()?;
    let strides = readers.first()?.sampling_strides().filter(|&strides| strides != [1, 1])?;
    let window = producer.convolution.window;
    let all_sample =
        readers.iter().all(|reader| reader.sampling_strides() == Some(strides) && reader.residual != Some(images));
    // A residual that was added after a reshape is not laid out as an image.
    let is_image = |residual| program.fact(residual).shape.same(&program.fact(images).shape);
    if !all_sample || window.strides != [1, 1] || !producer.residual.is_none_or(is_image) {
        return None;
    }
    let padding = match window.padding {
        Padding::Same => {
            let overhangs =
                [(producer.shape.height - 1) * window.dilations[0], (producer.shape.width - 1) * window.dilations[1]];
            Padding::Explicit(overhangs.map(|overhang| [overhang / 2, overhang.div_ceil(2)]))
        }
        explicit => explicit,
    };
    producer.convolution.window = Window { strides, padding, ..window };
    producer.residual = producer.residual.map(|residual| {
        let window = Window { layout: Layout::ChannelsLast, strides, dilations: [1, 1], padding: Padding::VALID };
        let pick = Pooling { statistic: Statistic::Average, window, taps: [1, 1], channel_group: 1 };
        program.add("Subsample", pick, &[residual], DType::F32)
    });
    let (layer, inputs) = producer.to_op();
    program.set_name(program.node(producer.id).name.clone());
    let sampled = program.add(program.node(producer.id).op_name, layer, &inputs, DType::F32);
    for mut reader in readers {
        (reader.input, reader.convolution.window.strides) = (sampled, [1, 1]);
        let (layer, inputs) = reader.to_op();
        program.set_op(reader.id, program.node(reader.id).op_name, Arc::new(layer), &inputs);
    }
    program.sweep();
    program.producer(sampled)
}
