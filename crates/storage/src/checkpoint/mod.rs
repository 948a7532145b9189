//! Checkpoints: reading the V2 and V1 formats, and writing V2.
//!
//! A V2 checkpoint is `PREFIX.index`, a table of entries, and the shards `PREFIX.data-00000-of-00001` and so on, which
//! hold raw elements. A V1 checkpoint is one table for each shard, with the elements inside. In both, a tensor may be
//! stored as several slices.

mod names;
mod read;
mod read_v1;
mod read_v2;
mod slice;
mod strings;
mod write;

pub use names::{index_path, shard_name, shard_pattern};
pub(crate) use names::{is_v2_file, matches_shard_pattern};
pub use read::{Listed, Reader, read};
pub use slice::Slice;
pub use write::{merge, replace, write};

/// A tensor in a checkpoint, or a slice of one.
#[derive(Clone, Debug)]
pub struct Part<'a> {
    pub name: &'a [u8],
    pub slice: Option<Slice>,
}

impl<'a> Part<'a> {
    /// `spec` is empty for a whole tensor; see [`Slice::parse`].
    pub fn parse(name: &'a [u8], spec: &[u8]) -> tenrill_tensor::Result<Self> {
        Ok(Self { name, slice: (!spec.is_empty()).then(|| Slice::parse(spec)).transpose()? })
    }
}

/// The key of the entry that describes the whole checkpoint.
const HEADER_KEY: &[u8] = b"";
/// The version that both formats have had from the start.
const FORMAT_VERSION: i32 = 1;

fn quoted(name: &[u8]) -> String {
    format!("'{}'", String::from_utf8_lossy(name))
}
