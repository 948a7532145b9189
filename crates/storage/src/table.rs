//! The sorted key-value file, in LevelDB's layout, that holds a checkpoint's index.
//!
//! It is data blocks, an index block that maps a key at or after the end of each to its place, and a footer. In a
//! block, a key is stored without what it shares with the one before, except at the listed restart points.

use std::collections::btree_map::{BTreeMap, Entry};

use prost::encoding::{decode_varint, encode_varint};
use tenrill_proto::Bytes;
use tenrill_tensor::{Error, Result, error};

use crate::{File, crc};

const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
const FOOTER_LEN: usize = 48;
/// After each block come a compression byte and a checksum.
const TRAILER_LEN: usize = 5;
const UNCOMPRESSED: u8 = 0;
const SNAPPY: u8 = 1;
/// Snappy's densest element expands 3 bytes to 64.
const MAX_SNAPPY_RATIO: usize = 22;
const BLOCK_LEN: usize = 256 << 10;
const RESTART_INTERVAL: usize = 16;

/// Reads blocks as they are needed.
pub(crate) struct Table {
    file: Box<dyn File>,
    index: Block,
    blocks: BTreeMap<Bytes, Block>,
}

impl Table {
    pub fn open(file: Box<dyn File>) -> Result<Self> {
        let start = file.size().checked_sub(FOOTER_LEN as u64).ok_or_else(|| corrupt(&*file, "it is too short"))?;
        let footer = file.read_range(start, FOOTER_LEN as u64)?;
        let mut places = footer.strip_suffix(&MAGIC).ok_or_else(|| corrupt(&*file, "its footer is missing"))?;
        let _meta_index = decode_place(&mut places);
        Ok(Self { index: read_block(&*file, places)?, file, blocks: BTreeMap::new() })
    }

    pub fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        let file = &*self.file;
        let Some((_, place)) = self.index.seek(key).map_err(|Malformed| malformed(file))? else { return Ok(None) };
        let block = match self.blocks.entry(place) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let block = read_block(file, entry.key())?;
                entry.insert(block)
            }
        };
        let found = block.seek(key).map_err(|Malformed| malformed(file))?;
        Ok(found.filter(|(found, _)| found == key).map(|(_, value)| value))
    }

    pub fn entries(&self) -> Result<Vec<(Vec<u8>, Bytes)>> {
        let file = &*self.file;
        let mut entries = Vec::new();
        for (_, place) in self.index.all().map_err(|Malformed| malformed(file))? {
            entries.extend(read_block(file, &place)?.all().map_err(|Malformed| malformed(file))?);
        }
        Ok(entries)
    }

    pub fn corrupt(&self, reason: impl std::fmt::Display) -> Error {
        corrupt(&*self.file, reason)
    }
}

fn corrupt(file: &dyn File, reason: impl std::fmt::Display) -> Error {
    error!(DataLoss, "{} is corrupt, or is not a checkpoint: {reason}", file.path().display())
}

fn malformed(file: &dyn File) -> Error {
    corrupt(file, "a block is malformed")
}

fn decode_place(bytes: &mut &[u8]) -> Option<(u64, u64)> {
    Some((decode_varint(bytes).ok()?, decode_varint(bytes).ok()?))
}

fn read_block(file: &dyn File, mut place: &[u8]) -> Result<Block> {
    let (offset, len) = decode_place(&mut place).ok_or_else(|| malformed(file))?;
    let mut contents = file.read_range(offset, len.saturating_add(TRAILER_LEN as u64))?;
    let trailer = contents.split_off(len as usize);
    if crc::masked(&[&contents, &trailer[..1]]).to_le_bytes() != trailer[1..] {
        return Err(corrupt(file, "a block does not match its checksum"));
    }
    let contents = match trailer[0] {
        UNCOMPRESSED => Some(contents),
        SNAPPY => decompress(&contents),
        _ => None,
    };
    contents.and_then(Block::new).ok_or_else(|| malformed(file))
}

fn decompress(contents: &[u8]) -> Option<Bytes> {
    snap::raw::decompress_len(contents).ok().filter(|len| len / MAX_SNAPPY_RATIO <= contents.len())?;
    snap::raw::Decoder::new().decompress_vec(contents).ok().map(Bytes::from)
}

struct Malformed;

struct Block {
    entries: Bytes,
    restarts: Bytes,
}

