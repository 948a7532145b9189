//! What every kind of device implements.

use std::any::Any;
use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tenrill_graph::DeviceName;
use tenrill_tensor::{Integers, Result, bail, ensure, error};

use crate::{Context, Handle, Handles, Operation};

/// Somewhere that ops run and tensors are kept.
pub trait Device: Any + Send + Sync {
    fn id(&self) -> DeviceId;

    /// A physical device is listed, may be named in part, and gets an op only after its inputs have been copied to it.
    /// Any other is a custom device, which gets the inputs as they are.
    fn is_physical(&self) -> bool {
        false
    }

    /// Runs an op, or queues it. The caller has room for `capacity` outputs. The device may take the op's inputs.
    fn execute(&self, context: &Context, op: &mut Operation, capacity: usize) -> Result<Handles>;

    /// Copies a tensor to this device. A physical device is given only tensors that are in the host's memory.
    fn copy_in(&self, context: &Context, handle: &Arc<Handle>) -> Result<Arc<Handle>>;

    /// Copies a tensor that is one of this device's [`DeviceValue`]s to a physical device.
    fn copy_out(&self, _context: &Context, _handle: &Arc<Handle>, target: DeviceId) -> Result<Arc<Handle>> {
        bail!(Unimplemented, "a tensor on {} cannot be copied to {target}", self.id())
    }

    /// Does the work of [`Context::pack`] when a handle is on this custom device.
    fn pack(&self, _context: &Context, _handles: &[Arc<Handle>]) -> Result<Arc<Handle>> {
        bail!(Unimplemented, "{} does not pack handles", self.id())
    }

    /// Whether an op with an input on this custom device is to run on it. `None` leaves that to the usual rules.
    fn shall_pin(&self, _context: &Context, _op: &mut Operation) -> Result<Option<bool>> {
        Ok(None)
    }
}

/// A tensor in a form that only its device can read.
pub trait DeviceValue: Any + Send + Sync {
    /// The size of each dimension, or -1 where there is no single size.
    fn shape(&self) -> Result<Integers>;

    /// The value in words. With `None`, it is copied to the host and printed.
    fn summary(&self) -> Result<Option<String>> {
        Ok(None)
    }
}

/// A device's full name, interned so that a handle carries it for nothing and may outlive its context.
#[derive(Clone, Copy)]
pub struct DeviceId(&'static Names);

struct Names {
    full: &'static CStr,
    kind: &'static CStr,
    parts: OnceLock<DeviceName>,
}

static HOST: Names =
    Names { full: c"/job:localhost/replica:0/task:0/device:CPU:0", kind: c"CPU", parts: OnceLock::new() };

impl DeviceId {
    /// The first CPU.
    pub const HOST: Self = Self(&HOST);

    pub fn new(name: &DeviceName) -> Result<Self> {
        static OTHERS: Mutex<Vec<DeviceId>> = Mutex::new(Vec::new());
        ensure!(name.is_full(), "\"{name}\" is not a full device name, as {} is", Self::HOST);
        let mut others = OTHERS.lock();
        if let Some(&known) = [Self::HOST].iter().chain(&*others).find(|known| known.name() == name) {
            return Ok(known);
        }
        let leak = |text: String| match CString::new(text) {
            Ok(text) => Ok(&*Box::leak(text.into_boxed_c_str())),
            Err(_) => Err(error!("the device name {name:?} holds a NUL")),
        };
        let (full, kind) = (leak(name.to_string())?, leak(name.kind.clone().unwrap_or_default())?);
        let id = Self(Box::leak(Box::new(Names { full, kind, parts: name.clone().into() })));
        others.push(id);
        Ok(id)
    }

    pub fn name(self) -> &'static DeviceName {
        self.0.parts.get_or_init(|| DeviceName::local("CPU", 0))
    }

    pub fn as_c_str(self) -> &'static CStr {
        self.0.full
    }

    /// Such as `CPU`.
    pub fn kind(self) -> &'static CStr {
        self.0.kind
    }

    #[inline]
    pub(crate) fn address(self) -> usize {
        std::ptr::from_ref(self.0).addr()
    }
}

impl PartialEq for DeviceId {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address()
    }
}

impl Eq for DeviceId {}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.name().fmt(f)
    }
}

impl fmt::Debug for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
