//! Joins a depthwise convolution with the convolutions around it, and with the mean that squeeze-and-excite takes.

use std::sync::Arc;

use tenrill_ops::array::reshape::{SizeRule, StaticReshape};
use tenrill_ops::math::{Reduce, Reduction};
use tenrill_ops::nn::{Bottleneck, Ending, Padding, Stage};
use tenrill_tensor::{DType, Result};

use super::ConvLayer;
use crate::program::{NodeId, Program, Values};

/// With fewer channels than this, a depthwise convolution has a better kernel of its own, and a filter that
/// reads them gains nothing from Winograd's method.
const FEW_CHANNELS: usize = 8;

pub fn fuse_bottlenecks(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        if let Some(layer) = ConvLayer::at(program, id) {
            fuse_around_depthwise(program, &layer);
        }
        Ok(())
    })
}

impl ConvLayer {
    fn to_stage(&self) -> Option<Stage> {
        self.residual.is_none().then(|| Stage {
            window: self.convolution.window,
            shape: self.shape,
            epilogue: self.epilogue.clone(),
        })
    }
}

fn fuse_around_depthwise(program: &mut Program, layer: &ConvLayer) -> Option<()> {
    let is_depthwise = layer.shape.inputs == 1 && layer.shape.outputs == layer.shape.groups;
    let depthwise = layer.to_stage().filter(|_| is_depthwise && layer.shape.groups >= FEW_CHANNELS)?;
    let before = program
        .producer(layer.input)
        .filter(|_| program.uses(layer.input) == 1)
        .and_then(|id| ConvLayer::at(program, id));
    let before = before.filter(|ConvLayer { convolution, shape, residual, .. }| {
        // Its rows are kept in scratch memory, whose size padding alone must not decide.
        let pads_little = match convolution.window.padding {
            Padding::Same => true,
            Padding::Explicit(amounts) => {
                amounts.as_flattened().iter().all(|&amount| amount <= shape.height.max(shape.width))
            }
        };
        pads_little && residual.is_none() && shape.groups == 1 && (shape.is_pointwise() || shape.inputs < FEW_CHANNELS)
    });
    let mut inputs: Values =
        before.as_ref().map_or(vec![layer.input], |before| vec![before.input, before.filter]).into();
    inputs.push(layer.filter);
    let block =
        Bottleneck { expand: before.and_then(|before| before.to_stage()), depthwise, ending: Ending::Depthwise };

    let output = program.output(layer.id);
    let after = program.sole_consumer(output).and_then(|id| ConvLayer::at(program, id));
    if let Some(after) = after.filter(|after| after.input == output && after.is_matrix_product()) {
        inputs.push(after.filter);
        after.replace_product(
            program,
            "Bottleneck",
            Bottleneck { ending: Ending::Projection(after.shape), ..block },
            inputs,
        );
    } else if let Some(mean) = program.consumers(output).into_iter().find(|&id| is_spatial_mean(program, id)) {
        let op = Arc::new(Bottleneck { ending: Ending::WithMeans, ..block });
        let results = program.add_op("Bottleneck", op, &inputs, &[DType::F32; 2]);
        let mut means = results[1];
        if program.op::<Reduce>(mean)?.keep_dims {
            let rules = vec![SizeRule::OfAxis(0), SizeRule::Fixed(1), SizeRule::Fixed(1), SizeRule::OfAxis(1)];
            means = program.add("Reshape", StaticReshape(rules), &[means], DType::F32);
        }
        program.replace_node(mean, &[means]);
        program.replace(output, results[0]);
    } else if block.expand.is_some() {
        program.set_op(layer.id, "Bottleneck", Arc::new(block), &inputs);
    }
    Some(())
}

fn is_spatial_mean(program: &Program, id: NodeId) -> bool {
    let marks = || Reduce::marks(&program.fact(program.inputs(id)[1]).integers()?, 4).ok();
    program.op::<Reduce>(id).is_some_and(|reduce| reduce.reduction == Reduction::Mean)
        && program.node(id).block == program.current_block()
        && marks().is_some_and(|marks| marks[..] == [false, true, true, false])
}
