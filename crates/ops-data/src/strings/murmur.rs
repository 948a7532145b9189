//! TensorFlow's oldest hash of strings, which is MurmurHash64A with a seed of its own.

pub fn murmur(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0x00de_cafc_affe;
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    let fold = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ (bytes.len() as u64).wrapping_mul(FACTOR);
    for &word in words {
        hash = (hash ^ fold(u64::from_le_bytes(word).wrapping_mul(FACTOR)).wrapping_mul(FACTOR)).wrapping_mul(FACTOR);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))).wrapping_mul(FACTOR);
    }
    fold(fold(hash).wrapping_mul(FACTOR))
}
