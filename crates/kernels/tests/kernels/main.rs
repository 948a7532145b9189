//! The kernels, through their public interfaces.

mod math;
mod pool;
