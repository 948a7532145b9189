//! Devices, and tensors on them, that a C program implements.

use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use tenrill_eager::{Context, Device, DeviceId, DeviceValue, Handle, Handles, Operation};
use tenrill_tensor::{Code, Integers, MAX_RANK, Result, bail, ensure, error};

use super::{Lent, Op, Shared};
use crate::boundary::{Text, guard, required, to_int};
use crate::buffer::{Buffer, TF_DeleteBuffer};
use crate::status::Status;
use crate::tensor::read_dtype;

type Info = *mut c_void;
type Made = Option<Shared<Handle>>;

#[repr(C)]
struct DeviceMethods {
    _version: c_int,
    copy_in: Option<unsafe extern "C" fn(&Context, Lent<Handle>, &mut Status, Info) -> Made>,
    copy_out: Option<unsafe extern "C" fn(&Context, Lent<Handle>, *const c_char, &mut Status, Info) -> Made>,
    execute: Option<unsafe extern "C" fn(*mut Op, &mut c_int, *mut Made, &mut Status, Info)>,
    delete: Option<unsafe extern "C" fn(Info)>,
    pack: Option<unsafe extern "C" fn(&Context, *mut Lent<Handle>, c_int, &mut Status, Info) -> Made>,
    shall_pin: Option<unsafe extern "C" fn(*mut Op, &mut Status) -> bool>,
}

#[repr(C)]
struct ValueMethods {
    _version: c_int,
    rank: Option<unsafe extern "C" fn(Info, &mut Status) -> c_int>,
    size: Option<unsafe extern "C" fn(Info, c_int, &mut Status) -> i64>,
    deallocate: Option<unsafe extern "C" fn(Info)>,
    summarize: Option<unsafe extern "C" fn(Info, &mut Status) -> Option<Box<Buffer>>>,
}

/// Every call of a method below passes it the arguments that the header promises, which is why each is safe.
struct CustomDevice {
    id: DeviceId,
    methods: DeviceMethods,
    info: Info,
}

/// The same holds for these methods.
pub struct CustomValue {
    methods: ValueMethods,
    pub data: Info,
}

// SAFETY: the header says that a device is called on whichever threads use its context.
unsafe impl Send for CustomDevice {}
// SAFETY: as above.
unsafe impl Sync for CustomDevice {}
// SAFETY: likewise for the threads that use a handle.
unsafe impl Send for CustomValue {}
// SAFETY: as above.
unsafe impl Sync for CustomValue {}

/// What a method gives along with an error is not read, or freed.
fn call<R>(method: impl FnOnce(&mut Status) -> R) -> Result<R> {
    let mut status = Status::default();
    let result = ManuallyDrop::new(method(&mut status));
    status.to_result().map(|()| ManuallyDrop::into_inner(result))
}

impl CustomDevice {
    fn method<F>(&self, method: Option<F>, name: &str) -> Result<F> {
        method.ok_or_else(|| error!(Unimplemented, "{} has no {name}", self.id))
    }

    fn accept(&self, made: Made) -> Result<Arc<Handle>> {
        made.map(Shared::into_arc).ok_or_else(|| error!(Internal, "{} gave a null handle and no error", self.id))
    }
}

impl Device for CustomDevice {
    fn id(&self) -> DeviceId {
        self.id
    }

    fn execute(&self, context: &Context, op: &mut Operation, capacity: usize) -> Result<Handles> {
        let execute = self.method(self.methods.execute, "execute")?;
        let (mut count, mut outputs) = (to_int(capacity), Vec::new());
        outputs.try_reserve_exact(capacity)?;
        outputs.resize_with(capacity, || ManuallyDrop::new(None));
        let slots = outputs.as_mut_ptr().cast();
        // SAFETY: see the struct.
        call(|status| Op::lend(context, op, |op| unsafe { execute(op, &mut count, slots, status, self.info) }))?;
        let made: Vec<Made> = outputs.into_iter().take(count.max(0) as usize).map(ManuallyDrop::into_inner).collect();
        ensure!(to_int(made.len()) == count, "{} gave {count} outputs, with room for {capacity}", self.id);
        made.into_iter().map(|output| self.accept(output)).collect()
    }

