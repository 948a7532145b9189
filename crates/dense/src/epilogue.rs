//! What happens to sums on their way from registers to memory.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp};
use tenrill_kernels::math::{Activation, VectorLoop, clamp};
use tenrill_kernels::simd;

use crate::matrix::{Matrix, MatrixMut};
use crate::vector::{Edge, lanes, prefetch_to_write};

/// The result of a product or convolution is `activation(sum * scale + bias + residual)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One factor for each column, or output channel.
    pub scale: Option<&'a [f32]>,
    /// One term for each column, or output channel.
    pub bias: Option<&'a [f32]>,
    pub residual: Residual<'a>,
    pub activation: Option<Activation>,
}

impl Epilogue<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self { scale: None, bias: None, residual: Residual::None, activation: None })
    }
}

/// A term of the result's own shape. A convolution's result has one row for each pixel.
#[derive(Clone, Copy, Debug, Default)]
pub enum Residual<'a> {
    #[default]
    None,
    /// What the output holds before the call.
    Output,
    /// A matrix with contiguous rows.
    Matrix(Matrix<'a>),
}

/// An output and its epilogue as pointers, so that tasks can each write their own part. Absent terms are null.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    out: *mut f32,
    stride: usize,
    residual: *const f32,
    residual_stride: usize,
    scale: *const f32,
    bias: *const f32,
    /// Those of an activation that only clamps, which is cheap enough to apply in registers.
    bounds: Option<(f32, f32)>,
    /// Any other activation, left to `activate`.
    activation: Option<Activation>,
}

// SAFETY: only unsafe methods use the pointers, and their callers keep tasks to disjoint parts.
unsafe impl Sync for Target {}

impl Target {
    /// Panics if the epilogue does not suit the output. The result is valid while both stay borrowed.
    #[inline]
    pub fn new(out: &mut MatrixMut, epilogue: &Epilogue) -> Self {
        let per_column = |terms: Option<&[f32]>| {
            terms.map_or(std::ptr::null(), |terms| {
                assert_eq!(terms.len(), out.cols, "an epilogue needs one term for each column");
                terms.as_ptr()
            })
        };
        let (scale, bias) = (per_column(epilogue.scale), per_column(epilogue.bias));
        let start = out.data.as_mut_ptr();
        let (residual, residual_stride) = match epilogue.residual {
            Residual::None => (std::ptr::null(), 0),
            Residual::Output => (start.cast_const(), out.row_stride),
            Residual::Matrix(terms) => {
                assert_eq!((terms.rows, terms.cols, terms.col_stride), (out.rows, out.cols, 1), "unsuitable residual");
                (terms.data.as_ptr(), terms.row_stride)
            }
        };
        let (bounds, activation) = match epilogue.activation {
            Some(Activation::Relu) => (Some((0.0, f32::INFINITY)), None),
            Some(Activation::Relu6) => (Some((0.0, 6.0)), None),
            Some(Activation::Clip { min, max }) => (Some((min, max)), None),
            other => (None, other),
        };
        Self { out: start, stride: out.row_stride, residual, residual_stride, scale, bias, bounds, activation }
    }

    /// An epilogue of `cols` columns that stores to scratch memory. Panics if it has a residual.
    #[inline]
    pub fn scratch(out: *mut f32, stride: usize, cols: usize, epilogue: &Epilogue) -> Self {
        assert!(matches!(epilogue.residual, Residual::None), "this stage takes no residual");
        Self { out, stride, ..Self::new(&mut MatrixMut::new(&mut [], 0, cols), epilogue) }
    }

    /// The start of the output, and the floats from row to row.
    #[inline]
    pub fn written(&self) -> (*const f32, usize) {
        (self.out, self.stride)
    }

    /// Sums are stored as they are.
    #[inline]
    pub fn plain(out: *mut f32, stride: usize) -> Self {
        let null = std::ptr::null();
        Self {
            out,
            stride,
            residual: null,
            residual_stride: 0,
            scale: null,
            bias: null,
            bounds: None,
            activation: None,
        }
    }

    /// Sums are added to what the output holds.
    #[inline]
    pub fn adding(&self) -> Self {
        Self { residual: self.out, residual_stride: self.stride, ..*self }
    }

    /// The part that starts at `(row, col)`.
    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> Self {
        let advance = |terms: *const f32, by| if terms.is_null() { terms } else { terms.wrapping_add(by) };
        Self {
            out: self.out.wrapping_add(row * self.stride + col),
            residual: advance(self.residual, row * self.residual_stride + col),
            scale: advance(self.scale, col),
            bias: advance(self.bias, col),
            ..*self
        }
    }

