//! Shuffling through a buffer, in TensorFlow's order.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tenrill_graph::prelude::*;
use tenrill_ops_state::random::words::{Words, seeded};

use crate::dataset::{Cursor, Dataset};
use crate::node::{DELETE, DUMMY, Given, dataset, manage, resource, with_deleter};
use crate::select::repeat;

pub const OPS: &[OpType] = &[
    dataset!(
        "ShuffleDataset",
        "input_dataset: variant, buffer_size: int64, seed: int64, seed2: int64",
        "reshuffle_each_iteration: bool = true; ",
        "; metadata: string = ''",
        shuffle
    ),
    dataset!(
        "ShuffleDatasetV2",
        "input_dataset: variant, buffer_size: int64, seed_generator: resource",
        "",
        "; metadata: string = ''; stateful",
        shuffle
    ),
    dataset!(
        "ShuffleDatasetV3",
        "input_dataset: variant, buffer_size: int64, seed: int64, seed2: int64, seed_generator: resource",
        "reshuffle_each_iteration: bool = true; ",
        "; metadata: string = ''; stateful",
        shuffle
    ),
    dataset!(
        "ShuffleAndRepeatDataset",
        "input_dataset: variant, buffer_size: int64, seed: int64, seed2: int64, count: int64",
        "",
        "; reshuffle_each_iteration: bool = true; metadata: string = ''",
        |given| {
            let count = given.integer("count")?;
            ensure!(count > 0 || count == -1, "the count must be positive or -1, got {count}");
            Ok(repeat(shuffle(given)?, count))
        }
    ),
    manage!(
        "AnonymousSeedGenerator",
        "(seed: int64, seed2: int64, reshuffle: bool) -> (handle: resource, deleter: variant) where stateful",
        Reads,
        |given, _| with_deleter(SeedGenerator::new(given, given.flag("reshuffle")?)?)
    ),
    manage!("DummySeedGenerator", DUMMY, Reads, |_, _| Ok(outputs![resource(())])),
    manage!("DeleteSeedGenerator", DELETE, Writes, |_, _| Ok(outputs![])),
];

/// The `buffer_size` that holds the whole input.
const EVERYTHING: i64 = -2;

/// Gives the random stream of each pass over a dataset.
#[derive(Clone)]
struct SeedGenerator(Arc<dyn Fn() -> Words + Send + Sync>);

impl SeedGenerator {
    fn new(given: &Given, reshuffles: bool) -> Result<Self> {
        let start = seeded([given.integer("seed")?, given.integer("seed2")?]);
        let seeds = Mutex::new(Words::new(start, 0));
        Ok(Self(Arc::new(move || {
            let mut seeds = seeds.lock();
            Words::new(if reshuffles { seeded([seeds.draw(), seeds.draw()].map(i64::from)) } else { start }, 0)
        })))
    }
}

fn shuffle(given: &Given) -> Result<Dataset> {
    let size =
        if given.integer("buffer_size")? == EVERYTHING { usize::MAX } else { given.at_least("buffer_size", 1)? };
    let SeedGenerator(stream) = match given.list("seed_generator").find_map(|handle| handle.object().ok()) {
        Some(generator) => SeedGenerator::clone(generator),
        None => SeedGenerator::new(given, given.attrs.get_or("reshuffle_each_iteration", true)?)?,
    };
    let input = given.input()?;
    let mut shuffled = Dataset::new(input.len, move || {
        let (mut words, mut input, mut buffer) = (stream(), input.open(), VecDeque::new());
        Cursor::new(move |host| {
            while buffer.len() < size
                && let Some(element) = input.next(host)?
            {
                buffer.try_reserve(1)?;
                buffer.push_back(element);
            }
            Ok(if buffer.is_empty() { None } else { buffer.swap_remove_front(words.below(buffer.len())) })
        })
    });
    shuffled.is_shuffle = true;
    Ok(shuffled)
}
