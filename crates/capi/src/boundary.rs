//! What every function does at the boundary: catching panics, and reading C's pointers.

use std::any::type_name;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use tenrill_tensor::{Result, ensure, error};

use crate::status::Status;

/// Runs a function's body, and reports its error or its panic in `status`.
#[inline]
pub fn guard<T>(status: Option<&mut Status>, body: impl FnOnce() -> Result<T>) -> Option<T> {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(error!(Internal, "a bug in Tenrill: {}", text.unwrap_or("it panicked")))
    });
    if let Some(status) = status {
        status.report(result.as_ref().err());
    }
    result.ok()
}

/// A handle that must not be null.
#[inline]
pub fn required<T>(handle: Option<T>) -> Result<T> {
    handle.ok_or_else(|| error!("the {} is null", type_name::<T>().rsplit("::").next().unwrap_or_default()))
}

/// A count or an index, as C has them.
pub fn to_int(value: usize) -> c_int {
    value.try_into().unwrap_or(c_int::MAX)
}

/// Text for C, which ends at its first NUL.
pub fn c_string(text: impl AsRef<[u8]>) -> CString {
    let bytes = text.as_ref().split(|&byte| byte == 0).next().unwrap_or_default();
    CString::new(bytes).unwrap_or_default()
}

/// C strings that are lent for as long as their owner lives.
#[derive(Default)]
pub struct Interned(Mutex<BTreeSet<CString>>);

impl Interned {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeSet::new()))
    }

    pub fn get(&self, text: &str) -> *const c_char {
        let (text, mut all) = (c_string(text), self.0.lock());
        all.insert(text.clone());
        all.get(&text).map_or(c"", CString::as_c_str).as_ptr()
    }
}

/// A C string that lasts for the call. Only C makes these. Null reads as empty.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub const NULL: Self = Self(std::ptr::null());

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the caller passed a C string.
        if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() }
    }

    pub fn get(&self) -> Cow<'_, str> {
        // The check alone is several times quicker than the lossy reading.
        let bytes = self.bytes();
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
    }
}

#[inline]
fn checked_len(is_null: bool, len: impl TryInto<usize>) -> Result<usize> {
    let len = len.try_into().map_err(|_| error!("an array has a negative length"))?;
    ensure!(len == 0 || !is_null, "an array of length {len} is null");
    Ok(len)
}

/// # Safety
/// `data` is null, or points to `len` values that last for `'a`.
#[inline]
pub unsafe fn array<'a, T>(data: *const T, len: impl TryInto<usize>) -> Result<&'a [T]> {
    let len = checked_len(data.is_null(), len)?;
    // SAFETY: the caller's promise, and the check above.
    Ok(if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data, len) } })
}

/// An array for the library to fill.
///
/// # Safety
/// `data` is null, or points to room for `len` values that lasts for `'a`.
#[inline]
pub unsafe fn room<'a, T>(data: *mut T, len: impl TryInto<usize>) -> Result<&'a mut [MaybeUninit<T>]> {
    let len = checked_len(data.is_null(), len)?;
    // SAFETY: the caller's promise, and the check above.
    Ok(if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(data.cast(), len) } })
}

/// Writes as many of the values as fit.
///
/// # Safety
/// As for [`room`].
pub unsafe fn fill<T>(data: *mut T, len: impl TryInto<usize>, values: impl IntoIterator<Item = T>) -> Result<()> {
    // SAFETY: the caller's promise.
    for (slot, value) in unsafe { room(data, len) }?.iter_mut().zip(values) {
        slot.write(value);
    }
    Ok(())
}
