//! FarmHash's 64-bit fingerprint. Trained models depend on every bit of it.

use std::num::Wrapping;

type Word = Wrapping<u64>;

const K0: Word = Wrapping(0xc3a5_c85c_97cb_3127);
const K1: Word = Wrapping(0xb492_b66f_be98_f273);
const K2: Word = Wrapping(0x9ae1_6a3b_2f90_404f);

#[inline(always)]
fn word(bytes: &[u8], at: usize) -> Word {
    Wrapping(u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes")))
}

#[inline(always)]
fn half_word(bytes: &[u8], at: usize) -> Word {
    Wrapping(u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes")).into())
}

#[inline(always)]
fn rotate(value: Word, bits: u32) -> Word {
    Wrapping(value.0.rotate_right(bits))
}

#[inline(always)]
fn shift_mix(value: Word) -> Word {
    value ^ (value >> 47)
}

#[inline(always)]
fn mix(u: Word, v: Word, multiplier: Word) -> Word {
    shift_mix((v ^ shift_mix((u ^ v) * multiplier)) * multiplier) * multiplier
}

#[inline(always)]
pub fn fingerprint(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    let size = Wrapping(len as u64);
    let multiplier = K2 + size + size;
    let hash = match len {
        0 => K2,
        1..4 => {
            let [first, middle, last] = [0, len / 2, len - 1].map(|at| Wrapping(u64::from(bytes[at])));
            shift_mix(((first + (middle << 8)) * K2) ^ ((size + (last << 2)) * K0)) * K2
        }
        4..8 => mix(size + (half_word(bytes, 0) << 3), half_word(bytes, len - 4), multiplier),
        8..=16 => {
            let (a, b) = (word(bytes, 0) + K2, word(bytes, len - 8));
            mix(rotate(b, 37) * multiplier + a, (rotate(a, 25) + b) * multiplier, multiplier)
        }
        17..=64 => medium(bytes, multiplier),
        _ => long(bytes),
    };
    hash.0
}

fn medium(bytes: &[u8], multiplier: Word) -> Word {
    let len = bytes.len();
    let round = |[a, b, c, d]: [Word; 4], salt: Word| {
        let sum = rotate(a + b, 43) + rotate(c, 30) + d;
        (sum, mix(sum, a + rotate(b + salt, 18) + c, multiplier))
    };
    let first = word(bytes, 0) * if len <= 32 { K1 } else { K2 };
    let (y, z) = round([first, word(bytes, 8), word(bytes, len - 8) * multiplier, word(bytes, len - 16) * K2], K2);
    if len <= 32 {
        return z;
    }
    let (c, d) = ((y + word(bytes, len - 32)) * multiplier, (z + word(bytes, len - 24)) * multiplier);
    round([word(bytes, 16) * multiplier, word(bytes, 24), c, d], first).1
}

struct State {
    x: Word,
    y: Word,
    z: Word,
    v: [Word; 2],
    w: [Word; 2],
}

impl State {
    /// Takes in 64 bytes.
    #[inline(always)]
    fn absorb(&mut self, block: &[u8], multiplier: Word, weight: Word) {
        let weak = |at: usize, a: Word, b: Word| {
            let (a, last) = (a + word(block, at), word(block, at + 24));
            let sum = a + word(block, at + 8) + word(block, at + 16);
            [sum + last, rotate(b + a + last, 21) + rotate(sum, 44) + a]
        };
        let Self { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v[0] + word(block, 8), 37) * multiplier) ^ (w[1] * weight);
        let y = rotate(y + v[1] + word(block, 48), 42) * multiplier + v[0] * weight + word(block, 40);
        let z = rotate(z + w[0], 33) * multiplier;
        *self =
            Self { x: z, y, z: x, v: weak(0, v[1] * multiplier, x + w[0]), w: weak(32, z + w[1], y + word(block, 16)) };
    }
}

fn long(bytes: &[u8]) -> Word {
    let (len, seed, zeros) = (bytes.len(), Wrapping(81), [Wrapping(0); 2]);
    let y = seed * K1 + Wrapping(113);
    let z = shift_mix(y * K2 + Wrapping(113)) * K2;
    let mut state = State { x: seed * K2 + word(bytes, 0), y, z, v: zeros, w: zeros };
    bytes[..len - 1].chunks_exact(64).for_each(|block| state.absorb(block, K1, Wrapping(1)));
    let multiplier = K1 + ((state.z & Wrapping(0xff)) << 1);
    state.w[0] += (len as u64 - 1) % 64;
    state.v[0] += state.w[0];
    state.w[0] += state.v[0];
    state.absorb(&bytes[len - 64..], multiplier, Wrapping(9));
    let State { x, y, z, v, w } = state;
    mix(mix(v[0], w[0], multiplier) + shift_mix(y) * K0 + z, mix(v[1], w[1], multiplier) + x, multiplier)
}
