//! A `TFE_Op`'s attrs. A `TFE_OpAttrs` is the op itself.

use std::ffi::c_int;

use tenrill_eager::{Context, Operation};
use tenrill_graph::array::Attr;
use tenrill_proto::attr_value::Value;
use tenrill_proto::{AttrValue, NameAttrList};
use tenrill_tensor::{Result, ResultExt, error};

use super::Op;
use crate::attr_values::{self, list};
use crate::attrs::KINDS;
use crate::boundary::{Text, array, guard, required, to_int};
use crate::buffer::{Buffer, decode};
use crate::status::Status;
use crate::tensor::Tensor;

/// Without a status, a failure waits for the run.
#[inline]
fn set(op: Option<&mut Op>, name: Text, status: Option<&mut Status>, value: impl FnOnce() -> Result<Value>) {
    let is_heard = status.is_some();
    guard(status, || {
        let (op, name) = (required(op)?, name.get());
        let result = value().map(|value| op.inner.set_attr(&name, &value)).context(|| format!("attr {name}"));
        result.inspect_err(|error| op.mistake = op.mistake.take().or((!is_heard).then(|| error.clone())))
    });
}

/// The op's name, and its attrs with their defaults.
fn function(op: *const Op) -> Result<NameAttrList> {
    // SAFETY: the caller's op, which is done with before any other is changed.
    let op = &required(unsafe { op.as_ref() })?.inner;
    Ok(NameAttrList { name: op.name().into(), attr: op.all_attrs()? })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrString(op: Option<&mut Op>, name: Text, value: *const u8, len: usize) {
    // SAFETY: the caller's array.
    set(op, name, None, || unsafe { attr_values::bytes(value, len) }.map(Value::S));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetAttrInt(op: Option<&mut Op>, name: Text, value: i64) {
    set(op, name, None, || Ok(Value::I(value)));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetAttrFloat(op: Option<&mut Op>, name: Text, value: f32) {
    set(op, name, None, || Ok(Value::F(value)));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetAttrBool(op: Option<&mut Op>, name: Text, value: u8) {
    set(op, name, None, || Ok(Value::B(value != 0)));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetAttrType(op: Option<&mut Op>, name: Text, value: c_int) {
    set(op, name, None, || Ok(Value::Type(value)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrShape(
    op: Option<&mut Op>,
    name: Text,
    dims: *const i64,
    rank: c_int,
    status: Option<&mut Status>,
) {
    // SAFETY: the caller's array.
    set(op, name, status, || Ok(Value::Shape(unsafe { attr_values::shape(dims, rank) }?.to_proto())));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetAttrTensor(
    op: Option<&mut Op>,
    name: Text,
    value: Option<&Tensor>,
    status: Option<&mut Status>,
) {
    set(op, name, status, || Ok(Value::Tensor(attr_values::tensor(value)?.into())));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrFunction(op: *mut Op, name: Text, value: *const Op) {
    let value = function(value).map(|function| Value::Func(function.into()));
    // SAFETY: the caller's op.
    set(unsafe { op.as_mut() }, name, None, || value);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrFunctionName(op: Option<&mut Op>, name: Text, value: *const u8, len: usize) {
    set(op, name, None, || {
        // SAFETY: the caller's array.
        let name = String::from_utf8_lossy(unsafe { array(value, len) }?).into();
        Ok(Value::Func(NameAttrList { name, ..Default::default() }.into()))
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrStringList(
    op: Option<&mut Op>,
    name: Text,
    values: *const *const u8,
    lens: *const usize,
    count: c_int,
) {
    // SAFETY: the caller's arrays.
    set(op, name, None, || list(|list| unsafe { attr_values::strings(values, lens, count) }.map(|all| list.s = all)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrIntList(op: Option<&mut Op>, name: Text, values: *const i64, count: c_int) {
    // SAFETY: the caller's array.
    set(op, name, None, || list(|list| unsafe { array(values, count) }.map(|all| list.i = all.into())));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrFloatList(op: Option<&mut Op>, name: Text, values: *const f32, count: c_int) {
    // SAFETY: the caller's array.
    set(op, name, None, || list(|list| unsafe { array(values, count) }.map(|all| list.f = all.into())));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrBoolList(op: Option<&mut Op>, name: Text, values: *const u8, count: c_int) {
    // SAFETY: the caller's array.
    set(op, name, None, || Ok(unsafe { array(values, count) }?.iter().map(|&value| value != 0).collect::<Attr>().0));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrTypeList(op: Option<&mut Op>, name: Text, values: *const c_int, count: c_int) {
    // SAFETY: the caller's array.
    set(op, name, None, || list(|list| unsafe { array(values, count) }.map(|all| list.r#type = all.into())));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrShapeList(
    op: Option<&mut Op>,
    name: Text,
    dims: *const *const i64,
    ranks: *const c_int,
    count: c_int,
    status: Option<&mut Status>,
) {
    // SAFETY: the caller's arrays.
    set(op, name, status, || Ok(Attr::from(unsafe { attr_values::shapes(dims, ranks, count) }?).0));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrFunctionList(op: *mut Op, name: Text, values: *const *const Op, count: c_int) {
    // SAFETY: the caller's array and op.
    unsafe {
        let value: Result<Attr> = array(values, count).and_then(|all| all.iter().map(|&op| function(op)).collect());
        set(op.as_mut(), name, None, || Ok(value?.0));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpSetAttrValueProto(
    op: Option<&mut Op>,
    name: Text,
    value: *const u8,
    len: usize,
    status: Option<&mut Status>,
) {
    // SAFETY: the caller's array.
    set(op, name, status, || Ok(Attr::from(decode::<AttrValue>(unsafe { array(value, len) }?)?).0));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetAttrs(op: *const Op) -> *const Op {
    op
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpAddAttrs(op: *mut Op, attrs: *const Op) {
    // SAFETY: the caller's ops, which are not one and the same.
    if let Some((op, attrs)) = (!std::ptr::eq(op, attrs)).then(|| unsafe { op.as_mut().zip(attrs.as_ref()) }).flatten()
    {
        op.inner.add_attrs(&attrs.inner);
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpAttrsSerialize(attrs: *const Op, result: Option<&mut Buffer>, status: Option<&mut Status>) {
    guard(status, || required(result)?.store(&function(attrs)?));
}

fn attr_type(op: &Operation, name: Text, is_list: Option<&mut u8>) -> Result<c_int> {
    let attr = op.signature().attr.iter().find(|attr| attr.name.as_bytes() == name.bytes());
    let declared = &attr.ok_or_else(|| error!("{} has no attr {:?}", op.name(), name.get()))?.r#type;
    let item = declared.strip_prefix("list(").and_then(|rest| rest.strip_suffix(')'));
    let kind = KINDS.iter().position(|&kind| kind == item.unwrap_or(declared));
    *required(is_list)? = item.is_some().into();
    kind.map(to_int).ok_or_else(|| error!("attr {} has the unknown kind {declared:?}", name.get()))
}

/// What a failed query gives: `TF_ATTR_INT`, as in TensorFlow.
const NO_TYPE: c_int = 1;

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetAttrType(
    op: Option<&Op>,
    name: Text,
    is_list: Option<&mut u8>,
    status: Option<&mut Status>,
) -> c_int {
    guard(status, || attr_type(&required(op)?.inner, name, is_list)).unwrap_or(NO_TYPE)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpNameGetAttrType(
    context: Option<&Context>,
    op: Text,
    name: Text,
    is_list: Option<&mut u8>,
    status: Option<&mut Status>,
) -> c_int {
    guard(status, || attr_type(&Operation::new(required(context)?, &op.get())?, name, is_list)).unwrap_or(NO_TYPE)
}
