//! `Tenrill_Tape` and `Tenrill_Accumulator`.

mod forward;
mod reverse;
mod unified;

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use tenrill_autodiff::{Accumulator, Recording, Tape};
use tenrill_eager::{Handle, Handles, Operation};
use tenrill_graph::Attrs;
use tenrill_graph::array::{Builder, Call, current_builder, enter};
use tenrill_tensor::{Result, ensure, error};

use crate::eager::Lent;

/// What sees the ops that a thread runs.
trait Recorder {
    fn start(&self) -> Result<Recording>;
}

impl Recorder for Tape {
    fn start(&self) -> Result<Recording> {
        Tape::start(self)
    }
}

impl Recorder for Accumulator {
    fn start(&self) -> Result<Recording> {
        Accumulator::start(self)
    }
}

thread_local! {
    /// In the order that they were started. C names the context with each op, so they are layered on it each time.
    static STARTED: RefCell<Vec<Weak<dyn Recorder>>> = const { RefCell::new(Vec::new()) };
}

fn start<T: Recorder + 'static>(recorder: &Lent<T>) -> Result<()> {
    let recorder = Arc::downgrade(&recorder.share()) as Weak<dyn Recorder>;
    STARTED.with_borrow_mut(|started| {
        started.retain(|other| other.strong_count() > 0);
        let is_new = !started.iter().any(|other| other.ptr_eq(&recorder));
        ensure!(is_new, FailedPrecondition, "it is already started on this thread");
        started.push(recorder);
        Ok(())
    })
}

fn stop<T>(recorder: &T) -> Result<()> {
    STARTED.with_borrow_mut(|started| {
        let place = started.iter().position(|other| std::ptr::addr_eq(other.as_ptr(), recorder));
        let place = place.ok_or_else(|| error!(FailedPrecondition, "it is not started on this thread"))?;
        started.remove(place);
        Ok(())
    })
}

#[inline]
pub fn is_recording() -> bool {
    let is_any_alive = |started: &RefCell<Vec<Weak<_>>>| started.borrow().iter().any(|one| one.strong_count() > 0);
    STARTED.try_with(is_any_alive).unwrap_or(false)
}

/// Runs `body` with ops going to `base` through this thread's recorders. What a custom device runs meanwhile is its own
/// affair, and is not recorded.
pub fn recorded<T>(base: Arc<dyn Builder>, body: impl FnOnce() -> Result<T>) -> Result<T> {
    struct SetAside(Vec<Weak<dyn Recorder>>);
    impl Drop for SetAside {
        fn drop(&mut self) {
            STARTED.with_borrow_mut(|started| drop(started.splice(..0, self.0.drain(..))));
        }
    }
    let (started, _entered) = (SetAside(STARTED.take()), enter(base));
    let recordings = started.0.iter().filter_map(Weak::upgrade).map(|recorder| recorder.start());
    let _recordings = recordings.collect::<Result<Vec<_>>>()?;
    body()
}

/// `TFE_Execute` while something records.
pub fn execute(context: &tenrill_eager::Context, op: &mut Operation, capacity: usize) -> Result<Handles> {
    let call: Call = op.to_call()?;
    // Attrs that are wrong are for the device to refuse.
    let count = Attrs { signature: op.signature(), given: &call.attrs }.output_types().map_or(0, |ports| ports.len());
    ensure!(count <= capacity, "{} has {count} outputs, but there is room for {capacity}", call.op);
    let outputs = recorded(context.shared()?, || current_builder()?.apply(call))?;
    op.finish();
    outputs.into_iter().map(Handle::from_array).collect()
}
