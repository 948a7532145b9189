//! Ops on file formats: images and summaries.
#![forbid(unsafe_code)]

mod image;
mod summary;

use tenrill_graph::OpType;
use tenrill_graph::prelude::*;

pub static FAMILIES: &[&[OpType]] = &[image::decode::OPS, image::encode::OPS, summary::OPS, summary::writer::OPS];

fn scalar_string<'a>(name: &str, tensor: &'a Tensor) -> Result<&'a [u8]> {
    tensor.dims::<0>().context(|| name)?;
    Ok(tensor.item::<ByteString>()?)
}
