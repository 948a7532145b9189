//! TFRecord files: each record is its length, a checksum of that, its bytes, and a checksum of those.

use std::path::Path;

use tenrill_proto::Bytes;
use tenrill_tensor::{Result, ensure};

use crate::{File, FileSystem, GrowingFile, Local, crc};

const LENGTH_BYTES: usize = 8;
const CHECKSUM_BYTES: usize = 4;

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    crc::masked(&[bytes]).to_le_bytes()
}

/// A file that always ends with a whole record, since a part of one would hide every later one from readers.
pub struct RecordWriter(Box<dyn GrowingFile>);

impl RecordWriter {
    /// Makes a new local file, and any missing folders.
    pub fn create(path: &Path) -> Result<Self> {
        Self::create_in(&Local, path)
    }

    pub fn create_in(files: &dyn FileSystem, path: &Path) -> Result<Self> {
        files.create(path).map(Self)
    }

    pub fn append(&mut self, payload: &[u8]) -> Result<()> {
        let length = (payload.len() as u64).to_le_bytes();
        self.0.append(&[&length[..], &checksum(&length), payload, &checksum(payload)].concat())
    }
}

/// The records of a file. A damaged one is `DataLoss`, and ends the iteration.
pub struct RecordReader {
    file: Box<dyn File>,
    offset: u64,
}

impl RecordReader {
    pub fn open(files: &dyn FileSystem, path: &Path) -> Result<Self> {
        Ok(Self { file: files.open(path)?, offset: 0 })
    }

    /// The next `len` bytes, which their checksum follows.
    fn read_checked(&mut self, len: u64) -> Result<Bytes> {
        let (path, offset) = (self.file.path().display(), self.offset);
        let whole = len.saturating_add(CHECKSUM_BYTES as u64);
        ensure!(whole <= self.file.size() - offset, DataLoss, "{path} ends within the record at offset {offset}");
        let mut bytes = self.file.read_range(offset, whole)?;
        let stored = bytes.split_off(len as usize);
        ensure!(stored[..] == checksum(&bytes), DataLoss, "{path} is damaged at offset {offset}");
        self.offset += whole;
        Ok(bytes)
    }

    fn read(&mut self) -> Result<Bytes> {
        let mut length = [0; LENGTH_BYTES];
        length.copy_from_slice(&self.read_checked(LENGTH_BYTES as u64)?);
        self.read_checked(u64::from_le_bytes(length))
    }
}

impl Iterator for RecordReader {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.offset < self.file.size()).then(|| self.read().inspect_err(|_| self.offset = self.file.size()))
    }
}
