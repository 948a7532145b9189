//! Tensor lists. A list is a value: an op changes it in place only when nothing else refers to it.

use tenrill_graph::prelude::*;

use super::{Sequence, index_vector, indexed_rows, row_shape, rows, rules, scalar_index, size, split, stacked};

/// Adds the attrs of the ops that take an item shape of either integer type.
macro_rules! shaped {
    ($arguments:literal) => {
        concat!($arguments, " where element_dtype: type; shape_type: {indices}")
    };
}

pub const OPS: &[OpType] = &[
    op!(
        "EmptyTensorList",
        shaped!("(element_shape: shape_type, max_num_elements: int32) -> (handle: variant)"),
        |node| Empty(node.get("element_dtype")?)
    )
    .no_gradient(),
    op!(
        "TensorListReserve",
        shaped!("(element_shape: shape_type, num_elements: int32) -> (handle: variant)"),
        |node| Reserve(node.get("element_dtype")?)
    )
    .no_gradient(),
    op!(
        "TensorListFromTensor",
        shaped!("(tensor: element_dtype, element_shape: shape_type) -> (output_handle: variant)"),
        |_| FromTensor
    )
    .gradient(rules::from_tensor),
    op!(
        "TensorListSplit",
        shaped!("(tensor: element_dtype, element_shape: shape_type, lengths: int64) -> (output_handle: variant)"),
        |_| Split
    )
    .gradient(rules::split),
    op!(
        "TensorListScatter",
        shaped!("(tensor: element_dtype, indices: int32, element_shape: shape_type) -> (output_handle: variant)"),
        |_| Scatter
    )
    .gradient(rules::scatter),
    op!(
        "TensorListScatterV2",
        shaped!(
            "(tensor: element_dtype, indices: int32, element_shape: shape_type, num_elements: int32) \
             -> (output_handle: variant)"
        ),
        |_| Scatter
    )
    .gradient(rules::scatter),
    op!(
        "TensorListScatterIntoExistingList",
        "(input_handle: variant, tensor: element_dtype, indices: int32) -> (output_handle: variant) \
         where element_dtype: type",
        |_| ScatterInto
    )
    .gradient(rules::scatter_into),
    op!(
        "TensorListSetItem",
        "(input_handle: variant, index: int32, item: element_dtype) -> (output_handle: variant) \
         where element_dtype: type; resize_if_index_out_of_bounds: bool = false",
        |node| SetItem { grows: node.get("resize_if_index_out_of_bounds")? }
    )
    .gradient(rules::set_item),
    op!(
        "TensorListPushBack",
        "(input_handle: variant, tensor: element_dtype) -> (output_handle: variant) where element_dtype: type",
        |_| PushBack
    )
    .gradient(rules::push_back),
    op!(
        "TensorListPopBack",
        "(input_handle: variant, element_shape: int32) -> (output_handle: variant, tensor: element_dtype) \
         where element_dtype: type",
        |node| PopBack(node.get("element_dtype")?)
    )
    .gradient(rules::pop_back),
    op!("TensorListResize", "(input_handle: variant, size: int32) -> (output_handle: variant)", |_| Resize)
        .gradient(rules::resize),
    op!("TensorListLength", "(input_handle: variant) -> (length: int32)", |_| Length).no_gradient(),
    op!(
        "TensorListElementShape",
        "(input_handle: variant) -> (element_shape: shape_type) where shape_type: {indices}",
        |node| ElementShape(node.get("shape_type")?)
    )
    .no_gradient(),
    op!(
        "TensorListGetItem",
        "(input_handle: variant, index: int32, element_shape: Tshape) -> (item: element_dtype) \
         where element_dtype: type; Tshape: {indices} = int32",
        |node| GetItem(node.get("element_dtype")?)
    )
    .gradient(rules::get_item),
    op!(
        "TensorListStack",
        "(input_handle: variant, element_shape: int32) -> (tensor: element_dtype) \
         where element_dtype: type; num_elements: int = -1",
        |node| Stack { dtype: node.get("element_dtype")?, len: node.get::<i64>("num_elements")?.try_into().ok() }
    )
    .gradient(rules::stack),
    op!(
        "TensorListGather",
        "(input_handle: variant, indices: int32, element_shape: int32) -> (values: element_dtype) \
         where element_dtype: type",
        |node| Gather(node.get("element_dtype")?)
    )
    .gradient(rules::gather),
    op!(
        "TensorListConcat",
        "(input_handle: variant) -> (tensor: element_dtype, lengths: int64) \
         where element_dtype: type; element_shape: shape = ?",
        |node| Concat { dtype: node.get("element_dtype")?, item_shape: node.get("element_shape")? }
    )
    .gradient(rules::concat),
    op!(
        "TensorListConcatV2",
        shaped!(
            "(input_handle: variant, element_shape: shape_type, leading_dims: int64) \
             -> (tensor: element_dtype, lengths: int64)"
        ),
        |node| Concat { dtype: node.get("element_dtype")?, item_shape: PartialShape::UNKNOWN }
    )
    .gradient(rules::concat),
];

