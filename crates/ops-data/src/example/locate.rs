//! Finding the wanted features in each record.

use std::iter::{Copied, StepBy, Zip};
use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;

use super::column::{Column, Form};
use super::wire;
use crate::indices::filled;
use crate::strings::{packed, quoted};

/// The key of each column.
#[derive(Clone)]
pub struct Keys {
    pub names: Vec<ByteString>,
    /// By their bytes and length, so that finding one calls nothing.
    short: FxHashMap<(u128, usize), usize>,
    long: FxHashMap<ByteString, usize>,
}

impl Keys {
    pub fn new(names: Vec<ByteString>) -> Result<Self> {
        let (mut short, mut long) = (FxHashMap::default(), FxHashMap::default());
        for (column, name) in names.iter().enumerate() {
            let earlier = match packed(name) {
                Some(bytes) => short.insert((bytes, name.len()), column),
                None => long.insert(name.clone(), column),
            };
            ensure!(earlier.is_none(), Internal, "key {} is given twice", quoted(name));
        }
        Ok(Self { names, short, long })
    }

    #[inline(always)]
    pub fn column(&self, key: &[u8]) -> Option<usize> {
        match packed(key) {
            Some(bytes) => self.short.get(&(bytes, key.len())),
            None => self.long.get(key),
        }
        .copied()
    }
}

/// Records by number, each with the `Feature` message of one column. That is empty where the record has none.
pub type Features<'a> = Zip<Range<usize>, Copied<StepBy<std::slice::Iter<'a, &'a [u8]>>>>;

/// Every stage deals out records alike, so that each thread finds its own in its cache.
pub fn records_per_task(records: usize, pool: Pool) -> usize {
    const MOST: usize = 256;
    records.div_ceil(pool.threads()).clamp(1, MOST)
}

/// The `Feature` message of each column of each record.
pub struct Located<'a> {
    keys: &'a Keys,
    pub records: usize,
    messages: Vec<&'a [u8]>,
}

impl<'a> Located<'a> {
    pub fn new(records: &'a [ByteString], columns: &[Column], keys: &'a Keys, pool: Pool) -> Result<Self> {
        let width = columns.len().max(1);
        let mut messages = filled(element_count(&[records.len(), width])?, &[][..])?;
        let (per_task, malformed) = (records_per_task(records.len(), pool), OnceLock::new());
        pool.chunks(&mut messages, per_task * width, |task, rows| {
            for (record, row) in (task * per_task..).zip(rows.chunks_exact_mut(width)) {
                let parsed = wire::for_each_feature(&records[record], |key, feature| {
                    // The last entry with a key wins, except that a dense column passes over empty ones.
                    if let Some(column) = keys.column(key)
                        && !(feature.is_empty() && matches!(columns[column].form, Form::Dense { .. }))
                    {
                        row[column] = feature;
                    }
                });
                if parsed.is_none() {
                    malformed.get_or_init(|| record);
                }
            }
        });
        match malformed.get() {
            Some(&record) => bail!("record {record} is not a tf.Example: {}", quoted(&records[record])),
            None => Ok(Self { keys, records: records.len(), messages }),
        }
    }

    #[inline]
    pub fn features(&self, column: usize, records: Range<usize>) -> Features<'_> {
        let width = self.keys.names.len();
        let messages = self.messages.get(records.start * width + column..).unwrap_or_default();
        records.zip(messages.iter().step_by(width).copied())
    }

    /// For errors.
    pub fn name(&self, column: usize) -> String {
        format!("feature {}", quoted(&self.keys.names[column]))
    }
}
