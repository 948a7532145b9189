//! The right operand of a product, in the order that the micro-kernels read it.
//!
//! Columns are cut into panels a few vectors wide, and each panel is stored row after row. A matrix of very few
//! columns is stored transposed instead, for dot products.

use std::ops::Range;

use tenrill_kernels::Pool;

use crate::buffer::{Buffer, OutOfMemory};
use crate::matrix::Matrix;
use crate::paired::{Pairing, may_pair};
use crate::tile::panel_vectors;
use crate::vector::Unit;

/// How the columns of a matrix are cut into panels.
#[derive(Clone, Copy)]
pub(crate) struct Panels {
    pub unit: Unit,
    pub cols: usize,
}

impl Panels {
    #[inline]
    pub fn new(cols: usize) -> Self {
        Self { unit: Unit::get(), cols }
    }

    #[inline]
    pub fn count(self) -> usize {
        self.unit.vectors(self.cols).div_ceil(panel_vectors(self.unit.has_32_registers))
    }

    /// The columns of one panel.
    #[inline]
    pub fn columns(self, panel: usize) -> Range<usize> {
        self.start(panel)..self.start(panel + 1)
    }

    #[inline]
    fn start(self, panel: usize) -> usize {
        let (vector, all) = (panel * panel_vectors(self.unit.has_32_registers), self.unit.vectors(self.cols));
        // A panel of one vector is bound by loads, so five vectors are cut three and two.
        let borrowed = self.unit.has_32_registers && vector > 0 && vector + 1 == all;
        ((vector - usize::from(borrowed)) * self.unit.lanes()).min(self.cols)
    }
}

/// The right operand of a product: a matrix where it lies, or a packed one.
#[derive(Clone, Copy, Debug)]
pub struct Weights<'a> {
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) layout: Layout<'a>,
    pub(crate) pairing: Option<Pairing<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout<'a> {
    Panels(&'a [f32]),
    Columns(&'a [f32]),
    Strided(Matrix<'a>),
}

impl<'a> From<Matrix<'a>> for Weights<'a> {
    #[inline]
    fn from(matrix: Matrix<'a>) -> Self {
        Self { rows: matrix.rows, cols: matrix.cols, layout: Layout::Strided(matrix), pairing: None }
    }
}

impl<'a> From<&'a PackedMatrix> for Weights<'a> {
    #[inline]
    fn from(packed: &'a PackedMatrix) -> Self {
        packed.format.view(&packed.data)
    }
}

impl<'a> Weights<'a> {
    /// How many floats `pack_into` needs for a matrix of this size.
    pub fn packed_len(rows: usize, cols: usize) -> usize {
        Format::unpaired(rows, cols, rows).len()
    }

    /// Packs a matrix that serves a few products into scratch memory, which is best aligned to 64 bytes.
    pub fn pack_into(scratch: &'a mut [f32], matrix: Matrix) -> Self {
        let format = Format::unpaired(matrix.rows, matrix.cols, matrix.rows);
        let scratch = &mut scratch[..format.len()];
        format.pack(Pool::SERIAL, matrix, scratch);
        format.view(scratch)
    }
}

/// A matrix packed once for many products. Nothing is lost, so it can be the only copy.
pub struct PackedMatrix {
    data: Buffer,
    format: Format,
}

impl PackedMatrix {
    pub fn new(pool: Pool, matrix: Matrix) -> Result<Self, OutOfMemory> {
        let format = Format::new(matrix.rows, matrix.cols, matrix.rows);
        let mut data = Buffer::zeroed(format.len())?;
        format.pack(pool, matrix, &mut data);
        Ok(Self { data, format })
    }

    pub fn rows(&self) -> usize {
        self.format.rows
    }

    pub fn cols(&self) -> usize {
        self.format.cols
    }

    /// Writes the matrix back in row-major order.
    pub fn unpack(&self, out: &mut [f32]) {
        assert_eq!(out.len(), self.rows() * self.cols());
        self.format.unpack(&self.data, out, self.cols());
    }
}

/// The size and layout of a packed matrix.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    rows: usize,
    cols: usize,
    transposed: bool,
    /// The floats after the panels that describe their [`Pairing`].
    pairing_len: usize,
}

impl Format {
    /// The best format for left rows that are contiguous in runs of `depth`.
    pub fn new(rows: usize, cols: usize, depth: usize) -> Self {
        let pairing_len = if may_pair(rows, cols) { Pairing::len(Panels::new(cols)) } else { 0 };
        Self { pairing_len, ..Self::unpaired(rows, cols, depth) }
    }

