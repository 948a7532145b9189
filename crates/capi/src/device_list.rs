//! `TF_DeviceList`.

use std::ffi::{CStr, c_char, c_int};
use std::hash::{BuildHasher, RandomState};
use std::ptr::null;

use tenrill_tensor::error;

use crate::boundary::{guard, required, to_int};
use crate::status::Status;

pub const CPU_NAME: &CStr = c"/job:localhost/replica:0/task:0/device:CPU:0";
/// What TensorFlow reports. Neither library holds to it.
const CPU_MEMORY: i64 = 256 << 20;

#[derive(Clone, Copy)]
pub struct Device {
    name: &'static CStr,
    kind: &'static CStr,
    memory: i64,
    incarnation: u64,
}

impl Device {
    pub fn cpu() -> Self {
        Self { name: CPU_NAME, kind: c"CPU", memory: CPU_MEMORY, incarnation: RandomState::new().hash_one(()) | 1 }
    }
}

pub struct DeviceList(pub Vec<Device>);

fn device(list: Option<&DeviceList>, index: c_int, status: Option<&mut Status>) -> Option<Device> {
    guard(status, || {
        let devices = &required(list)?.0;
        let device = usize::try_from(index).ok().and_then(|index| devices.get(index));
        device.copied().ok_or_else(|| error!("there are {} devices, so no device {index}", devices.len()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteDeviceList(_: Option<Box<DeviceList>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_DeviceListCount(list: Option<&DeviceList>) -> c_int {
    list.map_or(0, |list| to_int(list.0.len()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeviceListName(list: Option<&DeviceList>, index: c_int, status: Option<&mut Status>) -> *const c_char {
    device(list, index, status).map_or(null(), |device| device.name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeviceListType(list: Option<&DeviceList>, index: c_int, status: Option<&mut Status>) -> *const c_char {
    device(list, index, status).map_or(null(), |device| device.kind.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeviceListMemoryBytes(list: Option<&DeviceList>, index: c_int, status: Option<&mut Status>) -> i64 {
    device(list, index, status).map_or(-1, |device| device.memory)
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeviceListIncarnation(list: Option<&DeviceList>, index: c_int, status: Option<&mut Status>) -> u64 {
    device(list, index, status).map_or(0, |device| device.incarnation)
}
