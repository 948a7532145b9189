//! TensorFlow's wire schemas, in the binary and the text format.
//!
//! Decode from [`Bytes`]: then every `bytes` field is a view of the input, not a copy. Big or rarely read
//! sub-messages, such as the functions of a library, stay encoded until someone decodes them.
#![forbid(unsafe_code)]

mod peek;
mod tensor;
mod text;
#[allow(clippy::large_enum_variant, reason = "the schemas decide the variants")]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/tensorflow.rs"));
}

pub use bytes::Bytes;
pub use generated::*;
pub use peek::{function_name, meta_graph_tags};
pub use prost::Message;
pub use tensor::{REFERENCE_DTYPE_OFFSET, dtype};
pub use text::{decode, from_binary, from_text, to_text};
