//! `TF_DeviceList`.

use std::ffi::{CString, c_char, c_int};
use std::hash::{BuildHasher, RandomState};
use std::ptr::null;

use tenrill_graph::DeviceName;
use tenrill_tensor::error;

use crate::boundary::{c_string, guard, required, to_int};
use crate::status::Status;

/// What TensorFlow reports. Neither library holds to it.
const CPU_MEMORY: i64 = 256 << 20;

#[derive(Clone)]
struct Device {
    name: CString,
    kind: CString,
    incarnation: u64,
}

#[derive(Clone)]
pub struct DeviceList(Vec<Device>);

impl DeviceList {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a DeviceName>) -> Self {
        let device = |name: &DeviceName| Device {
            name: c_string(name.to_string()),
            kind: c_string(name.kind.as_deref().unwrap_or_default()),
            incarnation: RandomState::new().hash_one(()) | 1,
        };
        Self(names.into_iter().map(device).collect())
    }
}

fn device<'a>(list: Option<&'a DeviceList>, index: c_int, status: Option<&mut Status>) -> Option<&'a Device> {
    guard(status, || {
        let devices = &required(list)?.0;
        let device = usize::try_from(index).ok().and_then(|index| devices.get(index));
        device.ok_or_else(|| error!("there are {} devices, so no device {index}", devices.len()))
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
    device(list, index, status).map_or(-1, |_| CPU_MEMORY)
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeviceListIncarnation(list: Option<&DeviceList>, index: c_int, status: Option<&mut Status>) -> u64 {
    device(list, index, status).map_or(0, |device| device.incarnation)
}
