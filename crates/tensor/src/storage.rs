//! The shared elements behind a tensor.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use crate::buffer::Buffer;
use crate::strings::Strings;
use crate::{DType, Object, Result, recycle};

#[derive(Clone)]
pub enum Storage {
    Plain(SharedBuffer),
    Strings(Arc<Strings>),
    Objects(Arc<Vec<Object>>),
}

impl Storage {
    /// Room for `len` elements. Plain ones have any value; the others are empty.
    #[inline]
    pub fn allocate(dtype: DType, len: usize) -> Result<Self> {
        Ok(match dtype {
            DType::String => Self::Strings(Arc::new(Strings::empty(len)?)),
            DType::Resource | DType::Variant => Self::Objects(Arc::new(defaults(Vec::new(), len)?)),
            _ => Self::Plain(SharedBuffer::new(recycle::allocate(len.saturating_mul(dtype.size()))?)),
        })
    }

    #[inline]
    pub fn is_exclusive(&self) -> bool {
        match self {
            Self::Plain(buffer) => buffer.is_exclusive(),
            Self::Strings(strings) => Arc::strong_count(strings) == 1,
            Self::Objects(objects) => Arc::strong_count(objects) == 1,
        }
    }

    pub fn address(&self) -> usize {
        match self {
            Self::Plain(buffer) => buffer.bytes().as_ptr().addr(),
            Self::Strings(strings) => Arc::as_ptr(strings).addr(),
            Self::Objects(objects) => Arc::as_ptr(objects).addr(),
        }
    }
}

/// `elements`, cut or padded with defaults to `len`.
pub(crate) fn defaults<T: Default>(mut elements: Vec<T>, len: usize) -> Result<Vec<T>> {
    elements.try_reserve_exact(len.saturating_sub(elements.len()))?;
    elements.resize_with(len, T::default);
    Ok(elements)
}

/// A buffer that goes back for reuse when its last reference drops. No `Weak` is ever made of it.
#[derive(Clone)]
pub struct SharedBuffer(ManuallyDrop<Arc<Buffer>>);

impl SharedBuffer {
    #[inline]
    pub(crate) fn new(buffer: Arc<Buffer>) -> Self {
        Self(ManuallyDrop::new(buffer))
    }

    /// A plain load, where `Arc::get_mut` would cost a locked instruction.
    #[inline]
    fn is_exclusive(&self) -> bool {
        let exclusive = Arc::strong_count(&self.0) == 1 && self.0.is_ours();
        fence(Ordering::Acquire);
        exclusive
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: this is the only reference to memory of our own, and it is borrowed mutably.
        self.is_exclusive().then(|| unsafe { std::slice::from_raw_parts_mut(self.0.data().as_ptr(), self.0.len()) })
    }
}

impl Drop for SharedBuffer {
    #[inline]
    fn drop(&mut self) {
        let exclusive = self.is_exclusive();
        // SAFETY: the field is not used again.
        let buffer = unsafe { ManuallyDrop::take(&mut self.0) };
        if exclusive {
            recycle::release(buffer);
        }
    }
}
