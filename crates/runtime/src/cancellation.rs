//! Ending work early: on request, or at a deadline.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use tenrill_tensor::{Result, ensure};

type Callback = Box<dyn FnOnce() + Send>;

/// Cancels the work that was started with it, once and for good.
#[derive(Default)]
pub struct Cancellation {
    is_requested: AtomicBool,
    is_cancelled: AtomicBool,
    next_token: AtomicI64,
    callbacks: Mutex<BTreeMap<i64, Callback>>,
    callbacks_ran: Condvar,
}

impl Cancellation {
    /// A new name for a callback.
    pub fn token(&self) -> i64 {
        self.next_token.fetch_add(1, Ordering::Relaxed)
    }

    /// Has [`cancel`](Self::cancel) call `callback`. Returns false if it is too late for that.
    pub fn register(&self, token: i64, callback: impl FnOnce() + Send + 'static) -> bool {
        let mut callbacks = self.callbacks.lock();
        let is_in_time = !self.is_requested();
        if is_in_time {
            callbacks.insert(token, Box::new(callback));
        }
        is_in_time
    }

    /// Takes a callback back. Returns false if it is too late for that.
    pub fn try_deregister(&self, token: i64) -> bool {
        let mut callbacks = self.callbacks.lock();
        callbacks.remove(&token);
        !self.is_requested()
    }

    /// Like [`try_deregister`](Self::try_deregister), but if it is too late, waits until the callbacks have run.
    pub fn deregister(&self, token: i64) -> bool {
        let is_in_time = self.try_deregister(token);
        self.callbacks_ran.wait_while(&mut self.callbacks.lock(), |_| !is_in_time && !self.is_cancelled());
        is_in_time
    }

    pub fn cancel(&self) {
        let mut callbacks = self.callbacks.lock();
        if self.is_requested.swap(true, Ordering::AcqRel) {
            return;
        }
        let due = std::mem::take(&mut *callbacks);
        drop(callbacks);
        due.into_values().for_each(|callback| callback());
        let _locked = self.callbacks.lock();
        self.is_cancelled.store(true, Ordering::Release);
        self.callbacks_ran.notify_all();
    }

    /// Whether [`cancel`](Self::cancel) was called.
    #[inline]
    pub fn is_requested(&self) -> bool {
        self.is_requested.load(Ordering::Acquire)
    }

    /// Whether the callbacks are running.
    pub fn is_cancelling(&self) -> bool {
        self.is_requested() && !self.is_cancelled()
    }

    /// Whether the callbacks have run.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Acquire)
    }
}

/// What ends a run early.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub cancellation: &'a Cancellation,
    pub deadline: Option<Instant>,
}

impl Limits<'_> {
    #[inline]
    pub fn check(&self) -> Result<()> {
        ensure!(!self.cancellation.is_requested(), Cancelled, "the run was cancelled, or its session closed");
        ensure!(self.deadline.is_none_or(|deadline| Instant::now() < deadline), DeadlineExceeded, "the run timed out");
        Ok(())
    }

    /// Polls until `poll` is ready or a limit is reached, and sleeps while there is nothing to do.
    pub fn block_on<R>(&self, mut poll: impl FnMut(&mut Context) -> Poll<Result<R>>) -> Result<R> {
        let signal = Arc::new(Signal::default());
        let waker = Waker::from(signal.clone());
        let (token, on_cancel) = (self.cancellation.token(), waker.clone());
        self.cancellation.register(token, move || on_cancel.wake());
        let result = loop {
            if let Poll::Ready(result) = poll(&mut Context::from_waker(&waker)) {
                break result;
            }
            if let Err(error) = self.check() {
                break Err(error);
            }
            signal.wait(self.deadline);
        };
        self.cancellation.try_deregister(token);
        result
    }
}

#[derive(Default)]
struct Signal {
    is_raised: Mutex<bool>,
    raised: Condvar,
}

impl Signal {
    fn wait(&self, deadline: Option<Instant>) {
        let mut is_raised = self.is_raised.lock();
        match deadline {
            Some(deadline) => drop(self.raised.wait_while_until(&mut is_raised, |is_raised| !*is_raised, deadline)),
            None => self.raised.wait_while(&mut is_raised, |is_raised| !*is_raised),
        }
        *is_raised = false;
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.is_raised.lock() = true;
        self.raised.notify_one();
    }
}
