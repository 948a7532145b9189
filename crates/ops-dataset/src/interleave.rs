//! Datasets that make a dataset of each element, and take turns among those.

use std::cell::Cell;

use tenrill_graph::prelude::*;

use crate::dataset::{Cardinality, Cursor, Dataset, MAX_DEPTH, Next};
use crate::node::{Function, Given, dataset};

pub const OPS: &[OpType] = &[
    dataset!(
        "FlatMapDataset",
        "input_dataset: variant, other_arguments: ...Targuments",
        "f: func; Targuments: list(type) >= 0; ",
        "; metadata: string = ''",
        |given| interleave(given, 1, 1)
    ),
    dataset!(
        "InterleaveDataset",
        "input_dataset: variant, other_arguments: ...Targuments, cycle_length: int64, block_length: int64",
        "f: func; Targuments: list(type) >= 0; ",
        "; metadata: string = ''",
        |given| interleave(given, given.tunable("cycle_length", 1)?.unwrap_or_else(cores), block_length(given)?)
    ),
    dataset!(
        "ParallelInterleaveDatasetV2",
        "input_dataset: variant, other_arguments: ...Targuments, cycle_length: int64, block_length: int64, \
         num_parallel_calls: int64",
        "f: func; Targuments: list(type) >= 0; ",
        "; sloppy: bool = false; metadata: string = ''",
        parallel
    ),
    dataset!(
        "ParallelInterleaveDatasetV3",
        "input_dataset: variant, other_arguments: ...Targuments, cycle_length: int64, block_length: int64, \
         num_parallel_calls: int64",
        "f: func; deterministic: string = 'default'; Targuments: list(type) >= 0; ",
        "; metadata: string = ''",
        parallel
    ),
    dataset!(
        "ParallelInterleaveDatasetV4",
        "input_dataset: variant, other_arguments: ...Targuments, cycle_length: int64, block_length: int64, \
         buffer_output_elements: int64, prefetch_input_elements: int64, num_parallel_calls: int64",
        "f: func; deterministic: string = 'default'; Targuments: list(type) >= 0; ",
        "; metadata: string = ''",
        parallel
    ),
];

fn cores() -> usize {
    Pool::new(0).threads()
}

fn block_length(given: &Given) -> Result<usize> {
    given.at_least("block_length", 1)
}

fn parallel(given: &Given) -> Result<Dataset> {
    /// The cycle's length decides the order, so it follows TensorFlow, which plans this many threads for each place.
    const THREADS_PER_PLACE: usize = 3;
    given.tunable("buffer_output_elements", 1)?;
    given.tunable("prefetch_input_elements", 0)?;
    let calls = given.tunable("num_parallel_calls", 1)?;
    let automatic = || calls.map_or(cores().div_ceil(THREADS_PER_PLACE), |calls| calls.min(cores()));
    let cycle_length = given.tunable("cycle_length", 1)?.unwrap_or_else(automatic);
    let mut dataset = interleave(given, cycle_length, block_length(given)?)?;
    if given.input()?.len == Cardinality::Infinite {
        dataset.len = Cardinality::Infinite;
    }
    Ok(dataset)
}

fn interleave(given: &Given, cycle_length: usize, block_length: usize) -> Result<Dataset> {
    let (input, function) = (given.input()?, given.function());
    Ok(Dataset::new(Cardinality::Unknown, move || {
        let (input, function, places) = (input.open(), function.clone(), Vec::new());
        let mut cycle = Cycle { input, function, cycle_length, block_length, places, place: 0, taken: 0 };
        Cursor::new(move |host| cycle.next(host))
    }))
}

struct Cycle {
    input: Cursor,
    function: Function,
    cycle_length: usize,
    block_length: usize,
    /// Each open dataset with its depth. Places are added during the first round, and removed once the input ends.
    places: Vec<Option<(Cursor, usize)>>,
    place: usize,
    /// How much of this place's block was taken.
    taken: usize,
}

impl Cycle {
    fn next(&mut self, host: &dyn Host) -> Next {
        loop {
            if self.place == self.places.len() {
                self.places.push(None);
            }
            match &mut self.places[self.place] {
                Some((cursor, depth)) => {
                    let next = Nesting::enter(*depth).and_then(|_nested| cursor.next(host))?;
                    self.taken += 1;
                    if next.is_none() {
                        self.places[self.place] = None;
                    }
                    if next.is_none() || self.taken == self.block_length {
                        (self.place, self.taken) = ((self.place + 1) % self.cycle_length, 0);
                    }
                    if next.is_some() {
                        return Ok(next);
                    }
                }
                vacant => match self.input.next(host)? {
                    Some(element) => {
                        let variant = self.function.call_for_scalar(element, DType::Variant, host)?;
                        *vacant = Some(Dataset::of(&variant).map(|dataset| (dataset.open(), dataset.depth))?);
                    }
                    None => {
                        self.places.remove(self.place);
                        if self.places.is_empty() {
                            return Ok(None);
                        }
                        self.cycle_length = self.places.len();
                        self.place %= self.cycle_length;
                    }
                },
            }
        }
    }
}

thread_local! {
    static NESTED_STAGES: Cell<usize> = const { Cell::new(0) };
}

/// Counts the stages that this thread is inside, since a function may return a dataset that calls it again.
struct Nesting(usize);

impl Nesting {
    fn enter(stages: usize) -> Result<Self> {
        let outside = NESTED_STAGES.get();
        ensure!(outside + stages <= MAX_DEPTH, ResourceExhausted, "datasets nest over {MAX_DEPTH} stages deep");
        NESTED_STAGES.set(outside + stages);
        Ok(Self(outside))
    }
}

impl Drop for Nesting {
    fn drop(&mut self) {
        NESTED_STAGES.set(self.0);
    }
}
