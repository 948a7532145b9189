//! `TF_OperationDescription`: a node that is being described. Its first mistake is reported when it is finished.

use std::ffi::c_int;

use tenrill_graph::{NewNode, Output};
use tenrill_proto::attr_value::Value;
use tenrill_proto::{AttrValue, NameAttrList, from_binary};
use tenrill_tensor::{Result, ResultExt, error};

use crate::attr_values::{bytes, list, shape, shapes, strings, tensor};
use crate::boundary::{Text, array, guard, required};
use crate::graph::Graph;
use crate::operation::{Operation, Port};
use crate::status::Status;
use crate::tensor::Tensor;

struct Description<'a> {
    graph: Option<&'a Graph>,
    node: NewNode,
}

/// For the calls that have no status.
#[inline]
fn describe(description: Option<&mut Description>, change: impl FnOnce(&mut NewNode, &Graph) -> Result<()>) {
    if let Some(Description { graph: Some(graph), node }) = description
        && let Err(error) = change(node, graph)
    {
        node.refuse(error);
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewOperation<'a>(graph: Option<&'a Graph>, op: Text, name: Text) -> Box<Description<'a>> {
    Box::new(Description { graph, node: NewNode::new(op.get(), name.get()) })
}

#[unsafe(no_mangle)]
extern "C" fn TF_FinishOperation<'a>(
    description: Option<Box<Description<'a>>>,
    status: Option<&mut Status>,
) -> Option<&'a Operation> {
    guard(status, || {
        let description = required(description)?;
        let graph = required(description.graph)?;
        let mut nodes = graph.shared.write();
        nodes.add(description.node).map(|id| graph.operation(&nodes, id))
    })
}

/// C has no way to hold a graph's lock, so this takes it too.
#[unsafe(no_mangle)]
extern "C" fn TF_NewOperationLocked<'a>(graph: Option<&'a Graph>, op: Text, name: Text) -> Box<Description<'a>> {
    TF_NewOperation(graph, op, name)
}

