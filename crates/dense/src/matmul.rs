//! Matrix products.

use std::mem::MaybeUninit;
use std::ops::Range;

use tenrill_kernels::{Pool, scratch};

use crate::block::{self, MAX_ROWS};
use crate::epilogue::{Epilogue, Target};
use crate::matrix::{Matrix, MatrixMut};
use crate::pack::{Layout, Panels, Weights};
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
    if let Layout::Strided(weights) = right.layout
        && is_best_split_by_depth(pool, left, &weights)
        && epilogue.is_empty()
        && out.row_stride == out.cols
    {
        let (rows, cols) = (out.rows, out.cols);
        return split::sum(pool, left.cols, rows * left.cols * cols, &mut out.data[..rows * cols], &|terms, sums| {
            let (left, right) = (left.block(0..rows, terms.clone()), weights.block(terms, 0..cols));
            matmul(Pool::SERIAL, left, right, MatrixMut::new(sums, rows, cols), epilogue);
        });
    }
    let target = Target::new(out, epilogue);
    split::run(
        pool,
        left.rows,
        left.cols,
        Panels::new(right.cols),
        !matches!(right.layout, Layout::Strided(_)),
        &|rows, panels| {
            // SAFETY: the sizes agree, and tasks are given disjoint parts of the output.
            unsafe { multiply_part(left, rows, right, panels, &target) }
        },
    );
}

/// Whether threads should each take some rows of large weights that are not packed. Training shares out their gradient
/// and their update in the same way, so each part stays with one core.
fn is_best_split_by_depth(pool: Pool, left: &Matrix, weights: &Matrix) -> bool {
    let has_small_sums = 2 * pool.threads() * left.rows <= weights.rows;
    pool.threads() > 1
        && weights.col_stride == 1
        && weights.rows * weights.cols > split::RESIDENT_WEIGHTS
        && has_small_sums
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
