//! DLPack, in both directions without a copy.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};

use tenrill_eager::{Context, Handle};
use tenrill_tensor::{DType, Integers, Result, Tensor, ensure, error};

use super::Shared;
use super::memory::adopt;
use crate::boundary::{array, guard, required, to_int};
use crate::buffer::malloc;
use crate::status::Status;
use crate::tensor::read_shape;

const CPU: i32 = 1;
/// CUDA's and ROCm's pinned memory, which is the host's too.
const PINNED: [i32; 2] = [3, 11];

/// Each dtype's `DLDataTypeCode`. Its bits are its size.
const CODES: [(u8, &[DType]); 11] = [
    (0, &[DType::I8, DType::I16, DType::I32, DType::I64]),
    (1, &[DType::U8, DType::U16, DType::U32, DType::U64]),
    (2, &[DType::F16, DType::F32, DType::F64]),
    (4, &[DType::BF16]),
    (5, &[DType::Complex64, DType::Complex128]),
    (6, &[DType::Bool]),
    (9, &[DType::F8E4M3B11FNUZ]),
    (10, &[DType::F8E4M3FN]),
    (11, &[DType::F8E4M3FNUZ]),
    (12, &[DType::F8E5M2]),
    (13, &[DType::F8E5M2FNUZ]),
];

#[derive(Clone, Copy)]
#[repr(C)]
struct Device {
    kind: i32,
    index: i32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

/// `DLManagedTensor`, with its `DLTensor` spelled out.
#[repr(C)]
struct Managed {
    data: *mut u8,
    device: Device,
    rank: i32,
    dtype: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
}

/// What a consumer sees the start of.
#[repr(C)]
struct Exported {
    managed: Managed,
    shape: Vec<i64>,
    strides: Vec<i64>,
    tensor: Tensor,
}

/// Another library's tensor, given back when this drops.
struct Imported(NonNull<Managed>);

// SAFETY: DLPack lets a deleter run on any thread.
unsafe impl Send for Imported {}
// SAFETY: a shared one offers nothing.
unsafe impl Sync for Imported {}

impl Drop for Imported {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours to delete, once.
        unsafe { TFE_CallDLManagedTensorDeleter(self.0.as_ptr()) }
    }
}

fn data_types() -> impl Iterator<Item = (DType, DataType)> {
    let pair = |code, dtype: DType| (dtype, DataType { code, bits: 8 * dtype.size() as u8, lanes: 1 });
    CODES.into_iter().flat_map(move |(code, dtypes)| dtypes.iter().map(move |&dtype| pair(code, dtype)))
}

fn row_major_strides(shape: &[usize]) -> Vec<i64> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as i64).collect()
}

fn device_of(handle: &Handle) -> Result<Device> {
    let device = handle.backing_device();
    ensure!(device.kind() == c"CPU", "DLPack has no name for {device}");
    Ok(Device { kind: CPU, index: to_int(device.name().index.unwrap_or(0)) })
}

unsafe extern "C" fn delete_exported(managed: *mut Managed) {
    // SAFETY: this is the deleter only of the first field of a boxed `Exported`.
    drop(unsafe { Box::from_raw(managed.cast::<Exported>()) });
}

