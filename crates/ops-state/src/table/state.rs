//! A lookup table, and the rules of its use.

use parking_lot::RwLock;
use tenrill_graph::prelude::*;

use super::Lookup;
use super::entries::Entries;

/// What a table was declared as.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Layout {
    pub key_dtype: DType,
    pub value_dtype: DType,
    pub value_shape: Shape,
    /// Otherwise it is filled once, before it is used.
    pub mutable: bool,
}

impl Layout {
    pub fn new(node: &Setup, mutable: bool) -> Result<Self> {
        let value_shape = node.get_or("value_shape", PartialShape::of_rank(0))?;
        let value_shape = value_shape.concrete().ok_or_else(|| error!("value_shape {value_shape:?} must be known"))?;
        Ok(Self { key_dtype: node.get("key_dtype")?, value_dtype: node.get("value_dtype")?, value_shape, mutable })
    }

    fn no_entries(&self) -> Result<Entries> {
        Entries::new(self.key_dtype, self.value_dtype, element_count(&self.value_shape)?)
    }
}

pub(super) struct Table {
    name: String,
    pub layout: Layout,
    entries: RwLock<Option<Entries>>,
}

impl Table {
    pub fn new(name: &str, layout: Layout) -> Result<Self> {
        let entries = RwLock::new(Some(layout.no_entries()?).filter(|_| layout.mutable));
        Ok(Self { name: name.into(), layout, entries })
    }

    pub fn reset(&self) -> Result<()> {
        *self.entries.write() = Some(self.layout.no_entries()?).filter(|_| self.layout.mutable);
        Ok(())
    }

    pub fn is_initialized(&self) -> bool {
        self.entries.read().is_some()
    }

    fn change(&self, change: impl FnOnce(&mut Entries) -> Result<()>) -> Result<()> {
        match self.entries.write().as_mut() {
            Some(entries) if self.layout.mutable => change(entries),
            _ => bail!(Unimplemented, "table {} is not mutable", self.name),
        }
    }

    fn values_shape(&self, keys: &Tensor) -> Shape {
        keys.shape().iter().chain(&self.layout.value_shape).copied().collect()
    }

    fn check_entries(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_dtypes(keys.dtype(), values.dtype())?;
        let (expected, got) = (self.values_shape(keys), values.shape());
        ensure!(
            expected[..] == *got,
            "keys of shape {:?} need values of shape {expected:?}, not {got:?}",
            keys.shape()
        );
        Ok(())
    }

    fn check_repeats_agree(&self, entries: &Entries, keys: &Tensor, values: &Tensor) -> Result<()> {
        if entries.len() == keys.len() {
            return Ok(());
        }
        let mut kept = Tensor::allocate(values.dtype(), values.shape())?;
        entries.find(keys, values, &mut kept, Pool::SERIAL)?;
        match (0..keys.len()).find(|&index| kept.view(index, &[]) != values.view(index, &[])) {
            None => Ok(()),
            Some(index) => {
                let [key, first, second] = [keys, values, &kept].map(|tensor| tensor.format_element(index));
                bail!(FailedPrecondition, "table {} gets both {} and {} for key {}", self.name, first?, second?, key?)
            }
        }
    }
}

impl Lookup for Table {
    fn dtypes(&self) -> [DType; 2] {
        [self.layout.key_dtype, self.layout.value_dtype]
    }

    fn len(&self) -> usize {
        self.entries.read().as_ref().map_or(0, Entries::len)
    }

    fn find(&self, keys: &Tensor, default: &Tensor, pool: Pool) -> Result<Tensor> {
        self.check_dtypes(keys.dtype(), default.dtype())?;
        let (row, shape, got) = (&self.layout.value_shape[..], self.values_shape(keys), default.shape());
        ensure!(got == row || got == &shape[..], "the default must have shape {row:?} or {shape:?}, not {got:?}");
        let entries = self.entries.read();
        let entries =
            entries.as_ref().ok_or_else(|| error!(FailedPrecondition, "table {} is not initialized", self.name))?;
        let mut found = Tensor::allocate(default.dtype(), &shape)?;
        entries.find(keys, default, &mut found, pool)?;
        Ok(found)
    }

    fn import(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_entries(keys, values)?;
        let mut new = self.layout.no_entries()?;
        new.insert(keys, values)?;
        let mut entries = self.entries.write();
        if !self.layout.mutable {
            if let Some(old) = &*entries {
                let same = old.len() == new.len();
                ensure!(same, FailedPrecondition, "table {} was already initialized with other entries", self.name);
                return Ok(());
            }
            self.check_repeats_agree(&new, keys, values)?;
        }
        *entries = Some(new);
        Ok(())
    }

    fn insert(&self, keys: &Tensor, values: &Tensor) -> Result<()> {
        self.check_entries(keys, values)?;
        self.change(|entries| entries.insert(keys, values))
    }

    fn remove(&self, keys: &Tensor) -> Result<()> {
        self.check_dtypes(keys.dtype(), self.layout.value_dtype)?;
        self.change(|entries| entries.remove(keys))
    }

    fn export(&self) -> Result<Outputs> {
        let entries = self.entries.read();
        let entries = entries.as_ref().ok_or_else(|| error!(Aborted, "table {} is not initialized", self.name))?;
        entries.export(&self.layout.value_shape)
    }
}
