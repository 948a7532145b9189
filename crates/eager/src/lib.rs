//! Eager execution. A [`Context`] places each [`Operation`] on a [`Device`], which gives [`Handle`]s to its results.
#![forbid(unsafe_code)]

mod attrs;
mod builder;
mod cache;
mod context;
mod copy;
mod cpu;
mod device;
mod executor;
mod functions;
mod handle;
mod infer;
mod kernel;
mod operation;
mod parallel;
mod placement;
mod queue;
mod threads;

pub use context::{Context, ContextOptions};
pub use device::{Device, DeviceId, DeviceValue};
pub use executor::Executor;
pub use handle::{Handle, Handles};
pub use operation::Operation;
pub use parallel::{ParallelDevice, Started};
pub use placement::PlacementPolicy;
