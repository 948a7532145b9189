//! `TF_AttrBuilder`, which asks whether an op has a kernel for some dtypes.

use std::ffi::c_int;

use tenrill_graph::{AttrMap, Attrs};
use tenrill_proto::attr_value::Value;
use tenrill_proto::{AttrValue, OpDef};
use tenrill_tensor::{Result, ensure, error};

use crate::attr_values::list;
use crate::boundary::{Text, array, guard, required};
use crate::status::Status;

struct AttrBuilder {
    op: String,
    attrs: AttrMap,
}

fn set(builder: Option<&mut AttrBuilder>, name: Text, value: Result<Value>) {
    if let Some(builder) = builder {
        builder.attrs.entry(name.get().into()).or_insert(AttrValue { value: value.ok() });
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewAttrBuilder(op: Text) -> Box<AttrBuilder> {
    Box::new(AttrBuilder { op: op.get().into(), attrs: AttrMap::new() })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteAttrBuilder(_: Option<Box<AttrBuilder>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_AttrBuilderSetType(builder: Option<&mut AttrBuilder>, name: Text, value: c_int) {
    set(builder, name, Ok(Value::Type(value)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AttrBuilderSetTypeList(
    builder: Option<&mut AttrBuilder>,
    name: Text,
    values: *const c_int,
    count: c_int,
) {
    // SAFETY: the caller's array.
    set(builder, name, list(|list| unsafe { array(values, count) }.map(|all| list.r#type = all.into())));
}

#[unsafe(no_mangle)]
extern "C" fn TF_AttrBuilderCheckCanRunOnDevice(
    builder: Option<&AttrBuilder>,
    kind: Text,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let AttrBuilder { op, attrs } = required(builder)?;
        let (_, signature) = tenrill_ops::registry().get(op)?;
        ensure!(kind.bytes() == b"CPU", NotFound, "{op} has no kernel for {:?} devices", kind.get());
        let attr = signature.attr.iter().filter(|attr| attrs.contains_key(&attr.name)).cloned().collect();
        let given = Attrs { signature: &OpDef { attr, ..Default::default() }, given: attrs };
        given.validate().map_err(|cause| error!(NotFound, "{op} has no such kernel: {cause}"))
    });
}
