//! `TF_CheckpointReader`.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null;

use parking_lot::Mutex;
use tenrill_graph::prelude::Pool;
use tenrill_storage::checkpoint::{Listed, Part, Reader};
use tenrill_storage::{Local, path_from_bytes};
use tenrill_tensor::{Result, ensure, error};

use crate::boundary::{Text, c_string, fill, guard, required, to_int};
use crate::status::Status;
use crate::tensor::Tensor;

struct CheckpointReader {
    reader: Mutex<Reader<'static>>,
    /// In the order of their names.
    tensors: Vec<Listed>,
    names: Vec<CString>,
}

fn find(reader: Option<&CheckpointReader>, name: Text) -> Result<&Listed> {
    let tensors = &required(reader)?.tensors;
    let position = tensors.binary_search_by(|tensor| tensor.name.as_slice().cmp(name.bytes()));
    Ok(&tensors[position.map_err(|_| error!(NotFound, "the checkpoint has no tensor {:?}", name.get()))?])
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewCheckpointReader(prefix: Text, status: Option<&mut Status>) -> Option<Box<CheckpointReader>> {
    guard(status, || {
        let mut reader = Reader::open(&Local, path_from_bytes(prefix.bytes()))?;
        let tensors = reader.list()?;
        let names = tensors.iter().map(|tensor| c_string(&tensor.name)).collect();
        Ok(Box::new(CheckpointReader { reader: reader.into(), tensors, names }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteCheckpointReader(_: Option<Box<CheckpointReader>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_CheckpointReaderSize(reader: Option<&CheckpointReader>) -> c_int {
    reader.map_or(0, |reader| to_int(reader.tensors.len()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_CheckpointReaderGetVariable(reader: Option<&CheckpointReader>, index: c_int) -> *const c_char {
    reader.and_then(|reader| reader.names.get(usize::try_from(index).ok()?)).map_or(null(), |name| name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn TF_CheckpointReaderHasTensor(reader: Option<&CheckpointReader>, name: Text) -> c_int {
    find(reader, name).is_ok().into()
}

#[unsafe(no_mangle)]
extern "C" fn TF_CheckpointReaderGetVariableDataType(reader: Option<&CheckpointReader>, name: Text) -> c_int {
    find(reader, name).map_or(0, |tensor| tensor.dtype.code())
}

#[unsafe(no_mangle)]
extern "C" fn TF_CheckpointReaderGetVariableNumDims(reader: Option<&CheckpointReader>, name: Text) -> c_int {
    find(reader, name).map_or(-1, |tensor| to_int(tensor.shape.len()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_CheckpointReaderGetVariableShape(
    reader: Option<&CheckpointReader>,
    name: Text,
    sizes: *mut i64,
    rank: c_int,
    status: Option<&mut Status>,
) {
    guard(status, || {
        let shape = &find(reader, name)?.shape;
        ensure!(rank == to_int(shape.len()), "{} has rank {}, not {rank}", name.get(), shape.len());
        // SAFETY: the caller's array.
        unsafe { fill(sizes, rank, shape.iter().map(|&size| size as i64)) }
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_CheckpointReaderGetTensor(
    reader: Option<&CheckpointReader>,
    name: Text,
    status: Option<&mut Status>,
) -> Option<Box<Tensor>> {
    guard(status, || {
        let whole = (Part { name: name.bytes(), slice: None }, find(reader, name)?.dtype);
        Tensor::new(required(reader)?.reader.lock().read(&[whole], Pool::SERIAL)?.remove(0))
    })
}
