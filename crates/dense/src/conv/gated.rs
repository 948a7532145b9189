//! A pointwise convolution of an image whose channels are first scaled, as after squeeze-and-excite.

use rten_simd::ops::NumOps;
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::{Pool, scratch, simd};

use super::Filter;
use super::geometry::product;
use crate::epilogue::{Epilogue, Target};
use crate::matrix::{Matrix, MatrixMut};
use crate::pack::Panels;
use crate::vector::{Edge, lanes};
use crate::{matmul, split};

impl Filter {
    /// `out = epilogue((input * gates) ∗ filter)`, with one gate for each image and input channel. Panics unless
    /// the filter is pointwise and the sizes agree.
    pub fn convolve_gated(&self, pool: Pool, input: &[f32], gates: &[f32], out: &mut [f32], epilogue: &Epilogue) {
        let (inputs, outputs) = (self.shape.inputs, self.shape.outputs);
        assert!(self.shape.is_pointwise() && inputs > 0);
        let (pixels, batch) = (input.len() / inputs, gates.len() / inputs);
        assert!(out.len() == product([pixels, outputs]) && input.len().is_multiple_of(gates.len()));
        if out.is_empty() {
            return;
        }
        let (target, weights) = (Target::new(&mut MatrixMut::new(out, pixels, outputs), epilogue), self.weights(0));
        let image_pixels = pixels / batch;
        split::run(pool, pixels, inputs, Panels::new(outputs), &|pixels, panels| {
            for block in split::blocks(pixels, split::block_rows(&weights)) {
                scratch::with(block.len() * inputs, |gated| {
                    for image in block.start / image_pixels..block.end.div_ceil(image_pixels) {
                        let part = block.start.max(image * image_pixels)..block.end.min((image + 1) * image_pixels);
                        simd::dispatch(Gate {
                            input: &input[part.start * inputs..part.end * inputs],
                            gates: &gates[image * inputs..][..inputs],
                            out: &mut gated[(part.start - block.start) * inputs..],
                        });
                    }
                    let (left, target) = (Matrix::new(gated, block.len(), inputs), target.at(block.start, 0));
                    // SAFETY: the sizes agree, and tasks are given disjoint parts of the output.
                    unsafe { matmul::multiply_part(&left, 0..block.len(), &weights, panels.clone(), &target) };
                });
            }
        });
    }
}

struct Gate<'a> {
    input: &'a [f32],
    gates: &'a [f32],
    out: &'a mut [f32],
}

impl SimdOp for Gate<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let len = self.gates.len();
        let (whole, last) = (Edge::new(isa, 0), Edge::new(isa, len));
        for (pixel, out) in self.input.chunks_exact(len).zip(self.out.chunks_exact_mut(len)) {
            for at in (0..len).step_by(lanes::<I>()) {
                let edge = if at + lanes::<I>() <= len { whole } else { last };
                // SAFETY: all three slices have `len` floats.
                unsafe {
                    let gated =
                        isa.f32().mul(edge.load(pixel.as_ptr().add(at)), edge.load(self.gates.as_ptr().add(at)));
                    edge.store(gated, out.as_mut_ptr().add(at));
                }
            }
        }
    }
}
