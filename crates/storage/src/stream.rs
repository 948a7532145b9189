//! Reading a file from front to back, and inflating it on the way.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use tenrill_tensor::{Error, Result, bail, error};

use crate::{File, FileSystem};

const BUFFER_BYTES: usize = 64 << 10;
/// A length that a file states is believed up to this. More is allocated only as the bytes arrive.
const MAX_RESERVED: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Zlib,
    Gzip,
}

impl Compression {
    /// By the names that `compression_type` takes.
    pub fn from_name(name: &[u8]) -> Result<Self> {
        Ok(match name {
            b"" => Self::None,
            b"ZLIB" => Self::Zlib,
            b"GZIP" => Self::Gzip,
            _ => bail!("the compression type must be empty, ZLIB or GZIP, not \"{}\"", name.escape_ascii()),
        })
    }

    pub fn inflate(self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut inflated = Vec::new();
        if !bytes.is_empty() {
            self.reader(bytes).read_to_end(&mut inflated).map_err(cause)?;
        }
        Ok(inflated)
    }

    fn reader<'a>(self, source: impl BufRead + Send + 'a) -> Box<dyn Read + Send + 'a> {
        match self {
            Self::None => Box::new(source),
            Self::Zlib => Box::new(ZlibDecoder::new(source)),
            Self::Gzip => Box::new(MultiGzDecoder::new(source)),
        }
    }
}

/// The file's own error, or else what was wrong with its compressed bytes.
fn cause(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error: io::Error| match error.kind() {
        ErrorKind::OutOfMemory => error.into(),
        _ => error!(DataLoss, "the data is damaged, or not compressed in this way: {error}"),
    })
}

struct Sequential {
    file: Box<dyn File>,
    offset: u64,
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.file.size() - self.offset).min(buffer.len() as u64);
        self.file.read_at(self.offset, &mut buffer[..len as usize]).map_err(io::Error::other)?;
        self.offset += len;
        Ok(len as usize)
    }
}

/// The inflated bytes of a file.
pub struct Stream {
    reader: BufReader<Box<dyn Read + Send>>,
    path: PathBuf,
    stored_size: u64,
}

impl Stream {
    /// Starts `offset` inflated bytes into the file, or at its end.
    pub fn open(files: &dyn FileSystem, path: &Path, compression: Compression, offset: u64) -> Result<Self> {
        let file = files.open(path)?;
        let stored_size = file.size();
        let is_plain = compression == Compression::None || stored_size == 0;
        let source = Sequential { file, offset: if is_plain { offset.min(stored_size) } else { 0 } };
        let source = if is_plain {
            Box::new(source)
        } else {
            compression.reader(BufReader::with_capacity(BUFFER_BYTES, source))
        };
        let mut stream =
            Self { reader: BufReader::with_capacity(BUFFER_BYTES, source), path: path.into(), stored_size };
        if !is_plain {
            let skipped = io::copy(&mut stream.reader.by_ref().take(offset), &mut io::sink());
            stream.explain(skipped)?;
        }
        Ok(stream)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn stored_size(&self) -> u64 {
        self.stored_size
    }

    /// Appends the next `len` bytes to `bytes`, or as many as are left.
    pub fn read(&mut self, len: u64, bytes: &mut Vec<u8>) -> Result<()> {
        if let Some(buffered) = self.reader.buffer().get(..len as usize) {
            bytes.extend_from_slice(buffered);
            self.reader.consume(len as usize);
            return Ok(());
        }
        bytes.reserve(len.min(MAX_RESERVED) as usize);
        let read = self.reader.by_ref().take(len).read_to_end(bytes);
        self.explain(read).map(drop)
    }

    /// Appends the bytes up to and including the next line feed.
    pub fn read_line(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        let read = self.reader.read_until(b'\n', bytes);
        self.explain(read).map(drop)
    }

    fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| cause(error).context(self.path.display()))
    }
}
