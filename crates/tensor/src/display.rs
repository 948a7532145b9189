//! Tensors as text.

use std::fmt::{self, Debug, Display, Formatter};

use crate::{Bool, ByteString, Complex32, Complex64, DType, Result, Tensor, for_dtype};

/// A long axis shows this many items at each end.
const EDGE_ITEMS: usize = 3;
/// A tensor with no more elements than this is shown whole.
const WHOLE_LIMIT: usize = 100;

impl Tensor {
    /// The element at a row-major position, as text.
    pub fn format_element(&self, index: usize) -> Result<String> {
        match self.dtype() {
            DType::String => Ok(format!("{:?}", String::from_utf8_lossy(&self.values::<ByteString>()?[index]))),
            DType::Bool => Ok(self.values::<Bool>()?[index].get().to_string()),
            DType::Complex64 => Ok(self.values::<Complex32>()?[index].to_string()),
            DType::Complex128 => Ok(self.values::<Complex64>()?[index].to_string()),
            dtype => for_dtype!(dtype, T in reals => Ok(format!("{:?}", self.values::<T>()?[index]))),
        }
    }

    fn write_nested(&self, f: &mut Formatter, axis: usize, position: usize) -> fmt::Result {
        let Some(&dim) = self.shape().get(axis) else {
            return f.write_str(self.format_element(position).as_deref().unwrap_or("?"));
        };
        let shortened = self.len() > WHOLE_LIMIT && dim > 2 * EDGE_ITEMS;
        let (head, tail) = if shortened { (EDGE_ITEMS, dim - EDGE_ITEMS) } else { (dim, dim) };
        let separator = if axis + 1 == self.rank() { ", ".into() } else { format!(",\n{}", " ".repeat(axis + 1)) };
        f.write_str("[")?;
        for index in (0..head).chain(tail..dim) {
            if index == tail {
                write!(f, "{separator}...")?;
            }
            f.write_str(if index > 0 { &separator } else { "" })?;
            self.write_nested(f, axis + 1, position * dim + index)?;
        }
        f.write_str("]")
    }
}

impl Display for Tensor {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.is_empty() { f.write_str("[]") } else { self.write_nested(f, 0, 0) }
    }
}

impl Debug for Tensor {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}{:?} {self}", self.dtype(), self.shape())
    }
}