/// What the variant holds.
#[derive(Clone)]
pub struct TensorList {
    items: Sequence,
    /// How far it can be pushed.
    max_len: Option<usize>,
}

impl TensorList {
    pub(super) fn items(handle: &Tensor) -> Result<&Sequence> {
        Ok(&list(handle)?.items)
    }

    /// A copy of a list, changed.
    pub(super) fn changed(handle: &Tensor, change: impl FnOnce(&mut Sequence) -> Result<()>) -> Result<Tensor> {
        let mut copy = handle.clone();
        change(&mut list_mut(&mut copy)?.items).map(|()| copy)
    }
}

fn new_list(items: Sequence, max_len: Option<usize>) -> Result<Outputs> {
    Ok(outputs![Tensor::from_object(DType::Variant, Arc::new(TensorList { items, max_len }))])
}

#[inline]
fn list(handle: &Tensor) -> Result<&TensorList> {
    handle.dims::<0>()?;
    handle.object()
}

#[inline]
fn list_mut(handle: &mut Tensor) -> Result<&mut TensorList> {
    handle.dims::<0>()?;
    handle.object_mut()
}

#[inline]
fn items_of(handle: &Tensor, dtype: DType) -> Result<&Sequence> {
    let items = &list(handle)?.items;
    items.check_dtype(dtype).map(|()| items)
}

/// Sizes, with -1 for an unknown one; or a scalar -1 for an unknown rank.
#[inline]
fn item_shape(sizes: &Tensor) -> Result<PartialShape> {
    match (sizes.rank(), &sizes.integers()?[..]) {
        (0, [-1]) => Ok(PartialShape::UNKNOWN),
        (1, sizes) => PartialShape::from_sizes(sizes),
        _ => bail!("an item shape must be a vector or -1, got {sizes}"),
    }
}

fn infer_item_shape(sizes: &Fact) -> PartialShape {
    let Some([rank]) = sizes.dims() else { return PartialShape::UNKNOWN };
    let known = |dim: Dim| if dim.value().is_some_and(|size| size < 0) { Dim::UNKNOWN } else { dim };
    match sizes.elements() {
        Some(dims) => dims.into_iter().map(known).collect::<Dims>().into(),
        None => rank.size().map_or(PartialShape::UNKNOWN, PartialShape::of_rank),
    }
}

/// The shape of an item read from `list`. If the two disagree, only a run that reads an item fails.
fn infer_read(list: &Fact, sizes: &Fact) -> PartialShape {
    list.held().merge(&infer_item_shape(sizes)).unwrap_or_default()
}

fn infer_written(list: &Fact, item: &PartialShape) -> Result<Facts> {
    Ok(facts![Fact::holding(list.held().either(item))])
}

pub struct Empty(pub DType);

impl Op for Empty {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::holding(infer_item_shape(inputs[0]))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        new_list(Sequence::new(self.0, item_shape(&inputs[0])?, 0), scalar_index(&inputs[1])?.try_into().ok())
    }
}

