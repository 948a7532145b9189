//! `TF_ShapeAndTypeList`, whose fields C programs read, and `TFE_InferShapes`.

use std::ffi::c_int;
use std::ptr::{null_mut, slice_from_raw_parts_mut};

use tenrill_graph::{Dim, Fact, PartialShape};
use tenrill_tensor::{Result, error};

use super::Op;
use crate::attr_values;
use crate::boundary::{array, guard, required, to_int};
use crate::status::Status;
use crate::tensor::Tensor;

/// Its sizes are a boxed slice, or null.
#[repr(C)]
struct Item {
    rank: c_int,
    sizes: *mut i64,
    dtype: c_int,
}

/// Its items are a boxed slice.
#[repr(C)]
struct List {
    count: c_int,
    items: *mut Item,
}

impl Item {
    fn new(sizes: Option<&[i64]>, dtype: c_int) -> Self {
        let boxed = |sizes: &[i64]| Box::into_raw(Box::<[i64]>::from(sizes)).cast();
        let rank = sizes.map_or(-1, |sizes| to_int(sizes.len()));
        Self { rank, sizes: sizes.filter(|sizes| !sizes.is_empty()).map_or(null_mut(), boxed), dtype }
    }

    fn shape(&self) -> Result<PartialShape> {
        // SAFETY: the sizes are as many as the rank says.
        unsafe { attr_values::shape(self.sizes, self.rank) }
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        if !self.sizes.is_null() {
            // SAFETY: `new` boxed this many.
            drop(unsafe { Box::from_raw(slice_from_raw_parts_mut(self.sizes, self.rank as usize)) });
        }
    }
}

impl List {
    fn new(items: Vec<Item>) -> Box<Self> {
        Box::new(Self { count: to_int(items.len()), items: Box::into_raw(items.into_boxed_slice()).cast() })
    }

    fn slice(&self) -> *mut [Item] {
        slice_from_raw_parts_mut(self.items, self.count as usize)
    }

    fn items(&self) -> &[Item] {
        // SAFETY: `new` boxed this many.
        unsafe { &*self.slice() }
    }
}

impl Drop for List {
    fn drop(&mut self) {
        // SAFETY: `new` boxed this many.
        drop(unsafe { Box::from_raw(self.slice()) });
    }
}

fn item(list: Option<&mut List>, index: c_int) -> Option<&mut Item> {
    // SAFETY: `new` boxed this many, and the list is borrowed.
    unsafe { &mut *list?.slice() }.get_mut(usize::try_from(index).ok()?)
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewShapeAndTypeList(count: c_int) -> Option<Box<List>> {
    let (count, mut items) = (usize::try_from(count).ok()?, Vec::new());
    items.try_reserve_exact(count).ok()?;
    items.resize_with(count, || Item::new(Some(&[]), 0));
    Some(List::new(items))
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteShapeAndTypeList(_: Option<Box<List>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_DeleteShapeAndTypeListArray(lists: *mut Option<Box<List>>, count: c_int) {
    if !lists.is_null() {
        // SAFETY: the caller gives up its array, which is from `malloc`, and the lists in it.
        unsafe {
            slice_from_raw_parts_mut(lists, count.max(0) as usize).drop_in_place();
            libc::free(lists.cast());
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_ShapeAndTypeListSetShape(
    list: Option<&mut List>,
    index: c_int,
    sizes: *const i64,
    rank: c_int,
) {
    // SAFETY: the caller's array.
    item(list, index).into_iter().for_each(|item| *item = Item::new(unsafe { array(sizes, rank) }.ok(), item.dtype));
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeAndTypeListSetUnknownShape(list: Option<&mut List>, index: c_int) {
    item(list, index).into_iter().for_each(|item| *item = Item::new(None, item.dtype));
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeAndTypeListSetDtype(list: Option<&mut List>, index: c_int, dtype: c_int) {
    item(list, index).into_iter().for_each(|item| item.dtype = dtype);
}

/// The most that the three ways of describing an input say.
fn fact(shape: &Item, tensor: Option<&Tensor>, as_shape: Option<&Item>, held: Option<&List>) -> Result<Fact> {
    if let Some(tensor) = tensor {
        return tensor.to_value().map(Fact::of_constant);
    }
    if let Some([held]) = held.map(List::items) {
        return held.shape().map(Fact::holding);
    }
    let elements = as_shape.map(Item::shape).transpose()?;
    Ok(match elements.as_ref().and_then(PartialShape::dims).filter(|dims| !dims.is_empty()) {
        Some(elements) => Fact::of_elements(shape.shape()?, elements.into()),
        None => Fact::new(shape.shape()?),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_InferShapes(
    op: Option<&Op>,
    shapes: Option<&List>,
    tensors: *const Option<&Tensor>,
    tensors_as_shapes: Option<&List>,
    held: *const Option<&List>,
    result: *mut Box<List>,
    held_result: Option<&mut *mut *mut List>,
    status: Option<&mut Status>,
) {
    // SAFETY: the caller's arrays, each of which is null or has an item for each input, and its room for the result.
    guard(status, || unsafe {
        let (op, shapes) = (required(op)?, required(shapes)?.items());
        op.check()?;
        let len = |is_null| if is_null { 0 } else { shapes.len() };
        let (tensors, held) = (array(tensors, len(tensors.is_null()))?, array(held, len(held.is_null()))?);
        let input = |(index, shape)| {
            let as_shape = tensors_as_shapes.and_then(|list| list.items().get(index));
            fact(shape, tensors.get(index).copied().flatten(), as_shape, held.get(index).copied().flatten())
        };
        let outputs = op.inner.infer(&shapes.iter().enumerate().map(input).collect::<Result<Vec<_>>>()?)?;
        let sizes = |dims: &[Dim]| dims.iter().map(|dim| dim.value().unwrap_or(-1)).collect::<Vec<_>>();
        let items = outputs.iter().map(|fact| Item::new(fact.dims().map(sizes).as_deref(), 0));
        if result.is_null() {
            return Err(error!("the place for the output shapes is null"));
        }
        result.write(List::new(items.collect()));
        held_result.into_iter().for_each(|lists| *lists = null_mut());
        Ok(())
    });
}
