//! A random stream, one word at a time.

use std::hash::{BuildHasher, RandomState};

use tenrill_graph::prelude::*;
use tenrill_kernels::philox::Philox;

/// The start of the stream that a `seed` and a `seed2` attr choose. Two zeros choose a new one each time.
pub fn seeded(seeds: [i64; 2]) -> Philox {
    let [key, high] = match seeds {
        [0, 0] => [0, 1].map(|index| RandomState::new().hash_one(index)),
        seeds => seeds.map(i64::cast_unsigned),
    };
    Philox { key, counter: u128::from(high) << 64 }
}

pub(crate) fn seeds(node: &Setup) -> Result<[i64; 2]> {
    Ok([node.get("seed")?, node.get("seed2")?])
}

pub struct Words {
    stream: Philox,
    block: [u32; 4],
    used: usize,
}

impl Words {
    pub fn new(start: Philox, skipped_words: u64) -> Self {
        let stream = start.skip(skipped_words / 4);
        Self { stream, block: stream.block(), used: (skipped_words % 4) as usize }
    }

    pub fn draw(&mut self) -> u32 {
        if self.used == self.block.len() {
            *self = Self::new(self.stream.skip(1), 0);
        }
        self.used += 1;
        self.block[self.used - 1]
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.draw() as usize % bound
    }
}
