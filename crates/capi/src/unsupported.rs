//! Servers and plugins. Clients bind these symbols as they start, so each is here, and fails with the reason.

use std::ffi::{c_char, c_void};

use tenrill_storage::{FileSystem, Local, path_from_bytes};
use tenrill_tensor::{Result, bail, ensure};

use crate::boundary::{Text, guard};
use crate::buffer::Buffer;
use crate::status::Status;

type Handle = *mut c_void;

fn refuse_library(kind: &str, file: Text, status: Option<&mut Status>) -> Handle {
    guard(status, || -> Result<()> {
        let exists = Local.kind(path_from_bytes(file.bytes()))?.is_some();
        ensure!(exists, NotFound, "the library {} does not exist", file.get());
        bail!(Unimplemented, "{} cannot be loaded: {kind} are not supported", file.get())
    });
    Handle::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_LoadLibrary(file: Text, status: Option<&mut Status>) -> Handle {
    refuse_library("libraries of ops", file, status)
}

#[unsafe(no_mangle)]
extern "C" fn TF_LoadPluggableDeviceLibrary(file: Text, status: Option<&mut Status>) -> Handle {
    refuse_library("device plugins", file, status)
}

#[unsafe(no_mangle)]
extern "C" fn TF_RegisterFilesystemPlugin(file: Text, status: Option<&mut Status>) {
    refuse_library("file system plugins", file, status);
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetOpList(_library: Handle) -> Buffer {
    Buffer::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteLibraryHandle(_library: Handle) {}

#[unsafe(no_mangle)]
extern "C" fn TF_DeletePluggableDeviceLibraryHandle(_library: Handle) {}

fn refuse_server(status: Option<&mut Status>) {
    guard(status, || -> Result<()> { bail!(Unimplemented, "servers are not supported: Tenrill runs in one process") });
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewServer(_server_def: *const u8, _len: usize, status: Option<&mut Status>) -> Handle {
    refuse_server(status);
    Handle::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_ServerStart(_server: Handle, status: Option<&mut Status>) {
    refuse_server(status);
}

#[unsafe(no_mangle)]
extern "C" fn TF_ServerStop(_server: Handle, status: Option<&mut Status>) {
    refuse_server(status);
}

#[unsafe(no_mangle)]
extern "C" fn TF_ServerJoin(_server: Handle, status: Option<&mut Status>) {
    refuse_server(status);
}

#[unsafe(no_mangle)]
extern "C" fn TF_ServerTarget(_server: Handle) -> *const c_char {
    c"".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteServer(_server: Handle) {}
