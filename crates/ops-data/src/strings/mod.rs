//! Ops on strings, which are any bytes unless an op says otherwise.

pub(crate) mod base64;
pub(crate) mod csv;
pub(crate) mod edit;
pub(crate) mod farm;
pub(crate) mod format;
pub mod hash;
pub(crate) mod join;
pub mod murmur;
pub(crate) mod number;
pub(crate) mod packed;
pub(crate) mod print;
pub(crate) mod raw;
mod re2;
pub(crate) mod regex;
pub(crate) mod split;
pub(crate) mod unicode;

use tenrill_graph::prelude::*;

use crate::indices::dims_of;

/// Fewer strings than this are not worth a second thread.
const STRINGS_PER_TASK: usize = 2048;

/// The bytes of a string of at most 16, then zeros. Overlapping loads are quicker than a call to `memcpy`.
#[inline(always)]
pub(crate) fn packed(bytes: &[u8]) -> Option<u128> {
    let len = bytes.len();
    let overlap = |head: u64, tail: u64, size: usize| u128::from(head) | u128::from(tail) << (8 * (len - size));
    Some(match len {
        0 => 0,
        1..4 => [0, len / 2, len - 1].into_iter().fold(0, |word, at| word | u32::from(bytes[at]) << (8 * at)).into(),
        4..8 => overlap(
            u32::from_le_bytes(*bytes.first_chunk()?).into(),
            u32::from_le_bytes(*bytes.last_chunk()?).into(),
            4,
        ),
        8..=16 => overlap(u64::from_le_bytes(*bytes.first_chunk()?), u64::from_le_bytes(*bytes.last_chunk()?), 8),
        _ => return None,
    })
}

#[inline(always)]
pub(crate) fn byte_string(bytes: &[u8]) -> ByteString {
    match packed(bytes) {
        Some(word) => ByteString::from_buf_and_len(word.to_le_bytes(), bytes.len()),
        None => ByteString::from_slice(bytes),
    }
}

/// The start of a string, for an error message.
pub(crate) fn quoted(bytes: &[u8]) -> String {
    const SHOWN: usize = 80;
    format!("\"{}{}\"", bytes[..bytes.len().min(SHOWN)].escape_ascii(), if bytes.len() > SHOWN { "..." } else { "" })
}

fn scalar_string<'a>(name: &str, tensor: &'a Tensor) -> Result<&'a [u8]> {
    dims_of::<0>(name, tensor)?;
    Ok(tensor.item::<ByteString>()?)
}

/// A tensor with one result for each string.
#[inline]
fn map_strings<T: Element>(input: &Tensor, pool: Pool, function: impl Fn(&[u8]) -> T + Sync) -> Result<Outputs> {
    let (strings, mut output) = (input.values::<ByteString>()?, Tensor::allocate(T::DTYPE, input.shape())?);
    pool.chunks(output.values_mut()?, STRINGS_PER_TASK, |task, results| {
        for (result, string) in results.iter_mut().zip(&strings[task * STRINGS_PER_TASK..]) {
            *result = function(string);
        }
    });
    Ok(outputs![output])
}
