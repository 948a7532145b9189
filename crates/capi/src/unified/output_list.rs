//! `TF_OutputList`.

use std::ffi::c_int;
use std::ptr::NonNull;

use tenrill_graph::array::{Array, Arrays};
use tenrill_tensor::{Result, error};

use crate::boundary::{guard, required, to_int};
use crate::status::Status;

/// The program owns the tensors.
#[derive(Default)]
pub struct OutputList {
    tensors: Vec<Option<NonNull<Array>>>,
    /// How many outputs an op may have.
    pub capacity: Option<usize>,
}

impl OutputList {
    pub fn arrays(&self) -> Result<Vec<Array>> {
        // SAFETY: the caller's handles are live.
        self.tensors.iter().map(|&tensor| Ok(unsafe { required(tensor)?.as_ref() }.clone())).collect()
    }

    /// Hands over an op's outputs. Places that are left over are null.
    pub fn fill(&mut self, outputs: Arrays) {
        let len = self.tensors.len().max(outputs.len());
        self.tensors = outputs.into_iter().map(|output| Some(Box::leak(Box::new(output)).into())).collect();
        self.tensors.resize(len, None);
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewOutputList() -> Box<OutputList> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteOutputList(_: Option<Box<OutputList>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_OutputListSetNumOutputs(list: Option<&mut OutputList>, count: c_int, status: Option<&mut Status>) {
    guard(status, || {
        let list = required(list)?;
        let count = usize::try_from(count).map_err(|_| error!("there cannot be {count} outputs"))?;
        let mut tensors = Vec::new();
        tensors.try_reserve_exact(count)?;
        tensors.resize(count, None);
        *list = OutputList { tensors, capacity: Some(count) };
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_OutputListNumOutputs(list: Option<&OutputList>) -> c_int {
    list.map_or(0, |list| to_int(list.tensors.len()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_OutputListGet(list: Option<&OutputList>, index: c_int) -> Option<NonNull<Array>> {
    *list?.tensors.get(usize::try_from(index).ok()?)?
}

#[unsafe(no_mangle)]
extern "C" fn TF_OutputListPushBack(
    list: Option<&mut OutputList>,
    tensor: Option<NonNull<Array>>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        required(list)?.tensors.push(Some(required(tensor)?));
        Ok(())
    });
}
