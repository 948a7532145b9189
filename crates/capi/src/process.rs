//! What concerns the whole process.

use std::ffi::{c_char, c_int};
use std::net::{Ipv4Addr, TcpListener};

use crate::boundary::{Text, c_string};

#[unsafe(no_mangle)]
extern "C" fn TF_RegisterLogListener(listener: Option<unsafe extern "C" fn(*const c_char)>) {
    if let Some(listener) = listener {
        // SAFETY: the caller's function gets a C string.
        tenrill_ops::data::add_print_listener(move |text| unsafe { listener(c_string(text).as_ptr()) });
    }
}

/// Nothing needs to be set up.
#[unsafe(no_mangle)]
extern "C" fn TF_InitMain(_usage: Text, _count: *mut c_int, _arguments: *mut *mut *mut c_char) {}

#[unsafe(no_mangle)]
extern "C" fn TF_PickUnusedPortOrDie() -> c_int {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
    address.map_or(-1, |address| address.port().into())
}
