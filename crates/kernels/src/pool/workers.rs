//! The process's worker threads, and the hand-off of a job to them.

use std::hint::spin_loop;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::IN_JOB;
use super::job::Job;
use crate::fork_generation;

/// Long enough to bridge the serial steps of a model, and short enough that an idle process is idle.
const SPIN_TIME: Duration = Duration::from_micros(200);
/// While a lone run is in progress, its next large step is likely to come.
const SPIN_TIME_IN_RUN: Duration = Duration::from_millis(1);
const SPINS_PER_CHECK: usize = 64;

// A mailbox holds one of these two states, or an offer: a job's address, `seat << 1`, and `TAKEN` once picked up.
const SPINNING: usize = 0;
const ASLEEP: usize = 2;
const TAKEN: usize = 1;
const TAG_BITS: usize = align_of::<Job>() - 1;
const MAX_SEATS: usize = align_of::<Job>() / 2;

static SHARED: AtomicPtr<Workers> = AtomicPtr::new(ptr::null_mut());

pub(super) struct Workers {
    /// One fewer than there are cores.
    workers: Box<[Worker]>,
    /// How many threads are inside `Pool::enter`.
    pub(super) runs: AtomicUsize,
    /// A forked child has none of its parent's threads, so it starts with fresh mailboxes.
    generation: usize,
}

impl Workers {
    #[inline]
    pub(super) fn shared() -> &'static Workers {
        let known = SHARED.load(Acquire);
        // SAFETY: the pointer is null or comes from a leaked box.
        let workers = unsafe { known.as_ref() }.filter(|workers| workers.generation == fork_generation());
        workers.unwrap_or_else(|| Workers::replace(known))
    }

    /// Takes no lock, since one that is held during `fork` would never be released in the child.
    #[cold]
    fn replace(known: *mut Workers) -> &'static Workers {
        let cores = thread::available_parallelism().map_or(1, usize::from).min(MAX_SEATS);
        let workers = (1..cores).map(|_| Worker { mailbox: AtomicUsize::new(ASLEEP), thread: OnceLock::new() });
        let created = Workers { workers: workers.collect(), runs: AtomicUsize::new(0), generation: fork_generation() };
        let created = Box::into_raw(Box::new(created));
        if SHARED.compare_exchange(known, created, AcqRel, Acquire).is_err() {
            // SAFETY: another thread won, so the box was never shared.
            drop(unsafe { Box::from_raw(created) });
        }
        Workers::shared()
    }

    pub(super) fn cores(&self) -> usize {
        self.workers.len() + 1
    }

    /// How many threads one run may use now.
    pub(super) fn fair_share(&self) -> usize {
        self.cores() / self.runs.load(Relaxed).max(1)
    }

    /// Runs `job` on this thread and on the workers that are free. No worker refers to it afterwards.
    pub(super) fn execute(&'static self, job: &Job) {
        let address = ptr::from_ref(job).expose_provenance();
        let offer = |seat: usize| address | seat << 1;
        let mut helpers = SmallVec::<[&Worker; 16]>::new();
        for worker in &self.workers {
            let seat = helpers.len() + 1;
            if seat == job.seats() {
                break;
            }
            if worker.try_offer(offer(seat)) {
                helpers.push(worker);
            }
        }
        job.work(0);
        for (index, worker) in helpers.iter().enumerate() {
            worker.retract_or_await(offer(index + 1));
        }
    }
}

#[repr(align(128))]
struct Worker {
    mailbox: AtomicUsize,
    /// Started by the first offer. `None` if the system refused, in which case callers do the work.
    thread: OnceLock<Option<Thread>>,
}

impl Worker {
    fn try_offer(&'static self, offer: usize) -> bool {
        match self.mailbox.compare_exchange(SPINNING, offer, Release, Relaxed) {
            Ok(_) => true,
            Err(ASLEEP) if self.mailbox.compare_exchange(ASLEEP, offer, Release, Relaxed).is_ok() => {
                self.wake();
                true
            }
            Err(_) => false,
        }
    }

    #[cold]
    fn wake(&'static self) {
        let start = || thread::Builder::new().name("tenrill-worker".into()).spawn(|| self.serve());
        if let Some(thread) = self.thread.get_or_init(|| start().ok().map(|handle| handle.thread().clone())) {
            thread.unpark();
        }
    }

    fn retract_or_await(&self, offer: usize) {
        let waiting = self.mailbox.load(Relaxed) == offer;
        if waiting && self.mailbox.compare_exchange(offer, SPINNING, Relaxed, Relaxed).is_ok() {
            return;
        }
        let mut spins = 0usize;
        while self.mailbox.load(Acquire) == offer | TAKEN {
            spins += 1;
            // After a long wait, the worker may be in line for this very core.
            if spins < 32 * SPINS_PER_CHECK { spin_loop() } else { thread::yield_now() }
        }
    }

    fn serve(&self) {
        IN_JOB.set(true);
        loop {
            let offer = self.next_offer();
            if self.mailbox.compare_exchange(offer, offer | TAKEN, Acquire, Relaxed).is_ok() {
                // SAFETY: the offer was not retracted, so its caller keeps the job alive until the mailbox changes.
                let job = unsafe { &*ptr::with_exposed_provenance::<Job>(offer & !TAG_BITS) };
                job.float_mode.install();
                job.work((offer & TAG_BITS) >> 1);
                self.mailbox.store(SPINNING, Release);
            }
        }
    }

    fn next_offer(&self) -> usize {
        let mut idle_since = None;
        loop {
            for _ in 0..SPINS_PER_CHECK {
                match self.mailbox.load(Relaxed) {
                    SPINNING => spin_loop(),
                    ASLEEP => thread::park(),
                    offer => return offer,
                }
            }
            let patience = || if Workers::shared().runs.load(Relaxed) == 1 { SPIN_TIME_IN_RUN } else { SPIN_TIME };
            let idle = idle_since.get_or_insert_with(Instant::now).elapsed();
            if idle > SPIN_TIME && idle > patience() {
                // If this fails an offer has come, which the next turn finds.
                _ = self.mailbox.compare_exchange(SPINNING, ASLEEP, Relaxed, Relaxed);
                idle_since = None;
            }
        }
    }
}
