//! The gradients of lists, arrays and optionals.
//!
//! That of a list is a list of the same length, whose items are zeros until they are set. That of an array is summed in
//! another array, and what flows through the `flow` scalars only orders its reads after its writes.

use tenrill_autodiff::walk_label;
use tenrill_graph::array::CallBuilder;
use tenrill_graph::prelude::*;

/// The item shape of a gradient list, since lists are summed whatever their ops declared.
const ANY_SHAPE: i32 = -1;

fn length(list: &Array) -> CallBuilder {
    call!("TensorListLength", list)
}

fn row_shape(tensor: &Array) -> Result<Array> {
    tensor.dynamic_shape()?.slice([1], [-1])
}

/// A gradient of zero for the list that is the first input.
fn no_items(b: &Backward) -> CallBuilder {
    b.call("TensorListReserve").input(ANY_SHAPE).input(length(b.input(0)))
}

/// A gradient list with the length of the first input.
fn shortened(b: &Backward, gradient: Result<Array>) -> CallBuilder {
    call!("TensorListResize", gradient, length(b.input(0)))
}

/// The gradient of the rows of an input, which went to the places that the next one gives.
fn scattered_rows(b: &Backward, rows: usize) -> CallBuilder {
    b.call("TensorListGather").input(b.grad()).input(b.input(rows + 1)).input(row_shape(b.input(rows)))
}

pub fn from_tensor(b: &Backward) -> Result<Gradients> {
    let len = b.input(0).fact().dim(0).value().unwrap_or(-1);
    gradients![b => b.call("TensorListStack").input(b.grad()).input(row_shape(b.input(0))).attr("num_elements", len)]
}

pub fn stack(b: &Backward) -> Result<Gradients> {
    gradients![b => call!("TensorListFromTensor", b.grad(), ANY_SHAPE)]
}

pub fn split(b: &Backward) -> Result<Gradients> {
    let item_shape = Array::concat([constant([-1]), row_shape(b.input(0))], 0);
    let joined = b.call("TensorListConcatV2").input(b.grad()).input(item_shape).input(b.input(2));
    gradients![b => joined.outputs().map(|[tensor, _]| tensor)]
}

pub fn concat(b: &Backward) -> Result<Gradients> {
    gradients![b => call!("TensorListSplit", b.grad(), ANY_SHAPE, b.output(1))]
}

pub fn scatter(b: &Backward) -> Result<Gradients> {
    gradients![b => scattered_rows(b, 0)]
}

pub fn scatter_into(b: &Backward) -> Result<Gradients> {
    let rest = || call!("TensorListScatterIntoExistingList", b.grad(), b.input(1).zeros_like(), b.input(2)).output();
    gradients![b => shortened(b, rest()), scattered_rows(b, 1)]
}

/// An item that is picked twice gets the sum.
pub fn gather(b: &Backward) -> Result<Gradients> {
    let [indices, places] = call!("Unique", b.input(1)).outputs()?;
    let sums = call!("UnsortedSegmentSum", b.grad(), places, indices.dynamic_len());
    gradients![b => call!("TensorListScatterIntoExistingList", no_items(b), sums, indices)]
}

pub fn get_item(b: &Backward) -> Result<Gradients> {
    gradients![b => call!("TensorListSetItem", no_items(b), b.input(1), b.grad())]
}

pub fn set_item(b: &Backward) -> Result<Gradients> {
    let (list, index, item) = (b.grad()?, b.input(1), b.input(2));
    // The item is read first, so that the list can then change in place.
    let read = || b.call("TensorListGetItem").input(&list).input(index).input(item.dynamic_shape()).output();
    let own = b.needs(2).then(read);
    let rest = || {
        let rest = call!("TensorListSetItem", &list, index, item.zeros_like()).output();
        if b.get("resize_if_index_out_of_bounds")? { shortened(b, rest).output() } else { rest }
    };
    gradients![b => rest(), (), own]
}

pub fn push_back(b: &Backward) -> Result<Gradients> {
    let [rest, item] = b.call("TensorListPopBack").input(b.grad()).input(b.input(1).dynamic_shape()).outputs()?;
    gradients![b => rest, item]
}

pub fn pop_back(b: &Backward) -> Result<Gradients> {
    gradients![b => call!("TensorListPushBack", b.grad_of(0), b.grad_of(1))]
}

pub fn resize(b: &Backward) -> Result<Gradients> {
    gradients![b => shortened(b, b.grad())]
}

pub fn optional_from_value(b: &Backward) -> Result<Gradients> {
    let (dtypes, shapes): (Vec<_>, Vec<_>) = b.inputs.iter().map(|input| (input.dtype(), input.shape())).unzip();
    let parts = call!("OptionalGetValue", b.grad()).attr("output_types", dtypes).attr("output_shapes", shapes).all()?;
    b.each(|index| &parts[index])
}

pub fn optional_get_value(b: &Backward) -> Result<Gradients> {
    gradients![b => call!("OptionalFromValue").inputs((0..b.outputs.len()).map(|index| b.grad_of(index)))]
}

/// The array that sums the gradient of the first input, and the flow to use it with. The op's own flow has no gradient.
fn sums(b: &Backward, flow: &Array) -> Result<[Array; 2]> {
    let [sums, _] = call!("TensorArrayGradV3", b.input(0), flow).attr("source", walk_label()).outputs()?;
    Ok([sums, flow.clone()])
}

/// For a read or a gather, which `write` undoes.
pub fn array_read(b: &Backward, write: &'static str) -> Result<Gradients> {
    let [sums, flow] = sums(b, b.input(2))?;
    gradients![b => (), (), call!(write, sums, b.input(1), b.grad(), flow)]
}

/// For a write or a scatter, which `read` undoes.
pub fn array_write(b: &Backward, read: &'static str) -> Result<Gradients> {
    let [sums, flow] = sums(b, &b.grad()?)?;
    gradients![b => (), (), call!(read, sums, b.input(1), flow).attr("dtype", b.input(2).dtype()), b.passed(0)]
}

pub fn array_concat(b: &Backward) -> Result<Gradients> {
    let [sums, flow] = sums(b, b.input(1))?;
    gradients![b => (), call!("TensorArraySplitV3", sums, b.grad(), b.output(1), flow)]
}

pub fn array_split(b: &Backward) -> Result<Gradients> {
    let [sums, flow] = sums(b, &b.grad()?)?;
    let joined = call!("TensorArrayConcatV3", sums, flow).attr("dtype", b.input(1).dtype());
    gradients![b => (), joined.outputs().map(|[tensor, _]| tensor), (), b.passed(0)]
}
