//! Joins dense layers that follow one another, as in a perceptron or a feed-forward block.

use std::sync::Arc;

use tenrill_ops::nn::{Epilogue, Layer, Linear, Perceptron};
use tenrill_tensor::Result;

use crate::program::{NodeId, Program, Values};

/// The most weights in a chain. They are packed together, and until then there are two copies of them.
const MAX_WEIGHTS: usize = 2 << 20;

pub fn fuse_perceptrons(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        if let Some((joined, inputs)) = with_earlier_layers(program, id) {
            program.set_op(id, "Perceptron", Arc::new(joined), &inputs);
        }
        Ok(())
    })
}

fn with_earlier_layers(program: &Program, id: NodeId) -> Option<(Perceptron, Values)> {
    let (later, (&hidden, rest)) = (layers(program, id)?, program.inputs(id).split_first()?);
    let earlier = program.producer(hidden).filter(|_| program.uses(hidden) == 1)?;
    let joined = layers(program, earlier)?.then(&later)?;
    let inputs: Values = program.inputs(earlier).iter().chain(rest).copied().collect();
    let weights = inputs[1..].iter().filter_map(|&input| program.constant(input));
    (weights.map(|weights| weights.len()).sum::<usize>() <= MAX_WEIGHTS).then_some((joined, inputs))
}

fn layers(program: &Program, id: NodeId) -> Option<Perceptron> {
    if let Some(layer) = program.op::<Layer>(id) {
        return Some(Perceptron::new(layer.product::<Linear>()?.clone(), layer.epilogue.clone()));
    }
    let bare = program.op::<Linear>(id).map(|linear| Perceptron::new(linear.clone(), Epilogue::NONE));
    bare.or_else(|| program.op::<Perceptron>(id).cloned())
}
