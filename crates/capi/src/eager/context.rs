//! `TFE_ContextOptions` and `TFE_Context`.

use std::ffi::c_int;
use std::sync::Arc;

use tenrill_eager::{Context, ContextOptions, DeviceId, PlacementPolicy};
use tenrill_graph::DeviceName;
use tenrill_tensor::{Result, ensure, error};

use super::Shared;
use crate::boundary::{Text, array, guard, required};
use crate::buffer::{Buffer, decode};
use crate::device_list::DeviceList;
use crate::status::Status;

#[derive(Default)]
pub struct Options {
    inner: ContextOptions,
    /// As it was given: only making the context can say that it is wrong.
    policy: Option<c_int>,
    wants_tfrt: bool,
}

impl Options {
    pub fn new_context(&self) -> Result<Arc<Context>> {
        ensure!(!self.wants_tfrt, Unimplemented, "there is no TFRT runtime");
        let policy = self.policy.map(read_policy).transpose()?.unwrap_or_default();
        Ok(Context::new(&ContextOptions { policy, ..self.inner.clone() }))
    }
}

fn read_policy(code: c_int) -> Result<PlacementPolicy> {
    use PlacementPolicy::*;
    let policy = [Explicit, Warn, Silent, SilentForInt32].into_iter().find(|&policy| policy as c_int == code);
    policy.ok_or_else(|| error!("{code} is not a placement policy"))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewContextOptions() -> Box<Options> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteContextOptions(_: Option<Box<Options>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_ContextOptionsSetConfig(
    options: Option<&mut Options>,
    config: *const u8,
    len: usize,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        required(options)?.inner.set_config(&decode(unsafe { array(config, len) }?)?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextOptionsSetAsync(options: Option<&mut Options>, is_async: u8) {
    options.into_iter().for_each(|options| options.inner.is_async = is_async != 0);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextOptionsSetDevicePlacementPolicy(options: Option<&mut Options>, policy: c_int) {
    options.into_iter().for_each(|options| options.policy = Some(policy));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextOptionsSetTfrt(options: Option<&mut Options>, wants_tfrt: bool) {
    options.into_iter().for_each(|options| options.wants_tfrt = wants_tfrt);
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewContext(options: Option<&Options>, status: Option<&mut Status>) -> Option<Shared<Context>> {
    guard(status, || required(options)?.new_context().map(Arc::into))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteContext(_: Option<Shared<Context>>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextListDevices(
    context: Option<&Context>,
    status: Option<&mut Status>,
) -> Option<Box<DeviceList>> {
    guard(status, || Ok(DeviceList::new(required(context)?.devices().into_iter().map(DeviceId::name)).into()))
}

/// The header asks that nothing else use the context meanwhile.
#[unsafe(no_mangle)]
extern "C" fn TFE_SetLogicalCpuDevices(
    context: Option<&mut Context>,
    count: c_int,
    prefix: Text,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let count = count.try_into().map_err(|_| error!("there cannot be {count} CPU devices"))?;
        required(context)?.add_cpu_devices(count, &prefix.get().parse()?)
    });
}

#[unsafe(no_mangle)]
extern "C" fn TFE_HostAddressSpace(_: Option<&Context>, result: Option<&mut Buffer>) {
    let task = DeviceName { kind: None, index: None, ..DeviceId::HOST.name().clone() };
    guard(None, || required(result)?.overwrite(task.to_string().as_bytes()));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextClearCaches(context: Option<&Context>) {
    guard(None, || required(context).map(Context::clear_caches));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetThreadLocalDevicePlacementPolicy(context: Option<&Context>, policy: c_int) {
    guard(None, || {
        required(context).and_then(|context| read_policy(policy).map(|it| context.set_policy_for_thread(it)))
    });
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextGetDevicePlacementPolicy(context: Option<&Context>) -> c_int {
    context.map(Context::policy).unwrap_or_default() as c_int
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetSoftDevicePlacement(context: Option<&Context>, is_on: u8, status: Option<&mut Status>) {
    guard(status, || required(context).map(|context| context.set_soft_placement(is_on != 0)));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetLogDevicePlacement(context: Option<&Context>, is_on: u8, status: Option<&mut Status>) {
    guard(status, || required(context).map(|context| context.set_log_placement(is_on != 0)));
}

/// An op gives the same results either way.
#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetRunEagerOpAsFunction(context: Option<&Context>, _: u8, status: Option<&mut Status>) {
    guard(status, || required(context));
}

/// Every function is compiled.
#[unsafe(no_mangle)]
extern "C" fn TFE_ContextSetJitCompileRewrite(context: Option<&Context>, _: u8, status: Option<&mut Status>) {
    guard(status, || required(context));
}

/// What TensorFlow frees at the end of a step is freed here with its last handle.
#[unsafe(no_mangle)]
extern "C" fn TFE_ContextStartStep(_: Option<&Context>) {}

#[unsafe(no_mangle)]
extern "C" fn TFE_ContextEndStep(_: Option<&Context>) {}
