//! Reading a `TF_Operation`'s attrs. Those that it leaves out have their defaults.

use std::ffi::c_int;

use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::{AttrValue, TensorShapeProto};
use tenrill_tensor::{Code, Error, Result, ensure, error};

use crate::boundary::{Text, fill, required, room, to_int};
use crate::buffer::Buffer;
use crate::operation::{Operation, View, inspect};
use crate::status::Status;
use crate::tensor::Tensor;

/// `TF_AttrType`'s values are positions here, and these are their names in signatures.
pub const KINDS: [&str; 9] = ["string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func"];

#[derive(Default)]
#[repr(C)]
struct Metadata {
    is_list: bool,
    list_size: i64,
    kind: c_int,
    total_size: i64,
}

fn all<'a>(view: View<'_, 'a>) -> impl Iterator<Item = (&'a str, &'a AttrValue)> {
    let def = &view.node.def;
    def.attr.iter().map(|(name, value)| (name.as_str(), value)).chain(view.nodes.default_attrs(def))
}

/// One attr of one node.
#[derive(Clone, Copy)]
struct Attr<'a> {
    name: &'a str,
    value: &'a AttrValue,
    /// Such as `list(int)`, if the op declares the attr.
    declared: Option<&'a str>,
}

/// `if_absent` is the code that TensorFlow gives, which differs between functions.
fn read<T>(
    operation: Option<&Operation>,
    name: Text,
    if_absent: Code,
    status: Option<&mut Status>,
    read: impl FnOnce(Attr) -> Result<T>,
) -> Option<T> {
    inspect(operation, status, |view| {
        let absent = || Error::new(if_absent, format_args!("node {} has no attr {:?}", view.node.def.name, name.get()));
        let (name, value) = all(view).find(|(other, _)| other.as_bytes() == name.bytes()).ok_or_else(absent)?;
        let declared = view.attrs().ok().and_then(|attrs| attrs.signature.attr.iter().find(|attr| attr.name == name));
        read(Attr { name, value, declared: declared.map(|attr| attr.r#type.as_str()) })
    })
}

impl<'a> Attr<'a> {
    fn any_list(self) -> Option<&'a ListValue> {
        static EMPTY: std::sync::LazyLock<ListValue> = std::sync::LazyLock::new(ListValue::default);
        match &self.value.value {
            Some(Value::List(list)) => Some(list),
            Some(_) => None,
            None => Some(&EMPTY),
        }
    }

    /// The kind and length of a list's items, unless it has none.
    fn items(list: &ListValue) -> Option<(&'static str, usize)> {
        let ListValue { s, i, f, b, r#type, shape, tensor, func } = list;
        let lens = [s.len(), i.len(), f.len(), b.len(), r#type.len(), shape.len(), tensor.len(), 0, func.len()];
        KINDS.into_iter().zip(lens).find(|&(_, len)| len > 0)
    }

    fn list(self, kind: &str) -> Result<&'a ListValue> {
        let list = self.any_list().filter(|list| Self::items(list).is_none_or(|(other, _)| other == kind));
        list.ok_or_else(|| error!("attr {} is not a list({kind})", self.name))
    }

    fn metadata(self) -> Result<Metadata> {
        let rank = |shape: &TensorShapeProto| shape.dims().map(|dims| dims.len());
        let (kind, list_size, total_size) = match &self.value.value {
            Some(Value::S(bytes)) => ("string", None, Some(bytes.len())),
            Some(Value::I(_)) => ("int", None, None),
            Some(Value::F(_)) => ("float", None, None),
            Some(Value::B(_)) => ("bool", None, None),
            Some(Value::Type(_)) => ("type", None, None),
            Some(Value::Shape(shape)) => ("shape", None, rank(shape)),
            Some(Value::Tensor(_)) => ("tensor", None, None),
            Some(Value::Placeholder(_)) => ("placeholder", None, None),
            Some(Value::Func(_)) => ("func", None, None),
            Some(Value::List(_)) | None => match self.any_list().and_then(|list| Some((list, Self::items(list)?))) {
                Some((list, ("string", len))) => ("string", Some(len), Some(list.s.iter().map(|s| s.len()).sum())),
                Some((list, ("shape", len))) => ("shape", Some(len), Some(list.shape.iter().filter_map(rank).sum())),
                Some((_, (kind, len))) => (kind, Some(len), None),
                None => {
                    (self.declared.unwrap_or("string").trim_start_matches("list(").trim_end_matches(')'), Some(0), None)
                }
            },
        };
        let kind =
            KINDS.iter().position(|&other| other == kind).ok_or_else(|| error!("{kind} is not a kind of attr"))?;
        let size = |size: Option<usize>| size.map_or(-1, |size| size as i64);
        Ok(Metadata {
            is_list: list_size.is_some(),
            list_size: size(list_size),
            kind: to_int(kind),
            total_size: size(total_size),
        })
    }
}

/// The one value of an attr, which must be of this variant.
macro_rules! single {
    ($attr:expr, $variant:ident, $kind:literal) => {
        match &$attr.value.value {
            Some(Value::$variant(value)) => value,
            _ => return Err(error!("attr {} is not a single {}", $attr.name, $kind)),
        }
    };
}

macro_rules! plain_getters {
    ($($one:ident, $many:ident: $type:ty, $variant:ident, $field:ident, $kind:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $one(operation: Option<&Operation>, name: Text, value: *mut $type, status: Option<&mut Status>) {
            // SAFETY: the caller's variable.
            read(operation, name, Code::NotFound, status, |attr| unsafe { fill(value, 1, [*single!(attr, $variant, $kind)]) });
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $many(
            operation: Option<&Operation>,
            name: Text,
            values: *mut $type,
            room: c_int,
            status: Option<&mut Status>,
        ) {
            read(operation, name, Code::NotFound, status, |attr| {
                // SAFETY: the caller's array.
                unsafe { fill(values, room, attr.list($kind)?.$field.iter().copied()) }
            });
        }
    )*};
}

plain_getters! {
    TF_OperationGetAttrInt, TF_OperationGetAttrIntList: i64, I, i, "int";
    TF_OperationGetAttrFloat, TF_OperationGetAttrFloatList: f32, F, f, "float";
    TF_OperationGetAttrBool, TF_OperationGetAttrBoolList: bool, B, b, "bool";
    TF_OperationGetAttrType, TF_OperationGetAttrTypeList: c_int, Type, r#type, "type";
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationGetAttrMetadata(
    operation: Option<&Operation>,
    name: Text,
    status: Option<&mut Status>,
) -> Metadata {
    read(operation, name, Code::InvalidArgument, status, |attr| attr.metadata()).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetAttrString(
    operation: Option<&Operation>,
    name: Text,
    bytes: *mut u8,
    room: usize,
    status: Option<&mut Status>,
) {
    read(operation, name, Code::InvalidArgument, status, |attr| {
        // SAFETY: the caller's array.
        unsafe { fill(bytes, room, single!(attr, S, "string").iter().copied()) }
    });
}

/// Lays rows end to end in `storage`, and gives where each begins.
///
/// # Safety
/// As for [`room`].
unsafe fn pack<T: Copy>(storage: *mut T, len: impl TryInto<usize>, rows: &[impl AsRef<[T]>]) -> Result<Vec<*mut T>> {
    // SAFETY: the caller's promise.
    let storage = unsafe { room(storage, len) }?;
    let needed: usize = rows.iter().map(|row| row.as_ref().len()).sum();
    ensure!(needed <= storage.len(), "the storage has room for {} of {needed} items", storage.len());
    let (mut starts, mut rest) = (Vec::new(), storage);
    for row in rows {
        let (slots, after) = rest.split_at_mut(row.as_ref().len());
        starts.push(slots.write_copy_of_slice(row.as_ref()).as_mut_ptr());
        rest = after;
    }
    Ok(starts)
}

fn first<T>(items: &[T], count: c_int) -> &[T] {
    &items[..items.len().min(count.max(0) as usize)]
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetAttrStringList(
    operation: Option<&Operation>,
    name: Text,
    starts: *mut *mut u8,
    lens: *mut usize,
    room: c_int,
    storage: *mut u8,
    storage_len: usize,
    status: Option<&mut Status>,
) {
    read(operation, name, Code::InvalidArgument, status, |attr| {
        let strings = first(&attr.list("string")?.s, room);
        // SAFETY: the caller's arrays.
        unsafe {
            fill(starts, room, pack(storage, storage_len, strings)?)?;
            fill(lens, room, strings.iter().map(|string| string.len()))
        }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetAttrShape(
    operation: Option<&Operation>,
    name: Text,
    sizes: *mut i64,
    rank: c_int,
    status: Option<&mut Status>,
) {
    read(operation, name, Code::NotFound, status, |attr| {
        // SAFETY: the caller's array.
        unsafe { fill(sizes, rank.max(0), single!(attr, Shape, "shape").dims().into_iter().flatten()) }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetAttrShapeList(
    operation: Option<&Operation>,
    name: Text,
    starts: *mut *mut i64,
    ranks: *mut c_int,
    room: c_int,
    storage: *mut i64,
    storage_len: c_int,
    status: Option<&mut Status>,
) {
    read(operation, name, Code::NotFound, status, |attr| {
        let shapes = first(&attr.list("shape")?.shape, room);
        let rows: Vec<Vec<_>> = shapes.iter().map(|shape| shape.dims().into_iter().flatten().collect()).collect();
        // SAFETY: the caller's arrays.
        unsafe {
            fill(starts, room, pack(storage, storage_len.max(0), &rows)?)?;
            fill(ranks, room, shapes.iter().map(|shape| shape.dims().map_or(-1, |dims| to_int(dims.len()))))
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationGetAttrTensorShapeProto(
    operation: Option<&Operation>,
    name: Text,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    read(operation, name, Code::InvalidArgument, status, |attr| required(result)?.store(single!(attr, Shape, "shape")));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetAttrTensorShapeProtoList(
    operation: Option<&Operation>,
    name: Text,
    results: *mut Box<Buffer>,
    room: c_int,
    status: Option<&mut Status>,
) {
    read(operation, name, Code::InvalidArgument, status, |attr| {
        let buffers = first(&attr.list("shape")?.shape, room).iter().map(Buffer::of_message);
        // SAFETY: the caller's array.
        unsafe { fill(results, room, buffers.collect::<Result<Vec<_>>>()?) }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetAttrTensor(
    operation: Option<&Operation>,
    name: Text,
    result: *mut Option<Box<Tensor>>,
    status: Option<&mut Status>,
) {
    let tensor =
        read(operation, name, Code::NotFound, status, |attr| Tensor::new(single!(attr, Tensor, "tensor").to_tensor()?));
    if !result.is_null() {
        // SAFETY: the caller's variable.
        unsafe { result.write(tensor) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetAttrTensorList(
    operation: Option<&Operation>,
    name: Text,
    results: *mut Box<Tensor>,
    room: c_int,
    status: Option<&mut Status>,
) {
    read(operation, name, Code::NotFound, status, |attr| {
        let tensors = first(&attr.list("tensor")?.tensor, room).iter().map(|tensor| Tensor::new(tensor.to_tensor()?));
        // SAFETY: the caller's array.
        unsafe { fill(results, room, tensors.collect::<Result<Vec<_>>>()?) }
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationGetAttrValueProto(
    operation: Option<&Operation>,
    name: Text,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    read(operation, name, Code::InvalidArgument, status, |attr| required(result)?.store(attr.value));
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationGetNumAttrs(operation: Option<&Operation>) -> c_int {
    inspect(operation, None, |view| Ok(all(view).count())).map_or(0, to_int)
}

fn name_at<'a>(view: View<'_, 'a>, index: c_int) -> Result<&'a str> {
    let attr = usize::try_from(index).ok().and_then(|index| all(view).nth(index));
    Ok(attr.ok_or_else(|| error!(OutOfRange, "node {} has no attr number {index}", view.node.def.name))?.0)
}

#[unsafe(no_mangle)]
extern "C" fn TF_OperationGetAttrNameLength(operation: Option<&Operation>, index: c_int) -> c_int {
    inspect(operation, None, |view| name_at(view, index).map(str::len)).map_or(-1, to_int)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_OperationGetAttrName(
    operation: Option<&Operation>,
    index: c_int,
    result: *mut u8,
    status: Option<&mut Status>,
) {
    inspect(operation, status, |view| {
        let name = name_at(view, index)?;
        // SAFETY: the caller's array has the length that `TF_OperationGetAttrNameLength` gave.
        unsafe { fill(result, name.len(), name.bytes()) }
    });
}
