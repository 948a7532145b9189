//! A fork-join thread pool that is a good guest in its host's process.
//!
//! The caller works too, and never waits for a worker that has not picked its job up. Workers start on demand, spin
//! briefly between jobs, then sleep. They are shared by concurrent runs, and start again after `fork`.

mod float_mode;
mod job;
mod workers;

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use float_mode::FloatMode;
pub use float_mode::with_denormals;
use job::Job;
use workers::Workers;

/// About a microsecond. Handing less than this to another core costs more than it saves.
const MIN_TASK_CYCLES: usize = 4000;

type RowsTask<'a, T> = &'a (dyn Fn(Range<usize>, &mut [T]) + Sync);

thread_local! {
    /// Whether this thread is inside a parallel section, where further sections run serially.
    static IN_JOB: Cell<bool> = const { Cell::new(false) };
    /// Whether this thread already counts as a run.
    static IN_RUN: Cell<bool> = const { Cell::new(false) };
}

/// A handle on the process's shared workers, with a limit on how many threads one call may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    threads: usize,
}

impl Pool {
    /// Runs everything on the calling thread.
    pub const SERIAL: Pool = Pool { threads: 1 };

    /// A pool of at most `threads` threads, the caller included; 0 means every core. It never has more threads than
    /// the cores that CPU affinity and cgroup quotas allow.
    pub fn new(threads: usize) -> Pool {
        let cores = Workers::shared().cores();
        Pool { threads: if threads == 0 { cores } else { threads.min(cores) } }
    }

    /// The most threads that a call uses. It does not vary with load, so plans can be tiled by it.
    pub fn threads(self) -> usize {
        self.threads
    }

    /// Calls `task` once with each index below `tasks`, and returns when all are done.
    ///
    /// Thread `t` starts on the `t`-th contiguous range of indices, so steps that split their rows alike find them in
    /// the same core's cache. A thread that runs out takes from the end of another's range. If a task panics, the
    /// panic resumes on the caller.
    #[inline]
    pub fn run(self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        if self.threads > 1 && tasks > 1 { self.run_shared(tasks, task) } else { (0..tasks).for_each(task) }
    }

    fn run_shared(self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        let workers = Workers::shared();
        let threads = self.threads.min(tasks).min(workers.fair_share());
        if threads < 2 || tasks > Job::MAX_TASKS || IN_JOB.replace(true) {
            return (0..tasks).for_each(task);
        }
        let job = Job::new(tasks, threads, task);
        workers.execute(&job);
        IN_JOB.set(false);
        job.resume_panic();
    }

    /// Calls `task` with the index and contents of each `chunk_len` items of `items`. The last chunk may be shorter.
    pub fn chunks<T: Send>(self, items: &mut [T], chunk_len: usize, task: impl Fn(usize, &mut [T]) + Sync) {
        let (len, chunk_len) = (items.len(), chunk_len.max(1));
        let items = SharedMut::new(items);
        self.run(len.div_ceil(chunk_len), &|index| {
            let start = index * chunk_len;
            // SAFETY: the range lies within `items`, and `run` gives each index to one task, so chunks are disjoint.
            task(index, unsafe { items.slice(start, chunk_len.min(len - start)) });
        });
    }

    /// Calls `task` on ranges that cover `0..count`: one range if the work, about `cycles` in all, is not worth sharing.
    #[inline]
    pub fn ranges(self, count: usize, cycles: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
        if self.threads == 1 || cycles < 2 * MIN_TASK_CYCLES || count < 2 {
            return task(0..count);
        }
        let wanted = cycles / MIN_TASK_CYCLES;
        // Every thread gets as many tasks. A few each let the others make up for one that starts late.
        let per_thread = (wanted / (4 * self.threads)).clamp(1, 8);
        let tasks = (per_thread * self.threads).min(wanted).min(count);
        let bound = |index: usize| index * (count / tasks) + index * (count % tasks) / tasks;
        self.run(tasks, &|index| task(bound(index)..bound(index + 1)));
    }

    /// Like [`Pool::ranges`] over the rows of `items`. `task` gets a range of rows, and their items.
    #[inline]
    pub fn rows<T: Send>(self, items: &mut [T], row_len: usize, cycles: usize, task: RowsTask<T>) {
        let Some(rows) = items.len().checked_div(row_len) else { return };
        // Short rows are dealt out in groups, so that a task starts on a cache line.
        let group = if row_len < 16 { 16 } else { 1 };
        let items = SharedMut::new(items);
        self.ranges(rows.div_ceil(group), cycles, &|groups| {
            let range = groups.start * group..rows.min(groups.end * group);
            // SAFETY: the ranges of rows are disjoint, and within `items`.
            let items = unsafe { items.slice(range.start * row_len, range.len() * row_len) };
            task(range, items);
        });
    }

    /// Marks the calling thread as running a model until the guard is dropped: denormals are flushed to zero, as in
    /// TensorFlow, and concurrent runs divide the cores between them.
    pub fn enter(self) -> RunGuard {
        let counted_in = (!IN_RUN.replace(true)).then(Workers::shared);
        if let Some(workers) = counted_in {
            workers.runs.fetch_add(1, Relaxed);
        }
        RunGuard::new(counted_in)
    }

    /// Like [`Pool::enter`], for work so short that counting it as a run would be much of its cost.
    #[inline]
    pub fn enter_briefly(self) -> RunGuard {
        RunGuard::new(None)
    }
}

/// Ends a run when dropped, and puts the host's floating-point mode back. See [`Pool::enter`].
#[must_use]
pub struct RunGuard {
    /// `None` for a brief run, or one nested in another.
    counted_in: Option<&'static Workers>,
    host_mode: FloatMode,
    on_this_thread: PhantomData<*const ()>,
}

impl RunGuard {
    #[inline]
    fn new(counted_in: Option<&'static Workers>) -> Self {
        let host_mode = FloatMode::current();
        FloatMode::FLUSH_DENORMALS.install();
        Self { counted_in, host_mode, on_this_thread: PhantomData }
    }
}

impl Drop for RunGuard {
    #[inline]
    fn drop(&mut self) {
        self.host_mode.install();
        if let Some(workers) = self.counted_in {
            workers.runs.fetch_sub(1, Relaxed);
            IN_RUN.set(false);
        }
    }
}

/// A slice of which the tasks of one job write disjoint parts.
pub(crate) struct SharedMut<'a, T> {
    start: *mut T,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it only hands out disjoint `&mut [T]`, which may go to other threads when `T: Send`.
unsafe impl<T: Send> Sync for SharedMut<'_, T> {}

impl<'a, T> SharedMut<'a, T> {
    pub(crate) fn new(items: &'a mut [T]) -> Self {
        SharedMut { start: items.as_mut_ptr(), borrow: PhantomData }
    }

    /// # Safety
    /// The range must lie within the slice, and overlap no other range in use.
    pub(crate) unsafe fn slice(&self, start: usize, len: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}
