//! `TFE_CancellationManager`.

use std::ffi::c_void;
use std::sync::Arc;

use tenrill_runtime::Cancellation;

use super::{Lent, Op, Shared};
use crate::boundary::{Text, guard, required};
use crate::status::Status;

#[derive(Clone, Copy)]
#[repr(C)]
struct Callback {
    function: Option<unsafe extern "C" fn(*mut c_void)>,
    argument: *mut c_void,
}

// SAFETY: the header says that a callback runs on the thread that cancels.
unsafe impl Send for Callback {}

impl Callback {
    fn call(self) {
        // SAFETY: the caller's function gets the caller's pointer.
        self.function.into_iter().for_each(|function| unsafe { function(self.argument) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewCancellationManager() -> Shared<Cancellation> {
    Arc::<Cancellation>::default().into()
}

/// As in TensorFlow, whatever is still registered is cancelled.
#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteCancellationManager(manager: Option<Shared<Cancellation>>) {
    manager.into_iter().for_each(|manager| manager.into_arc().cancel());
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerStartCancel(manager: Option<&Cancellation>) {
    manager.into_iter().for_each(Cancellation::cancel);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerIsCancelled(manager: Option<&Cancellation>) -> bool {
    manager.is_some_and(Cancellation::is_cancelled)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerIsCancelling(manager: Option<&Cancellation>) -> bool {
    manager.is_some_and(Cancellation::is_cancelling)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerGetToken(manager: Option<&Cancellation>) -> i64 {
    manager.map_or(-1, Cancellation::token)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerRegisterCallback(
    manager: Option<&Cancellation>,
    token: i64,
    callback: Option<&Callback>,
    _name: Text,
) -> bool {
    manager.zip(callback).is_some_and(|(manager, &callback)| manager.register(token, move || callback.call()))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerDeregisterCallback(manager: Option<&Cancellation>, token: i64) -> bool {
    manager.is_some_and(|manager| manager.deregister(token))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_CancellationManagerTryDeregisterCallback(manager: Option<&Cancellation>, token: i64) -> bool {
    manager.is_some_and(|manager| manager.try_deregister(token))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetCancellationManager(
    op: Option<&mut Op>,
    manager: Option<Lent<Cancellation>>,
    status: Option<&mut Status>,
) {
    guard(status, || required(op).map(|op| op.inner.cancellation = manager.map(|manager| manager.share())));
}
