//! A pointwise convolution of an image that is never whole in memory: one whose channels are first joined from
//! several images, scaled, shifted or activated. Each block of pixels is made in cache just before it is used.

use std::ops::Range;

use rten_simd::{Isa, SimdOp};
use tenrill_kernels::{Pool, scratch, simd};

use super::Filter;
use super::geometry::product;
use crate::epilogue::{Epilogue, Target};
use crate::matrix::{Matrix, MatrixMut};
use crate::pack::Panels;
use crate::vector::{Edge, lanes};
use crate::{matmul, split};

/// How a pointwise convolution's input is made.
pub struct Prologue<'a> {
    /// The channels, side by side. Each part has a contiguous row for every pixel.
    pub parts: &'a [Matrix<'a>],
    /// What is applied to them, with no residual.
    pub steps: Epilogue<'a>,
    /// A factor for each image and channel, in place of the scale of `steps`.
    pub gates: Option<&'a [f32]>,
}

impl Filter {
    /// `out = epilogue(prologue ∗ filter)`. Panics unless the filter is pointwise and the sizes agree.
    pub fn convolve_prologue(&self, pool: Pool, prologue: &Prologue, out: &mut [f32], epilogue: &Epilogue) {
        let (inputs, outputs, pixels) = (self.shape.inputs, self.shape.outputs, prologue.parts[0].rows);
        assert!(self.shape.is_pointwise() && inputs > 0 && out.len() == product([pixels, outputs]));
        assert!(prologue.parts.iter().all(|part| part.rows == pixels && part.col_stride == 1));
        assert_eq!(prologue.parts.iter().map(|part| part.cols).sum::<usize>(), inputs);
        if out.is_empty() {
            return;
        }
        let (target, weights) = (Target::new(&mut MatrixMut::new(out, pixels, outputs), epilogue), self.weights(0));
        let most = split::block_rows(&weights).min(split::rows_to_gather(inputs));
        split::run(pool, pixels, inputs, Panels::new(outputs), true, &|pixels, panels| {
            for block in split::blocks(pixels, most) {
                scratch::with(block.len() * inputs, |made| {
                    prologue.make(block.clone(), inputs, made);
                    let (left, target) = (Matrix::new(made, block.len(), inputs), target.at(block.start, 0));
                    // SAFETY: the sizes agree, and tasks are given disjoint parts of the output.
                    unsafe { matmul::multiply_part(&left, 0..block.len(), &weights, panels.clone(), &target) };
                });
            }
        });
    }
}

impl Prologue<'_> {
    fn make(&self, block: Range<usize>, channels: usize, out: &mut [f32]) {
        let image_pixels = self.parts[0].rows / self.gates.map_or(1, |gates| gates.len() / channels);
        for image in block.start / image_pixels..block.end.div_ceil(image_pixels) {
            let pixels = block.start.max(image * image_pixels)..block.end.min((image + 1) * image_pixels);
            let out = &mut out[(pixels.start - block.start) * channels..][..pixels.len() * channels];
            let scale = self.gates.map(|gates| &gates[image * channels..][..channels]).or(self.steps.scale);
            let target = Target::scratch(out.as_mut_ptr(), channels, channels, &Epilogue { scale, ..self.steps });
            let mut first = 0;
            for part in self.parts {
                simd::dispatch(Finish { part: part.block(pixels.clone(), 0..part.cols), target: &target.at(0, first) });
                first += part.cols;
            }
            // SAFETY: the target is `out`.
            unsafe { target.activate(pixels.len(), channels) };
        }
    }
}

/// Stores a matrix through a target that has room for it.
struct Finish<'a> {
    part: Matrix<'a>,
    target: &'a Target,
}

impl SimdOp for Finish<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let row = self.tiles::<I, 8>(isa, 0);
        self.tiles::<I, 1>(isa, row);
    }
}

impl Finish<'_> {
    /// Stores tiles from `row` on while they fit, and returns the first row left.
    #[inline(always)]
    fn tiles<I: Isa, const ROWS: usize>(&self, isa: I, mut row: usize) -> usize {
        let (Matrix { data, rows, cols, row_stride, .. }, target) = (self.part, *self.target);
        let (whole, last) = (Edge::new(isa, 0), Edge::new(isa, cols));
        while row + ROWS <= rows {
            for col in (0..cols).step_by(lanes::<I>()) {
                let edge = if col + lanes::<I>() <= cols { whole } else { last };
                // SAFETY: the tile lies in the matrix, and so in the target.
                unsafe {
                    let start = data.as_ptr().add(row * row_stride + col);
                    let mut values = [edge.load_row::<1>(start); ROWS];
                    for r in 1..ROWS {
                        values[r] = edge.load_row(start.add(r * row_stride));
                    }
                    target.store(isa, (row, col), values, edge);
                }
            }
            row += ROWS;
        }
        row
    }
}
