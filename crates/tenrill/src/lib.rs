//! Runs TensorFlow models, without TensorFlow.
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
#![forbid(unsafe_code)]

mod model;
mod outputs;
mod signature;
mod source;
mod summary;

pub use model::{Model, Options};
pub use outputs::Outputs;
pub use signature::{Signature, TensorSpec};
pub use summary::{Summary, inspect};
pub use tenrill_runtime::StepRecord;
pub use tenrill_tensor::{
    Bool, ByteString, Code, Complex32, Complex64, DType, Element, Error, Result, Tensor, bf16, f16,
};

/// Lists the right names, for an error about a wrong one.
fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.into_iter().map(String::as_str).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
