//! Tapes, accumulators, and gradients through functions and graphs.

mod collections;
mod control;
mod forward;
mod loaded;
mod tape;

use tenrill::{Array, Gradient, Result, Tape, Tensor, array};

/// A watched scalar, and its tape.
fn watched(value: f32, tape: Tape) -> Result<(Array, Tape)> {
    let x = array(value)?;
    tape.watch(&x);
    Ok((x, tape))
}

#[track_caller]
fn values(gradients: Result<Vec<Option<Gradient>>>) -> Vec<Option<Vec<f32>>> {
    gradients.unwrap().into_iter().map(|gradient| gradient.map(|some| crate::floats(some.dense()))).collect()
}

/// Values that differ, from -1 to 1.
fn doubles(shape: &[usize]) -> Tensor {
    let values = (0..shape.iter().product()).map(|index: usize| (1.7 * index as f64 + shape.len() as f64).sin());
    Tensor::new(shape, &values.collect::<Vec<_>>()).unwrap()
}

/// The closure from inputs to the gradients of `body`, so that checking it checks second derivatives.
fn differentiated(body: impl Fn(&[Array]) -> Result<Vec<Array>>) -> impl Fn(&[Array]) -> Result<Vec<Array>> {
    move |inputs| {
        let tape = Tape::new();
        inputs.iter().for_each(|input| tape.watch(input));
        let targets = tape.record(|| body(inputs)?.iter().map(Array::sin).collect::<Result<Vec<_>>>())?;
        tape.gradient_with(targets, &[], inputs)?.iter().flatten().map(Gradient::dense).collect()
    }
}

/// Checks first and second derivatives in every mode.
#[track_caller]
fn check_twice(inputs: &[Tensor], body: impl Fn(&[Array]) -> Result<Vec<Array>>) {
    let check = tenrill::autodiff::GradientCheck::default();
    check.run(inputs, &body).unwrap();
    check.run(inputs, differentiated(body)).expect("second derivatives");
}
