//! What is behind the handle of a tensor array.

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;

use super::Sequence;
use super::variant::add;

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub grows: bool,
    pub clear_after_read: bool,
    pub identical_shapes: bool,
    /// Whether a second write adds to the first, as gradients do, instead of failing.
    pub sums_writes: bool,
}

pub(super) struct TensorArray {
    pub items: Sequence,
    rules: Rules,
    /// The shapes of the items that were read and then cleared to save memory, if they were set.
    cleared: FxHashMap<usize, Option<Shape>>,
    /// In an array of gradients, the shape of the zeros that an item is until it is written.
    zero_shapes: FxHashMap<usize, Shape>,
    /// The array of gradients for each source.
    gradients: Vec<(String, Tensor)>,
    closed: bool,
}

pub(super) fn lock(handle: &Tensor) -> Result<MutexGuard<'_, TensorArray>> {
    let array = handle.object::<Mutex<TensorArray>>()?.lock();
    ensure!(!array.closed, "the array is closed");
    Ok(array)
}

impl TensorArray {
    pub fn new(items: Sequence, rules: Rules) -> Self {
        let (cleared, zero_shapes, gradients) = Default::default();
        Self { items, rules, cleared, zero_shapes, gradients, closed: false }
    }

    pub fn into_handle(self) -> Tensor {
        Tensor::from_object(DType::Resource, Arc::new(Mutex::new(self)))
    }

    pub fn write(&mut self, index: i32, mut item: Tensor, pool: Pool) -> Result<()> {
        if self.rules.grows {
            self.items.grow_to(index);
        }
        let position = self.items.position(index)?;
        ensure!(!self.cleared.contains_key(&position), "item {index} was already read");
        if let Some(earlier) = self.items.get(position) {
            ensure!(self.rules.sums_writes, "item {index} was already written");
            item = add(earlier, &item, pool)?;
        }
        let shape = self.rules.identical_shapes.then(|| item.shape().into());
        self.items.set(position, item)?;
        if let Some(shape) = shape {
            self.items.item_shape = shape;
        }
        Ok(())
    }

    /// Runs `read`, which uses the items at `positions`, and clears those if the rules say so.
    pub fn consume<T>(
        &mut self,
        dtype: DType,
        positions: impl Iterator<Item = usize> + Clone,
        read: impl FnOnce(&Sequence) -> Result<T>,
    ) -> Result<T> {
        self.items.check_dtype(dtype)?;
        for position in positions.clone().filter(|_| self.rules.sums_writes) {
            if let (None, Some(shape)) = (self.items.get(position), self.zero_shapes.remove(&position)) {
                self.items.set(position, Tensor::zeros(dtype, &shape)?)?;
            }
        }
        if !self.rules.clear_after_read {
            return read(&self.items);
        }
        for position in positions.clone() {
            let shape = self.items.get(position).map(|item| item.shape().into());
            let first_read = self.cleared.insert(position, shape).is_none();
            ensure!(first_read, "item {position} was cleared when it was read; set clear_after_read to false");
        }
        read(&self.items).inspect(|_| positions.for_each(|position| self.items.unset(position)))
    }

    /// The handle of the array of gradients for `source`, whose items have more axes in front.
    pub fn gradient(&mut self, source: &str, leading: &[usize]) -> Tensor {
        self.rules.grows = false;
        if let Some((_, handle)) = self.gradients.iter().find(|(other, _)| other == source) {
            return handle.clone();
        }
        let declared =
            self.items.item_shape.dims().map(|dims| Dim::slice(leading).iter().chain(dims).copied().collect());
        let items = Sequence::new(self.items.dtype(), PartialShape(declared), self.items.len());
        // A second derivative reads an item once for each term of its sum.
        let mut gradient = Self::new(items, Rules { clear_after_read: false, sums_writes: true, ..self.rules });
        let set = self.items.set_items().map(|(position, item)| (position, item.shape()));
        let cleared = self.cleared.iter().filter_map(|(&position, shape)| Some((position, shape.as_deref()?)));
        let shapes =
            set.chain(cleared).map(|(position, shape)| (position, leading.iter().chain(shape).copied().collect()));
        gradient.zero_shapes = shapes.collect();
        let handle = gradient.into_handle();
        self.gradients.push((source.into(), handle.clone()));
        handle
    }

    pub fn close(&mut self) {
        self.items.resize(0);
        self.closed = true;
    }
}
