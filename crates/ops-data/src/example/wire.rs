//! Reads `tf.Example` records where they lie. `None` means that the bytes are malformed.

use tenrill_graph::prelude::*;

use crate::strings::byte_string;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED32: u64 = 5;
/// The tags of the first two fields of a message, where they are length-delimited.
const FIRST: u64 = 1 << 3 | DELIMITED;
const SECOND: u64 = 2 << 3 | DELIMITED;

#[inline(always)]
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Takes a field off the front, and gives its tag and payload.
#[inline(always)]
fn field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    // Nearly every field is length-delimited, with one byte each for its tag and length.
    let (tag, payload, rest) = match **bytes {
        [tag, len, ref rest @ ..] if tag & 0x87 == DELIMITED as u8 && len < 0x80 => {
            let (payload, rest) = rest.split_at_checked(len.into())?;
            (tag.into(), payload, rest)
        }
        _ => any_field(bytes)?,
    };
    *bytes = rest;
    Some((tag, payload))
}

#[inline(never)]
fn any_field(mut bytes: &[u8]) -> Option<(u64, &[u8], &[u8])> {
    let tag = varint(&mut bytes).filter(|&tag| tag >= 1 << 3)?;
    let len = match tag & 7 {
        VARINT => bytes.iter().take(10).position(|&byte| byte < 0x80)? + 1,
        FIXED64 => 8,
        DELIMITED => usize::try_from(varint(&mut bytes)?).ok()?,
        FIXED32 => 4,
        _ => return None,
    };
    let (payload, rest) = bytes.split_at_checked(len)?;
    Some((tag, payload, rest))
}

/// Visits the key and the `Feature` message of each entry, in order.
#[inline(always)]
pub fn for_each_feature<'a>(record: &'a [u8], visit: impl FnMut(&'a [u8], &'a [u8])) -> Option<()> {
    for_each_entry(record, FIRST, visit)
}

/// The same for each `FeatureList` of a `tf.SequenceExample`.
pub fn for_each_feature_list<'a>(record: &'a [u8], visit: impl FnMut(&'a [u8], &'a [u8])) -> Option<()> {
    for_each_entry(record, SECOND, visit)
}

#[inline(always)]
fn for_each_entry<'a>(mut record: &'a [u8], map: u64, mut visit: impl FnMut(&'a [u8], &'a [u8])) -> Option<()> {
    while !record.is_empty() {
        let (tag, mut entries) = field(&mut record)?;
        while tag == map && !entries.is_empty() {
            let (FIRST, mut entry) = field(&mut entries)? else { return None };
            let (mut key, mut feature): (&[u8], &[u8]) = (&[], &[]);
            while !entry.is_empty() {
                match field(&mut entry)? {
                    (FIRST, payload) => key = payload,
                    (SECOND, payload) => feature = payload,
                    _ => return None,
                }
            }
            visit(key, feature);
        }
    }
    Some(())
}

/// The dtype and the list message of a `Feature` that is not empty.
#[inline(always)]
pub fn list(mut feature: &[u8]) -> Option<(DType, &[u8])> {
    let (tag, list) = field(&mut feature)?;
    match (tag >> 3, tag & 7) {
        (1, DELIMITED) => Some((DType::String, list)),
        (2, DELIMITED) => Some((DType::F32, list)),
        (3, DELIMITED) => Some((DType::I64, list)),
        _ => None,
    }
}

#[inline(always)]
pub fn for_each_string<'a>(mut list: &'a [u8], mut visit: impl FnMut(&'a [u8])) -> Option<()> {
    while !list.is_empty() {
        let (FIRST, string) = field(&mut list)? else { return None };
        visit(string);
    }
    Some(())
}

/// What a list message holds. Numbers may be packed or not.
pub trait Value: Element {
    /// The number of values in one field of the list.
    fn count_in(tag: u64, payload: &[u8]) -> Option<usize>;

    /// Writes the values of a field that was counted, and says how many they are.
    fn decode(payload: &[u8], output: &mut [Self]) -> usize;

    #[inline(always)]
    fn count(mut list: &[u8]) -> Option<usize> {
        let mut count = 0;
        while !list.is_empty() {
            let (tag, payload) = field(&mut list)?;
            count += Self::count_in(tag, payload)?;
        }
        Some(count)
    }

    /// Writes the values of a list that was counted.
    #[inline(always)]
    fn decode_list(mut list: &[u8], output: &mut [Self]) {
        let mut written = 0;
        while !list.is_empty()
            && let Some((_, payload)) = field(&mut list)
        {
            written += Self::decode(payload, &mut output[written..]);
        }
    }
}

impl Value for ByteString {
    #[inline(always)]
    fn count_in(tag: u64, _: &[u8]) -> Option<usize> {
        (tag == FIRST).then_some(1)
    }

    #[inline(always)]
    fn decode(payload: &[u8], output: &mut [Self]) -> usize {
        output[0] = byte_string(payload);
        1
    }
}

impl Value for f32 {
    #[inline(always)]
    fn count_in(tag: u64, payload: &[u8]) -> Option<usize> {
        ((tag == FIRST || tag == 1 << 3 | FIXED32) && payload.len().is_multiple_of(4)).then_some(payload.len() / 4)
    }

    #[inline(always)]
    fn decode(payload: &[u8], output: &mut [Self]) -> usize {
        output.iter_mut().zip(payload.as_chunks().0).for_each(|(value, &bytes)| *value = Self::from_le_bytes(bytes));
        payload.len() / 4
    }
}

impl Value for i64 {
    #[inline(always)]
    fn count_in(tag: u64, mut payload: &[u8]) -> Option<usize> {
        let count = std::iter::from_fn(|| (!payload.is_empty()).then(|| varint(&mut payload)))
            .try_fold(0, |count, value| value.map(|_| count + 1));
        count.filter(|_| tag == FIRST || tag == 1 << 3 | VARINT)
    }

    #[inline(always)]
    fn decode(mut payload: &[u8], output: &mut [Self]) -> usize {
        let values = std::iter::from_fn(|| varint(&mut payload));
        values.zip(output).map(|(value, slot)| *slot = value as i64).count()
    }
}
