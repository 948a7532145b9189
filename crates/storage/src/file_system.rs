//! What a file system offers. Names are literal: nothing expands `*` or `[1]`. Every error names its file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tenrill_proto::Bytes;
use tenrill_tensor::{Result, ResultExt, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
}

pub trait FileSystem: Send + Sync {
    /// What is at `path`, if anything.
    fn kind(&self, path: &Path) -> Result<Option<Kind>>;

    /// The names in a folder, in no order.
    fn list(&self, folder: &Path) -> Result<Vec<OsString>>;

    fn open(&self, path: &Path) -> Result<Box<dyn File>>;

    /// Makes a file of the parts, joined, and any missing folders. A reader sees the old file or all of the new one.
    fn write(&self, path: &Path, parts: &[&[u8]]) -> Result<()>;

    /// Makes a new, empty file, and any missing folders.
    fn create(&self, path: &Path) -> Result<Box<dyn GrowingFile>>;

    /// Moves a file, making any missing folders.
    fn rename(&self, from: &Path, to: &Path) -> Result<()>;

    /// Removes a file or an empty folder.
    fn remove(&self, path: &Path) -> Result<()>;

    fn read(&self, path: &Path) -> Result<Bytes> {
        let file = self.open(path)?;
        file.read_range(0, file.size())
    }
}

/// A file that is open for reading, by any number of threads.
pub trait File: Send + Sync {
    fn path(&self) -> &Path;

    fn size(&self) -> u64;

    /// Fills all of `buffer`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    /// Fails unless the file has `len` bytes at `offset`.
    fn check_range(&self, offset: u64, len: u64) -> Result<()> {
        ensure!(
            offset.checked_add(len).is_some_and(|end| end <= self.size()),
            OutOfRange,
            "{} is cut short: it has {} bytes, but {len} should start at offset {offset}",
            self.path().display(),
            self.size()
        );
        Ok(())
    }

    fn read_range(&self, offset: u64, len: u64) -> Result<Bytes> {
        self.check_range(offset, len)?;
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(len as usize).context(|| self.path().display())?;
        buffer.resize(len as usize, 0);
        self.read_at(offset, &mut buffer)?;
        Ok(buffer.into())
    }
}

/// A file that readers see grow.
pub trait GrowingFile: Send {
    /// Adds all of `bytes`, or none of them.
    fn append(&mut self, bytes: &[u8]) -> Result<()>;
}

/// The path that a string element names.
pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn path_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}
