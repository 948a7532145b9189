//! `TF_Tensor`.

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};

use tenrill_proto::TensorProto;
use tenrill_tensor::{ByteString, DType, Result, Shape, Tensor as Value, element_count, ensure, error};

use crate::boundary::{array, guard, required, room, to_int};
use crate::buffer::Buffer;
use crate::status::Status;
use crate::string::TString;

pub enum Tensor {
    /// Anything but strings, used by runs as it is. The memory behind `value` has `byte_size` bytes.
    Shared { value: Value, byte_size: usize },
    /// C's strings are laid out unlike ours, so they are converted on the way in and out.
    Strings(Strings),
}

pub struct Strings {
    /// Bytes that begin with a [`TString`] for each element.
    memory: Value,
    shape: Shape,
    /// How many of those are freed with the tensor.
    owned: usize,
}

impl Strings {
    fn slots(&self) -> *mut TString {
        data(&self.memory).cast()
    }

    fn capacity(&self) -> usize {
        self.memory.len() / size_of::<TString>()
    }
}

impl Drop for Strings {
    fn drop(&mut self) {
        // SAFETY: these slots began as empty strings, and C keeps them valid.
        (0..self.owned).for_each(|index| unsafe { (*self.slots().add(index)).replace(TString::default()) });
    }
}

/// Aligned and not null, even if there are no bytes.
fn data(value: &Value) -> *mut u8 {
    value.bytes().map_or(std::ptr::without_provenance_mut(Value::ALIGNMENT), |bytes| bytes.as_ptr().cast_mut())
}

impl Tensor {
    /// A tensor for C to own. C may write to it, so it shares its memory with nothing.
    #[inline]
    pub fn new(value: Value) -> Result<Box<Self>> {
        if value.dtype() != DType::String {
            return Ok(Box::new(Self::shared(value.into_exclusive()?)));
        }
        let memory = Value::zeros(DType::U8, &[value.len(), size_of::<TString>()])?;
        let strings = Strings { memory, shape: value.shape().into(), owned: value.len() };
        // SAFETY: the memory is new, and has a slot for each string.
        let slots = unsafe { room(strings.slots(), value.len()) }?;
        for (slot, string) in slots.iter_mut().zip(value.values::<ByteString>()?) {
            slot.write(TString::new(string)?);
        }
        Ok(Box::new(Self::Strings(strings)))
    }

    /// A tensor on the value's own memory, unless that is not aligned or holds strings.
    pub fn sharing(value: Value) -> Result<Box<Self>> {
        let can_share = value.dtype() != DType::String && data(&value).addr().is_multiple_of(Value::ALIGNMENT);
        if can_share { Ok(Box::new(Self::shared(value))) } else { Self::new(value) }
    }

    #[inline]
    fn shared(value: Value) -> Self {
        Self::Shared { byte_size: value.len() * value.dtype().size(), value }
    }

    /// A tensor on `memory`, which is bytes. `owns_strings` says that it is zeroed and ours.
    fn on_memory(dtype: DType, shape: Shape, memory: Value, owns_strings: bool) -> Result<Box<Self>> {
        let (count, byte_size) = (element_count(&shape)?, memory.len());
        if dtype == DType::String {
            let mut strings = Strings { memory, shape, owned: 0 };
            strings.owned = if owns_strings { count.min(strings.capacity()) } else { 0 };
            return Ok(Box::new(Self::Strings(strings)));
        }
        if !dtype.is_plain() {
            return Ok(Box::new(Self::shared(Value::allocate(dtype, &shape)?)));
        }
        let value = memory.view(0, &[count, dtype.size()])?.bitcast(dtype, &shape)?;
        Ok(Box::new(Self::Shared { value, byte_size }))
    }

    #[inline]
    pub fn to_value(&self) -> Result<Value> {
        let strings = match self {
            Self::Shared { value, .. } => return Ok(value.clone()),
            Self::Strings(strings) => strings,
        };
        let (count, byte_size) = (element_count(&strings.shape)?, strings.memory.len());
        ensure!(count <= strings.capacity(), "{byte_size} bytes do not hold {count} values of TF_TString");
        // SAFETY: the slots are within the memory, and C initializes them before it uses the tensor.
        let values =
            unsafe { array(strings.slots(), count)?.iter().map(|slot| slot.bytes().map(ByteString::from_slice)) };
        Value::from_strings(&strings.shape, values.collect::<Result<_>>()?)
    }

    fn dtype(&self) -> DType {
        match self {
            Self::Shared { value, .. } => value.dtype(),
            Self::Strings(_) => DType::String,
        }
    }

    fn shape(&self) -> &[usize] {
        match self {
            Self::Shared { value, .. } => value.shape(),
            Self::Strings(strings) => &strings.shape,
        }
    }

    fn memory(&self) -> &Value {
        let (Self::Shared { value: memory, .. } | Self::Strings(Strings { memory, .. })) = self;
        memory
    }

    fn set_shape(&mut self, shape: Shape) -> Result<()> {
        let count = element_count(&shape)?;
        match self {
            Self::Strings(strings) => strings.shape = shape,
            Self::Shared { value, .. } if count == value.len() => *value = value.view(0, &shape)?,
            Self::Shared { value, byte_size } => {
                let (dtype, start) = (value.dtype(), required(NonNull::new(data(value)))?);
                ensure!(count.saturating_mul(dtype.size()) <= *byte_size, "shape {shape:?} needs more memory");
                // SAFETY: the elements lie within the memory, which the old value keeps alive.
                *value = unsafe { Value::from_foreign(dtype, &shape, start, Box::new(value.clone())) }?;
            }
        }
        Ok(())
    }
}

