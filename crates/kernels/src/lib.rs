//! The thread pool, and SIMD math on slices. Nothing here knows TensorFlow.

pub mod copy;
pub mod elementwise;
mod fork;
pub mod interpolate;
pub mod math;
pub mod normalize;
pub mod philox;
mod pool;
pub mod pooling;
pub mod reduce;
pub mod scratch;
pub mod simd;
pub mod spectrum;

pub use fork::fork_generation;
pub use pool::{Pool, RunGuard, with_denormals};
