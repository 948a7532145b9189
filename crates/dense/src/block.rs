//! A block of rows times a range of panels: what one thread does at a time, in products and convolutions alike.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::null;

use tenrill_kernels::scratch;

use crate::epilogue::Target;
use crate::matrix::Matrix;
use crate::pack::{Layout, Panels, Weights, dots_pay, pack_panel};
use crate::row::Row;
use crate::tile::{Dots, Rows, Strip};
use crate::vector::{MAX_LANES, Unit};
use crate::{bands, paired};

/// The most rows in a block.
pub(crate) const MAX_ROWS: usize = 240;
/// The most rows of a panel to use at a time. They and the next as many must fit in the second-level cache.
const MAX_DEPTH: usize = 640;
/// Up to this many rows, weights that are not packed are better read where they lie.
const FEW_ROWS: usize = 12;
/// Weights of fewer floats than this are taken to be in cache already.
const PREFETCH_FROM: usize = 8 << 10;

/// Multiplies `rows` by some of the panels of `weights`.
///
/// # Safety
/// `rows` is valid, has from 1 to `MAX_ROWS` rows, and each is as long as a column of `weights`. This task owns
/// those rows of `target` in the columns of those panels.
#[inline]
pub(crate) unsafe fn multiply(rows: Rows, weights: &Weights, mut range: Range<usize>, target: &Target) {
    let panels = Panels::new(weights.cols);
    let unit = panels.unit;
    if let (Some(pairing), Layout::Panels(data)) = (weights.pairing, weights.layout) {
        // SAFETY: the caller's promise.
        unsafe {
            if paired::multiply(rows, data, pairing, panels, range.clone(), target) {
                return;
            }
            // Only the rows that cannot be paired go without.
            if rows.count > 1 {
                let single = |row| Rows { table: rows.table.add(row), count: 1, ..rows };
                return (0..rows.count)
                    .for_each(|row| multiply(single(row), weights, range.clone(), &target.at(row, 0)));
            }
        }
    }
    if let (1, 1, Layout::Panels(data)) = (rows.count, rows.segments, weights.layout) {
        // SAFETY: the caller's promise.
        range.start += unsafe {
            let values = rows.table.read().wrapping_add(rows.offset);
            Row { values, depth: rows.depth, weights: data, pairing: None, target }.multiply(panels, range.clone())
        };
    }
    if let Layout::Strided(matrix @ Matrix { rows: 1.., cols: 2.., col_stride: 1, .. }) = weights.layout
        && rows.count > FEW_ROWS
    {
        // SAFETY: the caller's promise.
        return unsafe { bands::multiply(rows, matrix, panels, range, target) };
    }
    for panel in range {
        let columns = panels.columns(panel);
        let (cols, width) = (columns.len(), unit.padded(columns.len()));
        let target = &target.at(0, columns.start);
        // SAFETY: the caller's promise. Each source below holds the rows of the panel that it is asked for.
        unsafe {
            match weights.layout {
                Layout::Panels(data) => {
                    let streamed = data.len() >= PREFETCH_FROM && rows.count > 2;
                    let from_panel = &data[columns.start * weights.rows..];
                    in_chunks(unit, rows, cols, target, |depth| {
                        let (chunk, rest) = from_panel[depth.start * width..].split_at(depth.len() * width);
                        (chunk.as_ptr(), width, &rest[..if streamed { chunk.len().min(rest.len()) } else { 0 }])
                    });
                }
                Layout::Columns(data) => {
                    multiply_by_dots(unit, rows, Matrix::new(data, cols, weights.rows).transposed(), target);
                }
                Layout::Strided(matrix) => {
                    multiply_strided(unit, rows, matrix.block(0..matrix.rows, columns), target);
                }
            }
            target.activate(rows.count, cols);
        }
    }
}

/// `multiply` for one panel that is not packed.
unsafe fn multiply_strided(unit: Unit, rows: Rows, panel: Matrix, target: &Target) {
    let (cols, width) = (panel.cols, unit.padded(panel.cols));
    let few_dots = rows.count <= FEW_ROWS / 2 && rows.depth >= 2 * unit.lanes() && panel.col_stride != 1;
    // SAFETY: the promise made to `multiply`. Whole vectors are read in place only from a panel that has them.
    unsafe {
        if panel.row_stride == 1 && rows.step == 1 && (few_dots || dots_pay(unit, panel.rows, cols, rows.depth)) {
            multiply_by_dots(unit, rows, panel, target);
        } else if panel.col_stride == 1 && cols == width && rows.count <= FEW_ROWS {
            let start = panel.data.as_ptr();
            in_chunks(unit, rows, cols, target, |depth| {
                (start.wrapping_add(depth.start * panel.row_stride), panel.row_stride, &[])
            });
        } else {
            scratch::with(panel.rows.min(MAX_DEPTH) * width, |packed| {
                in_chunks(unit, rows, cols, target, |depth| {
                    pack_panel(panel.block(depth, 0..cols), packed, width);
                    (packed.as_ptr(), width, &[])
                });
            });
        }
    }
}

unsafe fn multiply_by_dots(unit: Unit, rows: Rows, panel: Matrix, target: &Target) {
    let mut sums = MaybeUninit::<[f32; MAX_ROWS * MAX_LANES]>::uninit();
    let out = sums.as_mut_ptr().cast::<f32>();
    // SAFETY: the promise made to `multiply`. `sums` has a vector for each row, cleared before it is read.
    unsafe {
        out.write_bytes(0, rows.count * unit.lanes());
        for first in (0..panel.cols).step_by(unit.lanes()) {
            let cols = unit.lanes().min(panel.cols - first);
            let columns = panel.data.as_ptr().add(first * panel.col_stride);
            Dots { rows, columns, column_stride: panel.col_stride, cols, out }.run();
            // A strip with nothing to add applies the epilogue.
            let (rows, target) = (Rows { segments: 0, ..rows }, &target.at(0, first));
            Strip { rows, panel: null(), panel_stride: 0, cols, partial: out, upcoming: &[], target }.run(unit);
        }
    }
}

/// Runs a strip, a chunk of the sum at a time. For a range of the panel's rows, `source` gives their address,
/// their stride, and what to prefetch.
#[inline]
unsafe fn in_chunks<'a>(
    unit: Unit,
    rows: Rows,
    cols: usize,
    target: &Target,
    mut source: impl FnMut(Range<usize>) -> (*const f32, usize, &'a [f32]),
) {
    let mut run = |rows, depth, partial, target: &Target| {
        let (panel, panel_stride, upcoming) = source(depth);
        // SAFETY: the promise made to `multiply`.
        unsafe { Strip { rows, panel, panel_stride, cols, partial, upcoming, target }.run(unit) };
    };
    let total = rows.segments * rows.depth;
    if total <= MAX_DEPTH {
        return run(rows, 0..total, null(), target);
    }
    let width = unit.padded(cols);
    scratch::with(rows.count * width, |sums| {
        let sums = sums.as_mut_ptr();
        // Lanes past the last column are read back, and stale ones might be slow denormals.
        // SAFETY: the length of the scratch.
        unsafe { sums.write_bytes(0, if cols < width { rows.count * width } else { 0 }) };
        let unfinished = Target::plain(sums, width);
        for (chunk, depth) in rows.chunks(MAX_DEPTH) {
            let partial = if depth.start == 0 { null() } else { sums.cast_const() };
            let target = if depth.end == total { target } else { &unfinished };
            run(chunk, depth, partial, target);
        }
    });
}