pub struct Reserve(pub DType);

impl Op for Reserve {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::holding(infer_item_shape(inputs[0]))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        new_list(Sequence::new(self.0, item_shape(&inputs[0])?, size(&inputs[1])?), None)
    }
}

pub struct FromTensor;

impl Op for FromTensor {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::holding(row_shape(&inputs[0].shape)?.merge(&infer_item_shape(inputs[1]))?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (tensor, shape) = (&inputs[0], item_shape(&inputs[1])?);
        let rows = rows(tensor)?;
        ensure!(shape.admits(&tensor.shape()[1..]), "the rows of {:?} do not have shape {shape:?}", tensor.shape());
        ensure!(i32::try_from(rows.len()).is_ok(), "a list cannot have {} items", rows.len());
        let mut items = Sequence::new(tensor.dtype(), shape, rows.len());
        rows.enumerate().try_for_each(|(position, row)| items.set(position, row?))?;
        new_list(items, None)
    }
}

struct Split;

impl Op for Split {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::holding(infer_item_shape(inputs[1]))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut items = Sequence::new(inputs[0].dtype(), item_shape(&inputs[1])?, 0);
        split(&inputs[0], &inputs[2])?.into_iter().try_for_each(|piece| items.push(piece))?;
        new_list(items, None)
    }
}

fn scatter(items: &mut Sequence, tensor: &Tensor, indices: &Tensor, grows: bool) -> Result<()> {
    items.check_dtype(tensor.dtype())?;
    indexed_rows(tensor, indices)?.try_for_each(|(index, row)| set_item(items, index, row?, grows))
}

#[inline]
fn set_item(items: &mut Sequence, index: i32, item: Tensor, grows: bool) -> Result<()> {
    if grows {
        items.grow_to(index);
    }
    items.set(items.position(index)?, item)
}

struct Scatter;

impl Op for Scatter {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::holding(infer_item_shape(inputs[2]))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let len = inputs.iter().nth(3).filter(|len| scalar_index(len) != Ok(-1)).map(size).transpose()?;
        let mut items = Sequence::new(inputs[0].dtype(), item_shape(&inputs[2])?, len.unwrap_or(0));
        scatter(&mut items, &inputs[0], &inputs[1], len.is_none())?;
        new_list(items, None)
    }
}

struct ScatterInto;

impl Op for ScatterInto {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        infer_written(inputs[0], &row_shape(&inputs[1].shape)?)
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut handle = inputs.take(0);
        scatter(&mut list_mut(&mut handle)?.items, &inputs[1], &inputs[2], true)?;
        Ok(outputs![handle])
    }
}

pub struct SetItem {
    /// Whether an index past the end lengthens the list.
    pub grows: bool,
}

impl Op for SetItem {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        infer_written(inputs[0], &inputs[2].shape)
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (index, mut handle, item) = (scalar_index(&inputs[1])?, inputs.take(0), inputs.take(2));
        set_item(&mut list_mut(&mut handle)?.items, index, item, self.grows)?;
        Ok(outputs![handle])
    }
}

pub struct PushBack;

impl Op for PushBack {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        infer_written(inputs[0], &inputs[1].shape)
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (mut handle, item) = (inputs.take(0), inputs.take(1));
        let TensorList { items, max_len } = list_mut(&mut handle)?;
        ensure!(max_len.is_none_or(|max| items.len() < max), "the list is full with {} items", items.len());
        items.push(item)?;
        Ok(outputs![handle])
    }
}

