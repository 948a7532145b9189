//! Writing TFRecord files.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tenrill_tensor::{Result, ResultExt};

use crate::crc;
use crate::local::{make_parent, without_scheme};

/// A local file that always ends with a whole record.
pub struct RecordWriter {
    file: File,
    path: PathBuf,
    len: u64,
}

impl RecordWriter {
    /// Makes a new file, and any missing folders.
    pub fn create(path: &Path) -> Result<Self> {
        let path = without_scheme(path)?;
        let file = make_parent(path).and_then(|_| File::create_new(path)).context(|| path.display())?;
        Ok(Self { file, path: path.into(), len: 0 })
    }

    pub fn append(&mut self, payload: &[u8]) -> Result<()> {
        let checksum = |bytes| crc::masked(&[bytes]).to_le_bytes();
        let len = (payload.len() as u64).to_le_bytes();
        let record = [&len[..], &checksum(&len), payload, &checksum(payload)].concat();
        // A part of a record would hide every later one from readers.
        let written = self.file.write_all_at(&record, self.len).inspect_err(|_| _ = self.file.set_len(self.len));
        written.context(|| self.path.display())?;
        self.len += record.len() as u64;
        Ok(())
    }
}