#[unsafe(no_mangle)]
extern "C" fn TF_FinishOperationLocked<'a>(
    description: Option<Box<Description<'a>>>,
    status: Option<&mut Status>,
) -> Option<&'a Operation> {
    TF_FinishOperation(description, status)
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetDevice(description: Option<&mut Description>, device: Text) {
    if let Some(description) = description {
        description.node.device(device.get());
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_AddInput(description: Option<&mut Description>, input: Port) {
    describe(description, |node, graph| read(input, graph).map(|input| _ = node.input(input)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AddInputList(description: Option<&mut Description>, inputs: *const Port, count: c_int) {
    describe(description, |node, graph| {
        // SAFETY: the caller's array.
        let inputs = unsafe { array(inputs, count) }?.iter().map(|&input| read(input, graph));
        node.input_list(&inputs.collect::<Result<Vec<_>>>()?);
        Ok(())
    });
}

/// A bad index is an invalid argument here, and not out of range.
#[inline]
fn read(input: Port, graph: &Graph) -> Result<Output> {
    input.output_of(graph).map_err(|cause| error!("an input: {cause}"))
}

#[unsafe(no_mangle)]
extern "C" fn TF_AddControlInput(description: Option<&mut Description>, source: Option<&Operation>) {
    describe(description, |node, graph| Operation::id_in(source, graph).map(|id| _ = node.control_input(id)));
}

#[unsafe(no_mangle)]
extern "C" fn TF_ColocateWith(description: Option<&mut Description>, other: Option<&Operation>) {
    describe(description, |node, graph| {
        let id = Operation::id_in(other, graph)?;
        node.colocate_with(&graph.shared.read().nodes()[id].def.name);
        Ok(())
    });
}

/// Each row is a setter with no status: its parameters, and the value that they make.
macro_rules! setters {
    ($($function:ident($($parameter:ident: $type:ty),*) => $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $function(description: Option<&mut Description>, name: Text $(, $parameter: $type)*) {
            // SAFETY: the caller's arrays.
            #[allow(unused_unsafe, reason = "some rows have no array")]
            let value = || Ok(unsafe { $value });
            describe(description, |node, _| set(node, name, value()));
        }
    )*};
}

fn set(node: &mut NewNode, name: Text, value: Result<impl Into<Option<Value>>>) -> Result<()> {
    node.attr(&name.get(), value.context(|| format!("attr {}", name.get()))?);
    Ok(())
}

setters! {
    TF_SetAttrInt(value: i64) => Value::I(value);
    TF_SetAttrFloat(value: f32) => Value::F(value);
    TF_SetAttrBool(value: u8) => Value::B(value != 0);
    TF_SetAttrType(value: c_int) => Value::Type(value);
    TF_SetAttrString(data: *const u8, len: usize) => Value::S(bytes(data, len)?);
    TF_SetAttrShape(sizes: *const i64, rank: c_int) => Value::Shape(shape(sizes, rank)?.to_proto());
    TF_SetAttrPlaceholder(parameter: Text) => Value::Placeholder(parameter.get().into());
    TF_SetAttrFuncName(data: *const u8, len: usize) => {
        let name = String::from_utf8_lossy(array(data, len)?).into();
        Value::Func(NameAttrList { name, ..Default::default() }.into())
    };
    TF_SetAttrIntList(values: *const i64, count: c_int) => list(|list| array(values, count).map(|i| list.i = i.into()))?;
    TF_SetAttrFloatList(values: *const f32, count: c_int)
        => list(|list| array(values, count).map(|f| list.f = f.into()))?;
    TF_SetAttrBoolList(values: *const u8, count: c_int)
        => list(|list| array(values, count).map(|b| list.b.extend(b.iter().map(|&value| value != 0))))?;
    TF_SetAttrTypeList(values: *const c_int, count: c_int)
        => list(|list| array(values, count).map(|types| list.r#type = types.into()))?;
    TF_SetAttrStringList(starts: *const *const u8, lens: *const usize, count: c_int)
        => list(|list| strings(starts, lens, count).map(|s| list.s = s))?;
    TF_SetAttrShapeList(starts: *const *const i64, ranks: *const c_int, count: c_int)
        => list(|list| shapes(starts, ranks, count).map(|shapes| list.shape = shapes))?;
}

/// Like `setters`, for those that report a bad value at once.
macro_rules! checked_setters {
    ($($function:ident($($parameter:ident: $type:ty),*) => $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $function(
            description: Option<&mut Description>,
            name: Text,
            $($parameter: $type,)*
            status: Option<&mut Status>,
        ) {
            // SAFETY: the caller's arrays.
            #[allow(unused_unsafe, reason = "some rows have no array")]
            let value = || Ok(unsafe { $value });
            guard(status, || set(&mut required(description)?.node, name, value()));
        }
    )*};
}

checked_setters! {
    TF_SetAttrValueProto(data: *const u8, len: usize) => from_binary::<AttrValue>(bytes(data, len)?)?.value;
    TF_SetAttrTensorShapeProto(data: *const u8, len: usize) => Value::Shape(from_binary(bytes(data, len)?)?);
    TF_SetAttrTensor(value: Option<&Tensor>) => Value::Tensor(tensor(value)?.into());
    TF_SetAttrTensorShapeProtoList(starts: *const *const u8, lens: *const usize, count: c_int) => list(|list| {
        list.shape = strings(starts, lens, count)?.into_iter().map(from_binary).collect::<Result<_>>()?;
        Ok(())
    })?;
    TF_SetAttrTensorList(values: *const Option<&Tensor>, count: c_int) => list(|list| {
        list.tensor = array(values, count)?.iter().copied().map(tensor).collect::<Result<_>>()?;
        Ok(())
    })?;
}
