//! What a tape holds, and for how long.
//!
//! A record holds its inputs, but not the outputs that the program holds. So it goes when the last of those dies, which
//! may in turn end its inputs and their records.

use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tenrill_graph::array::{Array, Call, Content};

use crate::mark::{Key, key};
use crate::walk::{SharedRule, Step};

/// Later records have larger numbers.
pub type Number = u64;

pub struct Record {
    pub call: Call,
    pub rule: Option<SharedRule<'static>>,
    pub outputs: SmallVec<[Held; 1]>,
    /// How many tracked outputs are alive.
    pub living: usize,
}

/// An output, which a rule may read when only its sibling is still in use.
pub struct Held {
    /// The value, as an array that the program does not have. A lone output needs none.
    pub spare: Option<Array>,
    pub tracked: Option<Weak<dyn Content>>,
}

impl Held {
    pub fn living(&self) -> Option<Array> {
        self.tracked.as_ref()?.upgrade().map(Array::from_content)
    }
}

#[derive(Default)]
pub struct Records {
    /// Each tracked array, with the record that made it.
    producers: FxHashMap<Key, Option<Number>>,
    records: FxHashMap<Number, Record>,
    count: Number,
}

impl Records {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn tracks(&self, array: &Array) -> bool {
        key(array).is_some_and(|key| self.producers.contains_key(&key))
    }

    pub fn watch(&mut self, key: Key) {
        self.producers.entry(key).or_default();
    }

    pub fn add(&mut self, record: Record) -> Number {
        self.count += 1;
        self.records.insert(self.count, record);
        self.count
    }

    /// Makes `array` the tracked form of an output.
    pub fn track(&mut self, number: Number, index: usize, array: &Array, key: Key) {
        if let Some(record) = self.records.get_mut(&number) {
            record.outputs[index].tracked = Some(Arc::downgrade(array.content()));
            record.living += 1;
            self.producers.insert(key, Some(number));
        }
    }

    /// Gives back the record of an array that died, if that was its last output.
    pub fn forget(&mut self, key: Key) -> Option<Record> {
        let number = self.producers.remove(&key)??;
        let record = self.records.get_mut(&number)?;
        record.living -= 1;
        if record.living == 0 { self.records.remove(&number) } else { None }
    }

    /// The records that lead to some arrays, in order.
    pub fn leading_to<'a>(&'a self, targets: impl Iterator<Item = &'a Array>) -> Vec<Number> {
        let (mut pending, mut found): (Vec<_>, _) = (targets.collect(), FxHashSet::default());
        while let Some(array) = pending.pop() {
            let producer = key(array).and_then(|key| *self.producers.get(&key)?);
            if let Some(number) = producer.filter(|&number| found.insert(number)) {
                pending.extend(&self.records[&number].call.inputs);
            }
        }
        let mut numbers: Vec<_> = found.into_iter().collect();
        numbers.sort_unstable();
        numbers
    }

    /// A record from [`leading_to`](Self::leading_to), as a step.
    pub fn copy(&self, number: Number) -> Step<'static> {
        let record = &self.records[&number];
        Step { call: record.call.clone(), outputs: record.arrays(), rule: record.rule.clone() }
    }

    pub fn take(&mut self, number: Number) -> Option<Step<'static>> {
        let record = self.records.remove(&number)?;
        Some(Step { outputs: record.arrays(), call: record.call, rule: record.rule })
    }
}

impl Record {
    fn arrays(&self) -> tenrill_graph::array::Arrays {
        let array = |held: &Held| held.living().or_else(|| held.spare.clone());
        self.outputs.iter().map(|held| array(held).expect("a target or a later record holds a lone output")).collect()
    }
}
