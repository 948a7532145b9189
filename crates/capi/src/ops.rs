//! Questions about the supported ops, and their kernels.

use std::ffi::{c_char, c_int};
use std::ptr::null;

use tenrill_proto::kernel_def::AttrConstraint;
use tenrill_proto::{KernelDef, KernelList, OpDef, OpList};
use tenrill_tensor::{Result, error};

use crate::boundary::{Interned, Text, guard};
use crate::buffer::Buffer;
use crate::status::Status;

fn signature(op: &str) -> Result<&'static OpDef> {
    Ok(tenrill_ops::registry().get(op)?.1)
}

fn signatures() -> Result<Vec<&'static OpDef>> {
    let mut names: Vec<_> = tenrill_ops::registry().names().collect();
    names.sort_unstable();
    names.into_iter().map(signature).collect()
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetAllOpList() -> Option<Box<Buffer>> {
    guard(None, || Buffer::of_message(&OpList { op: signatures()?.into_iter().cloned().collect() }))
}

/// An op has one kernel, for all of its dtypes.
fn kernels<'a>(ops: impl IntoIterator<Item = &'a OpDef>) -> Result<Box<Buffer>> {
    let kernel = |op: &OpDef| {
        let limited = op.attr.iter().filter(|attr| attr.r#type.contains("type") && attr.allowed_values.is_some());
        let constraint =
            limited.map(|attr| AttrConstraint { name: attr.name.clone(), allowed_values: attr.allowed_values.clone() });
        let (op, device_type) = (op.name.clone(), "CPU".into());
        KernelDef { op, device_type, constraint: constraint.collect(), ..Default::default() }
    };
    Buffer::of_message(&KernelList { kernel: ops.into_iter().map(kernel).collect() })
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetAllRegisteredKernels(status: Option<&mut Status>) -> Option<Box<Buffer>> {
    guard(status, || kernels(signatures()?))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetRegisteredKernelsForOp(op: Text, status: Option<&mut Status>) -> Option<Box<Buffer>> {
    guard(status, || kernels(signature(&op.get())))
}

#[unsafe(no_mangle)]
extern "C" fn TF_OpIsStateful(op: Text, status: Option<&mut Status>) -> c_int {
    guard(status, || signature(&op.get())).is_some_and(|op| op.is_stateful).into()
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetNumberAttrForOpListInput(op: Text, index: c_int, status: Option<&mut Status>) -> *const c_char {
    static NAMES: Interned = Interned::new();
    let name = guard(status, || {
        let op = signature(&op.get())?;
        let argument = usize::try_from(index).ok().and_then(|index| op.input_arg.get(index));
        let name = &argument.ok_or_else(|| error!("op {} has no input {index}", op.name))?.number_attr;
        let absent = || error!(NotFound, "input {index} of op {} is not a list whose length is an attr", op.name);
        (!name.is_empty()).then(|| NAMES.get(name)).ok_or_else(absent)
    });
    name.unwrap_or(null())
}
