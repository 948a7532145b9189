//! Reuses freed buffers, newest first: a steady run calls no allocator, and writes to memory that is still in cache.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::Result;
use crate::buffer::{ALIGNMENT, Buffer};

/// Buffers up to this size are powers of two, and stay with the thread that freed them.
const SMALL_LIMIT: usize = 32 << 10;
const SMALL_CLASSES: usize = (SMALL_LIMIT / ALIGNMENT).ilog2() as usize + 1;
const BYTES_PER_SMALL_CLASS: usize = 256 << 10;
const MAX_LARGE_BUFFERS: usize = 1024;
const MAX_LARGE_BYTES: usize = 1 << 30;

thread_local! {
    static SMALL: RefCell<[Vec<Arc<Buffer>>; SMALL_CLASSES]> =
        const { RefCell::new([const { Vec::new() }; SMALL_CLASSES]) };
}

/// Only ever tried, never waited for: after `fork`, the thread that holds it may not exist.
static LARGE: Mutex<LargeBuffers> = Mutex::new(LargeBuffers { free: VecDeque::new(), bytes: 0 });

struct LargeBuffers {
    free: VecDeque<Arc<Buffer>>,
    bytes: usize,
}

impl LargeBuffers {
    fn remove_newest(&mut self, fits: impl Fn(usize) -> bool) -> Option<Arc<Buffer>> {
        let position = self.free.iter().rposition(|buffer| fits(buffer.len()))?;
        self.free.remove(position).inspect(|buffer| self.bytes -= buffer.len())
    }

    fn take(&mut self, len: usize) -> Option<Arc<Buffer>> {
        let found = self.remove_newest(|size| size >= len && size / 2 <= len);
        if found.is_none() {
            // The buffer about to be allocated can do this one's work, so growing shapes leave no trail.
            self.remove_newest(|size| size < len && size >= len / 2);
        }
        found
    }

    fn keep(&mut self, buffer: Arc<Buffer>) {
        self.bytes += buffer.len();
        self.free.push_back(buffer);
        while self.free.len() > MAX_LARGE_BUFFERS || self.bytes > MAX_LARGE_BYTES {
            self.bytes -= self.free.pop_front().map_or(0, |oldest| oldest.len());
        }
    }
}

#[inline]
fn small_class(len: usize) -> usize {
    (len / ALIGNMENT).ilog2() as usize
}

/// An unshared buffer of at least `len` bytes, with any contents.
#[inline]
pub(crate) fn allocate(len: usize) -> Result<Arc<Buffer>> {
    let (len, reused) = if len <= SMALL_LIMIT {
        let len = len.max(ALIGNMENT).next_power_of_two();
        (len, SMALL.try_with(|small| small.borrow_mut()[small_class(len)].pop()).ok().flatten())
    } else {
        (len, LARGE.try_lock().ok().and_then(|mut large| large.take(len)))
    };
    reused.map_or_else(|| Buffer::zeroed(len).map(Arc::new), Ok)
}

/// Takes back an unshared buffer that came from [`allocate`].
#[inline]
pub(crate) fn release(buffer: Arc<Buffer>) {
    let len = buffer.len();
    if len <= SMALL_LIMIT {
        // This fails only while the thread exits, and then the buffer is freed.
        let _ = SMALL.try_with(|small| {
            let free = &mut small.borrow_mut()[small_class(len)];
            if free.len() * len < BYTES_PER_SMALL_CLASS {
                free.push(buffer);
            }
        });
    } else if let Ok(mut large) = LARGE.try_lock() {
        large.keep(buffer);
    }
}

/// Frees the large buffers that are kept for reuse.
pub fn release_cached_memory() {
    if let Ok(mut large) = LARGE.try_lock() {
        *large = LargeBuffers { free: VecDeque::new(), bytes: 0 };
    }
}
