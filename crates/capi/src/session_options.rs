//! `TF_SessionOptions`.

use tenrill_proto::{ConfigProto, RunOptions, run_options::TraceLevel};
use tenrill_tensor::{Result, ensure};

use crate::boundary::{Text, array, guard, required};
use crate::buffer::{Buffer, decode};
use crate::status::Status;

#[derive(Default)]
pub struct SessionOptions {
    target: String,
    config: ConfigProto,
}

impl SessionOptions {
    pub fn resolve(&self) -> Result<tenrill_runtime::SessionOptions> {
        let target = &self.target;
        ensure!(!target.starts_with("grpc://"), Unimplemented, "remote sessions are not supported: {target}");
        ensure!(target.is_empty(), NotFound, "there is no kind of session for the target {target:?}");
        Ok(tenrill_runtime::SessionOptions::from_config(&self.config))
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewSessionOptions() -> Box<SessionOptions> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteSessionOptions(_: Option<Box<SessionOptions>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_SetTarget(options: Option<&mut SessionOptions>, target: Text) {
    if let Some(options) = options {
        options.target = target.get().into();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_SetConfig(
    options: Option<&mut SessionOptions>,
    config: *const u8,
    len: usize,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        required(options)?.config = decode(unsafe { array(config, len) }?)?;
        Ok(())
    });
}

/// Every graph is compiled and there is no GPU, so only the count of CPUs is worth recording.
#[unsafe(no_mangle)]
extern "C" fn TF_CreateConfig(_use_xla: u8, _grow_gpu_memory: u8, cpus: u32) -> Option<Box<Buffer>> {
    let device_count = [("CPU".into(), cpus.try_into().unwrap_or(i32::MAX))].into();
    guard(None, || Buffer::of_message(&ConfigProto { device_count, ..Default::default() }))
}

#[unsafe(no_mangle)]
extern "C" fn TF_CreateRunOptions(trace: u8) -> Option<Box<Buffer>> {
    let level = if trace == 0 { TraceLevel::NoTrace } else { TraceLevel::FullTrace };
    guard(None, || Buffer::of_message(&RunOptions { trace_level: level.into(), ..Default::default() }))
}
