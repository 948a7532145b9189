//! The results of a run or a call.

use smallvec::SmallVec;
use tenrill_tensor::{Result, Tensor};

use super::Signature;

/// A tensor or an array for each output of a signature, in its order.
#[derive(Clone, Debug)]
pub struct Outputs<'a, T = Tensor> {
    pub(super) signature: &'a Signature,
    pub(super) values: SmallVec<[T; 1]>,
}

impl<T> Outputs<'_, T> {
    pub fn get(&self, name: &str) -> Result<&T> {
        self.signature.output_index(name).map(|index| &self.values[index])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &T)> {
        self.signature.outputs.iter().map(|output| output.name.as_str()).zip(&self.values)
    }
}
