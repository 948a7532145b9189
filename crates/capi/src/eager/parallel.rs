//! The parallel device, for which TensorFlow has no C functions.

use std::any::Any;
use std::ffi::c_int;

use tenrill_eager::{Context, Handle, ParallelDevice, Started};
use tenrill_tensor::{ensure, error};

use super::op::deliver;
use super::{Op, Shared};
use crate::boundary::{Text, array, guard, required};
use crate::status::Status;

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenrill_RegisterParallelDevice(
    context: Option<&Context>,
    name: Text,
    components: *const Text,
    count: c_int,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        let components: Vec<_> = unsafe { array(components, count) }?.iter().map(Text::get).collect();
        ParallelDevice::register(required(context)?, &name.get(), &components)
    });
}

#[unsafe(no_mangle)]
extern "C" fn Tenrill_ParallelStartExecute(op: Option<&mut Op>, status: Option<&mut Status>) -> Option<Box<Started>> {
    guard(status, || {
        let op = required(op)?;
        op.check()?;
        let (context, capacity) = (op.context(), op.inner.output_count());
        let device = context.find_device(&op.inner.device_text().to_string_lossy())?;
        let parallel = (&*device as &dyn Any).downcast_ref::<ParallelDevice>();
        let parallel =
            parallel.ok_or_else(|| error!("the op is placed on {}, not on a parallel device", device.id()))?;
        parallel.start(context, &mut op.inner, capacity).map(Box::new)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Tenrill_ParallelJoin(
    started: Option<Box<Started>>,
    outputs: *mut Shared<Handle>,
    count: Option<&mut c_int>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let handles = required(started)?.join()?;
        let fitting = |room| {
            ensure!(handles.len() <= room, "the op has {} outputs, but there is room for {room}", handles.len());
            Ok(handles)
        };
        // SAFETY: the caller's array.
        unsafe { deliver(outputs, count, |capacity, handles| fitting(capacity).map(|all| *handles = all)) }
    });
}
