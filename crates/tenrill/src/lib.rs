//! Runs, trains and saves TensorFlow models, without TensorFlow.
//!
//! ```
//! use tenrill::{DType, Model, Tensor};
//!
//! let model = Model::load("../../examples/digits")?;
//! let images = Tensor::zeros(DType::F32, &[2, 12, 12, 1])?;
//! let outputs = model.run([("images", images)])?;
//! let digits: &[i64] = outputs.get("digit")?.values()?;
//! assert_eq!(digits.len(), 2);
//! # Ok::<(), tenrill::Error>(())
//! ```
//!
//! A [`Tensor`] is plain data. An [`Array`] is what [`ops`] take and give: they run at once, or become part of the
//! [`Function`] that is being traced.
//!
//! ```
//! let x = tenrill::array([[1f32, 2.], [3., 4.]])?;
//! let y = (x.matmul(&x) - &x)?.relu()?;
//! assert_eq!(y.to_vec::<f32>()?, [6., 8., 12., 18.]);
//! # Ok::<(), tenrill::Error>(())
//! ```
#![forbid(unsafe_code)]

pub mod autodiff;
mod context;
mod create;
mod function;
mod model;
pub mod ops;
mod optimizer;
mod save;
mod structure;
mod variable;

pub use autodiff::{Accumulator, Tape, gradients};
pub use context::{Context, ParallelDevice, Started, device_of, on_device};
pub use create::{array, array_of, call, ones, random_normal, random_uniform, zeros};
pub use function::{Function, cond, while_loop};
pub use model::{Model, Options, Outputs, Signature, Summary, TensorSpec, inspect};
pub use optimizer::{Method, Optimizer};
pub use save::{Export, SummaryWriter, restore_checkpoint, save_checkpoint};
pub use structure::Structure;
pub use tenrill_eager::{self as eager, ContextOptions, Executor, PlacementPolicy};
pub use tenrill_graph::PartialShape;
pub use tenrill_graph::array::{Arg, Array, Attr, CallBuilder, Entered, Gradient, Literal, Slices};
pub use tenrill_runtime::{SessionOptions, StepRecord, metrics};
pub use tenrill_tensor::{
    Bool, ByteString, Code, Complex32, Complex64, DType, Element, Error, Result, Tensor, bf16, f16,
};
pub use variable::Variable;