/// # Safety
/// As for [`array`].
pub unsafe fn read_shape(dims: *const i64, rank: c_int) -> Result<Shape> {
    // SAFETY: the caller's promise.
    let dims = unsafe { array(dims, rank) }?;
    dims.iter().map(|&dim| usize::try_from(dim).map_err(|_| error!("shape {dims:?} has a negative size"))).collect()
}

pub fn read_dtype(code: c_int) -> Result<DType> {
    DType::from_code(code).ok_or_else(|| error!("{code} is not a TF_DataType"))
}

pub type Deallocate = unsafe extern "C" fn(*mut u8, usize, *mut c_void);

/// A caller's memory, given back when this drops.
pub struct Loan {
    pub data: *mut u8,
    pub len: usize,
    pub deallocate: Option<Deallocate>,
    pub argument: *mut c_void,
}

// SAFETY: the header says that a deallocator runs on whichever thread drops the last reference.
unsafe impl Send for Loan {}
// SAFETY: a shared loan offers nothing.
unsafe impl Sync for Loan {}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(deallocate) = self.deallocate {
            // SAFETY: the caller's function gets the caller's arguments, once.
            unsafe { deallocate(self.data, self.len, self.argument) }
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_NewTensor(
    dtype: c_int,
    dims: *const i64,
    rank: c_int,
    data: *mut u8,
    len: usize,
    deallocate: Option<Deallocate>,
    argument: *mut c_void,
) -> Option<Box<Tensor>> {
    let loan = Loan { data, len, deallocate, argument };
    // SAFETY: the caller's arrays. Its data stays readable until the loan drops.
    guard(None, || unsafe {
        let (dtype, shape) = (read_dtype(dtype)?, read_shape(dims, rank)?);
        // Strings are never copied: some programs fill the slots after this call.
        let adopted =
            NonNull::new(data).filter(|_| dtype == DType::String || data.addr().is_multiple_of(Value::ALIGNMENT));
        let memory = match adopted {
            Some(data) => Value::from_foreign(DType::U8, &[len], data, Box::new(loan))?,
            None => Value::vector(array(data, len)?)?,
        };
        Tensor::on_memory(dtype, shape, memory, false)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AllocateTensor(dtype: c_int, dims: *const i64, rank: c_int, len: usize) -> Option<Box<Tensor>> {
    guard(None, || {
        // SAFETY: the caller's array.
        let (dtype, shape) = (read_dtype(dtype)?, unsafe { read_shape(dims, rank) }?);
        let allocate = if dtype == DType::String { Value::zeros } else { Value::allocate };
        Tensor::on_memory(dtype, shape, allocate(DType::U8, &[len])?, true)
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteTensor(_: Option<Box<Tensor>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_TensorMaybeMove(tensor: Option<&mut Tensor>) -> Option<&mut Tensor> {
    tensor.filter(|tensor| tensor.memory().is_exclusive())
}

#[unsafe(no_mangle)]
extern "C" fn TF_DataTypeSize(dtype: c_int) -> usize {
    tenrill_proto::dtype(dtype).map_or(0, DType::size)
}

#[unsafe(no_mangle)]
extern "C" fn TF_TensorDefaultAlignment() -> usize {
    Value::ALIGNMENT
}

#[unsafe(no_mangle)]
extern "C" fn TF_TensorType(tensor: Option<&Tensor>) -> c_int {
    tensor.map_or(0, |tensor| tensor.dtype().code())
}

#[unsafe(no_mangle)]
extern "C" fn TF_NumDims(tensor: Option<&Tensor>) -> c_int {
    tensor.map_or(-1, |tensor| to_int(tensor.shape().len()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_Dim(tensor: Option<&Tensor>, axis: c_int) -> i64 {
    tensor.and_then(|tensor| tensor.shape().get(usize::try_from(axis).ok()?)).map_or(-1, |&size| size as i64)
}

#[unsafe(no_mangle)]
extern "C" fn TF_TensorElementCount(tensor: Option<&Tensor>) -> i64 {
    tensor.map_or(0, |tensor| tensor.shape().iter().product::<usize>() as i64)
}

#[unsafe(no_mangle)]
extern "C" fn TF_TensorByteSize(tensor: Option<&Tensor>) -> usize {
    match tensor {
        Some(Tensor::Shared { byte_size, .. }) => *byte_size,
        Some(Tensor::Strings(strings)) => strings.memory.len(),
        None => 0,
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_TensorData(tensor: Option<&Tensor>) -> *mut u8 {
    tensor.map_or(null_mut(), |tensor| data(tensor.memory()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_TensorIsAligned(tensor: Option<&Tensor>) -> bool {
    tensor.is_some_and(|tensor| data(tensor.memory()).addr().is_multiple_of(Value::ALIGNMENT))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_SetShape(tensor: Option<&mut Tensor>, dims: *const i64, rank: c_int) {
    // SAFETY: the caller's array.
    guard(None, || required(tensor)?.set_shape(unsafe { read_shape(dims, rank) }?));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_TensorBitcastFrom(
    from: *const Tensor,
    dtype: c_int,
    to: *mut Tensor,
    dims: *const i64,
    rank: c_int,
    status: Option<&mut Status>,
) {
    // SAFETY: the caller's array and tensors. Those may be one tensor, so `from` is done with before `to` is borrowed.
    guard(status, || unsafe {
        let value = required(from.as_ref())?.to_value()?.bitcast(read_dtype(dtype)?, &read_shape(dims, rank)?)?;
        *required(to.as_mut())? = Tensor::shared(value);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_TensorFromProto(from: Option<&Buffer>, to: Option<&mut Tensor>, status: Option<&mut Status>) {
    guard(status, || {
        *required(to)? = *Tensor::new(required(from)?.decode::<TensorProto>()?.to_tensor()?)?;
        Ok(())
    });
}
