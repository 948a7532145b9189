//! Parsing features straight into the matrix that a network takes, with their embeddings looked up.

use std::ops::Range;
use std::sync::OnceLock;

use tenrill_graph::prelude::*;

use super::column;
use super::locate::{Features, Located, records_per_task};
use super::wire::{self, Value};
use crate::indices::check_rows;
use crate::segment::bags::Bags;
use crate::segment::lookup::Lookup;
use crate::strings::hash::HashBucket;

/// Records are taken this many at a time, so that their rows stay in cache until every block is written.
const TILE_RECORDS: usize = 32;

/// Some adjacent columns of a float32 matrix that has a row for each record.
#[derive(Clone)]
pub struct Block {
    /// Which of the parser's features it comes from.
    pub feature: usize,
    pub width: usize,
    pub source: Source,
}

#[derive(Clone)]
pub enum Source {
    /// A dense float32 feature of a fixed size. Its default is of that size too, or empty.
    Floats { default: Tensor },
    /// A sparse feature of int64 ids, or of strings that `hash` turns into ids, in a float32 table.
    Embedding { table: Tensor, hash: Option<HashBucket>, lookup: Lookup },
}

pub(super) fn width(blocks: &[Block]) -> usize {
    blocks.iter().map(|block| block.width).sum()
}

pub(super) fn read(blocks: &[Block], located: &Located, pool: Pool) -> Result<Tensor> {
    let (records, stride) = (located.records, width(blocks));
    let (mut matrix, failure) = (Tensor::allocate(DType::F32, &[records, stride])?, OnceLock::new());
    let per_task = records_per_task(records, pool);
    pool.chunks(matrix.values_mut()?, per_task * stride, |task, rows| {
        let mut bags = BagBuffers { ids: Vec::with_capacity(4 * TILE_RECORDS), splits: [0; TILE_RECORDS + 1] };
        let starts = (task * per_task..).step_by(TILE_RECORDS);
        let written = rows.chunks_mut(TILE_RECORDS * stride).zip(starts).try_for_each(|(tile, first)| {
            let (records, mut offset) = (first..first + tile.len() / stride, 0);
            blocks.iter().try_for_each(|block| {
                let output = &mut tile[offset..];
                offset += block.width;
                block.write(located, records.clone(), &mut bags, output, stride).context(|| located.name(block.feature))
            })
        });
        if let Err(error) = written {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(matrix), Err)
}

/// The ids of one feature of a tile of records.
struct BagBuffers {
    ids: Vec<i64>,
    splits: [usize; TILE_RECORDS + 1],
}

impl BagBuffers {
    /// `append` adds the ids of one record.
    #[inline(always)]
    fn fill(
        &mut self,
        features: Features,
        lookup: &Lookup,
        append: impl Fn(usize, &[u8], &mut Vec<i64>) -> Result<()>,
    ) -> Result<()> {
        self.ids.clear();
        for ((record, feature), end) in features.zip(&mut self.splits[1..]) {
            let start = self.ids.len();
            append(record, feature, &mut self.ids)?;
            self.ids.extend(lookup.fallback.filter(|_| self.ids.len() == start));
            *end = self.ids.len();
        }
        Ok(())
    }
}

impl Block {
    fn write(
        &self,
        located: &Located,
        records: Range<usize>,
        bags: &mut BagBuffers,
        output: &mut [f32],
        stride: usize,
    ) -> Result<()> {
        let (count, features) = (records.len(), located.features(self.feature, records));
        let (table, hash, lookup) = match &self.source {
            Source::Floats { default } => {
                return column::write_fixed(features, self.width, default.values()?, output, stride);
            }
            Source::Embedding { table, hash, lookup } => (table, hash, lookup),
        };
        match hash {
            Some(hash) => bags.fill(features, lookup, |record, feature, ids| {
                let list = column::list_message::<ByteString>(record, feature)?;
                wire::for_each_string(list, |string| ids.push(hash.bucket(string)))
                    .ok_or_else(|| column::malformed(record))
            }),
            None => bags.fill(features, lookup, |record, feature, ids| {
                let ((list, len), start) = (column::list::<i64>(record, feature)?, ids.len());
                ids.resize(start + len, 0);
                i64::decode_list(list, &mut ids[start..]);
                ids.extract_if(start.., |id| !lookup.keeps(*id)).for_each(drop);
                Ok(())
            }),
        }?;
        check_rows(&bags.ids, table.shape()[0])?;
        let (table, splits) = (table.values()?, &bags.splits[..=count]);
        Bags { table, width: self.width, rows: &bags.ids, splits, reduction: lookup.reduction }.reduce(output, stride);
        Ok(())
    }
}
