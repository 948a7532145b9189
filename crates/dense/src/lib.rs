//! Matrix products and convolutions on slices, tuned for `f32`.
//!
//! One family of micro-kernels (`tile`) does the multiplying. Weights are packed once, the other operand is read
//! where it lies, and an [`Epilogue`] is applied before a sum leaves its register. Functions panic if sizes
//! disagree: callers validate what users give them.

// Register tiles are small arrays indexed by constants, which the compiler unrolls.
#![allow(clippy::needless_range_loop)]

mod attention;
mod bands;
mod block;
mod buffer;
mod chain;
mod conv;
mod epilogue;
mod generic;
mod matmul;
mod matrix;
mod pack;
mod paired;
mod row;
mod split;
mod tile;
mod vector;

pub use attention::{Attention, Mask, PerHead};
pub use buffer::OutOfMemory;
pub use chain::{Link, matmul_chain};
pub use conv::{Axis, Bottleneck, Depthwise, Filter, FilterShape, Geometry, Prologue, Stage, TransposedFilter};
pub use epilogue::{Epilogue, Residual};
pub use generic::{Number, matmul_generic};
pub use matmul::matmul;
pub use matrix::{Matrix, MatrixMut};
pub use pack::{PackedMatrix, Weights};

/// A buffer of which each task writes its own parts.
#[derive(Clone, Copy)]
struct Shared(*mut f32);

// SAFETY: the only access is `slice`, whose callers keep tasks to disjoint parts.
unsafe impl Sync for Shared {}

impl Shared {
    fn after(self, floats: usize) -> Self {
        Self(self.0.wrapping_add(floats))
    }

    /// # Safety
    /// The range lies in the buffer, and nothing else uses it while the slice lives.
    unsafe fn slice<'a>(self, start: usize, len: usize) -> &'a mut [f32] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.0.add(start), len) }
    }
}
