//! Datasets that run a function on each element.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tenrill_graph::prelude::*;
use tenrill_tensor::Code;

use crate::dataset::{Cardinality, Components, Cursor, Dataset, Next};
use crate::node::{Function, Given, dataset};

pub const OPS: &[OpType] = &[
    dataset!(
        "MapDataset",
        "input_dataset: variant, other_arguments: ...Targuments",
        "f: func; Targuments: list(type) >= 0; ",
        "; use_inter_op_parallelism: bool = true; preserve_cardinality: bool = false; force_synchronous: bool = false; \
         metadata: string = ''",
        map
    ),
    dataset!(
        "ParallelMapDataset",
        "input_dataset: variant, other_arguments: ...Targuments, num_parallel_calls: int32",
        "f: func; Targuments: list(type) >= 0; ",
        "; use_inter_op_parallelism: bool = true; sloppy: bool = false; preserve_cardinality: bool = false; \
         metadata: string = ''",
        map
    ),
    dataset!(
        "ParallelMapDatasetV2",
        "input_dataset: variant, other_arguments: ...Targuments, num_parallel_calls: int64",
        "f: func; Targuments: list(type) >= 0; ",
        "; use_inter_op_parallelism: bool = true; deterministic: string = 'default'; \
         preserve_cardinality: bool = false; use_unbounded_threadpool: bool = false; metadata: string = ''",
        map
    ),
    dataset!(
        "FilterDataset",
        "input_dataset: variant, other_arguments: ...Targuments",
        "predicate: func; Targuments: list(type) >= 0; ",
        "; metadata: string = ''",
        filter
    ),
];

/// A call that takes this long is worth another thread.
const SLOW_CALL: Duration = Duration::from_micros(10);
/// The first calls are slow because they compile, so this many in a row must be.
const SLOW_STREAK: usize = 4;
/// A few calls for each thread even out their lengths.
const CALLS_PER_THREAD: usize = 4;

pub fn map(given: &Given) -> Result<Dataset> {
    let (input, function) = (given.input()?, given.function());
    let keeps_len: bool = given.attrs.get("preserve_cardinality")?;
    let threads = match given.scalar("num_parallel_calls")? {
        Some(_) => given.tunable("num_parallel_calls", 1)?.unwrap_or(usize::MAX),
        None => 1,
    };
    Ok(Dataset::new(if keeps_len { input.len } else { Cardinality::Unknown }, move || {
        let (input, function) = (input.open(), function.clone());
        let mut mapper = Mapper { input, function, keeps_len, threads, slow_calls: 0, ahead: VecDeque::new() };
        Cursor::new(move |host| mapper.next(host))
    }))
}

struct Mapper {
    input: Cursor,
    function: Function,
    keeps_len: bool,
    threads: usize,
    slow_calls: usize,
    ahead: VecDeque<Ahead>,
}

/// An element that was read before it was asked for.
enum Ahead {
    Mapped(Components),
    /// The arguments of a call that is still to be made, perhaps because it failed when it was made early.
    Waiting(Components),
    Failed(tenrill_tensor::Error),
}

impl Mapper {
    fn next(&mut self, host: &dyn Host) -> Next {
        if self.ahead.is_empty() && self.threads > 1 && self.slow_calls >= SLOW_STREAK {
            self.work_ahead(host);
        }
        let arguments = match self.ahead.pop_front() {
            Some(Ahead::Mapped(element)) => return Ok(Some(element)),
            Some(Ahead::Failed(error)) => return Err(error),
            Some(Ahead::Waiting(arguments)) => arguments,
            None => match self.input.next(host)? {
                Some(element) => self.function.arguments(element),
                None => return Ok(None),
            },
        };
        let start = (self.threads > 1).then(Instant::now);
        let result = host.call(&self.function.name, &arguments);
        self.slow_calls = if start.is_some_and(|start| start.elapsed() > SLOW_CALL) { self.slow_calls + 1 } else { 0 };
        match result {
            Err(error) if error.code() == Code::OutOfRange && self.keeps_len => bail!("{error}"),
            Err(error) if error.code() == Code::OutOfRange => Ok(None),
            result => result.map(Some),
        }
    }

    fn work_ahead(&mut self, host: &dyn Host) {
        self.threads = self.threads.min(host.pool().threads());
        if self.threads == 1 || host.call_together(&self.function.name, &[]).is_none() {
            self.threads = 1;
            return;
        }
        let (mut calls, mut failure) = (Vec::new(), None);
        while calls.len() < self.threads * CALLS_PER_THREAD && failure.is_none() {
            match self.input.next(host) {
                Ok(Some(element)) => calls.push(self.function.arguments(element)),
                Ok(None) => break,
                Err(error) => failure = Some(Ahead::Failed(error)),
            }
        }
        let (start, arguments) = (Instant::now(), calls.iter().map(Components::as_slice).collect::<Vec<_>>());
        let mut results = host.call_together(&self.function.name, &arguments).unwrap_or_default().into_iter();
        if start.elapsed() < SLOW_CALL * CALLS_PER_THREAD as u32 {
            self.slow_calls = 0;
        }
        let outcome = |call| results.next().and_then(Result::ok).map_or(Ahead::Waiting(call), Ahead::Mapped);
        self.ahead.extend(calls.into_iter().map(outcome).chain(failure));
    }
}

fn filter(given: &Given) -> Result<Dataset> {
    let (input, predicate) = (given.input()?, given.function());
    Ok(Dataset::new(Cardinality::Unknown, move || {
        let (mut input, predicate) = (input.open(), predicate.clone());
        Cursor::new(move |host| {
            while let Some(element) = input.next(host)? {
                if predicate.call_for_scalar(element.clone(), DType::Bool, host)?.item::<Bool>()?.get() {
                    return Ok(Some(element));
                }
            }
            Ok(None)
        })
    }))
}
