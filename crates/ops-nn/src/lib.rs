//! Matrix products, convolutions, pooling and normalization.
#![forbid(unsafe_code)]

mod attention;
mod batch_norm;
mod conv;
mod einsum;
mod einsum_gradient;
mod equation;
mod form;
mod layer;
mod linear;
mod local_response;
mod loss;
mod matmul;
mod morphology;
mod perceptron;
mod places;
mod pooling;
mod window;

pub use attention::{Attention, Masking};
pub use batch_norm::BatchNorm;
pub use conv::{Bottleneck, Convolution, Ending, Pointwise, Prologue, Stage, TransposedConvolution};
pub use einsum::Einsum;
pub use equation::{Equation, Label, Labels, Subscripts};
pub use layer::{Epilogue, Layer, Product};
pub use linear::Linear;
pub use matmul::{Batch, MatMul};
pub use perceptron::Perceptron;
pub use pooling::{Pooling, Statistic};
use tenrill_graph::OpType;
pub use window::{Layout, Padding, Window};

pub static FAMILIES: &[&[OpType]] = &[
    batch_norm::OPS,
    conv::OPS,
    einsum::OPS,
    local_response::OPS,
    loss::OPS,
    matmul::OPS,
    morphology::OPS,
    pooling::OPS,
    pooling::GRADIENT_OPS,
];
