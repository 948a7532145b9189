//! The contents of a lookup table: keys that are numbered in a hash set, and a row of values for each number.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use tenrill_graph::prelude::*;

/// The slot of a key that is not in the table.
const ABSENT: usize = usize::MAX;
const KEYS_PER_TASK: usize = 1024;

type Slots = SmallVec<[usize; 64]>;

pub(super) struct Entries {
    keys: Box<dyn Keys>,
    /// Flat, with spare room at the end.
    values: Tensor,
    row_len: usize,
}

impl Entries {
    pub fn new(key_dtype: DType, value_dtype: DType, row_len: usize) -> Result<Self> {
        let keys = for_dtype!(key_dtype, K in [i64, ByteString, i32] => {
            Ok(Box::new(IndexSet::<K, FxBuildHasher>::default()) as Box<dyn Keys>)
        });
        Ok(Self { keys: keys?, values: Tensor::allocate(value_dtype, &[0])?, row_len })
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Fills `found` with the row of each key. `default` is one row, or one for each key.
    pub fn find(&self, keys: &Tensor, default: &Tensor, found: &mut Tensor, pool: Pool) -> Result<()> {
        let slots = self.keys.find(keys, pool)?;
        for_cell!(found.dtype(), C => gather::<C>(self.values.cells()?, &slots, default.cells()?, found.cells_mut()?));
        Ok(())
    }

    /// Of two rows for one key, the later stays.
    pub fn insert(&mut self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let row_len = self.row_len;
        let needed = (self.len() + keys.len()).saturating_mul(row_len);
        if needed > self.values.len() {
            let mut grown = Tensor::allocate(values.dtype(), &[needed.max(2 * self.values.len())])?;
            for_cell!(values.dtype(), C => {
                grown.cells_mut::<C>()?[..self.values.len()].swap_with_slice(self.values.cells_mut()?)
            });
            self.values = grown;
        }
        let slots = self.keys.insert(keys)?;
        for_cell!(values.dtype(), C => {
            let rows = self.values.cells_mut::<C>()?;
            for (slot, row) in slots.into_iter().zip(values.cells()?.chunks(row_len.max(1))) {
                rows[slot * row_len..][..row_len].clone_from_slice(row);
            }
        });
        Ok(())
    }

    pub fn remove(&mut self, keys: &Tensor) -> Result<()> {
        let (old_len, row_len) = (self.len(), self.row_len);
        let slots = self.keys.remove(keys)?;
        for_cell!(self.values.dtype(), C => {
            let rows = self.values.cells_mut::<C>()?;
            for (slot, last) in slots.into_iter().zip((0..old_len).rev()) {
                (0..row_len).for_each(|column| rows.swap(slot * row_len + column, last * row_len + column));
            }
        });
        Ok(())
    }

    /// Every key, and the rows in the same order.
    pub fn export(&self, value_shape: &[usize]) -> Result<Outputs> {
        let shape: Shape = [self.len()].into_iter().chain(value_shape.iter().copied()).collect();
        Ok(outputs![self.keys.export()?, self.values.view(0, &shape)?])
    }
}

fn gather<C: Cell>(rows: &[C], slots: &[usize], default: &[C], found: &mut [C]) {
    let Some(row_len @ 1..) = found.len().checked_div(slots.len()) else { return };
    if default.len() == 1 && row_len == 1 {
        return found
            .iter_mut()
            .zip(slots)
            .for_each(|(cell, &slot)| cell.clone_from(rows.get(slot).unwrap_or(&default[0])));
    }
    for ((row, &slot), default) in found.chunks_mut(row_len).zip(slots).zip(default.chunks(row_len).cycle()) {
        row.clone_from_slice(if slot == ABSENT { default } else { &rows[slot * row_len..][..row_len] });
    }
}

trait Keys: Send + Sync {
    fn len(&self) -> usize;
    fn find(&self, keys: &Tensor, pool: Pool) -> Result<Slots>;
    fn insert(&mut self, keys: &Tensor) -> Result<Slots>;
    /// The slots that were freed. Each in turn went to the key that was then last.
    fn remove(&mut self, keys: &Tensor) -> Result<Slots>;
    fn export(&self) -> Result<Tensor>;
}

impl<K: Element + Hash + Eq> Keys for IndexSet<K, FxBuildHasher> {
    fn len(&self) -> usize {
        self.len()
    }

    fn find(&self, keys: &Tensor, pool: Pool) -> Result<Slots> {
        let keys = keys.values::<K>()?;
        let mut slots = smallvec![ABSENT; keys.len()];
        pool.chunks(&mut slots, KEYS_PER_TASK, |task, slots| {
            for (slot, key) in slots.iter_mut().zip(&keys[task * KEYS_PER_TASK..]) {
                *slot = self.get_index_of(key).unwrap_or(ABSENT);
            }
        });
        Ok(slots)
    }

    fn insert(&mut self, keys: &Tensor) -> Result<Slots> {
        self.try_reserve(keys.len()).map_err(|cause| error!(ResourceExhausted, "{cause}"))?;
        Ok(keys.values::<K>()?.iter().map(|key| self.insert_full(key.clone()).0).collect())
    }

    fn remove(&mut self, keys: &Tensor) -> Result<Slots> {
        Ok(keys.values::<K>()?.iter().filter_map(|key| Some(self.swap_remove_full(key)?.0)).collect())
    }

    fn export(&self) -> Result<Tensor> {
        let mut keys = Tensor::allocate(K::DTYPE, &[self.len()])?;
        keys.values_mut::<K>()?.iter_mut().zip(self).for_each(|(cell, key)| cell.clone_from(key));
        Ok(keys)
    }
}
