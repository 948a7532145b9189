//! Hashing strings into buckets.

use siphasher::sip::SipHasher24;
use tenrill_graph::prelude::*;

use super::farm::fingerprint;
use super::map_strings;

pub const OPS: &[OpType] = &[
    op!("StringToHashBucketFast", "(input: string) -> (output: int64) where num_buckets: int >= 1", |node| {
        HashBucket { buckets: node.get::<i64>("num_buckets")? as u64, keyed: None }
    })
    .no_gradient(),
    op!(
        "StringToHashBucketStrong",
        "(input: string) -> (output: int64) where num_buckets: int >= 1; key: list(int)",
        |node| {
            let key: Vec<i64> = node.get("key")?;
            let [low, high] = key[..] else { bail!("the key must have two elements, got {key:?}") };
            let keyed = Some(SipHasher24::new_with_keys(low as u64, high as u64));
            HashBucket { buckets: node.get::<i64>("num_buckets")? as u64, keyed }
        }
    )
    .no_gradient(),
];

#[derive(Clone)]
pub struct HashBucket {
    buckets: u64,
    keyed: Option<SipHasher24>,
}

impl HashBucket {
    #[inline(always)]
    pub(crate) fn bucket(&self, string: &[u8]) -> i64 {
        let hash = match &self.keyed {
            Some(hasher) => hasher.hash(string),
            None => fingerprint(string),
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
