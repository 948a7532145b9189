//! The thread pool, and SIMD math on slices. Nothing here knows TensorFlow.

pub mod copy;
pub mod math;
pub mod philox;
mod pool;
pub mod scratch;
pub mod simd;
pub mod spectrum;

pub use pool::{Pool, RunGuard};
