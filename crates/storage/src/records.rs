//! TFRecord files: each record is its length, a checksum of that, its bytes, and a checksum of those.

use std::path::Path;

use tenrill_tensor::{Result, bail, ensure};

use crate::{Compression, FileSystem, GrowingFile, Local, Stream, crc};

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
    stream: Stream,
    offset: u64,
    header: Vec<u8>,
    has_failed: bool,
}

impl RecordReader {
    pub fn open(files: &dyn FileSystem, path: &Path) -> Result<Self> {
        Self::open_at(files, path, Compression::None, 0)
    }

    /// Starts with the record that is `offset` inflated bytes into the file.
    pub fn open_at(files: &dyn FileSystem, path: &Path, compression: Compression, offset: u64) -> Result<Self> {
        let stream = Stream::open(files, path, compression, offset)?;
        Ok(Self { stream, offset, header: Vec::new(), has_failed: false })
    }

    /// The first `len` bytes, if the rest is their checksum.
    fn checked<'a>(&self, bytes: &'a [u8], len: u64) -> Result<&'a [u8]> {
        let (path, offset) = (self.stream.path().display(), self.offset);
        let Some((payload, stored)) = bytes.split_last_chunk().filter(|(payload, _)| payload.len() as u64 == len)
        else {
            bail!(DataLoss, "{path} ends within the record at offset {offset}");
        };
        let advice = if offset == 0 { ", or is not a TFRecord file with this compression type" } else { "" };
        ensure!(*stored == checksum(payload), DataLoss, "{path} is damaged at offset {offset}{advice}");
        Ok(payload)
    }

    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        self.header.clear();
        self.stream.read((LENGTH_BYTES + CHECKSUM_BYTES) as u64, &mut self.header)?;
        if self.header.is_empty() {
            return Ok(None);
        }
        let mut length = [0; LENGTH_BYTES];
        length.copy_from_slice(self.checked(&self.header, LENGTH_BYTES as u64)?);
        let (len, mut record) = (u64::from_le_bytes(length), Vec::new());
        self.stream.read(len.saturating_add(CHECKSUM_BYTES as u64), &mut record)?;
        self.checked(&record, len)?;
        self.offset += (self.header.len() + record.len()) as u64;
        record.truncate(len as usize);
        Ok(Some(record))
    }
}

impl Iterator for RecordReader {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed { None } else { self.read().inspect_err(|_| self.has_failed = true).transpose() }
    }
}
