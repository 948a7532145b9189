//! Philox 4x32-10, the counter-based generator of Salmon and others (2011).

use crate::simd;

/// A position in the stream of 128-bit blocks that a key selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Philox {
    pub key: u64,
    pub counter: u128,
}

impl Philox {
    #[must_use]
    #[inline]
    pub fn skip(self, blocks: u64) -> Self {
        Self { counter: self.counter.wrapping_add(blocks.into()), ..self }
    }

    /// The block at this position.
    pub fn block(self) -> [u32; 4] {
        encrypt(self.key, self.counter as u64, (self.counter >> 64) as u64)
    }

    /// The blocks from this position on.
    pub fn fill(self, blocks: &mut [[u32; 4]]) {
        let (key, low, high) = (self.key, self.counter as u64, (self.counter >> 64) as u64);
        simd::widened(
            #[inline(always)]
            move || {
                for (index, block) in blocks.iter_mut().enumerate() {
                    let sum = low.wrapping_add(index as u64);
                    *block = encrypt(key, sum, high.wrapping_add((sum < low).into()));
                }
            },
        );
    }
}

/// Each word is the low half of a `u64`, which is how vector units multiply 32 bits into 64.
#[inline(always)]
fn encrypt(key: u64, low: u64, high: u64) -> [u32; 4] {
    let product = |word: u64, by: u32| u64::from(word as u32) * u64::from(by);
    let (mut words, mut key) = ([low, low >> 32, high, high >> 32], [key, key >> 32]);
    for _ in 0..10 {
        let (a, b) = (product(words[0], 0xD251_1F53), product(words[2], 0xCD9E_8D57));
        words = [b >> 32 ^ words[1] ^ key[0], b, a >> 32 ^ words[3] ^ key[1], a];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    [words[0] as u32, words[1] as u32, words[2] as u32, words[3] as u32]
}
