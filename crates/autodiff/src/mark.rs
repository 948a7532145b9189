//! Telling tapes and accumulators when an array dies.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tenrill_graph::array::Array;

/// Names an array. Unlike its address, it is never used again.
pub type Key = u64;

pub trait Observer: Send + Sync {
    /// Drops what was kept for an array. That may end other arrays, so it must happen outside any lock.
    fn forget(&self, key: Key);
}

/// What an array's notes hold.
struct Mark {
    key: Key,
    observers: Mutex<SmallVec<[Weak<dyn Observer>; 1]>>,
}

impl Default for Mark {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { key: NEXT.fetch_add(1, Ordering::Relaxed), observers: Mutex::default() }
    }
}

/// `None` for an array that nothing has ever observed.
pub fn key(array: &Array) -> Option<Key> {
    array.notes().get::<Mark>().map(|mark| mark.key)
}

pub fn observe(array: &Array, observer: &Arc<impl Observer + 'static>) -> Key {
    let (mark, observer) = (array.notes().get_or_default::<Mark>(), Arc::downgrade(observer) as Weak<dyn Observer>);
    let mut observers = mark.observers.lock();
    // A variable outlives the tapes of all the steps of training.
    observers.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&observer));
    observers.push(observer);
    mark.key
}

type Death = (Arc<dyn Observer>, Key);

thread_local! {
    /// The deaths that wait while another is reported, so that a long chain ends in a loop and not by recursion.
    static WAITING: RefCell<Option<Vec<Death>>> = const { RefCell::new(None) };
}

impl Drop for Mark {
    fn drop(&mut self) {
        for observer in self.observers.get_mut().iter().filter_map(Weak::upgrade) {
            // A thread that is ending leaves the records to go with their tape.
            _ = WAITING.try_with(|waiting| report(waiting, (observer, self.key)));
        }
    }
}

fn report(waiting: &RefCell<Option<Vec<Death>>>, death: Death) {
    if let Some(waiting) = &mut *waiting.borrow_mut() {
        return waiting.push(death);
    }
    waiting.replace(Some(Vec::new()));
    let mut next = Some(death);
    while let Some((observer, key)) = next {
        observer.forget(key);
        drop(observer);
        next = waiting.borrow_mut().as_mut().and_then(Vec::pop);
    }
    waiting.take();
}
