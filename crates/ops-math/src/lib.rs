//! Elementwise ops and reductions.
//!
//! float32 runs on the vector engines of `tenrill-kernels`. A few other types have plain loops of their own, and the
//! rest are converted to one of those and back: see `cast::computing_dtype`.
#![forbid(unsafe_code)]

mod binary;
mod bits;
mod cast;
pub mod chain;
mod compare;
mod complex;
mod fake_quantization;
mod formula;
mod histogram;
mod loops;
mod reduce;
mod reduce_gradients;
mod scan;
mod select;
mod softmax;
mod special;
mod sums;
mod unary;
mod vectors;

pub use binary::{Binary, binary};
pub use cast::{Cast, cast};
pub use compare::{Compare, Logical};
pub use complex::ComplexPart;
pub use formula::Formula;
pub use reduce::{Reduce, Reduction, sum};
pub use select::{ClipByValue, Select};
pub use softmax::{Softmax, softmax_gradient};
pub use sums::{ADD_N, AddN, BiasAdd, BiasAddGrad};
pub use tenrill_kernels::elementwise::{BinaryFn, Comparison, UnaryFn};
pub use tenrill_kernels::math::Activation;
pub use unary::Unary;

use tenrill_graph::OpType;

pub static FAMILIES: &[&[OpType]] = &[
    binary::OPS,
    bits::OPS,
    cast::OPS,
    compare::OPS,
    complex::OPS,
    fake_quantization::NUDGED_OPS,
    fake_quantization::SYMMETRIC_OPS,
    formula::OPS,
    histogram::OPS,
    reduce::OPS,
    scan::OPS,
    select::OPS,
    softmax::OPS,
    special::OPS,
    sums::OPS,
    unary::OPS,
    vectors::OPS,
];
