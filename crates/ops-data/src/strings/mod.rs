//! Ops on strings, which are any bytes unless an op says otherwise.

pub(crate) mod edit;
pub(crate) mod farm;
pub(crate) mod format;
pub mod hash;
pub(crate) mod join;
pub(crate) mod number;
mod re2;
pub(crate) mod regex;
pub(crate) mod split;
pub(crate) mod unicode;

use tenrill_graph::prelude::*;

use crate::indices::dims_of;

/// Fewer strings than this are not worth a second thread.
const STRINGS_PER_TASK: usize = 2048;

#[inline(always)]
pub(crate) fn byte_string(bytes: &[u8]) -> ByteString {
    ByteString::from_slice(bytes)
}

/// The start of a string, for an error message.
pub(crate) fn quoted(bytes: &[u8]) -> String {
    const SHOWN: usize = 80;
    format!("\"{}{}\"", bytes[..bytes.len().min(SHOWN)].escape_ascii(), if bytes.len() > SHOWN { "..." } else { "" })
}

fn scalar_string<'a>(name: &str, tensor: &'a Tensor) -> Result<&'a [u8]> {
    dims_of::<0>(name, tensor)?;
    Ok(tensor.item::<ByteString>()?)
}

/// A tensor with one result for each string.
#[inline]
fn map_strings<T: Element>(input: &Tensor, pool: Pool, function: impl Fn(&[u8]) -> T + Sync) -> Result<Outputs> {
    let (strings, mut output) = (input.values::<ByteString>()?, Tensor::allocate(T::DTYPE, input.shape())?);
    pool.chunks(output.values_mut()?, STRINGS_PER_TASK, |task, results| {
        for (result, string) in results.iter_mut().zip(&strings[task * STRINGS_PER_TASK..]) {
            *result = function(string);
        }
    });
    Ok(outputs![output])
}
