//! What lists and arrays both hold.

use tenrill_graph::prelude::*;
use tenrill_ops_array::join::fill_strings;

use super::row_shape;

/// Room is made for this many items up front. A longer sequence grows as it is filled, whatever length it claims.
const MAX_RESERVED: usize = 1024;

/// Tensors of one dtype. An item that was never set reads as zeros.
#[derive(Clone)]
pub struct Sequence {
    dtype: DType,
    /// Every item fits it.
    pub(super) item_shape: PartialShape,
    len: usize,
    /// The items after these are not set.
    items: Vec<Option<Tensor>>,
}

impl Sequence {
    pub fn new(dtype: DType, item_shape: PartialShape, len: usize) -> Self {
        Self { dtype, item_shape, len, items: Vec::with_capacity(len.min(MAX_RESERVED)) }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(super) fn set_items(&self) -> impl Iterator<Item = (usize, &Tensor)> {
        self.items.iter().enumerate().filter_map(|(position, item)| Some((position, item.as_ref()?)))
    }

    /// Replaces each item that is set by `change` of it, which has its dtype and shape.
    pub(super) fn replace_each(&mut self, change: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
        self.items.iter_mut().flatten().try_for_each(|item| change(item).map(|changed| *item = changed))
    }

    /// Takes the items that are set in `other`. Where this has one too, it takes `combine` of both.
    pub(super) fn merge(&mut self, other: &Self, combine: &dyn Fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<()> {
        self.check_dtype(other.dtype)?;
        ensure!(self.len == other.len, "the lists have {} and {} items", self.len, other.len);
        self.item_shape = self.item_shape.merge(&other.item_shape)?;
        self.items.iter().flatten().try_for_each(|item| check_shape(item, &self.item_shape))?;
        for (position, item) in other.set_items() {
            self.set(position, self.get(position).map_or(Ok(item.clone()), |own| combine(own, item))?)?;
        }
        Ok(())
    }

    pub(super) fn resize(&mut self, len: usize) {
        self.items.truncate(len);
        self.len = len;
    }

    /// Lengthens the sequence, if need be, so that it has `index`.
    pub(super) fn grow_to(&mut self, index: i32) {
        self.len = self.len.max(usize::try_from(index).map_or(0, |index| index + 1));
    }

    #[inline]
    pub(super) fn check_dtype(&self, dtype: DType) -> Result<()> {
        ensure!(dtype == self.dtype, "the items are {}, not {dtype}", self.dtype);
        Ok(())
    }

    #[inline]
    pub(super) fn position(&self, index: i32) -> Result<usize> {
        let position = usize::try_from(index).ok().filter(|&position| position < self.len);
        position.ok_or_else(|| error!("index {index} is outside the {} items", self.len))
    }

    pub(super) fn positions(&self, indices: &[i32]) -> Result<Vec<usize>> {
        indices.iter().map(|&index| self.position(index)).collect()
    }

    /// The item, if it is set.
    #[inline]
    pub(super) fn get(&self, position: usize) -> Option<&Tensor> {
        self.items.get(position)?.as_ref()
    }

    pub(super) fn unset(&mut self, position: usize) {
        self.items.get_mut(position).map(Option::take);
    }

    #[inline]
    pub(super) fn set(&mut self, position: usize, item: Tensor) -> Result<()> {
        self.check_dtype(item.dtype())?;
        check_shape(&item, &self.item_shape)?;
        if position >= self.items.len() {
            self.items.try_reserve(position + 1 - self.items.len())?;
            self.items.resize_with(position + 1, || None);
        }
        self.items[position] = Some(item);
        Ok(())
    }

    pub(super) fn push(&mut self, item: Tensor) -> Result<()> {
        self.set(self.len, item)?;
        self.len += 1;
        Ok(())
    }

    /// One item, which must fit `expected`. Its elements are shared, not copied.
    #[inline]
    pub(super) fn read(&self, position: usize, expected: &PartialShape) -> Result<Tensor> {
        match self.get(position) {
            Some(item) => check_shape(item, expected).map(|()| item.clone()),
            None => Tensor::zeros(self.dtype, &settle(self.item_shape.merge(expected)?, self.set_shapes())?),
        }
    }

    /// The items at some positions as the rows of one tensor.
    pub(super) fn stack(
        &self,
        positions: impl ExactSizeIterator<Item = usize> + Clone,
        expected: &PartialShape,
    ) -> Result<Tensor> {
        let items = positions.clone().map(|position| self.get(position));
        let shapes = items.clone().flatten().map(Tensor::shape).chain(self.set_shapes());
        let row = settle(self.item_shape.merge(expected)?, shapes)?;
        let shape: Shape = [positions.len()].iter().chain(&row).copied().collect();
        let (mut stacked, row_len) = (Tensor::allocate(self.dtype, &shape)?, element_count(&row)?);
        if let Some(other) = items.clone().flatten().find(|item| item.shape() != &row[..]) {
            bail!("cannot stack items of shapes {row:?} and {:?}", other.shape());
        }
        join(&mut stacked, items.map(|item| (item, row_len)))?;
        Ok(stacked)
    }

    /// All items joined along their first axis, and the length of each. Their rows must fit `expected_row`.
    pub(super) fn concat(
        &self,
        expected_row: &PartialShape,
        unset_length: impl Fn(usize) -> Option<usize>,
    ) -> Result<Outputs> {
        ensure!(self.set_shapes().all(|shape| !shape.is_empty()), "cannot concatenate scalars");
        let row = row_shape(&self.item_shape)?.merge(expected_row)?;
        let row = settle(row, self.set_shapes().map(|shape| &shape[1..]))?;
        let declared_length = self.item_shape.dims().and_then(|dims| dims[0].size());
        let mut set_lengths = self.set_shapes().map(|shape| shape[0]);
        let common_length = set_lengths.next().filter(|&first| set_lengths.all(|length| length == first));
        let mut lengths = Tensor::allocate(DType::I64, &[self.len])?;
        let mut total = 0usize;
        for (position, cell) in lengths.values_mut::<i64>()?.iter_mut().enumerate() {
            let length = match self.get(position).map(Tensor::shape) {
                Some([length, rest @ ..]) if *rest == row[..] => Some(*length),
                Some(shape) => bail!("cannot concatenate an item of shape {shape:?} to rows of shape {row:?}"),
                None => declared_length.or_else(|| unset_length(position)).or(common_length),
            };
            let length = length.ok_or_else(|| error!("item {position} is not set, and its length is not known"))?;
            (*cell, total) = (length as i64, total.saturating_add(length));
        }
        let shape: Shape = [total].iter().chain(&row).copied().collect();
        let (mut joined, row_len) = (Tensor::allocate(self.dtype, &shape)?, element_count(&row)?);
        let sizes = lengths.values::<i64>()?.iter().map(|&length| length as usize * row_len);
        join(&mut joined, (0..self.len).map(|position| self.get(position)).zip(sizes))?;
        Ok(outputs![joined, lengths])
    }

    fn set_shapes(&self) -> impl Iterator<Item = &[usize]> {
        self.items.iter().flatten().map(Tensor::shape)
    }
}

#[inline]
fn check_shape(item: &Tensor, expected: &PartialShape) -> Result<()> {
    ensure!(expected.admits(item.shape()), "expected an item of shape {expected:?}, got {:?}", item.shape());
    Ok(())
}

/// Completes a shape from the first example, if it needs that.
fn settle<'a>(shape: PartialShape, mut examples: impl Iterator<Item = &'a [usize]>) -> Result<Shape> {
    if let Some(shape) = shape.concrete() {
        return Ok(shape);
    }
    let example =
        examples.next().ok_or_else(|| error!("no item is set, and their shape {shape:?} is not fully known"))?;
    ensure!(shape.admits(example), "expected items of shape {shape:?}, got {example:?}");
    Ok(example.into())
}

/// Fills a new tensor with each item in turn, or with as many zeros as the number beside it.
fn join<'a>(target: &mut Tensor, mut items: impl Iterator<Item = (Option<&'a Tensor>, usize)>) -> Result<()> {
    fn copy<C: Cell>(target: &mut Tensor, items: &mut dyn Iterator<Item = (Option<&Tensor>, usize)>) -> Result<()> {
        let mut rest = target.cells_mut::<C>()?;
        for (item, len) in items {
            let cells;
            (cells, rest) = rest.split_at_mut(len);
            match item {
                Some(item) => cells.clone_from_slice(item.cells()?),
                None => cells.fill(C::default()),
            }
        }
        Ok(())
    }
    if target.dtype() != DType::String {
        return for_cell!(target.dtype(), C => copy::<C>(target, &mut items));
    }
    let (strings, mut start) = (target.values_mut()?, 0);
    for (item, len) in items {
        fill_strings(&mut strings[start..], item.map_or(Ok(&[][..]), Tensor::values)?);
        start += len;
    }
    Ok(())
}
