//! Products with a row-major right operand that is not packed, such as weights that change with every step.
//!
//! Reading one panel down such a matrix misses the cache at each row. So a band of several panels is packed at a time,
//! from long runs of a few rows.

use std::ops::Range;
use std::ptr::null;

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::{scratch, simd};

use crate::epilogue::Target;
use crate::matrix::Matrix;
use crate::pack::Panels;
use crate::split::blocks;
use crate::tile::{Rows, Strip, panel_vectors};
use crate::vector::{Edge, lanes};

/// A packed band stays in the second-level cache, beside the left rows and the sums.
const BAND_ROWS: usize = 256;
const BAND_COLS: usize = 128;

/// Does as `block::multiply`, for a matrix with contiguous rows.
///
/// # Safety
/// As for `block::multiply`.
pub(crate) unsafe fn multiply(rows: Rows, matrix: Matrix, panels: Panels, range: Range<usize>, target: &Target) {
    let unit = panels.unit;
    for group in blocks(range, BAND_COLS / (panel_vectors(unit.has_32_registers) * unit.lanes())) {
        let first = panels.columns(group.start).start;
        let cols = panels.columns(group.end - 1).end - first;
        let packed_len = matrix.rows.min(BAND_ROWS) * unit.padded(cols);
        scratch::with(packed_len + rows.count * unit.padded(cols), |scratch| {
            let (packed, sums) = scratch.split_at_mut(packed_len);
            for (rows, depth) in rows.chunks(BAND_ROWS) {
                let band = matrix.block(depth.clone(), 0..matrix.cols);
                simd::dispatch(PackBand { band, panels, group: group.clone(), packed });
                for columns in group.clone().map(|panel| panels.columns(panel)) {
                    let (before, width) = (columns.start - first, unit.padded(columns.len()));
                    let (panel, sums) =
                        (packed[before * depth.len()..].as_ptr(), sums[before * rows.count..].as_mut_ptr());
                    let partial = if depth.start == 0 { null() } else { sums.cast_const() };
                    let (cols, target) = match depth.end == matrix.rows {
                        true => (columns.len(), &target.at(0, columns.start)),
                        false => (width, &Target::plain(sums, width)),
                    };
                    // SAFETY: the caller's promise; the panel was just packed, and the sums are this task's scratch.
                    unsafe {
                        Strip { rows, panel, panel_stride: width, cols, partial, upcoming: &[], target }.run(unit)
                    };
                }
            }
        });
        // SAFETY: the caller's promise.
        unsafe { target.at(0, first).activate(rows.count, cols) };
    }
}

/// Packs a group of panels of some rows, one after another.
struct PackBand<'a> {
    band: Matrix<'a>,
    panels: Panels,
    group: Range<usize>,
    packed: &'a mut [f32],
}

impl SimdOp for PackBand<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        const ROWS_AT_ONCE: usize = 8;
        let (Self { band, panels, group, packed }, ops) = (self, isa.f32());
        let start = panels.columns(group.start).start;
        for first in (0..band.rows).step_by(ROWS_AT_ONCE) {
            let rows = ROWS_AT_ONCE.min(band.rows - first);
            for panel in group.clone() {
                let columns = panels.columns(panel);
                let (width, edge) = (columns.len().next_multiple_of(lanes::<I>()), Edge::new(isa, columns.len()));
                let out = packed[(columns.start - start) * band.rows + first * width..][..rows * width].as_mut_ptr();
                for row in 0..rows {
                    // SAFETY: these columns lie in each row of the band, and `out` has whole vectors for them.
                    unsafe {
                        let from = band.data.as_ptr().add((first + row) * band.row_stride + columns.start);
                        ops.prefetch(from.wrapping_add(ROWS_AT_ONCE * band.row_stride));
                        let (to, last) = (out.add(row * width), width - lanes::<I>());
                        for col in (0..3 * lanes::<I>()).step_by(lanes::<I>()).filter(|&col| col < last) {
                            ops.store_ptr(ops.load_ptr(from.add(col)), to.add(col));
                        }
                        ops.store_ptr(edge.load(from.add(last)), to.add(last));
                    }
                }
            }
        }
    }
}
