//! Whether ops run at once or in the background.

use std::sync::{Arc, OnceLock};

use tenrill_graph::Outputs;
use tenrill_tensor::{DType, Error, Result};

use crate::handle::State;
use crate::queue::{Queue, Ticket};
use crate::{DeviceId, Handle, Handles};

/// Runs ops in the order that they are given. A clone is the same executor, and the default one is synchronous.
#[derive(Clone, Default)]
pub struct Executor(pub(crate) Option<Arc<Background>>);

pub(crate) struct Background {
    queue: Queue,
    in_flight_limit: u64,
}

impl Executor {
    /// An op may return before it has run, but not while `in_flight_limit` ops are unfinished; 0 sets no limit.
    ///
    /// A kernel's error poisons its outputs and those of the ops queued behind it, and is the result of every later op
    /// until it is [cleared](Self::clear_error).
    pub fn asynchronous(in_flight_limit: usize) -> Self {
        Self(Some(Arc::new(Background { queue: Queue::default(), in_flight_limit: in_flight_limit as u64 })))
    }

    pub fn is_async(&self) -> bool {
        self.0.is_some()
    }

    /// Waits for the ops given so far, and reports the error if there is one.
    pub fn wait(&self) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |background| background.queue.wait())
    }

    /// Handles that were poisoned stay so.
    pub fn clear_error(&self) {
        self.0.iter().for_each(|background| background.queue.clear_error());
    }
}

/// What a piece of work will give.
#[derive(Clone, Copy)]
pub(crate) struct Promise<'a> {
    pub dtypes: &'a [DType],
    pub device: DeviceId,
    pub home: DeviceId,
}

impl Promise<'_> {
    fn handles(self, state: impl Fn() -> State) -> Handles {
        let handle = |&dtype| {
            let mut handle = Handle::with(self.device, dtype, state());
            handle.home = self.home;
            Arc::new(handle)
        };
        self.dtypes.iter().map(handle).collect()
    }
}

impl Background {
    /// Whether work that is done now, on the caller's thread, is in its turn.
    #[inline]
    pub fn is_clear(&self) -> bool {
        self.queue.is_clear()
    }

    /// Makes the failure of such work look as if it had been queued.
    #[cold]
    pub fn fail(&self, promise: Promise, error: &Error) -> Handles {
        self.queue.fail(error);
        promise.handles(|| State::Failed(error.clone()))
    }

    pub fn enqueue(
        &self,
        promise: Promise,
        work: impl FnOnce() -> Result<Outputs> + Send + 'static,
    ) -> Result<(Handles, Ticket)> {
        let mut handles = Handles::new();
        let ticket = self.queue.push(|ticket| {
            handles = promise.handles(|| State::Queued(ticket.clone(), OnceLock::new()));
            let outputs = handles.clone();
            Box::new(move |earlier| fulfill(&outputs, earlier.cloned().map_or_else(work, Err)))
        })?;
        if self.in_flight_limit > 0 {
            ticket.wait_for_room(self.in_flight_limit);
        }
        Ok((handles, ticket))
    }
}

fn fulfill(handles: &Handles, result: Result<Outputs>) -> Result<()> {
    let cells = handles.iter().filter_map(|handle| match &handle.state {
        State::Queued(_, cell) => Some(cell),
        _ => None,
    });
    match result {
        Ok(tensors) => cells.zip(tensors).for_each(|(cell, tensor)| drop(cell.set(Ok(tensor)))),
        Err(error) => {
            cells.for_each(|cell| drop(cell.set(Err(error.clone()))));
            return Err(error);
        }
    }
    Ok(())
}
