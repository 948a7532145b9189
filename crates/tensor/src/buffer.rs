//! Aligned memory, ours or a caller's.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;

use crate::{Result, error};

pub(crate) const ALIGNMENT: usize = 64;

pub(crate) struct Buffer {
    data: NonNull<u8>,
    len: usize,
    origin: Origin,
}

enum Origin {
    Heap { start: NonNull<u8>, layout: Layout },
    Foreign { _owner: Box<dyn Send + Sync> },
}

// SAFETY: a buffer is plain bytes, written only through `&mut`, and its owner is `Send + Sync`.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn zeroed(len: usize) -> Result<Self> {
        let exhausted = || error!(ResourceExhausted, "cannot allocate {len} bytes");
        // Aligned by hand: only an unaligned request reaches calloc, which leaves fresh pages untouched.
        let layout = Layout::array::<u8>(len.saturating_add(ALIGNMENT)).map_err(|_| exhausted())?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(exhausted)?;
        // SAFETY: the offset is less than the `ALIGNMENT` spare bytes.
        let data = unsafe { start.add(start.addr().get().wrapping_neg() % ALIGNMENT) };
        ask_for_huge_pages(data, len);
        Ok(Self { data, len, origin: Origin::Heap { start, layout } })
    }

    /// # Safety
    /// `data` points to `len` bytes that stay readable until `owner` drops, and do not change while they are read.
    pub unsafe fn foreign(data: NonNull<u8>, len: usize, owner: Box<dyn Send + Sync>) -> Self {
        Self { data, len, origin: Origin::Foreign { _owner: owner } }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_ours(&self) -> bool {
        matches!(self.origin, Origin::Heap { .. })
    }

    #[inline]
    pub fn data(&self) -> NonNull<u8> {
        self.data
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: both constructors give `len` initialized bytes.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Origin::Heap { start, layout } = self.origin {
            // SAFETY: `zeroed` allocated `start` with this layout.
            unsafe { dealloc(start.as_ptr(), layout) }
        }
    }
}

/// One fault then maps 2 MB instead of 4 KB, which is most of the cost of loading weights.
fn ask_for_huge_pages(data: NonNull<u8>, len: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = data.addr().get().wrapping_neg() % HUGE_PAGE;
    let whole_pages = len.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole_pages > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies inside the allocation, and the advice changes no contents.
        unsafe {
            libc::madvise(data.as_ptr().add(skipped).cast(), whole_pages, libc::MADV_HUGEPAGE);
        }
    }
}
