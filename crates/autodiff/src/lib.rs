//! The backward walk, and the tapes, accumulators and graph gradients that use it.
#![forbid(unsafe_code)]

mod accumulator;
mod check;
mod functional;
mod jacobian;
mod layer;
mod mark;
mod records;
mod rules;
mod sum;
mod tape;
mod walk;

pub use accumulator::Accumulator;
pub use check::{GradientCheck, Mode, numerical_gradients};
pub use jacobian::{Differentiable, gradients, hessian_vector_product, jacobian, jvp};
pub use layer::Recording;
pub use rules::{RULE_ATTR, has_gradient, register_gradient};
pub use tape::{Paused, Source, Tape, TapeOptions};
pub use walk::walk_label;
