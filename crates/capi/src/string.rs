//! `TF_TString`, which C programs also work on with the inline code of `ctstring_internal.h`.

use std::ffi::c_int;

use tenrill_tensor::Result;

use crate::boundary::{array, guard};
use crate::buffer::malloc;

const WORD: usize = size_of::<usize>();
const SMALL_CAPACITY: usize = 3 * WORD - 2;

/// The low two bits of the first byte. The size is stored above them.
const SMALL: usize = 0;
const LARGE: usize = 1;
const OFFSET: usize = 2;
const VIEW: usize = 3;

/// Three little-endian words, which need not be aligned. All zeros is the empty string.
///
/// Small: a byte of size, then the text. Large: size, capacity and a pointer from `malloc`. Offset: 32 bits of size and
/// 32 of distance from here. View: size, a pointer, and a word that older programs leave unset, so it is never read.
#[derive(Default)]
#[repr(transparent)]
pub struct TString([[u8; WORD]; 3]);

impl TString {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let len = bytes.len();
        if len <= SMALL_CAPACITY {
            let mut string = Self::default();
            let raw = string.0.as_flattened_mut();
            raw[0] = (len << 2 | SMALL) as u8;
            raw[1..=len].copy_from_slice(bytes);
            return Ok(string);
        }
        let capacity = (len + 1).next_multiple_of(16) - 1;
        let data = malloc(capacity + 1)?;
        // SAFETY: the new memory has room for the bytes and a NUL.
        unsafe {
            data.copy_from_nonoverlapping(bytes.as_ptr(), len);
            data.add(len).write(0);
        }
        Ok(Self::from_words([len << 2 | LARGE, capacity, data.expose_provenance()]))
    }

    fn from_words(words: [usize; 3]) -> Self {
        Self(words.map(usize::to_le_bytes))
    }

    fn word(&self, index: usize) -> usize {
        usize::from_le_bytes(self.0[index])
    }

    fn half_word(&self, index: usize) -> usize {
        u32::from_le_bytes(self.0.as_flattened().as_chunks().0[index]) as usize
    }

    fn kind(&self) -> usize {
        usize::from(self.0[0][0] & 3)
    }

    fn len(&self) -> usize {
        match self.kind() {
            SMALL => usize::from(self.0[0][0] >> 2).min(SMALL_CAPACITY),
            OFFSET => self.half_word(0) >> 2,
            _ => self.word(0) >> 2,
        }
    }

    fn data(&self) -> *const u8 {
        let here = std::ptr::from_ref(self).expose_provenance();
        std::ptr::with_exposed_provenance(match self.kind() {
            SMALL => here + 1,
            LARGE => self.word(2),
            OFFSET => here + self.half_word(1),
            _ => self.word(1),
        })
    }

    /// # Safety
    /// The string was initialized, and what it points to is live.
    pub unsafe fn bytes(&self) -> Result<&[u8]> {
        // SAFETY: the caller's promise.
        unsafe { array(self.data(), self.len()) }
    }

    /// Frees what the string owns, and puts another in its place.
    ///
    /// # Safety
    /// The string was initialized.
    pub unsafe fn replace(&mut self, new: Self) {
        if self.kind() == LARGE {
            // SAFETY: a large string owns its memory, which came from `malloc`.
            unsafe { libc::free(self.data().cast_mut().cast()) };
        }
        *self = new;
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_StringInit(string: Option<&mut std::mem::MaybeUninit<TString>>) {
    if let Some(string) = string {
        string.write(TString::default());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_StringCopy(string: *mut TString, data: *const u8, len: usize) {
    // SAFETY: the caller's array, which may lie in the string and so is copied first, and its initialized string.
    unsafe {
        if !string.is_null() {
            let copy = guard(None, || TString::new(array(data, len)?));
            (*string).replace(copy.unwrap_or_default());
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_StringAssignView(string: Option<&mut TString>, data: *const u8, len: usize) {
    if let Some(string) = string {
        // SAFETY: the caller's initialized string.
        unsafe { string.replace(TString::from_words([len << 2 | VIEW, data.expose_provenance(), 0])) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_StringDealloc(string: Option<&mut TString>) {
    if let Some(string) = string {
        // SAFETY: the caller's initialized string.
        unsafe { string.replace(TString::default()) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_StringGetDataPointer(string: Option<&TString>) -> *const u8 {
    string.map_or(std::ptr::null(), TString::data)
}

#[unsafe(no_mangle)]
extern "C" fn TF_StringGetType(string: Option<&TString>) -> c_int {
    string.map_or(SMALL, TString::kind) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn TF_StringGetSize(string: Option<&TString>) -> usize {
    string.map_or(0, TString::len)
}

#[unsafe(no_mangle)]
extern "C" fn TF_StringGetCapacity(string: Option<&TString>) -> usize {
    match string {
        Some(string) if string.kind() == SMALL => SMALL_CAPACITY,
        Some(string) if string.kind() == LARGE => string.word(1),
        _ => 0,
    }
}
