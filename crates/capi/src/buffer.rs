//! `TF_Buffer`, whose fields C programs read and write.

use std::ffi::c_void;

use prost::Name;
use tenrill_proto::{Bytes, Message};
use tenrill_tensor::{Result, ensure, error};

use crate::boundary::{array, guard};

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Buffer {
    data: *const u8,
    length: usize,
    deallocator: Option<unsafe extern "C" fn(*mut c_void, usize)>,
}

/// Memory from `malloc`, since some programs take a buffer's data and free it themselves.
pub fn malloc(len: usize) -> Result<*mut u8> {
    // SAFETY: `malloc` accepts any size.
    let data = unsafe { libc::malloc(len.max(1)) };
    if data.is_null() { Err(error!(ResourceExhausted, "cannot allocate {len} bytes")) } else { Ok(data.cast()) }
}

pub fn malloc_copy(bytes: &[u8]) -> Result<*mut u8> {
    let data = malloc(bytes.len())?;
    // SAFETY: the new memory has room for the bytes.
    unsafe { data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    Ok(data)
}

unsafe extern "C" fn free(data: *mut c_void, _: usize) {
    // SAFETY: this is the deallocator only of data from `malloc`.
    unsafe { libc::free(data) }
}

impl Buffer {
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        Ok(Self { data: malloc_copy(bytes)?, length: bytes.len(), deallocator: Some(free) })
    }

    pub fn of_message(message: &impl Message) -> Result<Box<Self>> {
        Self::copy_of(&message.encode_to_vec()).map(Box::new)
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        // SAFETY: whoever sets the fields makes them describe live memory.
        unsafe { array(self.data, self.length) }
    }

    pub fn decode<M: Message + Name + Default>(&self) -> Result<M> {
        decode(self.bytes()?)
    }

    pub fn ensure_empty(&self) -> Result<()> {
        ensure!(self.data.is_null(), "the buffer for the result already holds data");
        Ok(())
    }

    pub fn store(&mut self, message: &impl Message) -> Result<()> {
        self.ensure_empty()?;
        self.overwrite(&message.encode_to_vec())
    }

    /// For the calls that cannot refuse a buffer. Any data that it held stays the program's.
    pub fn overwrite(&mut self, bytes: &[u8]) -> Result<()> {
        Self::copy_of(bytes).map(|copy| *self = copy)
    }
}

/// The message keeps views of a copy of the bytes, since the caller may free them.
pub fn decode<M: Message + Name + Default>(bytes: &[u8]) -> Result<M> {
    tenrill_proto::from_binary(Bytes::copy_from_slice(bytes))
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewBuffer() -> Box<Buffer> {
    Box::default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_NewBufferFromString(data: *const u8, len: usize) -> Option<Box<Buffer>> {
    // SAFETY: the caller's array.
    guard(None, || Buffer::copy_of(unsafe { array(data, len) }?).map(Box::new))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetBuffer(buffer: Option<&Buffer>) -> Buffer {
    buffer.copied().unwrap_or_default()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_DeleteBuffer(buffer: Option<Box<Buffer>>) {
    if let Some(&Buffer { data, length, deallocator: Some(deallocate) }) = buffer.as_deref() {
        // SAFETY: whoever sets a deallocator sets it for this data.
        unsafe { deallocate(data.cast_mut().cast(), length) }
    }
}
