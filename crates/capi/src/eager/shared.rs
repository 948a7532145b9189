//! An `Arc` as C holds it: a pointer to the value, which stands for one reference.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

/// A reference that changes hands.
#[repr(transparent)]
pub struct Shared<T>(NonNull<T>);

/// A reference that C keeps, and that lasts for the call.
#[repr(transparent)]
pub struct Lent<T>(NonNull<T>);

impl<T> From<Arc<T>> for Shared<T> {
    #[inline]
    fn from(value: Arc<T>) -> Self {
        Self(Lent::of(&ManuallyDrop::new(value)).0)
    }
}

impl<T> Shared<T> {
    pub fn into_arc(self) -> Arc<T> {
        // SAFETY: the pointer came from an `Arc`, whose reference this had.
        unsafe { Arc::from_raw(ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<T> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: as in `into_arc`.
        unsafe { Arc::decrement_strong_count(self.0.as_ptr()) }
    }
}

impl<T> Lent<T> {
    /// For C to use while `value` lives.
    #[inline]
    pub fn of(value: &Arc<T>) -> Self {
        Self(NonNull::new(Arc::as_ptr(value).cast_mut()).expect("an `Arc` is not null"))
    }

    /// A reference of our own.
    #[inline]
    pub fn share(&self) -> Arc<T> {
        // SAFETY: the pointer came from an `Arc` that is alive.
        unsafe {
            Arc::increment_strong_count(self.0.as_ptr());
            Arc::from_raw(self.0.as_ptr())
        }
    }
}

impl<T> Deref for Lent<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the caller's reference keeps the value alive.
        unsafe { self.0.as_ref() }
    }
}
