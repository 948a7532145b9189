//! Graphs and functions in protobuf's text format.

use tenrill_proto::to_text;
use tenrill_tensor::Result;

use crate::boundary::{guard, required};
use crate::buffer::malloc_copy;
use crate::function::Function;
use crate::graph::Graph;

/// A C string for the caller to `free`, or null.
fn hand_over(len: Option<&mut usize>, text: impl FnOnce() -> Result<String>) -> *mut u8 {
    let copy = guard(None, || text().and_then(|text| Ok((text.len(), malloc_copy((text + "\0").as_bytes())?))));
    let (text_len, start) = copy.unwrap_or_default();
    if let Some(len) = len {
        *len = text_len;
    }
    start
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphDebugString(graph: Option<&Graph>, len: Option<&mut usize>) -> *mut u8 {
    hand_over(len, || to_text(&required(graph)?.shared.read().to_graph_def()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_FunctionDebugString(function: Option<&Function>, len: Option<&mut usize>) -> *mut u8 {
    hand_over(len, || to_text(&required(function)?.inner.definition()?))
}
