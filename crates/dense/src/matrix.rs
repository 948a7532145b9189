//! Strided views of matrices, checked once when they are made.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use tenrill_kernels::Pool;
use tenrill_kernels::copy::{Axis, Layout, copy};

/// A matrix to read, with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    pub(crate) data: &'a [f32],
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) row_stride: usize,
    pub(crate) col_stride: usize,
}

impl<'a> Matrix<'a> {
    /// A row-major matrix at the start of `data`. Panics if it does not fit.
    #[inline]
    pub fn new(data: &'a [f32], rows: usize, cols: usize) -> Self {
        Self::strided(data, rows, cols, cols, 1)
    }

    /// The matrix whose element `(i, j)` is `data[i * row_stride + j * col_stride]`. Panics if it does not fit.
    #[inline]
    pub fn strided(data: &'a [f32], rows: usize, cols: usize, row_stride: usize, col_stride: usize) -> Self {
        assert_fits(data.len(), rows, cols, row_stride, col_stride);
        // The stride of a single row or column is free, and 1 opens the fast paths.
        let row_stride = if rows > 1 { row_stride } else { 1 };
        let col_stride = if cols > 1 { col_stride } else { 1 };
        Self { data, rows, cols, row_stride, col_stride }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        let Self { data, rows, cols, row_stride, col_stride } = self;
        Self { data, rows: cols, cols: rows, row_stride: col_stride, col_stride: row_stride }
    }

    pub(crate) fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && cols.end <= self.cols);
        let data = self.data.get(rows.start * self.row_stride + cols.start * self.col_stride..).unwrap_or_default();
        Self { data, rows: rows.len(), cols: cols.len(), ..self }
    }

    /// Writes the matrix to `out` in row-major order, with `stride` floats from row to row.
    pub(crate) fn copy_to(self, out: &mut [f32], stride: usize) {
        let layout = |strides: [usize; 2]| Layout {
            offset: 0,
            axes: [self.rows, self.cols]
                .into_iter()
                .zip(strides)
                .map(|(len, stride)| Axis { len, stride: stride as isize })
                .collect(),
        };
        let (from, to) = (layout([self.row_stride, self.col_stride]), layout([stride, 1]));
        copy(Pool::SERIAL, size_of::<f32>(), cast_slice(self.data), &from, cast_slice_mut(out), &to);
    }
}

/// A matrix to write, whose rows are contiguous.
#[derive(Debug)]
pub struct MatrixMut<'a> {
    pub(crate) data: &'a mut [f32],
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) row_stride: usize,
}

impl<'a> MatrixMut<'a> {
    /// A row-major matrix at the start of `data`. Panics if it does not fit.
    #[inline]
    pub fn new(data: &'a mut [f32], rows: usize, cols: usize) -> Self {
        Self::strided(data, rows, cols, cols)
    }

    /// The matrix whose rows start `row_stride` floats apart. Panics if they overlap or do not fit.
    #[inline]
    pub fn strided(data: &'a mut [f32], rows: usize, cols: usize, row_stride: usize) -> Self {
        assert!(rows <= 1 || row_stride >= cols, "rows of {cols} overlap at stride {row_stride}");
        assert_fits(data.len(), rows, cols, row_stride, 1);
        Self { data, rows, cols, row_stride }
    }
}

#[inline]
fn assert_fits(len: usize, rows: usize, cols: usize, row_stride: usize, col_stride: usize) {
    if rows > 0 && cols > 0 {
        let last = (rows - 1).saturating_mul(row_stride).saturating_add((cols - 1).saturating_mul(col_stride));
        assert!(last < len, "{rows}x{cols} with strides {row_stride} and {col_stride} exceeds {len} floats");
    }
}
