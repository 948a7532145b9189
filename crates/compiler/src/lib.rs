//! Graph in, plan out: a list of small named passes.
//!
//! [`import_run`] makes a [`Program`] of the part of a graph that a run needs. [`optimize`] rewrites it once for all
//! input sizes, [`bind`] again for particular ones, and [`Plan::new`] lays either out as a flat list of steps.
#![forbid(unsafe_code)]

mod import;
mod passes;
pub mod plan;
pub mod program;

pub use import::{Feed, import_function, import_run};
pub use passes::{bind, optimize};
pub use plan::Plan;
pub use program::Program;
