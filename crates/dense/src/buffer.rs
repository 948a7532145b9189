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
    is_mapped: bool,
}

// SAFETY: a buffer owns its floats, as a `Vec` does.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn zeroed(len: usize) -> Result<Self, OutOfMemory> {
        let error = OutOfMemory { bytes: len.saturating_mul(size_of::<f32>()) };
        let layout = Self::layout(len).ok_or(error)?;
        if let Some(start) = pages::map(layout.size()) {
            return Ok(Self { start: start.cast(), len, is_mapped: true });
        }
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or(error)?;
        Ok(Self { start: start.cast(), len, is_mapped: false })
    }

    fn layout(len: usize) -> Option<Layout> {
        Layout::array::<f32>(len.max(1)).ok()?.align_to(CACHE_LINE).ok()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let layout = Self::layout(self.len).expect("checked when allocated");
        let start = self.start.as_ptr().cast();
        // SAFETY: the memory goes back to where `zeroed` took it from, with the same size.
        unsafe { if self.is_mapped { pages::unmap(start, layout.size()) } else { alloc::dealloc(start, layout) } }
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

/// Larger buffers are cut one after another from a region of huge pages. Those fault in several times faster, and
/// spare the TLB while weights stream. Each buffer unmaps its own part, so none keeps another's memory alive.
#[cfg(target_os = "linux")]
mod pages {
    use std::ops::Range;
    use std::ptr::{self, NonNull};
    use std::sync::Mutex;

    const HUGE_PAGE: usize = 2 << 20;
    const LEAST_BYTES: usize = 256 << 10;
    const REGION_BYTES: usize = 64 << 20;

    /// The addresses of the current region that no buffer has had. The lock is only ever tried: after `fork`, the
    /// thread that holds it may not exist.
    static UNUSED: Mutex<Range<usize>> = Mutex::new(0..0);

    fn whole_pages(bytes: usize) -> usize {
        // SAFETY: only reads a constant of the system.
        bytes.next_multiple_of(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize)
    }

    /// Zeroed memory, unless this size is left to the heap or the system refuses.
    pub fn map(bytes: usize) -> Option<NonNull<u8>> {
        let bytes = Some(bytes).filter(|&bytes| bytes >= LEAST_BYTES).map(whole_pages)?;
        let mut unused = UNUSED.try_lock().ok()?;
        if unused.len() < bytes {
            let region = map_region(bytes.max(REGION_BYTES))?;
            // SAFETY: no buffer has these addresses.
            unsafe { unmap_range(std::mem::replace(&mut *unused, region)) };
        }
        unused.start += bytes;
        NonNull::new(ptr::with_exposed_provenance_mut(unused.start - bytes))
    }

    /// At least `bytes`, from the start of a huge page.
    fn map_region(bytes: usize) -> Option<Range<usize>> {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a fresh mapping, of which only the slack before the aligned part is given back.
        unsafe {
            let base = libc::mmap(ptr::null_mut(), bytes + HUGE_PAGE, access, kind, -1, 0);
            if base == libc::MAP_FAILED {
                return None;
            }
            libc::madvise(base, bytes + HUGE_PAGE, libc::MADV_HUGEPAGE);
            let base = base.expose_provenance();
            let start = base.next_multiple_of(HUGE_PAGE);
            unmap_range(base..start);
            Some(start..base + bytes + HUGE_PAGE)
        }
    }

    /// # Safety
    /// `start` and `bytes` are those of one call of `map`, and the memory is not used again.
    pub unsafe fn unmap(start: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { unmap_range(start.addr()..start.addr() + whole_pages(bytes)) }
    }

    unsafe fn unmap_range(range: Range<usize>) {
        if !range.is_empty() {
            // SAFETY: callers own the range.
            unsafe { libc::munmap(ptr::with_exposed_provenance_mut(range.start), range.len()) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod pages {
    pub fn map(_bytes: usize) -> Option<std::ptr::NonNull<u8>> {
        None
    }

    pub unsafe fn unmap(_start: *mut u8, _bytes: usize) {}
}
