//! The calls for clusters. A context is always alone, so each says what it would in TensorFlow, or why it cannot work.

use std::ffi::{c_int, c_void};

use tenrill_eager::Context;
use tenrill_ops::state::collective;
use tenrill_tensor::{Code, Error, Result};

use crate::boundary::{Text, guard, required};
use crate::buffer::Buffer;
use crate::status::Status;

const NO_CLUSTERS: (Code, &str) = (Code::Unimplemented, "clusters are not supported: Tenrill runs in one process");
const NO_COORDINATION: (Code, &str) = (Code::FailedPrecondition, "the context has no coordination service");

fn refuse(context: Option<&Context>, status: Option<&mut Status>, (code, reason): (Code, &str)) {
    guard(status, || required(context).and_then(|_| -> Result<()> { Err(Error::new(code, reason)) }));
}

/// Each row gives the arguments between the context and the status.
macro_rules! refused {
    ($($reason:ident: $($function:ident($($type:ty),*)),*;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C" fn $function(context: Option<&Context>, $(_: $type,)* status: Option<&mut Status>) {
            refuse(context, status, $reason);
        }
    )*)*};
}

refused! {
    NO_CLUSTERS:
        TFE_ContextSetServerDef(c_int, *const u8, usize),
        TFE_ContextUpdateServerDef(c_int, *const u8, usize),
        TFE_ContextUpdateServerDefWithTimeout(c_int, *const u8, usize, i64),
        TFE_InitializeLocalOnlyContext(c_int, *const u8, usize),
        TFE_EnableCollectiveOps(*const u8, usize),
        TFE_CollectiveOpsCheckPeerHealth(Text, i64);
    NO_COORDINATION:
        TFE_InsertConfigKeyValue(Text, Text),
        TFE_GetConfigKeyValue(Text, i64, *mut Buffer),
        TFE_DeleteConfigKeyValue(Text),
        TFE_ReportErrorToCluster(c_int, Text),
        TFE_GetTaskStates(*const Buffer, *mut c_void),
        TFE_WaitAtBarrier(Text, i64);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetServerDefWithTimeout(
    context: Option<&Context>,
    _keep_alive_seconds: c_int,
    _server_def: *const u8,
    _len: usize,
    _timeout_ms: i64,
    status: Option<&mut Status>,
    _clear_contexts: bool,
) {
    refuse(context, status, NO_CLUSTERS);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetServerDefWithTimeoutAndRetries(
    context: Option<&Context>,
    _keep_alive_seconds: c_int,
    _server_def: *const u8,
    _len: usize,
    _timeout_ms: i64,
    _retries: c_int,
    status: Option<&mut Status>,
    _clear_contexts: bool,
) {
    refuse(context, status, NO_CLUSTERS);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_GetServerDef(_text: Text, status: Option<&mut Status>) -> Option<Box<Buffer>> {
    guard(status, || Err(Error::new(NO_CLUSTERS.0, NO_CLUSTERS.1)))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextCheckAlive(context: Option<&Context>, task: Text, status: Option<&mut Status>) -> bool {
    refuse(context, status, (Code::InvalidArgument, &format!("the context has no cluster, so no task {}", task.get())));
    false
}

/// A context gets an id when it joins a cluster.
#[unsafe(no_mangle)]
extern "C" fn TFE_GetContextId(_: Option<&Context>) -> u64 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn TFE_AbortCollectiveOps(context: Option<&Context>, reason: Option<&Status>) {
    guard(None, || {
        let Err(reason) = required(reason)?.to_result() else { return Ok(()) };
        collective::abort(required(context)?.session().resources(), reason)
    });
}
