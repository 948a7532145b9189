//! One parallel section: its tasks, dealt out in ranges that threads can steal from.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::float_mode::FloatMode;

/// The alignment leaves the low bits of a job's address free, for the seat that a worker is offered.
#[repr(align(256))]
pub(super) struct Job<'a> {
    task: &'a (dyn Fn(usize) + Sync),
    /// The caller's mode, so that a result does not depend on which thread computed it.
    pub(super) float_mode: FloatMode,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    /// One for each seat. The caller has seat 0.
    ranges: SmallVec<[TaskRange; 8]>,
}

impl<'a> Job<'a> {
    pub(super) const MAX_TASKS: usize = u32::MAX as usize;

    #[inline]
    pub(super) fn new(tasks: usize, seats: usize, task: &'a (dyn Fn(usize) + Sync)) -> Self {
        let bound = |seat: usize| (tasks as u64 * seat as u64).div_ceil(seats as u64);
        let ranges = (0..seats).map(|seat| TaskRange(AtomicU64::new(bound(seat + 1) << 32 | bound(seat)))).collect();
        Job { task, float_mode: FloatMode::current(), panic: Mutex::new(None), ranges }
    }

    pub(super) fn seats(&self) -> usize {
        self.ranges.len()
    }

    /// Runs tasks until none is left to start. It never unwinds.
    pub(super) fn work(&self, seat: usize) {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            while let Some(index) = self.ranges[seat].take_first() {
                (self.task)(index);
            }
            for range in self.ranges[seat + 1..].iter().chain(&self.ranges[..seat]) {
                while let Some(index) = range.take_last() {
                    (self.task)(index);
                }
            }
        }));
        if let Err(payload) = outcome {
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    }

    #[inline]
    pub(super) fn resume_panic(mut self) {
        if let Ok(Some(payload)) = self.panic.get_mut().map(Option::take) {
            resume_unwind(payload);
        }
    }
}

/// The tasks that are yet to start, as `end << 32 | start`, on a cache line of their own.
#[repr(align(64))]
struct TaskRange(AtomicU64);

impl TaskRange {
    fn take_first(&self) -> Option<usize> {
        self.shrink(|bits| bits + 1).map(|bits| bits as u32 as usize)
    }

    fn take_last(&self) -> Option<usize> {
        self.shrink(|bits| bits - (1 << 32)).map(|bits| (bits >> 32) as usize - 1)
    }

    fn shrink(&self, step: impl Fn(u64) -> u64) -> Option<u64> {
        self.0.fetch_update(Relaxed, Relaxed, |bits| ((bits as u32) < (bits >> 32) as u32).then(|| step(bits))).ok()
    }
}
