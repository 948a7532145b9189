//! Several arrays as one Rust value.

use tenrill_graph::array::Array;
use tenrill_tensor::{Result, error};

/// What a function takes or gives: `()`, an [`Array`], or an array or `Vec` of them.
pub trait Structure: Sized {
    fn into_arrays(self) -> Vec<Array>;

    fn from_arrays(arrays: impl ExactSizeIterator<Item = Array>) -> Result<Self>;
}

impl<const N: usize> Structure for [Array; N] {
    fn into_arrays(self) -> Vec<Array> {
        self.into()
    }

    fn from_arrays(mut arrays: impl ExactSizeIterator<Item = Array>) -> Result<Self> {
        match arrays.len() {
            len if len == N => Ok(std::array::from_fn(|_| arrays.next().expect("the count was checked"))),
            len => Err(error!("expected {N} arrays, got {len}")),
        }
    }
}

impl Structure for () {
    fn into_arrays(self) -> Vec<Array> {
        Vec::new()
    }

    fn from_arrays(arrays: impl ExactSizeIterator<Item = Array>) -> Result<Self> {
        Structure::from_arrays(arrays).map(|[]: [Array; 0]| ())
    }
}

impl Structure for Array {
    fn into_arrays(self) -> Vec<Array> {
        vec![self]
    }

    fn from_arrays(arrays: impl ExactSizeIterator<Item = Array>) -> Result<Self> {
        Structure::from_arrays(arrays).map(|[array]: [Array; 1]| array)
    }
}

impl Structure for Vec<Array> {
    fn into_arrays(self) -> Vec<Array> {
        self
    }

    fn from_arrays(arrays: impl ExactSizeIterator<Item = Array>) -> Result<Self> {
        Ok(arrays.collect())
    }
}

/// A closure on structures, as one on lists.
pub(crate) fn flattened<I: Structure, O: Structure>(
    mut body: impl FnMut(I) -> Result<O>,
) -> impl FnMut(Vec<Array>) -> Result<Vec<Array>> {
    move |inputs| body(I::from_arrays(inputs.into_iter())?).map(O::into_arrays)
}
