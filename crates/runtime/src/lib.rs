//! Sessions, and the executor that runs their plans.
#![forbid(unsafe_code)]

mod cache;
mod callable;
mod cancellation;
mod executor;
mod host;
pub mod metrics;
mod options;
mod partial_run;
pub mod saved_model;
mod scheduler;
mod session;
mod trace;

pub use callable::Callable;
pub use cancellation::{Cancellation, Limits};
pub use options::SessionOptions;
pub use partial_run::PartialRun;
pub use session::{Request, Session, SharedGraph};
pub use tenrill_compiler::PackedHandle;
pub use trace::StepRecord;
