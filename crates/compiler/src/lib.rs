//! Graph in, plan out: a list of small named passes.
//!
//! [`import()`] makes a [`Program`] of each [`Stage`] of a run. [`optimize`] rewrites them once for all input sizes,
//! [`bind`] again for particular ones, and [`Plan::new`] lays either out as a flat list of steps.
#![forbid(unsafe_code)]

mod import;
mod passes;
pub mod plan;
pub mod program;
mod stage;

pub use import::ops::PackedHandle;
pub use import::{Environment, Feed, Goal, choose_device, import};
pub use passes::{bind, optimize};
pub use plan::Plan;
pub use program::Program;
pub use stage::{Stage, StagedCall, channel};