    /// Every `step`-th row.
    #[inline(always)]
    pub fn every(&self, step: usize) -> Self {
        Self { stride: self.stride * step, residual_stride: self.residual_stride * step, ..*self }
    }

    /// With the scale and the bias, where there are any, read from other places.
    #[inline]
    pub fn with_terms(&self, scale: *const f32, bias: *const f32) -> Self {
        let replace = |old: *const f32, new| if old.is_null() { old } else { new };
        Self { scale: replace(self.scale, scale), bias: replace(self.bias, bias), ..*self }
    }

    /// Asks for the cache lines that `store` will touch.
    #[inline(always)]
    pub fn prefetch<I: Isa, const ROWS: usize, const VECTORS: usize>(&self, isa: I, row: usize) {
        for r in row..row + ROWS {
            for col in (0..VECTORS * lanes::<I>()).step_by(16) {
                prefetch_to_write(isa, self.out.wrapping_add(r * self.stride + col));
            }
        }
        if !self.residual.is_null() && self.residual != self.out {
            for r in row..row + ROWS {
                for col in (0..VECTORS * lanes::<I>()).step_by(16) {
                    isa.f32().prefetch(self.residual.wrapping_add(r * self.residual_stride + col));
                }
            }
        }
    }

    /// Finishes a tile of sums and stores it from `(row, col)`. `activate` must follow.
    ///
    /// # Safety
    /// The tile, with its last vector cut at `edge`, lies in the part of the output that this task owns.
    #[inline(always)]
    pub unsafe fn store<I: Isa, const ROWS: usize, const VECTORS: usize>(
        &self,
        isa: I,
        (row, col): (usize, usize),
        mut sums: [[I::F32; VECTORS]; ROWS],
        edge: Edge<I>,
    ) {
        let ops = isa.f32();
        // SAFETY: `new` checked that each term covers the output, and the caller that the tile lies in it.
        unsafe {
            if !self.scale.is_null() {
                let scale = edge.load_row::<VECTORS>(self.scale.add(col));
                for r in 0..ROWS {
                    for v in 0..VECTORS {
                        sums[r][v] = ops.mul(sums[r][v], scale[v]);
                    }
                }
            }
            if !self.bias.is_null() {
                let bias = edge.load_row::<VECTORS>(self.bias.add(col));
                for r in 0..ROWS {
                    for v in 0..VECTORS {
                        sums[r][v] = ops.add(sums[r][v], bias[v]);
                    }
                }
            }
            if !self.residual.is_null() {
                for r in 0..ROWS {
                    let terms = edge.load_row::<VECTORS>(self.residual.add((row + r) * self.residual_stride + col));
                    for v in 0..VECTORS {
                        sums[r][v] = ops.add(sums[r][v], terms[v]);
                    }
                }
            }
            if let Some((min, max)) = self.bounds {
                for r in 0..ROWS {
                    for v in 0..VECTORS {
                        sums[r][v] = clamp(isa, sums[r][v], min, max);
                    }
                }
            }
            for r in 0..ROWS {
                edge.store_row(sums[r], self.out.add((row + r) * self.stride + col));
            }
        }
    }

    /// Applies an activation that `store` left, to a block that is still in cache.
    ///
    /// # Safety
    /// The first `rows` by `cols` of the output belong to this task.
    #[inline]
    pub unsafe fn activate(&self, rows: usize, cols: usize) {
        if let Some(activation) = self.activation {
            let (rows, cols) = if cols == self.stride { (1, rows * cols) } else { (rows, cols) };
            simd::dispatch(Activate { activation, out: self.out, stride: self.stride, rows, cols });
        }
    }
}

struct Activate {
    activation: Activation,
    out: *mut f32,
    stride: usize,
    rows: usize,
    cols: usize,
}

struct ActivateWith<I>(I, Activate);

impl SimdOp for Activate {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        self.activation.specialize(isa, ActivateWith(isa, self));
    }
}

impl<I: Isa> VectorLoop<I> for ActivateWith<I> {
    type Output = ();

    #[inline(always)]
    fn run(self, function: impl Fn(I::F32) -> I::F32) {
        let Self(isa, block) = self;
        let ops = isa.f32();
        let whole = block.cols / lanes::<I>() * lanes::<I>();
        let edge = Edge::new(isa, block.cols);
        for row in 0..block.rows {
            // SAFETY: the promise made to `Target::activate`.
            unsafe {
                let out = block.out.add(row * block.stride);
                for col in (0..whole).step_by(lanes::<I>()) {
                    ops.store_ptr(function(ops.load_ptr(out.add(col))), out.add(col));
                }
                if whole < block.cols {
                    edge.store(function(edge.load(out.add(whole))), out.add(whole));
                }
            }
        }
    }
}
