//! The V2 format. This is on the start-up path: elements go straight from the file to their tensor, on all cores.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};

use tenrill_kernels::Pool;
use tenrill_proto::bundle_header_proto::Endianness;
use tenrill_proto::{BundleEntryProto, BundleHeaderProto, from_binary};
use tenrill_tensor::{DType, Error, Result, ResultExt, Tensor, bail, element_count, ensure, error};

use super::read::{Format, Piece, Stored, check_version};
use super::{HEADER_KEY, names, quoted, strings};
use crate::table::Table;
use crate::{File, FileSystem, crc};

/// What one thread takes at a time: big enough that joining the checksums of two chunks costs nothing.
const CHUNK_LEN: usize = 4 << 20;
/// What is read and then summed at once, while it is in cache.
const STEP_LEN: usize = 256 << 10;
/// Reading less than this is quicker than waking a thread.
const MIN_PARALLEL_LEN: usize = 1 << 20;

pub(super) struct V2<'a> {
    files: &'a dyn FileSystem,
    prefix: PathBuf,
    pub index: Table,
    pub shard_count: i32,
}

impl<'a> V2<'a> {
    pub fn open(files: &'a dyn FileSystem, prefix: &Path) -> Result<Self> {
        let mut index = Table::open(files.open(&names::index_path(prefix))?)?;
        let header = index.get(HEADER_KEY)?.ok_or_else(|| index.corrupt("it has no header"))?;
        let header: BundleHeaderProto = from_binary(header).map_err(|error| index.corrupt(error))?;
        check_version(header.version.as_ref()).context(|| prefix.display())?;
        let little_endian = header.endianness() == Endianness::Little;
        ensure!(little_endian, Unimplemented, "{}: big-endian checkpoints are not supported", prefix.display());
        Ok(Self { files, prefix: prefix.into(), index, shard_count: header.num_shards })
    }

    fn entry(&mut self, key: &[u8]) -> Result<Option<BundleEntryProto>> {
        self.index.get(key)?.map(from_binary).transpose().map_err(|error| self.index.corrupt(error))
    }

    /// Finds where a piece is stored, opens that shard, and checks that the piece is all there.
    fn locate(&mut self, piece: &Piece, shards: &mut BTreeMap<i32, Box<dyn File>>) -> Result<BundleEntryProto> {
        let (name, dtype) = (piece.part.name, piece.dtype);
        if matches!(dtype, DType::Resource | DType::Variant) {
            bail!(Unimplemented, "{} is a {dtype} tensor, which cannot be restored", quoted(name));
        }
        let key = piece.part.slice.as_ref().map(|slice| slice.key(name));
        let size = element_count(&piece.shape)?.saturating_mul(dtype.size());
        let entry = self.entry(key.as_deref().unwrap_or(name))?;
        let entry = entry.filter(|entry| dtype == DType::String || usize::try_from(entry.size) == Ok(size));
        let entry = entry.ok_or_else(|| self.index.corrupt(format!("{} does not fill its shape", quoted(name))))?;
        let shard = match shards.entry(entry.shard_id) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(self.files.open(&names::data_path(&self.prefix, entry.shard_id, self.shard_count))?)
            }
        };
        shard.check_range(entry.offset as u64, entry.size as u64)?;
        Ok(entry)
    }
}

impl Format for V2<'_> {
    /// The header's key is empty, and those of slices begin with a zero.
    fn names(&self) -> Result<Vec<Vec<u8>>> {
        let keys = self.index.entries()?.into_iter().map(|(key, _)| key);
        Ok(keys.filter(|key| key.first().is_some_and(|&first| first != 0)).collect())
    }

    fn describe(&mut self, name: &[u8]) -> Result<Option<Stored>> {
        if name == HEADER_KEY {
            return Ok(None);
        }
        let Some(entry) = self.entry(name)? else { return Ok(None) };
        let stored = Stored::from_protos(entry.dtype, entry.shape.as_ref(), &entry.slices);
        stored.map(Some).map_err(|error| self.index.corrupt(error.context(quoted(name))))
    }

    fn load(&mut self, pieces: &[Piece], pool: Pool) -> Result<Vec<Tensor>> {
        let mut shards = BTreeMap::new();
        let entries = pieces.iter().map(|piece| self.locate(piece, &mut shards)).collect::<Result<Vec<_>>>()?;
        let places = || pieces.iter().zip(&entries).map(|(piece, entry)| (piece, entry, &*shards[&entry.shard_id]));

        let tensors = places().map(|(piece, entry, shard)| match piece.dtype {
            DType::String => read_strings(piece, entry, shard),
            dtype => Tensor::allocate(dtype, &piece.shape),
        });
        let mut tensors = tensors.collect::<Result<Vec<_>>>()?;

        let mut chunks = Vec::new();
        for (tensor, (piece, entry, shard)) in tensors.iter_mut().zip(places()) {
            if piece.dtype.is_plain() {
                let parts = tensor.bytes_mut()?.chunks_mut(CHUNK_LEN).zip((entry.offset as u64..).step_by(CHUNK_LEN));
                chunks.extend(parts.map(|(bytes, offset)| Chunk { shard, offset, bytes, checksum: Ok(0) }));
            }
        }
        let small = chunks.iter().map(|chunk| chunk.bytes.len()).sum::<usize>() < MIN_PARALLEL_LEN;
        if small { Pool::SERIAL } else { pool }.chunks(&mut chunks, 1, |_, chunk| chunk[0].checksum = chunk[0].read());

        let mut chunks = chunks.into_iter();
        for (piece, entry, shard) in places().filter(|(piece, ..)| piece.dtype.is_plain()) {
            if joined_checksum(chunks.by_ref().take((entry.size as usize).div_ceil(CHUNK_LEN)))? != entry.crc32c {
                return Err(mismatch(piece, shard));
            }
        }
        Ok(tensors)
    }
}

struct Chunk<'a> {
    shard: &'a dyn File,
    offset: u64,
    bytes: &'a mut [u8],
    checksum: Result<u32>,
}

impl Chunk<'_> {
    fn read(&mut self) -> Result<u32> {
        self.bytes.chunks_mut(STEP_LEN).zip((self.offset..).step_by(STEP_LEN)).try_fold(0, |crc, (step, offset)| {
            self.shard.read_at(offset, step)?;
            Ok(crc32c::crc32c_append(crc, step))
        })
    }
}

fn joined_checksum<'a>(mut chunks: impl Iterator<Item = Chunk<'a>>) -> Result<u32> {
    let first = chunks.next().map_or(Ok(0), |chunk| chunk.checksum)?;
    chunks
        .try_fold(first, |crc, chunk| Ok(crc32c::crc32c_combine(crc, chunk.checksum?, chunk.bytes.len())))
        .map(crc::mask)
}

fn read_strings(piece: &Piece, entry: &BundleEntryProto, shard: &dyn File) -> Result<Tensor> {
    let stored = shard.read_range(entry.offset as u64, entry.size as u64)?;
    let strings = strings::decode(&stored, element_count(&piece.shape)?, entry.crc32c);
    Tensor::from_strings(&piece.shape, strings.ok_or_else(|| mismatch(piece, shard))?)
}

fn mismatch(piece: &Piece, shard: &dyn File) -> Error {
    let (path, name) = (shard.path().display(), quoted(piece.part.name));
    error!(DataLoss, "{path} is corrupt: {name} does not match its checksum")
}
