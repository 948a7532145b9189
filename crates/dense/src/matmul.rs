//! Matrix products.

use std::mem::MaybeUninit;
use std::ops::Range;

use tenrill_kernels::{Pool, scratch};

use crate::block::{self, MAX_ROWS};
use crate::epilogue::{Epilogue, Target};
use crate::matrix::{Matrix, MatrixMut};
use crate::pack::{Panels, Weights};
use crate::split;
use crate::tile::Rows;

/// `out = epilogue(left × right)`, where `right` is a [`Matrix`] or a [`&PackedMatrix`](crate::PackedMatrix).
///
/// Inside a task of the pool, pass `Pool::SERIAL`. Panics if the sizes disagree.
#[inline]
pub fn matmul<'a>(pool: Pool, left: Matrix, right: impl Into<Weights<'a>>, mut out: MatrixMut, epilogue: &Epilogue) {
    multiply(pool, &left, &right.into(), &mut out, epilogue);
}

fn multiply(pool: Pool, left: &Matrix, right: &Weights, out: &mut MatrixMut, epilogue: &Epilogue) {
    assert_eq!((left.rows, left.cols, right.cols), (out.rows, right.rows, out.cols), "sizes of a product disagree");
    if out.rows == 0 || out.cols == 0 {
        return;
    }
    let target = Target::new(out, epilogue);
    split::run(pool, left.rows, left.cols, Panels::new(right.cols), &|rows, panels| {
        // SAFETY: the sizes agree, and tasks are given disjoint parts of the output.
        unsafe { multiply_part(left, rows, right, panels, &target) }
    });
}

/// # Safety
/// The sizes agree, and this task owns these rows of `target` in the columns of these panels.
#[inline]
pub(crate) unsafe fn multiply_part(
    left: &Matrix,
    rows: Range<usize>,
    right: &Weights,
    panels: Range<usize>,
    target: &Target,
) {
    let depth = left.cols;
    let run = |start: *const f32, stride: usize, rows: Range<usize>| {
        let mut table = [MaybeUninit::uninit(); MAX_ROWS];
        let table = &mut table[..rows.len()];
        for (row, entry) in table.iter_mut().enumerate() {
            entry.write(start.wrapping_add(row * stride));
        }
        // SAFETY: the table was just filled with rows of `depth` floats; the rest is the caller's promise.
        unsafe {
            let table = Rows::new(table.assume_init_ref(), depth);
            block::multiply(table, right, panels.clone(), &target.at(rows.start, 0));
        }
    };
    let most = split::block_rows(right);
    if left.col_stride == 1 {
        for rows in split::blocks(rows, most) {
            run(left.data.as_ptr().wrapping_add(rows.start * left.row_stride), left.row_stride, rows);
        }
        return;
    }
    for rows in split::blocks(rows, most.min(split::rows_to_gather(depth))) {
        scratch::with(rows.len() * depth, |gathered| {
            left.block(rows.clone(), 0..depth).copy_to(gathered, depth);
            run(gathered.as_ptr(), depth, rows);
        });
    }
}
