//! Gradients of calls, conditionals and loops.

use std::sync::Arc;

use tenrill_graph::array::{Builder, Call};
use tenrill_tensor::Result;

use crate::walk::Step;

pub fn takes_functions(_: &str) -> bool {
    false
}

pub fn forget_derived() {}

/// Applies a call so that it can be differentiated. Gives its step, and how many of the outputs are the call's own.
pub fn apply(builder: &Arc<dyn Builder>, call: Call, _needed: &[bool]) -> Result<(Step<'static>, usize)> {
    let outputs = builder.apply(call.clone())?;
    let shown = outputs.len();
    Ok((Step { call, outputs, rule: None }, shown))
}
