//! Matrix products, convolutions, pooling and normalization.
#![forbid(unsafe_code)]

mod batch_norm;
mod einsum;
mod equation;
mod linear;
mod matmul;
mod pooling;
mod window;

pub use batch_norm::BatchNorm;
pub use einsum::Einsum;
pub use equation::{Equation, Label, Labels, Subscripts};
pub use linear::Linear;
pub use matmul::{Batch, MatMul};
pub use pooling::{Pooling, Statistic};
use tenrill_graph::OpType;
pub use window::{Layout, Padding, Window};

pub static FAMILIES: &[&[OpType]] = &[batch_norm::OPS, einsum::OPS, matmul::OPS, pooling::OPS];
