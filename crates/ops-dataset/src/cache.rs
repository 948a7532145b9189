//! Keeping the elements of a dataset in memory.

use std::sync::OnceLock;

use tenrill_graph::prelude::*;

use crate::dataset::{Cardinality, Components, Cursor, Dataset};
use crate::node::{DELETE, DUMMY, Given, dataset, manage, resource, with_deleter};

pub const OPS: &[OpType] = &[
    dataset!("CacheDataset", "input_dataset: variant, filename: string", "", "; metadata: string = ''", cache),
    dataset!(
        "CacheDatasetV2",
        "input_dataset: variant, filename: string, cache: resource",
        "",
        "; metadata: string = ''; stateful",
        cache
    ),
    manage!("AnonymousMemoryCache", "() -> (handle: resource, deleter: variant) where stateful", Reads, |_, _| {
        with_deleter(MemoryCache::default())
    }),
    manage!("DummyMemoryCache", DUMMY, Reads, |_, _| Ok(outputs![resource(())])),
    manage!("DeleteMemoryCache", DELETE, Writes, |_, _| Ok(outputs![])),
];

/// The first pass that reaches the end fills it.
#[derive(Clone, Default)]
struct MemoryCache(Arc<OnceLock<Dataset>>);

impl MemoryCache {
    fn fill(&self, elements: Vec<Components>) {
        let len = elements.len() as u64;
        self.0.get_or_init(|| Dataset::indexed(len, move |position| Ok(elements[position as usize].clone())));
    }
}

fn cache(given: &Given) -> Result<Dataset> {
    given.text("filename")?;
    let cache = given.list("cache").find_map(|handle| handle.object::<MemoryCache>().ok()).cloned().unwrap_or_default();
    let input = given.input()?;
    let len = input.len;
    Ok(Dataset::new(len, move || {
        if let Some(cached) = cache.0.get() {
            return cached.open();
        }
        let (mut input, cache, mut seen) = (input.open(), cache.clone(), Vec::new());
        Cursor::new(move |host| {
            let next = input.next(host)?;
            seen.try_reserve(1)?;
            seen.extend(next.clone());
            if next.is_none() || len == Cardinality::Finite(seen.len() as u64) {
                cache.fill(std::mem::take(&mut seen));
            }
            Ok(next)
        })
    }))
}
