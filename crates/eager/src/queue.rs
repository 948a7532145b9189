//! Tasks that run in order on a thread of their own, which starts with the first of them.
//!
//! The locks are the standard library's, which keep no table of sleeping threads for a forked child to inherit.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};

use tenrill_kernels::fork_generation;
use tenrill_tensor::{Error, Result, ResultExt, ensure, error};

/// As much as a main thread has, since a recursive function uses the stack.
const STACK_BYTES: usize = 8 << 20;

/// It is given an error in place of its turn if an earlier task has failed.
pub(crate) type Task = Box<dyn FnOnce(Option<&Error>) -> Result<()> + Send>;

/// A failure abandons the tasks behind it, and refuses new ones until it is cleared.
#[derive(Default)]
pub(crate) struct Queue {
    lane: Arc<Lane>,
    /// A forked child leaves the parent's tasks, thread and lock alone, and uses this.
    in_child: OnceLock<Box<Queue>>,
}

struct Lane {
    generation: usize,
    /// How many tasks were pushed, and how many are over. These three change only under the lock.
    pushed: AtomicU64,
    finished: AtomicU64,
    has_failed: AtomicBool,
    state: Mutex<State>,
    work_came: Condvar,
    work_ended: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Task>,
    error: Option<Error>,
    thread: Option<JoinHandle<()>>,
    is_asleep: bool,
    is_closed: bool,
    /// The least count of finished tasks that anyone waits for.
    awaited: Option<u64>,
}

/// A task's place in its queue.
#[derive(Clone)]
pub(crate) struct Ticket {
    lane: Arc<Lane>,
    /// How many tasks are finished once this one is.
    count: u64,
}

impl Ticket {
    #[inline]
    pub fn is_done(&self) -> bool {
        self.lane.finished.load(Ordering::Acquire) >= self.count
    }

    pub fn wait(&self) -> Result<()> {
        if !self.is_done() {
            let is_ours = self.lane.generation == fork_generation();
            ensure!(is_ours, Aborted, "the op was still queued when the process forked, so only the parent runs it");
            self.lane.wait_for(self.count);
        }
        Ok(())
    }

    /// Waits until fewer than `limit` of the tasks up to this one are unfinished.
    pub fn wait_for_room(&self, limit: u64) {
        self.lane.wait_for((self.count + 1).saturating_sub(limit));
    }
}

impl Queue {
    #[inline]
    fn lane(&self) -> &Arc<Lane> {
        let mut queue = self;
        while queue.lane.generation != fork_generation() {
            queue = queue.in_child.get_or_init(Box::default);
        }
        &queue.lane
    }

    /// Whether every task has run, and there is no failure.
    #[inline]
    pub fn is_clear(&self) -> bool {
        let lane = self.lane();
        lane.finished.load(Ordering::Acquire) == lane.pushed.load(Ordering::Relaxed)
            && !lane.has_failed.load(Ordering::Relaxed)
    }

    /// Adds the task that `make` gives, which must not use the queue.
    pub fn push(&self, make: impl FnOnce(&Ticket) -> Task) -> Result<Ticket> {
        let lane = self.lane();
        let mut state = lane.lock();
        state.check()?;
        if state.thread.is_none() {
            let (builder, lane) = (thread::Builder::new().name("tenrill-executor".into()), lane.clone());
            let thread = builder.stack_size(STACK_BYTES).spawn(move || lane.serve());
            state.thread = Some(thread.context(|| "starting an executor's thread")?);
        }
        let ticket = Ticket { lane: lane.clone(), count: lane.pushed.load(Ordering::Relaxed) + 1 };
        state.tasks.push_back(make(&ticket));
        lane.pushed.store(ticket.count, Ordering::Relaxed);
        if std::mem::take(&mut state.is_asleep) {
            drop(state);
            lane.work_came.notify_one();
        }
        Ok(ticket)
    }

    /// Waits for the tasks that are there now, and reports the failure if there is one.
    pub fn wait(&self) -> Result<()> {
        let lane = self.lane();
        lane.wait_for(lane.pushed.load(Ordering::Relaxed));
        lane.lock().check()
    }

    /// Records the failure of work that was done in place of a task.
    pub fn fail(&self, error: &Error) {
        let lane = self.lane();
        lane.fail(&mut lane.lock(), error);
    }

    pub fn clear_error(&self) {
        let lane = self.lane();
        let mut state = lane.lock();
        state.error = None;
        lane.has_failed.store(false, Ordering::Relaxed);
    }
}

/// The thread ends once it has run the tasks that are left. Only an idle one is waited for.
impl Drop for Queue {
    fn drop(&mut self) {
        let lane = &self.lane;
        if lane.generation != fork_generation() {
            // Dropping the handle of a thread that this process never had could detach another.
            return std::mem::forget(lane.clone());
        }
        let mut state = lane.lock();
        state.is_closed = true;
        let is_idle = lane.finished.load(Ordering::Relaxed) == lane.pushed.load(Ordering::Relaxed);
        let thread = state.thread.take().filter(|_| is_idle);
        drop(state);
        lane.work_came.notify_one();
        thread.map(JoinHandle::join);
    }
}

impl State {
    fn check(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }
}

impl Default for Lane {
    fn default() -> Self {
        let (pushed, finished, has_failed, state, work_came, work_ended) = Default::default();
        Self { generation: fork_generation(), pushed, finished, has_failed, state, work_came, work_ended }
    }
}

impl Lane {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for(&self, count: u64) {
        let mut state = self.lock();
        while self.finished.load(Ordering::Relaxed) < count {
            state.awaited = Some(state.awaited.map_or(count, |awaited| awaited.min(count)));
            state = self.work_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn fail(&self, state: &mut State, error: &Error) {
        state.error.get_or_insert_with(|| error.clone());
        self.has_failed.store(true, Ordering::Relaxed);
    }

    fn serve(&self) {
        let mut state = self.lock();
        loop {
            let Some(task) = state.tasks.pop_front() else {
                if state.is_closed {
                    return;
                }
                state.is_asleep = true;
                state = self.work_came.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(state);
            let count = 1 + run(task, None).map_or_else(|error| self.abandon_the_rest(&error), |()| 0);
            state = self.lock();
            let finished = self.finished.fetch_add(count, Ordering::Release) + count;
            if state.awaited.take_if(|awaited| *awaited <= finished).is_some() {
                self.work_ended.notify_all();
            }
        }
    }

    /// Returns how many tasks there were.
    fn abandon_the_rest(&self, error: &Error) -> u64 {
        let mut state = self.lock();
        self.fail(&mut state, error);
        let rest = std::mem::take(&mut state.tasks);
        drop(state);
        rest.into_iter().map(|task| run(task, Some(error))).fold(0, |count, _| count + 1)
    }
}

fn run(task: Task, error: Option<&Error>) -> Result<()> {
    let outcome = catch_unwind(AssertUnwindSafe(|| task(error)));
    outcome.unwrap_or_else(|_| Err(error!(Internal, "a bug in Tenrill: a queued op panicked")))
}
