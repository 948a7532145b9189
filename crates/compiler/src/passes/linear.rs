//! Makes one op of every form of dense layer: `MatMul`, `BatchMatMul` and `Einsum` with constant weights, and the
//! reshapes that `tensordot` and Keras put around them.

use std::sync::Arc;

use tenrill_graph::Dim;
use tenrill_ops::nn::{Einsum, Linear, MatMul};
use tenrill_tensor::{DType, Result, Shape};

use crate::program::{NodeId, Program, Value};

pub fn recognize_linear(program: &mut Program) -> Result<()> {
    program.rewrite(|program, id| {
        let Some(linear) = as_linear(program, id) else { return Ok(()) };
        let (input, weights) = (program.inputs(id)[0], program.inputs(id)[1]);
        match without_reshapes(program, &linear, input, program.output(id)) {
            Some((source, wider, result)) => {
                let value = program.add("Linear", wider, &[source, weights], DType::F32);
                program.replace(result, value);
            }
            None => program.set_op(id, "Linear", Arc::new(linear), &[input, weights]),
        }
        Ok(())
    })
}

fn as_linear(program: &Program, id: NodeId) -> Option<Linear> {
    let op = program.any_op(id)?;
    let facts = || program.facts(program.inputs(id));
    let linear = match op.downcast::<MatMul>() {
        Some(product) => product.as_linear(&facts()),
        None => op.downcast::<Einsum>()?.as_linear(&facts()),
    };
    // A product that must fail is left to do so.
    linear.filter(|_| op.infer(&facts()).is_ok())
}

/// The product's input before it was reshaped, the product of that, and the reshaped output that this equals.
fn without_reshapes(program: &Program, linear: &Linear, input: Value, output: Value) -> Option<(Value, Linear, Value)> {
    let reshapes =
        |&id: &NodeId| program.any_op(id).is_some_and(|op| op.only_reshapes(&program.facts(program.inputs(id))));
    let before = |&value: &Value| program.producer(value).filter(reshapes).map(|id| program.inputs(id)[0]);
    let after = |&value: &Value| {
        let id = program.sole_consumer(value).filter(reshapes).filter(|&id| program.inputs(id)[0] == value)?;
        Some(program.output(id))
    };
    let sources: Vec<Value> = std::iter::successors(Some(input), before).collect();
    let results: Vec<Value> = std::iter::successors(Some(output), after).collect();
    let pairs = results.iter().rev().flat_map(|&result| sources.iter().rev().map(move |&source| (source, result)));
    pairs.filter(|&pair| pair != (input, output)).find_map(|(source, result)| {
        let (from, to) = (program.fact(source).dims()?, program.fact(result).dims()?);
        let shared = from.iter().zip(to).take_while(|(a, b)| a.same(**b)).count();
        (0..=shared).rev().find_map(|leading| {
            let (summed, added) = (sizes(&from[leading..], linear.depth())?, sizes(&to[leading..], linear.cols())?);
            Some((source, Linear::new(&summed, &added, linear.transposed), result))
        })
    })
}

/// The sizes, if they are known to multiply to `len`.
fn sizes(dims: &[Dim], len: usize) -> Option<Shape> {
    Dim::concrete(dims).ok().filter(|_| Dim::product(dims) == len.into())
}
