//! A string tensor in a V2 shard: every length as a varint, a checksum of the lengths, then every string.

use prost::encoding::{decode_varint, encode_varint};
use tenrill_tensor::ByteString;

use crate::crc;

/// The bytes to store, and their masked checksum.
pub(super) fn encode(strings: &[ByteString]) -> (Vec<u8>, u32) {
    let mut stored = Vec::new();
    strings.iter().for_each(|string| encode_varint(string.len() as u64, &mut stored));
    let (lengths, varints_len) = (fixed_width(strings.iter().map(|string| string.len())), stored.len());
    stored.extend(crc::masked(&[&lengths]).to_le_bytes());
    strings.iter().for_each(|string| stored.extend_from_slice(string));
    let checksum = crc::masked(&[&lengths, &stored[varints_len..]]);
    (stored, checksum)
}

/// The strings, unless the bytes are corrupt.
pub(super) fn decode(mut stored: &[u8], count: usize, checksum: u32) -> Option<Vec<ByteString>> {
    let lengths =
        (0..count).map(|_| decode_varint(&mut stored).ok()?.try_into().ok()).collect::<Option<Vec<usize>>>()?;
    if crc::masked(&[&fixed_width(lengths.iter().copied()), stored]) != checksum {
        return None;
    }
    let mut contents = stored.get(size_of::<u32>()..)?;
    lengths.into_iter().map(|len| contents.split_off(..len).map(ByteString::from_slice)).collect()
}

/// Checksums take a length as 4 bytes, or 8 if it needs them.
fn fixed_width(lengths: impl Iterator<Item = usize>) -> Vec<u8> {
    lengths
        .flat_map(|len| (len as u64).to_le_bytes().into_iter().take(if len > u32::MAX as usize { 8 } else { 4 }))
        .collect()
}
