//! Datasets that pass on the elements of others: some, all, or again and again.

use tenrill_graph::prelude::*;

use crate::dataset::Cardinality::{Finite, Infinite, Unknown};
use crate::dataset::{Components, Cursor, Dataset};
use crate::node::{Given, dataset};

pub const OPS: &[OpType] = &[
    dataset!("TakeDataset", "input_dataset: variant, count: int64", "", "; metadata: string = ''", take),
    dataset!("SkipDataset", "input_dataset: variant, count: int64", "", "; metadata: string = ''", skip),
    dataset!("RepeatDataset", "input_dataset: variant, count: int64", "", "; metadata: string = ''", |given| {
        Ok(repeat(given.input()?, given.integer("count")?))
    }),
    dataset!(
        "ShardDataset",
        "input_dataset: variant, num_shards: int64, index: int64",
        "require_non_empty: bool = false; ",
        "; metadata: string = ''",
        shard
    ),
    dataset!(
        "ConcatenateDataset",
        "input_dataset: variant, another_dataset: variant",
        "",
        "; metadata: string = ''",
        concatenate
    ),
    dataset!("ZipDataset", "input_datasets: N * variant", "", "; N: int >= 1; metadata: string = ''", zip),
    // These only tune how TensorFlow's threads run a pipeline.
    dataset!(
        "PrefetchDataset",
        "input_dataset: variant, buffer_size: int64",
        "",
        "; slack_period: int = 0; legacy_autotune: bool = true; buffer_size_min: int = 0; metadata: string = ''",
        |given| given.tunable("buffer_size", 0).and_then(|_| unchanged(given))
    ),
    dataset!(
        "OptionsDataset",
        "input_dataset: variant",
        "serialized_options: string; ",
        "; metadata: string = ''",
        unchanged
    ),
    dataset!(
        "OptimizeDataset",
        "input_dataset: variant, optimizations: string",
        "",
        "; optimization_configs: list(string) = []",
        unchanged
    ),
    dataset!(
        "OptimizeDatasetV2",
        "input_dataset: variant, optimizations_enabled: string, optimizations_disabled: string, \
         optimizations_default: string",
        "",
        "; optimization_configs: list(string) = []",
        unchanged
    ),
    dataset!(
        "ModelDataset",
        "input_dataset: variant",
        "algorithm: int = 0; cpu_budget: int = 0; ram_budget: int = 0; ",
        "",
        unchanged
    ),
    dataset!("FinalizeDataset", "input_dataset: variant", "has_captured_ref: bool = false; ", "", unchanged),
    dataset!("RewriteDataset", "input_dataset: variant, rewrite_name: string", "", "", unchanged),
    dataset!("NonSerializableDataset", "input_dataset: variant", "", "", unchanged),
    dataset!("PrivateThreadPoolDataset", "input_dataset: variant, num_threads: int64", "", "", unchanged),
    dataset!(
        "MaxIntraOpParallelismDataset",
        "input_dataset: variant, max_intra_op_parallelism: int64",
        "",
        "",
        unchanged
    ),
];

fn unchanged(given: &Given) -> Result<Dataset> {
    let mut input = given.input()?;
    input.is_shuffle = false;
    Ok(input)
}

fn take(given: &Given) -> Result<Dataset> {
    let input = given.input()?;
    let Ok(count) = u64::try_from(given.integer("count")?) else { return Ok(input) };
    Ok(Dataset::new(if input.len == Unknown { Unknown } else { input.len.min(Finite(count)) }, move || {
        let (mut input, mut left) = (if count > 0 { input.open() } else { Cursor::default() }, count);
        Cursor::new(move |host| {
            let next = if left > 0 { input.next(host)? } else { None };
            Ok(next.inspect(|_| left -= 1))
        })
    }))
}

/// Passes over `first` elements, and then over `between` after each one that it gives.
fn stride(input: &Dataset, first: u64, between: u64) -> Cursor {
    let (mut input, mut unwanted) = (input.open(), first);
    Cursor::new(move |host| {
        while unwanted > 0 && input.next(host)?.is_some() {
            unwanted -= 1;
        }
        Ok(input.next(host)?.inspect(|_| unwanted = between))
    })
}

