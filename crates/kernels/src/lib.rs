//! The thread pool, and SIMD math on slices. Nothing here knows TensorFlow.

pub mod copy;
pub mod math;
mod pool;
pub mod scratch;
pub mod simd;

pub use pool::{Pool, RunGuard};