    fn copy_in(&self, context: &Context, handle: &Arc<Handle>) -> Result<Arc<Handle>> {
        let copy = self.method(self.methods.copy_in, "copy_tensor_to_device")?;
        // SAFETY: see the struct.
        self.accept(call(|status| unsafe { copy(context, Lent::of(handle), status, self.info) })?)
    }

    fn copy_out(&self, context: &Context, handle: &Arc<Handle>, target: DeviceId) -> Result<Arc<Handle>> {
        let (copy, target) = (self.method(self.methods.copy_out, "copy_tensor_from_device")?, target.as_c_str());
        // SAFETY: see the struct.
        self.accept(call(|status| unsafe { copy(context, Lent::of(handle), target.as_ptr(), status, self.info) })?)
    }

    fn pack(&self, context: &Context, handles: &[Arc<Handle>]) -> Result<Arc<Handle>> {
        let (pack, count) = (self.method(self.methods.pack, "pack")?, to_int(handles.len()));
        let mut lent: Vec<_> = handles.iter().map(Lent::of).collect();
        // SAFETY: see the struct.
        self.accept(call(|status| unsafe { pack(context, lent.as_mut_ptr(), count, status, self.info) })?)
    }

    fn shall_pin(&self, context: &Context, op: &mut Operation) -> Result<Option<bool>> {
        let Some(shall_pin) = self.methods.shall_pin else { return Ok(None) };
        // SAFETY: see the struct.
        match call(|status| Op::lend(context, op, |op| unsafe { shall_pin(op, status) })) {
            Err(error) if error.code() == Code::Unimplemented => Ok(None),
            answer => answer.map(Some),
        }
    }
}

impl Drop for CustomDevice {
    fn drop(&mut self) {
        // SAFETY: see the struct.
        self.methods.delete.into_iter().for_each(|delete| unsafe { delete(self.info) });
    }
}

impl DeviceValue for CustomValue {
    fn shape(&self) -> Result<Integers> {
        let Some((rank, size)) = self.methods.rank.zip(self.methods.size) else {
            bail!(Unimplemented, "the custom device's tensor has no num_dims, or no dim")
        };
        // SAFETY: see the struct.
        unsafe {
            let rank = call(|status| rank(self.data, status))?;
            ensure!((0..=to_int(MAX_RANK)).contains(&rank), "a custom device says that a tensor has rank {rank}");
            (0..rank).map(|axis| call(|status| size(self.data, axis, status))).collect()
        }
    }

    fn summary(&self) -> Result<Option<String>> {
        let Some(summarize) = self.methods.summarize else { return Ok(None) };
        // SAFETY: see the struct. The buffer is ours to delete.
        unsafe {
            let buffer = call(|status| summarize(self.data, status))?;
            let text = buffer.as_ref().map(|buffer| Ok(String::from_utf8_lossy(buffer.bytes()?).into_owned()));
            TF_DeleteBuffer(buffer);
            text.transpose()
        }
    }
}

impl Drop for CustomValue {
    fn drop(&mut self) {
        // SAFETY: see the struct.
        self.methods.deallocate.into_iter().for_each(|deallocate| unsafe { deallocate(self.data) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_RegisterCustomDevice(
    context: Option<&Context>,
    methods: DeviceMethods,
    name: Text,
    info: Info,
    status: Option<&mut Status>,
) {
    // It exists before anything can fail, so that a failure deletes it.
    let mut device = CustomDevice { id: DeviceId::HOST, methods, info };
    guard(status, move || {
        device.id = DeviceId::new(&name.get().parse()?)?;
        required(context)?.add_device(Arc::new(device))
    });
}

fn custom_device(context: &Context, name: Text) -> Result<DeviceId> {
    let device = context.find_device(&name.get())?;
    ensure!(!device.is_physical(), "{} is not a custom device", device.id());
    Ok(device.id())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_IsCustomDevice(context: Option<&Context>, name: Text) -> bool {
    context.is_some_and(|context| custom_device(context, name).is_ok())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewCustomDeviceTensorHandle(
    context: Option<&Context>,
    device: Text,
    dtype: c_int,
    data: Info,
    methods: ValueMethods,
    status: Option<&mut Status>,
) -> Option<Shared<Handle>> {
    let value = CustomValue { methods, data };
    guard(status, || {
        let context = required(context)?;
        Ok(Handle::foreign(context, custom_device(context, device)?, read_dtype(dtype)?, value).into())
    })
}
