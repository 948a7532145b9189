//! Dtypes, shapes, buffers and the error type.

mod buffer;
mod display;
mod dtype;
mod element;
mod error;
mod recycle;
mod shape;
mod storage;
mod strings;
mod tensor;

pub use dtype::DType;
pub use element::{Bool, ByteString, Cell, Element, Object};
pub use error::{Code, Error, Result, ResultExt};
pub use half::{bf16, f16};
pub use num_complex::{Complex32, Complex64};
pub use recycle::release_cached_memory;
pub use shape::{MAX_RANK, Shape, element_count, resolve_axis};
pub use tensor::{Integers, Tensor};