/// One list with the items of another after its own.
pub(super) fn append_list(mut head: Tensor, tail: &Tensor, dtype: DType) -> Result<Tensor> {
    let (items, tail) = (&mut list_mut(&mut head)?.items, items_of(tail, dtype)?);
    items.check_dtype(dtype)?;
    let (start, shape) = (items.len(), &items.item_shape);
    ensure!(*shape == tail.item_shape, "the items have shapes {shape:?} and {:?}", tail.item_shape);
    ensure!(i32::try_from(start + tail.len()).is_ok(), "a list cannot have {} items", start + tail.len());
    items.resize(start + tail.len());
    let mut set = (0..tail.len()).filter_map(|position| Some((position, tail.get(position)?)));
    set.try_for_each(|(position, item)| items.set(start + position, item.clone()))?;
    Ok(head)
}

struct PopBack(DType);

impl Op for PopBack {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::holding(inputs[0].held()), Fact::new(infer_read(inputs[0], inputs[1]))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let items = items_of(&inputs[0], self.0)?;
        let last = items.len().checked_sub(1).ok_or_else(|| error!("the list is empty"))?;
        let (item, mut handle) = (items.read(last, &item_shape(&inputs[1])?)?, inputs.take(0));
        list_mut(&mut handle)?.items.resize(last);
        Ok(outputs![handle, item])
    }
}

struct Resize;

impl Op for Resize {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (len, mut handle) = (size(&inputs[1])?, inputs.take(0));
        list_mut(&mut handle)?.items.resize(len);
        Ok(outputs![handle])
    }
}

pub struct Length;

impl Op for Length {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Tensor::from_integers(DType::I32, &[], &[list(&inputs[0])?.items.len() as i64])?])
    }
}

struct ElementShape(DType);

impl Op for ElementShape {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let Some(dims) = list(&inputs[0])?.items.item_shape.dims() else {
            return Ok(outputs![Tensor::from_integers(self.0, &[], &[-1])?]);
        };
        let sizes: Integers = dims.iter().map(|dim| dim.value().unwrap_or(-1)).collect();
        Ok(outputs![Tensor::from_integers(self.0, &[sizes.len()], &sizes)?])
    }
}

pub struct GetItem(pub DType);

impl Op for GetItem {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(infer_read(inputs[0], inputs[2]))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let items = items_of(&inputs[0], self.0)?;
        Ok(outputs![items.read(items.position(*inputs[1].item()?)?, &item_shape(&inputs[2])?)?])
    }
}

pub struct Stack {
    pub dtype: DType,
    /// The length that the list must have.
    pub len: Option<usize>,
}

impl Op for Stack {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![stacked(self.len.map_or(Dim::UNKNOWN, Dim::from), &infer_read(inputs[0], inputs[1]))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let items = items_of(&inputs[0], self.dtype)?;
        let expected = self.len.unwrap_or(items.len());
        ensure!(items.len() == expected, "expected {expected} items, but the list has {}", items.len());
        Ok(outputs![items.stack(0..items.len(), &item_shape(&inputs[1])?)?])
    }
}

struct Gather(DType);

impl Op for Gather {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![stacked(inputs[1].ranked::<1>()?[0], &infer_read(inputs[0], inputs[2]))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let items = items_of(&inputs[0], self.0)?;
        let positions = items.positions(index_vector(&inputs[1])?)?;
        Ok(outputs![items.stack(positions.into_iter(), &item_shape(&inputs[2])?)?])
    }
}

struct Concat {
    dtype: DType,
    /// The newer version takes it as an input, with the lengths of the items that are not set.
    item_shape: PartialShape,
}

impl Op for Concat {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let shape = inputs.get(1).map_or_else(|| self.item_shape.clone(), |sizes| infer_read(inputs[0], sizes));
        Ok(facts![stacked(Dim::UNKNOWN, &row_shape(&shape)?), Fact::of_rank(1)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (shape, lengths) = match inputs.len() {
            1 => (self.item_shape.clone(), &[][..]),
            _ => (item_shape(&inputs[1])?, inputs[2].values::<i64>()?),
        };
        let common_length = shape.dims().and_then(|dims| dims.first()?.size());
        let unset_length = |position: usize| common_length.or_else(|| (*lengths.get(position)?).try_into().ok());
        items_of(&inputs[0], self.dtype)?.concat(&row_shape(&shape)?, unset_length)
    }
}
