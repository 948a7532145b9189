//! `TF_Function`, and the functions of a `TF_Graph`.

use std::borrow::Cow;
use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null;

use tenrill_graph::{FunctionSpec, NodeId};
use tenrill_tensor::{Result, ResultExt, error};

use crate::boundary::{Text, array, c_string, fill, guard, required, to_int};
use crate::buffer::{Buffer, decode};
use crate::graph::Graph;
use crate::operation::{Operation, Port};
use crate::status::Status;

/// The count of nodes that stands for all of them.
const WHOLE_GRAPH: c_int = -1;

pub struct Function {
    pub inner: tenrill_graph::Function,
    name: CString,
}

impl Function {
    pub fn new(inner: tenrill_graph::Function) -> Box<Self> {
        Box::new(Self { name: c_string(inner.name()), inner })
    }
}

/// # Safety
/// As for [`array`].
unsafe fn ids(operations: *const Option<&Operation>, count: c_int, graph: &Graph) -> Result<Vec<NodeId>> {
    // SAFETY: the caller's promise.
    unsafe { array(operations, count) }?.iter().map(|&operation| Operation::id_in(operation, graph)).collect()
}

/// # Safety
/// As for [`array`], but null means that there are no names.
unsafe fn optional_names<'a>(names: *const Text, count: c_int) -> Result<Vec<Cow<'a, str>>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { array(names, if names.is_null() { 0 } else { count }) }?.iter().map(Text::get).collect())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_GraphToFunctionWithControlOutputs(
    graph: Option<&Graph>,
    name: Text,
    append_hash: u8,
    body_count: c_int,
    body: *const Option<&Operation>,
    input_count: c_int,
    inputs: *const Port,
    output_count: c_int,
    outputs: *const Port,
    output_names: *const Text,
    control_count: c_int,
    control_outputs: *const Option<&Operation>,
    control_names: *const Text,
    _options: *const c_void,
    description: Text,
    status: Option<&mut Status>,
) -> Option<Box<Function>> {
    // SAFETY: the caller's arrays.
    guard(status, || unsafe {
        let graph = required(graph)?;
        let body = (body_count != WHOLE_GRAPH).then(|| ids(body, body_count, graph)).transpose()?;
        let names = [optional_names(output_names, output_count)?, optional_names(control_names, control_count)?];
        let names = names.each_ref().map(|names| names.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        let spec = FunctionSpec {
            name: &name.get(),
            append_hash: append_hash != 0,
            description: &description.get(),
            body: body.as_deref(),
            inputs: &Port::outputs_of(inputs, input_count, graph).context(|| "an input")?,
            outputs: &Port::outputs_of(outputs, output_count, graph).context(|| "an output")?,
            output_names: &names[0],
            control_outputs: &ids(control_outputs, control_count, graph)?,
            control_output_names: &names[1],
        };
        Ok(Function::new(tenrill_graph::Function::new(&graph.shared.read().to_function(&spec)?)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_GraphToFunction(
    graph: Option<&Graph>,
    name: Text,
    append_hash: u8,
    body_count: c_int,
    body: *const Option<&Operation>,
    input_count: c_int,
    inputs: *const Port,
    output_count: c_int,
    outputs: *const Port,
    output_names: *const Text,
    options: *const c_void,
    description: Text,
    status: Option<&mut Status>,
) -> Option<Box<Function>> {
    // SAFETY: the caller's arrays.
    unsafe {
        TF_GraphToFunctionWithControlOutputs(
            graph,
            name,
            append_hash,
            body_count,
            body,
            input_count,
            inputs,
            output_count,
            outputs,
            output_names,
            0,
            null(),
            null(),
            options,
            description,
            status,
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_FunctionImportFunctionDef(
    encoded: *const u8,
    len: usize,
    status: Option<&mut Status>,
) -> Option<Box<Function>> {
    // SAFETY: the caller's array.
    guard(status, || Ok(Function::new(tenrill_graph::Function::new(&decode(unsafe { array(encoded, len) }?)?))))
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteFunction(_: Option<Box<Function>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_FunctionName(function: Option<&Function>) -> *const c_char {
    function.map_or(c"", |function| &function.name).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn TF_FunctionToFunctionDef(
    function: Option<&Function>,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    guard(status, || required(result)?.store(&required(function)?.inner.definition()?));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_FunctionSetAttrValueProto(
    function: Option<&mut Function>,
    name: Text,
    value: *const u8,
    len: usize,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let function = &mut required(function)?.inner;
        let mut definition = function.definition()?;
        // SAFETY: the caller's array.
        definition.attr.insert(name.get().into(), decode(unsafe { array(value, len) }?)?);
        *function = tenrill_graph::Function::new(&definition);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_FunctionGetAttrValueProto(
    function: Option<&Function>,
    name: Text,
    result: Option<&mut Buffer>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let function = &required(function)?.inner;
        let absent = || error!("function {} has no attr {:?}", function.name(), name.get());
        required(result)?.store(function.definition()?.attr.get(&*name.get()).ok_or_else(absent)?)
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphCopyFunction(
    graph: Option<&Graph>,
    function: Option<&Function>,
    gradient: Option<&Function>,
    status: Option<&mut Status>,
) {
    let gradient = gradient.map(|gradient| &gradient.inner);
    guard(status, || required(graph)?.shared.write().add_function(&required(function)?.inner, gradient));
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphRemoveFunction(graph: Option<&Graph>, name: Text, status: Option<&mut Status>) {
    guard(status, || required(graph)?.shared.write().remove_function(&name.get()));
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphNumFunctions(graph: Option<&Graph>) -> c_int {
    graph.map_or(0, |graph| to_int(graph.shared.read().library.functions().len()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_GraphGetFunctions(
    graph: Option<&Graph>,
    results: *mut Box<Function>,
    room: c_int,
    status: Option<&mut Status>,
) -> c_int {
    let count = guard(status, || {
        let nodes = required(graph)?.shared.read();
        // SAFETY: the caller's array.
        unsafe { fill(results, room, nodes.library.functions().cloned().map(Function::new)) }?;
        Ok(room.min(to_int(nodes.library.functions().len())))
    });
    count.unwrap_or(0)
}