#[unsafe(no_mangle)]
extern "C" fn TFE_GetDLDevice(handle: Option<&Handle>, status: Option<&mut Status>) -> *mut Device {
    let device = guard(status, || {
        let (device, result) = (device_of(required(handle)?)?, malloc(size_of::<Device>())?.cast::<Device>());
        // SAFETY: the new memory has room for it.
        unsafe { result.write(device) };
        Ok(result)
    });
    device.unwrap_or(null_mut())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_HandleToDLPack(handle: Option<&Handle>, status: Option<&mut Status>) -> Option<Box<Exported>> {
    guard(status, || {
        let handle = required(handle)?;
        let known = data_types().find(|&(dtype, _)| dtype == handle.dtype());
        let (_, dtype) = known.ok_or_else(|| error!("DLPack has no {} tensors", handle.dtype()))?;
        let (device, tensor) = (device_of(handle)?, handle.local()?.clone());
        let (shape, strides) = (handle.sizes()?.to_vec(), row_major_strides(tensor.shape()));
        let managed = Managed {
            data: if tensor.is_empty() { null_mut() } else { tensor.bytes()?.as_ptr().cast_mut() },
            device,
            rank: to_int(shape.len()),
            dtype,
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
            manager: null_mut(),
            deleter: Some(delete_exported),
        };
        Ok(Box::new(Exported { managed, shape, strides, tensor }))
    })
}

/// A tensor that is refused stays the caller's.
#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_HandleFromDLPack(
    tensor: Option<NonNull<Managed>>,
    status: Option<&mut Status>,
    _: Option<&Context>,
) -> Option<Shared<Handle>> {
    // SAFETY: the caller's tensor, whose fields describe live memory until its deleter runs.
    guard(status, || unsafe {
        let tensor = required(tensor)?;
        let &Managed { data, device, rank, dtype, shape, strides, byte_offset, .. } = tensor.as_ref();
        ensure!(device.kind == CPU || PINNED.contains(&device.kind), "DLPack device type {} is not a CPU", device.kind);
        let known = data_types().find(|&(_, known)| known == dtype);
        let (dtype, _) = known.ok_or_else(|| error!("there is no dtype for DLPack's {dtype:?}"))?;
        let shape = read_shape(shape, rank)?;
        let len =
            tenrill_tensor::element_count(&shape)?.checked_mul(dtype.size()).filter(|&len| len <= isize::MAX as usize);
        let len = len.ok_or_else(|| error!("shape {shape:?} has too many elements"))?;
        ensure!(len == 0 || !data.is_null(), "the data of shape {shape:?} is null");
        if len > 0 && !strides.is_null() {
            let strides = Integers::from_slice(array(strides, rank)?);
            let mut axes = shape.iter().zip(&strides).zip(row_major_strides(&shape));
            let is_compact = axes.all(|((&size, &given), expected)| size == 1 || given == expected);
            ensure!(is_compact, "strides {strides:?} are not row-major for shape {shape:?}");
        }
        let data = if len == 0 { null_mut() } else { data.wrapping_add(byte_offset as usize) };
        Ok(Handle::new(adopt(dtype, &shape, data, len, Box::new(Imported(tensor)))?).into())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_CallDLManagedTensorDeleter(tensor: *mut Managed) {
    // SAFETY: the caller's tensor, and its own deleter.
    unsafe { tensor.as_ref().and_then(|tensor| tensor.deleter).into_iter().for_each(|delete| delete(tensor)) }
}

/// TensorFlow exports these four only as C++ functions of its namespace.
macro_rules! also_as {
    ($($symbol:literal: $function:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            #[allow(unused_unsafe)]
            unsafe extern "C" fn alias($($argument: $type),*) -> $result {
                // SAFETY: the caller's promises are the same.
                unsafe { $function($($argument),*) }
            }
        };
    )*};
}

also_as! {
    "_ZN10tensorflow15TFE_GetDLDeviceEP16TFE_TensorHandleP10TSL_Status":
        TFE_GetDLDevice(handle: Option<&Handle>, status: Option<&mut Status>) -> *mut Device;
    "_ZN10tensorflow18TFE_HandleToDLPackEP16TFE_TensorHandleP10TSL_Status":
        TFE_HandleToDLPack(handle: Option<&Handle>, status: Option<&mut Status>) -> Option<Box<Exported>>;
    "_ZN10tensorflow20TFE_HandleFromDLPackEPvP10TSL_StatusP11TFE_Context":
        TFE_HandleFromDLPack(tensor: Option<NonNull<Managed>>, status: Option<&mut Status>, context: Option<&Context>)
            -> Option<Shared<Handle>>;
    "_ZN10tensorflow30TFE_CallDLManagedTensorDeleterEPv": TFE_CallDLManagedTensorDeleter(tensor: *mut Managed) -> ();
}
