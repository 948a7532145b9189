//! The kernels, through their public interfaces.

mod copy;
mod elementwise;
mod math;
mod normalize;
mod philox;
mod pool;
mod reduce;
mod spectrum;
