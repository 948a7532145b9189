//! The kernels, through their public interfaces.

mod copy;
mod math;
mod philox;
mod pool;
mod spectrum;
