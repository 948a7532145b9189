//! Copying handles between devices, and packing those of several into one.

use std::sync::Arc;

use tenrill_graph::DeviceName;
use tenrill_tensor::{Result, ensure};

use crate::handle::State;
use crate::{Context, Device, DeviceId, Handle};

impl Context {
    pub fn copy_to(&self, handle: &Arc<Handle>, target: DeviceId) -> Result<Arc<Handle>> {
        let device = self.device(target)?;
        match self.keeper_of(handle)? {
            Some(keeper) if device.is_physical() => keeper.copy_out(self, handle, target),
            _ => device.copy_in(self, handle),
        }
    }

    /// The device that keeps a tensor in a form of its own.
    fn keeper_of(&self, handle: &Handle) -> Result<Option<Arc<dyn Device>>> {
        let State::Foreign(foreign) = &handle.state else { return Ok(None) };
        ensure!(foreign.context.ptr_eq(&self.this), "the tensor on {} belongs to another context", handle.device());
        self.device(handle.device()).map(Some)
    }

    pub(crate) fn custom_device_of(&self, handle: &Handle) -> Result<Option<Arc<dyn Device>>> {
        Ok(self.keeper_of(handle)?.filter(|device| !device.is_physical()))
    }

    /// One handle, on a `COMPOSITE` device, that stands for whichever of these is on the device of the op that reads it.
    pub fn pack(&self, handles: &[Arc<Handle>]) -> Result<Arc<Handle>> {
        ensure!(!handles.is_empty(), "there are no handles to pack");
        let dtype = handles[0].dtype();
        for handle in handles {
            if let Some(device) = self.custom_device_of(handle)? {
                return device.pack(self, handles);
            }
        }
        for handle in handles {
            ensure!(handle.dtype() == dtype, "a {dtype} handle cannot be packed with a {} one", handle.dtype());
            ensure!(!matches!(handle.state, State::Packed(_)), "a packed handle cannot be packed again");
        }
        let devices: Vec<_> = handles.iter().map(|handle| handle.home).collect();
        let mut composites = self.composites.lock();
        let index = composites.iter().position(|known| *known == devices).unwrap_or(composites.len());
        let name = DeviceName { kind: Some("COMPOSITE".into()), index: Some(index), ..devices[0].name().clone() };
        if index == composites.len() {
            composites.push(devices);
        }
        Ok(Arc::new(Handle::with(DeviceId::new(&name)?, dtype, State::Packed(handles.to_vec()))))
    }
}
