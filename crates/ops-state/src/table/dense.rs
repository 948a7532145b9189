//! A mutable table whose keys may be vectors. Checkpoints hold its buckets as they lie, so it hashes as TensorFlow does.

use parking_lot::RwLock;
use tenrill_graph::prelude::*;
use tenrill_ops_data::strings::murmur::murmur;

use super::Lookup;

trait Key: Element {
    fn hash(&self) -> u64;
}

impl Key for i32 {
    fn hash(&self) -> u64 {
        *self as u64
    }
}

impl Key for i64 {
    fn hash(&self) -> u64 {
        *self as u64
    }
}

impl Key for ByteString {
    fn hash(&self) -> u64 {
        murmur(self)
    }
}

fn hash<K: Key>(key: &[K]) -> u64 {
    let combine =
        |a: u64, b: u64| a ^ [b, 0x9e37_79b9_7f4a_7800, a << 10, a >> 4].into_iter().fold(0, u64::wrapping_add);
    if let [only] = key { only.hash() } else { key.iter().map(K::hash).fold(0, combine) }
}

/// What a table was declared as, apart from its special keys.
#[derive(Clone)]
pub(super) struct Settings {
    value_dtype: DType,
    value_shape: Shape,
    initial_buckets: usize,
    max_load: f32,
}

impl Settings {
    pub fn new(node: &Setup) -> Result<Self> {
        let (shape, max_load): (PartialShape, f32) = (node.get("value_shape")?, node.get("max_load_factor")?);
        let value_shape = shape.concrete().filter(|shape| shape.len() <= 1);
        let value_shape = value_shape.ok_or_else(|| error!("a value must be a scalar or a vector, not {shape:?}"))?;
        ensure!(max_load > 0.0 && max_load < 1.0, "max_load_factor must be between 0 and 1, got {max_load}");
        let initial_buckets: usize = node.get("initial_num_buckets")?;
        let is_valid = initial_buckets >= 4 && initial_buckets.is_power_of_two();
        ensure!(is_valid, "initial_num_buckets must be a power of two from 4 up, got {initial_buckets}");
        Ok(Self { value_dtype: node.get("value_dtype")?, value_shape, initial_buckets, max_load })
    }
}

pub(super) struct DenseTable {
    settings: Settings,
    /// The key of a bucket that was never used.
    empty: Tensor,
    /// The key of a bucket whose entry was removed.
    deleted: Option<Tensor>,
    buckets: RwLock<Buckets>,
}

/// A row of keys and a row of values for each of a power of two of buckets.
struct Buckets {
    keys: Tensor,
    values: Tensor,
    entries: usize,
}

impl Buckets {
    fn new(count: usize, empty: &Tensor, settings: &Settings) -> Result<Self> {
        let values = Tensor::zeros(settings.value_dtype, &[count, element_count(&settings.value_shape)?])?;
        Ok(Self {
            keys: tenrill_ops_array::broadcast_to(empty, &[count, empty.len()], Pool::SERIAL)?,
            values,
            entries: 0,
        })
    }

    fn count(&self) -> usize {
        self.keys.shape()[0]
    }
}

/// Copies the rows of `width` elements that each pair names, from one tensor to another.
fn copy_rows(source: &Tensor, target: &mut Tensor, width: usize, pairs: &[[usize; 2]]) -> Result<()> {
    for_cell!(source.dtype(), C => {
        let (source, target) = (source.cells::<C>()?, target.cells_mut::<C>()?);
        for [from, to] in pairs {
            target[to * width..][..width].clone_from_slice(&source[from * width..][..width]);
        }
    });
    Ok(())
}

/// A table's special keys, as their own type.
struct Marks<'a, K> {
    empty: &'a [K],
    deleted: &'a [K],
}

impl<K: Key + PartialEq> Marks<'_, K> {
    fn is_special(&self, key: &[K]) -> bool {
        key == self.empty || key == self.deleted
    }

    /// The bucket that has the key, or else the one that it should go to, if there is any.
    fn search(&self, buckets: &[K], key: &[K]) -> Result<usize, Option<usize>> {
        let count = buckets.len() / key.len();
        let (mut bucket, mut free) = (hash(key) as usize, None);
        for step in 0..count {
            bucket = bucket.wrapping_add(step) & (count - 1);
            match &buckets[bucket * key.len()..][..key.len()] {
                found if found == key => return Ok(bucket),
                found if found == self.empty => return Err(free.or(Some(bucket))),
                found if found == self.deleted => free = free.or(Some(bucket)),
                _ => {}
            }
        }
        Err(free)
    }

    /// Adds every entry whose key is not special.
    fn insert(&self, buckets: &mut Buckets, keys: &Tensor, values: &Tensor) -> Result<()> {
        let (stored, width, mut pairs) = (buckets.keys.values_mut::<K>()?, self.empty.len(), Vec::new());
        for (row, key) in keys.values()?.chunks(width).enumerate().filter(|(_, key)| !self.is_special(key)) {
            let bucket = self.search(stored, key).inspect_err(|_| buckets.entries += 1);
            let bucket = bucket.or_else(|free| free.ok_or_else(|| error!(Internal, "the table is full")))?;
            stored[bucket * width..][..width].clone_from_slice(key);
            pairs.push([row, bucket]);
        }
        let width = buckets.values.shape()[1];
        copy_rows(values, &mut buckets.values, width, &pairs)
    }
}

/// Runs `$body` with `$marks` as the table's [`Marks`].
macro_rules! with_marks {
    ($table:expr, $marks:ident => $body:expr) => {
        for_dtype!($table.empty.dtype(), K in [i64, ByteString, i32] => {
            let deleted = $table.deleted.as_ref().unwrap_or(&$table.empty);
            let $marks = Marks::<K> { empty: $table.empty.values()?, deleted: deleted.values()? };
            $body
        })
    };
}

