//! Attr values, from the forms in which C gives them.

use std::ffi::c_int;

use tenrill_graph::PartialShape;
use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::{Bytes, TensorProto, TensorShapeProto};
use tenrill_tensor::Result;

use crate::boundary::{array, required};
use crate::tensor::Tensor;

pub fn list(fill: impl FnOnce(&mut ListValue) -> Result<()>) -> Result<Value> {
    let mut list = Box::<ListValue>::default();
    fill(&mut list).map(|()| Value::List(list))
}

/// # Safety
/// As for [`array`].
pub unsafe fn bytes(data: *const u8, len: usize) -> Result<Bytes> {
    // SAFETY: the caller's promise.
    unsafe { array(data, len) }.map(Bytes::copy_from_slice)
}

/// # Safety
/// As for [`array`], for the two arrays and each string.
pub unsafe fn strings(starts: *const *const u8, lens: *const usize, count: c_int) -> Result<Vec<Bytes>> {
    // SAFETY: the caller's promise.
    unsafe { array(starts, count)?.iter().zip(array(lens, count)?).map(|(&start, &len)| bytes(start, len)).collect() }
}

/// A negative rank is unknown.
///
/// # Safety
/// As for [`array`].
pub unsafe fn shape(sizes: *const i64, rank: c_int) -> Result<PartialShape> {
    // SAFETY: the caller's promise.
    if rank < 0 { Ok(PartialShape::UNKNOWN) } else { PartialShape::from_sizes(unsafe { array(sizes, rank) }?) }
}

/// # Safety
/// As for [`array`], for the two arrays and each shape.
pub unsafe fn shapes(starts: *const *const i64, ranks: *const c_int, count: c_int) -> Result<Vec<TensorShapeProto>> {
    // SAFETY: the caller's promise.
    unsafe {
        let pairs = array(starts, count)?.iter().zip(array(ranks, count)?);
        pairs.map(|(&sizes, &rank)| Ok(shape(sizes, rank)?.to_proto())).collect()
    }
}

pub fn tensor(tensor: Option<&Tensor>) -> Result<TensorProto> {
    TensorProto::from_tensor(&required(tensor)?.to_value()?)
}
