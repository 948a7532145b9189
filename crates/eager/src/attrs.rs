//! An op's name and attrs as one run of bytes, which is also the key that finds its kernel.

use tenrill_graph::AttrMap;
use tenrill_proto::attr_value::Value;
use tenrill_proto::{Bytes, from_binary};
use tenrill_tensor::Result;

use crate::DeviceId;

const WORD: usize = size_of::<u64>();
const USUAL_LEN: usize = 256;

/// Words for the device and the inputs' dtypes, and then pieces that each begin with their length: the op's name, and
/// each attr's name and encoded `AttrValue`. Once the buffer has grown, setting an attr allocates nothing.
#[derive(Clone, Default)]
pub(crate) struct EncodedAttrs {
    bytes: Vec<u8>,
    first_attr: usize,
}

impl EncodedAttrs {
    #[inline]
    pub fn reset(&mut self, op: &str) {
        if self.bytes.capacity() != USUAL_LEN {
            self.bytes = Vec::with_capacity(USUAL_LEN);
        }
        self.bytes.clear();
        self.bytes.extend_from_slice(&[0; 2 * WORD]);
        self.push(op.as_bytes());
        self.first_attr = self.bytes.len();
    }

    /// Like [`reset`](Self::reset), for the same op.
    #[inline]
    pub fn clear(&mut self) {
        self.bytes.truncate(self.first_attr);
        if self.bytes.capacity() > USUAL_LEN {
            self.bytes.shrink_to(USUAL_LEN);
        }
    }

    #[inline]
    fn push(&mut self, piece: &[u8]) {
        self.bytes.extend_from_slice(&piece.len().to_ne_bytes());
        self.bytes.extend_from_slice(piece);
    }

    #[inline]
    fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &self.bytes[self.first_attr..];
        let mut next = move || {
            let (len, after) = rest.split_first_chunk()?;
            let piece;
            (piece, rest) = after.split_at(usize::from_ne_bytes(*len));
            Some(piece)
        };
        std::iter::from_fn(move || Some((next()?, next()?)))
    }

    #[inline]
    pub fn contains(&self, name: &[u8]) -> bool {
        self.entries().any(|(known, _)| known.len() == name.len() && known.iter().zip(name).all(|(a, b)| a == b))
    }

    /// Does nothing if the attr is set already.
    #[inline]
    pub fn set(&mut self, name: &str, value: &Value) {
        if !self.contains(name.as_bytes()) {
            self.push(name.as_bytes());
            self.bytes.extend_from_slice(&value.encoded_len().to_ne_bytes());
            value.encode(&mut self.bytes);
        }
    }

    pub fn extend(&mut self, other: &Self, is_wanted: impl Fn(&[u8]) -> bool) {
        for (name, value) in other.entries() {
            if is_wanted(name) && !self.contains(name) {
                self.push(name);
                self.push(value);
            }
        }
    }

    pub fn decode(&self) -> Result<AttrMap> {
        let decode =
            |(name, value)| Ok((String::from_utf8_lossy(name).into(), from_binary(Bytes::copy_from_slice(value))?));
        self.entries().map(decode).collect()
    }

    #[inline]
    pub fn key(&mut self, device: DeviceId, dtypes: u64) -> &[u8] {
        for (word, value) in self.bytes.as_chunks_mut::<WORD>().0.iter_mut().zip([device.address() as u64, dtypes]) {
            // A needless store would stall the wider loads that compare the key.
            if *word != value.to_ne_bytes() {
                *word = value.to_ne_bytes();
            }
        }
        &self.bytes
    }
}
