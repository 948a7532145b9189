//! Partial runs, and the text handles by which C names them.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tenrill_graph::{NodeId, Output, Outputs};
use tenrill_runtime::PartialRun;
use tenrill_tensor::{Result, error};

use crate::boundary::{Text, array, c_string, fill, guard, required};
use crate::operation::{Operation, Port};
use crate::session::{Session, hand_out};
use crate::status::Status;
use crate::tensor::Tensor;

/// A session's partial runs that have not ended.
#[derive(Default)]
pub struct PartialRuns(Mutex<HashMap<String, Arc<Mutex<PartialRun>>>>);

impl Session {
    /// Returns a handle for `TF_DeletePRunHandle` to free.
    pub fn begin_partial_run(&self, feeds: &[Output], fetches: &[Output], targets: &[NodeId]) -> Result<*const c_char> {
        static BEGUN: AtomicU64 = AtomicU64::new(0);
        let run = self.inner.partial_run(feeds, fetches, targets)?;
        let handle = format!("partial run {}", BEGUN.fetch_add(1, Ordering::Relaxed));
        self.partial_runs.0.lock().insert(handle.clone(), Arc::new(Mutex::new(run)));
        Ok(c_string(handle).into_raw())
    }

    pub fn continue_partial_run(
        &self,
        handle: &str,
        feeds: &[Output],
        values: &[tenrill_tensor::Tensor],
        fetches: &[Output],
    ) -> Result<Outputs> {
        let run = self.partial_runs.0.lock().get(handle).cloned();
        let run = run.ok_or_else(|| error!("{handle:?} is not a partial run of this session, or it has ended"))?;
        let mut run = run.lock();
        let outputs = run.run(&self.inner, feeds, values, fetches);
        if run.has_ended() {
            self.partial_runs.0.lock().remove(handle);
        }
        outputs
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionPRunSetup(
    session: Option<&Session>,
    feeds: *const Port,
    feed_count: c_int,
    fetches: *const Port,
    fetch_count: c_int,
    targets: *const Option<&Operation>,
    target_count: c_int,
    handle: Option<&mut *const c_char>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let handle = required(handle)?;
        *handle = std::ptr::null();
        let session = required(session)?;
        // SAFETY: the caller's arrays.
        let (feeds, fetches, targets) = unsafe {
            (
                Port::outputs_of(feeds, feed_count, &session.graph)?,
                Port::outputs_of(fetches, fetch_count, &session.graph)?,
                array(targets, target_count)?,
            )
        };
        let targets: Result<Vec<_>> = targets.iter().map(|&target| Operation::id_in(target, &session.graph)).collect();
        *handle = session.begin_partial_run(&feeds, &fetches, &targets?)?;
        Ok(())
    });
}

/// The targets were fixed by the setup, and run as soon as they can.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_SessionPRun(
    session: Option<&Session>,
    handle: Text,
    feeds: *const Port,
    tensors: *const Option<&Tensor>,
    feed_count: c_int,
    fetches: *const Port,
    results: *mut Option<Box<Tensor>>,
    fetch_count: c_int,
    _targets: *const Option<&Operation>,
    _target_count: c_int,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        unsafe { fill(results, fetch_count, std::iter::repeat_with(|| None)) }?;
        let session = required(session)?;
        // SAFETY: the caller's arrays.
        let (feeds, fetches, tensors) = unsafe {
            (
                Port::outputs_of(feeds, feed_count, &session.graph)?,
                Port::outputs_of(fetches, fetch_count, &session.graph)?,
                array(tensors, feed_count)?,
            )
        };
        let values = tensors.iter().map(|&tensor| required(tensor)?.to_value()).collect::<Result<Vec<_>>>()?;
        let outputs = session.continue_partial_run(&handle.get(), &feeds, &values, &fetches)?;
        // SAFETY: the caller's array.
        unsafe { hand_out(outputs, results) }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_DeletePRunHandle(handle: *mut c_char) {
    if !handle.is_null() {
        // SAFETY: the caller gives up a handle from `begin_partial_run`.
        drop(unsafe { CString::from_raw(handle) });
    }
}