impl DenseTable {
    pub fn new(settings: &Settings, inputs: &Inputs) -> Result<Self> {
        let (empty, deleted) = (inputs[0].clone(), inputs.iter().nth(1).cloned());
        let shape = empty.shape();
        ensure!(
            matches!(shape, [] | [(1..)]),
            "a key must be a scalar or a vector, but the empty key has shape {shape:?}"
        );
        if let Some(deleted) = &deleted {
            ensure!(
                deleted.shape() == shape,
                "the empty and deleted keys have shapes {shape:?} and {:?}",
                deleted.shape()
            );
            ensure!(*deleted != empty, "the empty and deleted keys must differ, but both are {empty}");
        }
        let buckets = RwLock::new(Buckets::new(settings.initial_buckets, &empty, settings)?);
        Ok(Self { settings: settings.clone(), empty, deleted, buckets })
    }

    /// The shape of the values for these keys, none of which may be special.
    fn values_shape(&self, keys: &Tensor, value_dtype: DType) -> Result<Shape> {
        self.check_dtypes(keys.dtype(), value_dtype)?;
        let (key, given) = (self.empty.shape(), keys.shape());
        let batch = given.strip_suffix(key).ok_or_else(|| error!("shape {given:?} does not end in a key's {key:?}"))?;
        let special = with_marks!(self, marks => {
            Ok(keys.values()?.chunks(marks.empty.len()).position(|key| marks.is_special(key)))
        })?;
        match special {
            Some(row) => bail!("key {row} is the table's empty or deleted key"),
            None => Ok(batch.iter().chain(&self.settings.value_shape).copied().collect()),
        }
    }

    /// Each key that is present, by its row, with its bucket.
    fn locate(&self, buckets: &Buckets, keys: &Tensor) -> Result<Vec<[usize; 2]>> {
        with_marks!(self, marks => {
            let (stored, rows) = (buckets.keys.values()?, keys.values()?.chunks(marks.empty.len()).enumerate());
            Ok(rows.filter_map(|(row, key)| Some([row, marks.search(stored, key).ok()?])).collect())
        })
    }
}

impl Lookup for DenseTable {
    fn dtypes(&self) -> [DType; 2] {
        [self.empty.dtype(), self.settings.value_dtype]
    }

    fn len(&self) -> usize {
        self.buckets.read().entries
    }

    fn find(&self, keys: &Tensor, default: &Tensor, pool: Pool) -> Result<Tensor> {
        let (shape, row) = (self.values_shape(keys, default.dtype())?, &self.settings.value_shape[..]);
        let got = default.shape();
        ensure!(got == row || got == &shape[..], "the default must have shape {row:?} or {shape:?}, not {got:?}");
        let (buckets, mut found) = (self.buckets.read(), tenrill_ops_array::broadcast_to(default, &shape, pool)?);
        let pairs: Vec<_> = self.locate(&buckets, keys)?.into_iter().map(|[row, bucket]| [bucket, row]).collect();
        copy_rows(&buckets.values, &mut found, element_count(row)?, &pairs)?;
        Ok(found)
    }

    fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        let (expected, got) = (self.values_shape(keys, values.dtype())?, values.shape());
        ensure!(
            expected[..] == *got,
            "keys of shape {:?} need values of shape {expected:?}, not {got:?}",
            keys.shape()
        );
        let buckets = &mut *self.buckets.write();
        let (needed, mut count) = (buckets.entries + keys.len() / self.empty.len(), buckets.count());
        while needed as f32 > count as f32 * self.settings.max_load {
            count = count.checked_mul(2).ok_or_else(|| error!(ResourceExhausted, "no room for {needed} entries"))?;
        }
        with_marks!(self, marks => {
            if count > buckets.count() {
                let mut grown = Buckets::new(count, &self.empty, &self.settings)?;
                marks.insert(&mut grown, &buckets.keys, &buckets.values)?;
                *buckets = grown;
            }
            marks.insert(buckets, keys, values)
        })
    }

    fn remove(&self, keys: &Tensor) -> Result<()> {
        self.values_shape(keys, self.settings.value_dtype)?;
        let deleted = self.deleted.as_ref().ok_or_else(|| error!("the table has no deleted key"))?;
        let buckets = &mut *self.buckets.write();
        let mut pairs: Vec<_> = self.locate(buckets, keys)?.into_iter().map(|[_, bucket]| [0, bucket]).collect();
        pairs.sort_unstable();
        pairs.dedup();
        buckets.entries -= pairs.len();
        copy_rows(deleted, &mut buckets.keys, deleted.len(), &pairs)
    }

    fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_dtypes(keys.dtype(), values.dtype())?;
        let (count, width) = (keys.shape().first().copied().unwrap_or(0), element_count(&self.settings.value_shape)?);
        let shapes = [[count, self.empty.len()], [count, width]];
        ensure!(
            count.is_power_of_two() && [keys.shape(), values.shape()] == [&shapes[0], &shapes[1]],
            "shapes {:?} and {:?} are not those of this table's exported buckets",
            keys.shape(),
            values.shape()
        );
        let entries = with_marks!(self, marks => {
            Ok(keys.values()?.chunks(marks.empty.len()).filter(|key| !marks.is_special(key)).count())
        })?;
        *self.buckets.write() = Buckets { keys: keys.clone(), values: values.clone(), entries };
        Ok(())
    }

    fn export(&self) -> Result<Outputs> {
        let buckets = self.buckets.read();
        Ok(outputs![buckets.keys.clone(), buckets.values.clone()])
    }
}
