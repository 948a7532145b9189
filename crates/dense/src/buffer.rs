//! Aligned, fallibly allocated memory for packed weights.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::{fmt, slice};

const CACHE_LINE: usize = 64;

/// Memory for packed weights could not be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory {
    /// The size asked for, saturated.
    pub bytes: usize,
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cannot allocate {} bytes for packed weights", self.bytes)
    }
}

impl std::error::Error for OutOfMemory {}

/// Floats that start on a cache line, zero until written.
pub(crate) struct Buffer {
    start: NonNull<f32>,
    len: usize,
}

// SAFETY: a buffer owns its floats, as a `Vec` does.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn zeroed(len: usize) -> Result<Self, OutOfMemory> {
        let error = OutOfMemory { bytes: len.saturating_mul(size_of::<f32>()) };
        let layout = Self::layout(len).ok_or(error)?;
        let start = pages::map(layout.size()).unwrap_or_else(|| {
            // SAFETY: the layout is not empty.
            unsafe { alloc::alloc_zeroed(layout) }
        });
        Ok(Self { start: NonNull::new(start.cast()).ok_or(error)?, len })
    }

    fn layout(len: usize) -> Option<Layout> {
        Layout::array::<f32>(len.max(1)).ok()?.align_to(CACHE_LINE).ok()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let layout = Self::layout(self.len).expect("checked when allocated");
        let start = self.start.as_ptr().cast();
        // SAFETY: `zeroed` chose between the same two allocators by the same size.
        unsafe {
            if !pages::unmap(start, layout.size()) {
                alloc::dealloc(start, layout);
            }
        }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: the buffer owns `len` initialized floats.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: the buffer owns `len` initialized floats.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

/// Large buffers are mapped directly. They come zeroed, and on huge pages, which fault in several times faster
/// and spare the TLB while weights stream.
#[cfg(target_os = "linux")]
mod pages {
    const HUGE_PAGE: usize = 2 << 20;
    /// A multiple of every page size in use.
    const GRANULE: usize = 64 << 10;

    /// `None` for a size that is left to the heap; a null pointer if the system refuses.
    pub fn map(bytes: usize) -> Option<*mut u8> {
        if bytes < HUGE_PAGE {
            return None;
        }
        let bytes = bytes.next_multiple_of(GRANULE);
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a fresh mapping, of which only the slack around the aligned part is given back.
        unsafe {
            let base = libc::mmap(std::ptr::null_mut(), bytes + HUGE_PAGE, access, kind, -1, 0);
            if base == libc::MAP_FAILED {
                return Some(std::ptr::null_mut());
            }
            let slack = base.addr().next_multiple_of(HUGE_PAGE) - base.addr();
            let start = base.byte_add(slack);
            if slack > 0 {
                libc::munmap(base, slack);
            }
            libc::munmap(start.byte_add(bytes), HUGE_PAGE - slack);
            libc::madvise(start, bytes, libc::MADV_HUGEPAGE);
            Some(start.cast())
        }
    }

    /// Whether memory of this size was mapped, and is now unmapped.
    ///
    /// # Safety
    /// If `map` serves this size, `start` came from it and is not used again.
    pub unsafe fn unmap(start: *mut u8, bytes: usize) -> bool {
        if bytes >= HUGE_PAGE {
            // SAFETY: the caller's promise.
            unsafe { libc::munmap(start.cast(), bytes.next_multiple_of(GRANULE)) };
        }
        bytes >= HUGE_PAGE
    }
}

#[cfg(not(target_os = "linux"))]
mod pages {
    pub fn map(_bytes: usize) -> Option<*mut u8> {
        None
    }

    pub unsafe fn unmap(_start: *mut u8, _bytes: usize) -> bool {
        false
    }
}
