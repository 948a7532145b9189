//! Sessions, and the executor that runs their plans.
#![forbid(unsafe_code)]

mod cache;
mod executor;
mod options;
pub mod saved_model;
mod session;

pub use executor::StepRecord;
pub use options::SessionOptions;
pub use session::{Request, Session, SharedGraph};
