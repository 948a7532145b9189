//! File systems, checkpoints and record files. Every read and write of a model goes through a [`FileSystem`].
#![forbid(unsafe_code)]

pub mod checkpoint;
mod confined;
mod crc;
mod file_system;
mod folder;
mod local;
mod pattern;
mod records;
mod stream;
mod table;

pub use confined::{ALLOW_FILES_VARIABLE, Confined};
pub use file_system::{File, FileSystem, GrowingFile, Kind, path_bytes, path_from_bytes};
pub use folder::replace_folder;
pub use local::Local;
pub use pattern::matching_paths;
pub use records::{RecordReader, RecordWriter};
pub use stream::{Compression, Stream};