impl Block {
    fn new(mut entries: Bytes) -> Option<Self> {
        let (rest, &count) = entries.split_last_chunk()?;
        let (start, end) = (rest.len().checked_sub(4 * u32::from_le_bytes(count) as usize)?, rest.len());
        let restarts = entries.slice(start..end);
        entries.truncate(start);
        Some(Self { entries, restarts })
    }

    /// Reads the entry at the front of `rest`: turns `key` from the previous key into its own, and gives its value.
    fn next<'a>(rest: &mut &'a [u8], key: &mut Vec<u8>) -> Result<&'a [u8], Malformed> {
        let mut length = || decode_varint(rest).map(|len| len as usize).map_err(|_| Malformed);
        let (shared, unshared, value) = (length()?, length()?, length()?);
        key.get(..shared).ok_or(Malformed)?;
        key.truncate(shared);
        key.extend_from_slice(rest.split_off(..unshared).ok_or(Malformed)?);
        rest.split_off(..value).ok_or(Malformed)
    }

    /// The first entry at or after `wanted`.
    fn seek(&self, wanted: &[u8]) -> Result<Option<(Vec<u8>, Bytes)>, Malformed> {
        let restarts = self.restarts.as_chunks().0;
        let from = |&restart: &[u8; 4]| self.entries.get(u32::from_le_bytes(restart) as usize..).unwrap_or_default();
        let mut key = Vec::new();
        let before = restarts.partition_point(|restart| {
            key.clear();
            Self::next(&mut from(restart), &mut key).is_ok() && key.as_slice() < wanted
        });
        let mut rest = restarts[..before].last().map_or(&self.entries[..], from);
        while !rest.is_empty() {
            let value = Self::next(&mut rest, &mut key)?;
            if key.as_slice() >= wanted {
                return Ok(Some((key, self.entries.slice_ref(value))));
            }
        }
        Ok(None)
    }

    fn all(&self) -> Result<Vec<(Vec<u8>, Bytes)>, Malformed> {
        let (mut rest, mut key, mut all) = (&self.entries[..], Vec::new(), Vec::new());
        while !rest.is_empty() {
            let value = Self::next(&mut rest, &mut key)?;
            all.push((key.clone(), self.entries.slice_ref(value)));
        }
        Ok(all)
    }
}

/// The contents of a table file.
pub(crate) fn encode(entries: &BTreeMap<Vec<u8>, Vec<u8>>) -> Vec<u8> {
    let (mut file, mut index, mut block) = (Vec::new(), BlockBuilder::default(), BlockBuilder::default());
    for (position, (key, value)) in entries.iter().enumerate() {
        block.push(key, value);
        if block.contents.len() >= BLOCK_LEN || position + 1 == entries.len() {
            index.push(key, &std::mem::take(&mut block).append_to(&mut file));
        }
    }
    let mut footer = [BlockBuilder::default().append_to(&mut file), index.append_to(&mut file)].concat();
    footer.resize(FOOTER_LEN - MAGIC.len(), 0);
    file.extend(footer.into_iter().chain(MAGIC));
    file
}

#[derive(Default)]
struct BlockBuilder<'a> {
    contents: Vec<u8>,
    /// All but the first, which is at 0.
    later_restarts: Vec<u32>,
    count: usize,
    last_key: &'a [u8],
}

impl<'a> BlockBuilder<'a> {
    fn push(&mut self, key: &'a [u8], value: &[u8]) {
        if self.count > 0 && self.count.is_multiple_of(RESTART_INTERVAL) {
            self.later_restarts.push(self.contents.len() as u32);
            self.last_key = &[];
        }
        let shared = key.iter().zip(self.last_key).take_while(|(a, b)| a == b).count();
        for len in [shared, key.len() - shared, value.len()] {
            encode_varint(len as u64, &mut self.contents);
        }
        self.contents.extend(key[shared..].iter().chain(value));
        (self.count, self.last_key) = (self.count + 1, key);
    }

    /// Gives the encoded place of the block in the file.
    fn append_to(mut self, file: &mut Vec<u8>) -> Vec<u8> {
        let restart_count = 1 + self.later_restarts.len() as u32;
        self.contents
            .extend([0].iter().chain(&self.later_restarts).chain([&restart_count]).flat_map(|n| n.to_le_bytes()));
        let mut place = Vec::new();
        encode_varint(file.len() as u64, &mut place);
        encode_varint(self.contents.len() as u64, &mut place);
        self.contents.push(UNCOMPRESSED);
        file.extend(self.contents.iter().chain(&crc::masked(&[&self.contents]).to_le_bytes()));
        place
    }
}
