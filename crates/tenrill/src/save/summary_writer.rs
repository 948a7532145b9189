//! Logs for TensorBoard.

use std::path::Path;

use tenrill_graph::Handle;
use tenrill_graph::array::{Arg, Array};
use tenrill_storage::path_bytes;
use tenrill_tensor::{Result, Tensor};

use crate::ops;

/// Writes an event file, eagerly or from traced functions. Each event is in the file when its op is done.
///
/// A step is an int64 scalar, such as a Rust integer or [`Optimizer::steps`](crate::Optimizer::steps).
#[derive(Clone, Debug)]
pub struct SummaryWriter(Array);

impl SummaryWriter {
    /// Starts a new file in the folder, which is made if it is missing.
    pub fn new(folder: impl AsRef<Path>) -> Result<Self> {
        let writer = ops::SummaryWriter::new().shared_name(Handle::ANONYMOUS).call()?;
        ops::create_summary_file_writer(&writer, Tensor::string(path_bytes(folder.as_ref())), 0, 0, "")?;
        Ok(Self(writer))
    }

    pub fn scalar(&self, tag: &str, step: impl Into<Arg>, value: impl Into<Arg>) -> Result<()> {
        ops::write_scalar_summary(&self.0, step, tag, value)
    }

    pub fn histogram(&self, tag: &str, step: impl Into<Arg>, values: impl Into<Arg>) -> Result<()> {
        ops::write_histogram_summary(&self.0, step, tag, values)
    }

    /// What the other summary ops take, such as [`ops::write_image_summary`].
    pub fn handle(&self) -> &Array {
        &self.0
    }
}
