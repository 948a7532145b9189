//! Matrix products, convolutions, pooling and normalization.
#![forbid(unsafe_code)]

mod window;

use tenrill_graph::OpType;
pub use window::{Layout, Padding, Window};

pub static FAMILIES: &[&[OpType]] = &[];
