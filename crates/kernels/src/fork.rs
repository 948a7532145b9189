//! Noticing that the process has forked, and so has lost its other threads.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Zero until forks are counted.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// A number that changes in the child of each `fork`. Whatever owns a thread starts another when it does.
#[inline]
pub fn fork_generation() -> usize {
    match GENERATION.load(Ordering::Relaxed) {
        0 => start_counting(),
        generation => generation,
    }
}

/// Takes no lock, since one that is held during `fork` would never be released in the child. Threads that race here
/// count each fork more than once, which does no harm.
#[cold]
fn start_counting() -> usize {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Ordering::Relaxed);
        }
        // SAFETY: the handler only changes an atomic, which is allowed between `fork` and `exec`.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    GENERATION.fetch_max(1, Ordering::Relaxed).max(1)
}
