//! Tapes and accumulators over the tensors of the unified API, which may be traced.

use std::ffi::c_int;

use tenrill_autodiff::{Accumulator, Tape};
use tenrill_graph::array::{Array, Gradient};
use tenrill_tensor::Result;

use super::recorded;
use super::reverse::Question;
use crate::boundary::{guard, required, room};
use crate::status::Status;
use crate::unified::Context;

#[unsafe(no_mangle)]
extern "C" fn Tenrill_TapeWatchAbstract(tape: Option<&Tape>, tensor: Option<&Array>, status: Option<&mut Status>) {
    guard(status, || {
        required(tape)?.watch(required(tensor)?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenrill_TapeGradientAbstract(
    tape: Option<&Tape>,
    context: Option<&Context>,
    targets: *const Option<&Array>,
    output_gradients: *const Option<&Array>,
    target_count: c_int,
    sources: *const Option<&Array>,
    source_count: c_int,
    gradients: *mut Option<Box<Array>>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let (arrays, counts) = ([targets, output_gradients, sources], [target_count, source_count]);
        // SAFETY: the caller's arrays.
        let (question, slots) =
            unsafe { (Question::read(arrays, counts, |&array| array.clone())?, room(gradients, source_count)?) };
        let dense = |gradient: Option<Gradient>| gradient.map(|gradient| gradient.dense().map(Box::new)).transpose();
        let (tape, builder) = (required(tape)?, required(context)?.builder());
        let found = recorded(builder, || question.ask(tape)?.into_iter().map(dense).collect::<Result<Vec<_>>>())?;
        slots.iter_mut().zip(found).for_each(|(slot, gradient)| _ = slot.write(gradient));
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_AccumulatorWatchAbstract(
    accumulator: Option<&Accumulator>,
    context: Option<&Context>,
    primal: Option<&Array>,
    tangent: Option<&Array>,
    status: Option<&mut Status>,
) {
    let watch = || required(accumulator)?.watch(required(primal)?, required(tangent)?);
    guard(status, || recorded(required(context)?.builder(), watch));
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_AccumulatorTangentAbstract(
    accumulator: Option<&Accumulator>,
    primal: Option<&Array>,
    status: Option<&mut Status>,
) -> Option<Box<Array>> {
    guard(status, || required(accumulator)?.tangent(required(primal)?))?.map(Box::new)
}
