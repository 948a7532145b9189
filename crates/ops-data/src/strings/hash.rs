//! Hashing strings into buckets, and rows into fingerprints.

use siphasher::sip::SipHasher24;
use tenrill_graph::prelude::*;

use super::farm::fingerprint;
use super::murmur::murmur;
use super::{map_strings, quoted, scalar_string};

pub const OPS: &[OpType] = &[
    op!("StringToHashBucket", "(string_tensor: string) -> (output: int64) where num_buckets: int >= 1", |node| {
        HashBucket::new(node, Hasher::Murmur)?
    })
    .no_gradient(),
    op!("StringToHashBucketFast", "(input: string) -> (output: int64) where num_buckets: int >= 1", |node| {
        HashBucket::new(node, Hasher::Farm)?
    })
    .no_gradient(),
    op!(
        "StringToHashBucketStrong",
        "(input: string) -> (output: int64) where num_buckets: int >= 1; key: list(int)",
        |node| {
            let key: Vec<i64> = node.get("key")?;
            let [low, high] = key[..] else { bail!("the key must have two elements, got {key:?}") };
            HashBucket::new(node, Hasher::Sip(SipHasher24::new_with_keys(low as u64, high as u64)))?
        }
    )
    .no_gradient(),
    op!("Fingerprint", "(data: T, method: string) -> (fingerprint: uint8) where T: type", |_| Fingerprint),
];

#[derive(Clone)]
enum Hasher {
    Murmur,
    Farm,
    Sip(SipHasher24),
}

#[derive(Clone)]
pub struct HashBucket {
    buckets: u64,
    hasher: Hasher,
}

impl HashBucket {
    fn new(node: &Setup, hasher: Hasher) -> Result<Self> {
        Ok(Self { buckets: node.get::<i64>("num_buckets")? as u64, hasher })
    }

    #[inline(always)]
    pub(crate) fn bucket(&self, string: &[u8]) -> i64 {
        let hash = match &self.hasher {
            Hasher::Murmur => murmur(string),
            Hasher::Farm => fingerprint(string),
            Hasher::Sip(hasher) => hasher.hash(string),
        };
        (hash % self.buckets) as i64
    }
}

impl Op for HashBucket {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        map_strings(&inputs[0], host.pool(), |string| self.bucket(string))
    }
}

struct Fingerprint;

impl Op for Fingerprint {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new([inputs[0].dim(0), size_of::<u64>().into()])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (method, mut data) = (scalar_string("the method", &inputs[1])?, inputs[0].clone());
        ensure!(method == b"farmhash64", "the method must be farmhash64, not {}", quoted(method));
        let rows = *data.shape().first().ok_or_else(|| error!("a scalar has no rows to take fingerprints of"))?;
        let shape = [rows, size_of::<u64>()];
        if data.dtype() == DType::String {
            data = map_strings(&data, host.pool(), |string| fingerprint(string).to_le())?.remove(0);
            // A row of one string has that string's fingerprint.
            if data.len() == rows {
                return Ok(outputs![data.bitcast(DType::U8, &shape)?]);
            }
        }
        let (bytes, mut output) = (data.bytes()?, Tensor::allocate(DType::U8, &shape)?);
        let len = bytes.len() / rows.max(1);
        host.pool().rows(output.bytes_mut()?.as_chunks_mut().0, 1, bytes.len(), &|rows, prints| {
            rows.zip(prints).for_each(|(row, print)| *print = fingerprint(&bytes[row * len..][..len]).to_le_bytes());
        });
        Ok(outputs![output])
    }
}
