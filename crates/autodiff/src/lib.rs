//! The backward walk, and the tapes, accumulators and graph gradients that use it.
#![forbid(unsafe_code)]

mod accumulator;
mod check;
mod functional;
mod graph;
mod jacobian;
mod label;
mod layer;
mod mark;
mod records;
mod rules;
mod saved;
mod sum;
mod tape;
mod walk;

pub use accumulator::Accumulator;
pub use check::{GradientCheck, Mode, numerical_gradients};
pub use functional::{symbolic_gradient, zero_gradient};
pub use graph::{add_gradients, merge_twins};
pub use jacobian::{Differentiable, gradients, hessian_vector_product, jacobian, jvp};
pub use label::walk_label;
pub use layer::Recording;
pub use rules::{RULE_ATTR, has_gradient, register_gradient, register_gradient_function};
pub use tape::{Paused, Source, Tape, TapeOptions};
