//! Names for the state that some rules sum gradients in, as those of tensor arrays do.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

thread_local! {
    static CURRENT: Cell<u64> = const { Cell::new(0) };
    static GIVEN: Cell<u64> = const { Cell::new(0) };
}

/// A name that the rules of one differentiation share with no other.
pub fn walk_label() -> String {
    GIVEN.set(GIVEN.get() + 1);
    format!("gradients_{}", CURRENT.get())
}

/// How often this thread's rules have asked for a label.
pub fn labels_given() -> u64 {
    GIVEN.get()
}

/// A walk within another, as through a function's body, has the outer one's label.
pub struct Label {
    outer: u64,
}

impl Label {
    pub fn enter() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let outer = CURRENT.get();
        if outer == 0 {
            CURRENT.set(NEXT.fetch_add(1, Ordering::Relaxed));
        }
        Self { outer }
    }
}

impl Drop for Label {
    fn drop(&mut self) {
        CURRENT.set(self.outer);
    }
}
