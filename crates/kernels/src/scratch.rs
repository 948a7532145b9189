//! Temporary floats that a thread keeps from one kernel to the next.

use std::cell::RefCell;

use bytemuck::{Pod, Zeroable};

const LINE_FLOATS: usize = 16;
/// A buffer above 32 MiB goes back to the allocator, so that one huge call does not pin its memory.
const MAX_KEPT_FLOATS: usize = 8 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; LINE_FLOATS]);

thread_local! {
    /// A stack, so that each depth of nesting meets the same buffer again.
    static FREE: RefCell<Vec<Vec<CacheLine>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `len` floats, aligned to 64 bytes, with whatever values they last held. Calls may nest.
#[inline(always)]
pub fn with<R>(len: usize, body: impl FnOnce(&mut [f32]) -> R) -> R {
    let mut buffer = take(len);
    let result = body(&mut bytemuck::cast_slice_mut(&mut buffer)[..len]);
    put_back(buffer);
    result
}

fn take(len: usize) -> Vec<CacheLine> {
    let lines = len.div_ceil(LINE_FLOATS);
    // The thread's storage is already gone when a host calls from an exit handler.
    let kept = FREE.try_with(|free| free.borrow_mut().pop()).ok().flatten();
    kept.filter(|buffer| buffer.len() >= lines).unwrap_or_else(|| vec![CacheLine::zeroed(); lines])
}

fn put_back(buffer: Vec<CacheLine>) {
    if buffer.len() * LINE_FLOATS <= MAX_KEPT_FLOATS {
        _ = FREE.try_with(|free| free.borrow_mut().push(buffer));
    }
}
