//! What a `TF_Graph` knows of its tensors before a run, and `TF_Shape`.

use std::ffi::c_int;

use tenrill_graph::PartialShape;
use tenrill_tensor::{Result, ensure};

use crate::attr_values;
use crate::boundary::{array, fill, guard, required, to_int};
use crate::buffer::{Buffer, decode};
use crate::graph::Graph;
use crate::operation::Port;
use crate::status::Status;
use crate::tensor::Tensor;

fn shape_of(graph: Option<&Graph>, port: Port) -> Result<PartialShape> {
    let graph = required(graph)?;
    let (output, nodes) = (port.output_of(graph)?, graph.shared.read());
    nodes.check_output(output).map(|()| nodes.shape(output))
}

fn rank_of(shape: &PartialShape) -> c_int {
    shape.dims().map_or(-1, |dims| to_int(dims.len()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_GraphGetTensorNumDims(graph: Option<&Graph>, output: Port, status: Option<&mut Status>) -> c_int {
    guard(status, || shape_of(graph, output)).as_ref().map_or(-1, rank_of)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_GraphGetTensorShape(
    graph: Option<&Graph>,
    output: Port,
    sizes: *mut i64,
    rank: c_int,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let shape = shape_of(graph, output)?;
        ensure!(rank == rank_of(&shape), "the tensor has rank {}, not {rank}", rank_of(&shape));
        // SAFETY: the caller's array.
        unsafe { fill(sizes, rank.max(0), shape.0.iter().flatten().map(|dim| dim.value().unwrap_or(-1))) }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_GraphSetTensorShape(
    graph: Option<&Graph>,
    output: Port,
    sizes: *const i64,
    rank: c_int,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        let (graph, shape) = (required(graph)?, unsafe { attr_values::shape(sizes, rank) }?);
        graph.shared.write().refine_shape(output.output_of(graph)?, &shape)
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetHandleShapeAndType(graph: Option<&Graph>, output: Port) -> Option<Box<Buffer>> {
    let data = guard(None, || Ok(required(graph)?.shared.read().handle_data(output.output_of(required(graph)?)?)))??;
    Buffer::of_message(&data).ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_SetHandleShapeAndType(
    graph: Option<&Graph>,
    output: Port,
    encoded: *const u8,
    len: usize,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        let (graph, data) = (required(graph)?, decode(unsafe { array(encoded, len) }?)?);
        graph.shared.write().set_handle_data(output.output_of(graph)?, data)
    });
}

/// Every op has a shape rule, so there is nothing to relax.
#[unsafe(no_mangle)]
extern "C" fn TF_SetRequireShapeInferenceFns(_graph: Option<&Graph>, _require: bool) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_TryEvaluateConstant(
    graph: Option<&Graph>,
    output: Port,
    result: *mut Option<Box<Tensor>>,
    status: Option<&mut Status>,
) -> bool {
    let is_constant = guard(status, || {
        // SAFETY: the caller's variable.
        unsafe { fill(result, 1, [None]) }?;
        let graph = required(graph)?;
        let value = graph.shared.read().evaluate(output.output_of(graph)?)?;
        let is_constant = value.is_some();
        // SAFETY: as above.
        unsafe { fill(result, 1, [value.map(Tensor::new).transpose()?]) }.map(|()| is_constant)
    });
    is_constant.unwrap_or(false)
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewShape() -> Box<PartialShape> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteShape(_: Option<Box<PartialShape>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeDims(shape: Option<&PartialShape>) -> c_int {
    shape.map_or(-1, rank_of)
}

#[unsafe(no_mangle)]
extern "C" fn TF_ShapeDimSize(shape: Option<&PartialShape>, axis: c_int) -> i64 {
    shape.and_then(|shape| shape.dims()?.get(usize::try_from(axis).ok()?)?.value()).unwrap_or(-1)
}