    fn unpaired(rows: usize, cols: usize, depth: usize) -> Self {
        Self { rows, cols, transposed: dots_pay(Unit::get(), rows, cols, depth), pairing_len: 0 }
    }

    /// Floats in the packed form: whole vectors, so that several can follow one another.
    pub fn len(self) -> usize {
        let unit = Unit::get();
        if self.transposed {
            unit.padded(self.rows * self.cols)
        } else {
            self.rows.saturating_mul(unit.padded(self.cols)).saturating_add(self.pairing_len)
        }
    }

    #[inline]
    pub fn view(self, data: &[f32]) -> Weights<'_> {
        let (data, pairing) = data[..self.len()].split_at(self.len() - self.pairing_len);
        let layout = if self.transposed { Layout::Columns(data) } else { Layout::Panels(data) };
        Weights { rows: self.rows, cols: self.cols, layout, pairing: Pairing::of(pairing) }
    }

    pub fn pack(self, pool: Pool, matrix: Matrix, out: &mut [f32]) {
        assert_eq!((matrix.rows, matrix.cols, out.len()), (self.rows, self.cols, self.len()));
        if self.transposed {
            return matrix.transposed().copy_to(out, self.rows);
        }
        if out.is_empty() {
            return;
        }
        // Bands of rows read the source in order. Tasks own ranges of panels, so that they fault in different pages.
        const BAND: usize = 32;
        const FLOATS_PER_TASK: usize = 1 << 16;
        let panels = Panels::new(self.cols);
        let tasks = (out.len() / FLOATS_PER_TASK).clamp(1, pool.threads().min(panels.count()));
        let (out, pairing) = out.split_at_mut(self.len() - self.pairing_len);
        let (out, kept) = (crate::Shared(out.as_mut_ptr()), crate::Shared(pairing.as_mut_ptr()));
        pool.run(tasks, &|task| {
            let band = if matrix.col_stride == 1 { BAND } else { self.rows };
            for first in (0..self.rows).step_by(band) {
                let rows = first..(first + band).min(self.rows);
                for panel in crate::split::share(panels.count(), tasks, task) {
                    let columns = panels.columns(panel);
                    let width = panels.unit.padded(columns.len());
                    // SAFETY: these rows of this panel lie in `out`, and only this task has the panel.
                    let part = unsafe { out.slice(columns.start * self.rows + first * width, rows.len() * width) };
                    pack_panel(matrix.block(rows.clone(), columns), part, width);
                }
            }
            for panel in crate::split::share(panels.count(), tasks, task).filter(|_| self.pairing_len > 0) {
                let columns = panels.columns(panel);
                let width = panels.unit.padded(columns.len());
                // SAFETY: only this task has the panel, and its columns of each half of what pairing keeps.
                unsafe {
                    let [corrections, energies] =
                        [0, self.pairing_len / 2].map(|at| kept.slice(at + columns.start, width));
                    let panel = out.slice(columns.start * self.rows, self.rows * width);
                    Pairing::measure(panel, corrections, energies);
                }
            }
        });
        if self.pairing_len > 0 {
            Pairing::summarize(pairing, self.cols);
        }
    }

    /// Writes the matrix in row-major order, with `stride` floats from row to row.
    pub fn unpack(self, data: &[f32], out: &mut [f32], stride: usize) {
        if self.transposed {
            return Matrix::new(data, self.cols, self.rows).transposed().copy_to(out, stride);
        }
        let panels = Panels::new(self.cols);
        for columns in (0..panels.count()).map(|panel| panels.columns(panel)).filter(|_| self.rows > 0) {
            let width = panels.unit.padded(columns.len());
            Matrix::strided(&data[columns.start * self.rows..], self.rows, columns.len(), width, 1)
                .copy_to(&mut out[columns.start..], stride);
        }
    }
}

/// Copies a block into rows of `width` floats, padded with zeros.
pub(crate) fn pack_panel(block: Matrix, out: &mut [f32], width: usize) {
    if block.cols < width {
        out[..block.rows * width].fill(0.0);
    }
    block.copy_to(out, width);
}

/// Whether dot products beat a panel of one partly empty vector, by estimates in half cycles for a left row.
pub(crate) fn dots_pay(unit: Unit, rows: usize, cols: usize, depth: usize) -> bool {
    const HORIZONTAL_SUM: usize = 6;
    if cols == 0 || cols >= unit.lanes() || depth == 0 {
        return false;
    }
    let vectors = rows / depth * unit.vectors(depth);
    vectors * (cols + 1) + cols * HORIZONTAL_SUM < rows
}
