//! Handles on a program's memory, and the memory behind handles.

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};

use tenrill_eager::{Context, Handle};
use tenrill_tensor::{ByteString, DType, Result, Tensor as Value, element_count, ensure};

use super::Shared;
use super::custom_device::CustomValue;
use crate::boundary::{Text, array, guard, required};
use crate::status::Status;
use crate::string::TString;
use crate::tensor::{Deallocate, Loan, Tensor, read_dtype, read_shape};

/// A tensor on `len` bytes at `data`. They are copied only if they are not aligned for the dtype.
///
/// # Safety
/// The bytes stay readable until `owner` drops.
pub unsafe fn adopt(
    dtype: DType,
    shape: &[usize],
    data: *mut u8,
    len: usize,
    owner: Box<dyn Send + Sync>,
) -> Result<Value> {
    ensure!(dtype.is_plain(), "a {dtype} tensor cannot be made from bytes");
    let needed = element_count(shape)?.saturating_mul(dtype.size());
    ensure!(needed <= len, "{dtype}{shape:?} takes {needed} bytes, but there are {len}");
    // SAFETY: the caller's promise, and the check above.
    unsafe {
        match NonNull::new(data).filter(|data| data.addr().get().is_multiple_of(dtype.size().min(8))) {
            Some(data) => Value::from_foreign(dtype, shape, data, owner),
            None => Value::vector(array(data, needed)?)?.bitcast(dtype, shape),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_NewTensorHandleFromDeviceMemory(
    context: Option<&Context>,
    device: Text,
    dtype: c_int,
    dims: *const i64,
    rank: c_int,
    data: *mut u8,
    len: usize,
    deallocate: Option<Deallocate>,
    argument: *mut c_void,
    status: Option<&mut Status>,
) -> Option<Shared<Handle>> {
    let loan = Box::new(Loan { data, len, deallocate, argument });
    // SAFETY: the caller's arrays. Its data stays readable until the loan drops.
    guard(status, || unsafe {
        let device = required(context)?.find_device(&device.get())?;
        ensure!(device.is_physical(), "{} is a custom device: use TFE_NewCustomDeviceTensorHandle", device.id());
        Ok(Handle::on(device.id(), adopt(read_dtype(dtype)?, &read_shape(dims, rank)?, data, len, loan)?).into())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_NewTensorHandleFromScalar(
    dtype: c_int,
    data: *const u8,
    len: usize,
    status: Option<&mut Status>,
) -> Option<Shared<Handle>> {
    // SAFETY: the caller's array, which for a string is a `TF_TString`.
    guard(status, || unsafe {
        let value = match read_dtype(dtype)? {
            DType::String => {
                ensure!(len == size_of::<TString>(), "a string must be given as a TF_TString, not as {len} bytes");
                Value::scalar(ByteString::from_slice(array(data.cast::<TString>(), 1)?[0].bytes()?))
            }
            dtype => Value::vector(array(data, len)?)?.bitcast(dtype, &[])?,
        };
        Ok(Handle::new(value).into())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_AllocateHostTensor(
    _: Option<&Context>,
    dtype: c_int,
    dims: *const i64,
    rank: c_int,
    status: Option<&mut Status>,
) -> Option<Box<Tensor>> {
    // SAFETY: the caller's array.
    guard(status, || Tensor::new(Value::allocate(read_dtype(dtype)?, &unsafe { read_shape(dims, rank) }?)?))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDevicePointer(handle: Option<&Handle>, status: Option<&mut Status>) -> *mut c_void {
    let pointer = guard(status, || match required(handle)?.value::<CustomValue>() {
        Some(custom) => Ok(custom.data),
        None => Ok(required(handle)?.local()?.bytes()?.as_ptr().cast_mut().cast()),
    });
    pointer.unwrap_or(null_mut())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_TensorHandleDeviceMemorySize(handle: Option<&Handle>, status: Option<&mut Status>) -> usize {
    guard(status, || Ok(required(handle)?.local()?.bytes()?.len())).unwrap_or(0)
}
