//! The results of a run or a call.

use smallvec::SmallVec;
use tenrill_tensor::{Result, Tensor, error};

use super::{Signature, listed};

/// A tensor or an array for each output of a signature, in its order.
#[derive(Clone, Debug)]
pub struct Outputs<'a, T = Tensor> {
    pub(super) signature: &'a Signature,
    pub(super) values: SmallVec<[T; 1]>,
}

impl<T> Outputs<'_, T> {
    pub fn get(&self, name: &str) -> Result<&T> {
        self.iter().find(|output| output.0 == name).map(|output| output.1).ok_or_else(|| {
            let names = listed(self.signature.outputs.iter().map(|output| &output.name));
            error!("there is no output {name:?}; the outputs are {names}")
        })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &T)> {
        self.signature.outputs.iter().map(|output| output.name.as_str()).zip(&self.values)
    }
}