fn skip(given: &Given) -> Result<Dataset> {
    let input = given.input()?;
    Ok(match u64::try_from(given.integer("count")?) {
        Ok(count) => Dataset::new(input.len.map(|len| len.saturating_sub(count)), move || stride(&input, count, 0)),
        Err(_) => Dataset::new(input.len.map(|_| 0), Cursor::default),
    })
}

fn shard(given: &Given) -> Result<Dataset> {
    let (shards, index) = (given.at_least("num_shards", 1)? as u64, given.at_least("index", 0)? as u64);
    ensure!(index < shards, "the index must be below {shards}, got {index}");
    let (input, needs_all_shards) = (given.input()?, given.attrs.get::<bool>("require_non_empty")?);
    Ok(Dataset::new(input.len.map(|len| len.saturating_sub(index).div_ceil(shards)), move || {
        if !needs_all_shards {
            return stride(&input, index, shards - 1);
        }
        let (mut input, mut first_round) = (input.open(), true);
        Cursor::new(move |host| {
            let mut round = input.take(shards as usize, host)?;
            let is_short = std::mem::take(&mut first_round) && (round.len() as u64) < shards;
            ensure!(!is_short, "{} elements are too few for {shards} shards", round.len());
            Ok((index < round.len() as u64).then(|| round.swap_remove(index as usize)))
        })
    }))
}

/// A negative count repeats without end.
pub fn repeat(input: Dataset, count: i64) -> Dataset {
    let len = match (input.len, u64::try_from(count)) {
        (_, Ok(0)) => return Dataset::empty(),
        (len, Ok(count)) => len.map(|len| len.saturating_mul(count)),
        (Finite(0), Err(_)) => Finite(0),
        (_, Err(_)) => Infinite,
    };
    Dataset::new(len, move || {
        let (input, mut epoch, mut finished, mut is_empty) = (input.clone(), input.open(), 0, true);
        Cursor::new(move |host| {
            loop {
                if let Some(element) = epoch.next(host)? {
                    is_empty = false;
                    return Ok(Some(element));
                }
                finished += 1;
                // TensorFlow opens one pass too many, which uses up a seed of each shuffle that it has not fused.
                if finished == count && !input.is_shuffle {
                    input.open();
                }
                if finished == count || count < 0 && is_empty {
                    return Ok(None);
                }
                host.check_limits()?;
                (epoch, is_empty) = (input.open(), true);
            }
        })
    })
}

fn concatenate(given: &Given) -> Result<Dataset> {
    let (first, second) = (given.input()?, Dataset::of(&given.inputs[1])?.clone());
    let dtypes = |dataset: &Dataset| dataset.structure.0.iter().map(|&(dtype, _)| dtype).collect::<Vec<_>>();
    ensure!(dtypes(&first) == dtypes(&second), "cannot follow {} with {}", first.structure, second.structure);
    let len = match (first.len, second.len) {
        (Infinite, _) | (_, Infinite) => Infinite,
        (Finite(first), second) => second.map(|second| second.saturating_add(first)),
        (Unknown, _) => Unknown,
    };
    Ok(Dataset::new(len, move || {
        let (mut first, second, mut rest) = (first.open(), second.clone(), None);
        Cursor::new(move |host| match first.next(host)? {
            None => rest.get_or_insert_with(|| second.open()).next(host),
            element => Ok(element),
        })
    }))
}

fn zip(given: &Given) -> Result<Dataset> {
    let inputs = given.inputs.iter().map(|input| Dataset::of(input).cloned()).collect::<Result<Vec<_>>>()?;
    let lens = || inputs.iter().map(|input| input.len);
    Ok(Dataset::new(lens().find(|&len| len == Unknown).or(lens().min()).unwrap_or(Unknown), move || {
        let mut inputs: Vec<_> = inputs.iter().map(Dataset::open).collect();
        Cursor::new(move |host| {
            // Every input moves on despite an error, so that they stay in step.
            let (mut zipped, mut failure) = (Components::new(), None);
            for input in &mut inputs {
                match input.next(host) {
                    Ok(Some(element)) => zipped.extend(element),
                    Ok(None) => return failure.map_or(Ok(None), Err),
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
            failure.map_or(Ok(Some(zipped)), Err)
        })
    }))
}
