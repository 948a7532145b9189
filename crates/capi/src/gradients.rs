//! Adding gradients to a `TF_Graph`.

use std::ffi::c_int;

use tenrill_tensor::{Result, error};

use crate::boundary::{Text, guard};
use crate::graph::Graph;
use crate::operation::Port;
use crate::status::Status;

fn refuse(status: Option<&mut Status>) {
    guard(status, || -> Result<()> { Err(error!(Unimplemented, "gradients are not supported")) });
}

#[unsafe(no_mangle)]
extern "C" fn TF_AddGradients(
    _graph: Option<&Graph>,
    _y: *const Port,
    _y_count: c_int,
    _x: *const Port,
    _x_count: c_int,
    _dx: *const Port,
    status: Option<&mut Status>,
    _dy: *mut Port,
) {
    refuse(status);
}

#[unsafe(no_mangle)]
extern "C" fn TF_AddGradientsWithPrefix(
    _graph: Option<&Graph>,
    _prefix: Text,
    _y: *const Port,
    _y_count: c_int,
    _x: *const Port,
    _x_count: c_int,
    _dx: *const Port,
    status: Option<&mut Status>,
    _dy: *mut Port,
) {
    refuse(status);
}
