//! The results of a run.

use tenrill_tensor::{Result, Tensor, error};

use crate::{Signature, listed};

/// A tensor for each output of a signature, in its order.
#[derive(Clone, Debug)]
pub struct Outputs<'a> {
    pub(crate) signature: &'a Signature,
    pub(crate) tensors: tenrill_graph::Outputs,
}

impl Outputs<'_> {
    pub fn get(&self, name: &str) -> Result<&Tensor> {
        self.iter().find(|output| output.0 == name).map(|output| output.1).ok_or_else(|| {
            let names = listed(self.signature.outputs.iter().map(|output| &output.name));
            error!("there is no output {name:?}; the outputs are {names}")
        })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.signature.outputs.iter().map(|output| output.name.as_str()).zip(&self.tensors)
    }
}
