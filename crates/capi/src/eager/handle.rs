//! `TFE_TensorHandle`, and `TFE_TensorDebugInfo`.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null;
use std::sync::Arc;

use tenrill_eager::{Context, Handle, Handles};
use tenrill_tensor::{Integers, Result, error};

use super::{Lent, Shared};
use crate::boundary::{Text, array, guard, required, to_int};
use crate::buffer::Buffer;
use crate::status::Status;
use crate::tensor::Tensor;

/// # Safety
/// As for [`array`].
pub unsafe fn read_handles(handles: *const Option<Lent<Handle>>, count: c_int) -> Result<Handles> {
    // SAFETY: the caller's promise.
    unsafe { array(handles, count) }?.iter().map(|handle| Ok(required(handle.as_ref())?.share())).collect()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewTensorHandle(tensor: Option<&Tensor>, status: Option<&mut Status>) -> Option<Shared<Handle>> {
    guard(status, || Ok(Handle::new(required(tensor)?.to_value()?).into()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewTensorHandleFromTensor(
    _: Option<&Context>,
    tensor: Option<&Tensor>,
    status: Option<&mut Status>,
) -> Option<Shared<Handle>> {
    TFE_NewTensorHandle(tensor, status)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteTensorHandle(_: Option<Shared<Handle>>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleCopySharingTensor(
    handle: Option<Lent<Handle>>,
    status: Option<&mut Status>,
) -> Option<Shared<Handle>> {
    guard(status, || Ok(required(handle)?.share().into()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleCopyToDevice(
    handle: Option<Lent<Handle>>,
    context: Option<&Context>,
    device: Text,
    status: Option<&mut Status>,
) -> Option<Shared<Handle>> {
    guard(status, || {
        let context = required(context)?;
        context.copy_to(&required(handle)?.share(), context.find_device(&device.get())?.id()).map(Arc::into)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_CreatePackedTensorHandle(
    context: Option<&Context>,
    handles: *const Option<Lent<Handle>>,
    count: Option<&c_int>,
    status: Option<&mut Status>,
) -> Option<Shared<Handle>> {
    // SAFETY: the caller's array.
    guard(status, || required(context)?.pack(&unsafe { read_handles(handles, *required(count)?) }?).map(Arc::into))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleResolve(handle: Option<&Handle>, status: Option<&mut Status>) -> Option<Box<Tensor>> {
    guard(status, || Tensor::sharing(required(handle)?.resolve()?))
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_TensorHandleSummary(
    handle: Option<&Handle>,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let result = required(result)?;
        result.ensure_empty()?;
        result.overwrite(required(handle)?.summary()?.as_bytes())
    });
}

/// As in TensorFlow, a poisoned handle gives its error only when it is read.
#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleGetStatus(handle: Option<&Handle>, status: Option<&mut Status>) {
    guard(status, || required(handle));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDataType(handle: Option<&Handle>) -> c_int {
    handle.map_or(0, |handle| handle.dtype().code())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleNumDims(handle: Option<&Handle>, status: Option<&mut Status>) -> c_int {
    guard(status, || Ok(to_int(required(handle)?.sizes()?.len()))).unwrap_or(-1)
}

fn size(sizes: &[i64], axis: c_int) -> Result<i64> {
    let size = usize::try_from(axis).ok().and_then(|axis| sizes.get(axis));
    size.copied().ok_or_else(|| error!("shape {sizes:?} has no dimension {axis}"))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDim(handle: Option<&Handle>, axis: c_int, status: Option<&mut Status>) -> i64 {
    guard(status, || size(&required(handle)?.sizes()?, axis)).unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleNumElements(handle: Option<&Handle>, status: Option<&mut Status>) -> i64 {
    let count = guard(status, || {
        let sizes = required(handle)?.sizes()?;
        let count = sizes.iter().try_fold(1i64, |count, &size| count.checked_mul(size).filter(|_| size >= 0));
        count.ok_or_else(|| error!("shape {sizes:?} has no single count of elements"))
    });
    count.unwrap_or(-1)
}

fn text(handle: Option<&Handle>, status: Option<&mut Status>, text: fn(&Handle) -> &'static CStr) -> *const c_char {
    guard(status, || Ok(text(required(handle)?).as_ptr())).unwrap_or(null())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDeviceName(handle: Option<&Handle>, status: Option<&mut Status>) -> *const c_char {
    text(handle, status, |handle| handle.device().as_c_str())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleBackingDeviceName(handle: Option<&Handle>, status: Option<&mut Status>) -> *const c_char {
    text(handle, status, |handle| handle.backing_device().as_c_str())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDeviceType(handle: Option<&Handle>, status: Option<&mut Status>) -> *const c_char {
    text(handle, status, |handle| handle.device().kind())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDeviceID(handle: Option<&Handle>, status: Option<&mut Status>) -> c_int {
    guard(status, || Ok(required(handle)?.device().name().index)).flatten().map_or(-1, to_int)
}

/// The shape on the device, which pads nothing.
struct DebugInfo(Integers);

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleTensorDebugInfo(
    handle: Option<&Handle>,
    status: Option<&mut Status>,
) -> Option<Box<DebugInfo>> {
    guard(status, || Ok(DebugInfo(required(handle)?.sizes()?).into()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteTensorDebugInfo(_: Option<Box<DebugInfo>>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorDebugInfoOnDeviceNumDims(info: Option<&DebugInfo>) -> c_int {
    info.map_or(-1, |info| to_int(info.0.len()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorDebugInfoOnDeviceDim(info: Option<&DebugInfo>, axis: c_int) -> i64 {
    info.and_then(|info| size(&info.0, axis).ok()).unwrap_or(-1)
}
