//! Attention, one head and one block of queries at a time, so that scores never leave the cache.

mod scores;

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::null;

use tenrill_kernels::{Pool, scratch};

use self::scores::{HeadMask, Scores, Upcoming};
use crate::epilogue::{Epilogue, Target};
use crate::matmul::matmul;
use crate::matrix::{Matrix, MatrixMut};
use crate::pack::Panels;
use crate::tile::{Rows, Strip};
use crate::vector::{MAX_LANES, odd_lines};
use crate::{Shared, split};

/// The most queries in a block: a multiple of every tile height.
const BLOCK: usize = 24;
/// Up to this many queries, keys and values are better read where they lie.
const FEW_QUERIES: usize = 4;
/// What a score costs beyond its two products, in multiply-adds.
const SOFTMAX_WORK: usize = 12;

/// One matrix for each head. It has a stride for each axis of heads, then those of its rows and columns.
#[derive(Clone, Copy)]
pub struct PerHead<'a, T> {
    pub data: &'a [T],
    pub strides: &'a [usize],
}

impl<'a, T> PerHead<'a, T> {
    /// One head's elements from its first on, and its two strides.
    fn of(&self, heads: &[usize], mut head: usize) -> (&'a [T], usize, usize) {
        let mut offset = 0;
        for (size, stride) in heads.iter().zip(self.strides).rev() {
            offset += head % size * stride;
            head /= size;
        }
        (self.data.get(offset..).unwrap_or_default(), self.strides[heads.len()], self.strides[heads.len() + 1])
    }
}

/// Replaces the scores at which it is false.
#[derive(Clone, Copy)]
pub struct Mask<'a> {
    /// Zero is false.
    pub truths: PerHead<'a, u8>,
    pub fill: f32,
    /// Whether those scores also have their weight cleared, after the softmax.
    pub clears: bool,
}

/// `softmax(mask(scale * query × keyᵀ + biases)) × value`, for each head.
pub struct Attention<'a> {
    /// The sizes of the axes of heads, batches included.
    pub heads: &'a [usize],
    pub queries: usize,
    pub keys: usize,
    /// The length of a query and a key.
    pub depth: usize,
    /// The length of a value.
    pub width: usize,
    pub scale: f32,
    pub query: PerHead<'a, f32>,
    pub key: PerHead<'a, f32>,
    pub value: PerHead<'a, f32>,
    pub biases: &'a [PerHead<'a, f32>],
    pub mask: Option<Mask<'a>>,
}

/// The right operand of a product.
#[derive(Clone, Copy)]
struct Right<'a> {
    matrix: Matrix<'a>,
    /// Whether its rows are contiguous, and can be read to the end of their last vector.
    padded: bool,
}

impl Attention<'_> {
    /// Fills `out`, whose axes are those of the heads with the queries at `query_axis`, and last the values' own.
    /// Panics if an operand is too small.
    pub fn run(&self, pool: Pool, out: &mut [f32], query_axis: usize) {
        if out.is_empty() || self.keys == 0 {
            return out.fill(0.0);
        }
        let (heads, inner): (usize, usize) = (self.heads.iter().product(), self.heads[query_axis..].iter().product());
        assert_eq!(out.len(), heads * self.queries * self.width);
        let work = (heads * self.queries).saturating_mul(self.keys * (self.depth + self.width + SOFTMAX_WORK));
        let threads = split::tasks_for(pool, work);
        // With few heads, each is shared out too. Its blocks go in turn, since a causal mask makes later ones longer.
        let blocks = self.queries.div_ceil(BLOCK);
        let parts = if heads.is_multiple_of(threads) || heads >= 8 * threads { 1 } else { threads.min(blocks) };
        let (out, stride) = (Shared(out.as_mut_ptr()), inner * self.width);
        let pool = if threads > 1 { pool } else { Pool::SERIAL };
        pool.run(heads * parts, &|task| {
            let (head, out) = (task / parts, out);
            let out = out.after(head / inner * self.queries * stride + head % inner * self.width);
            let blocks =
                (task % parts..blocks).step_by(parts).map(|block| block * BLOCK..self.queries.min((block + 1) * BLOCK));
            self.with_head(head, |keys, values| {
                for queries in blocks {
                    // SAFETY: each query of each head has its own part of the output, and goes to one task.
                    unsafe { self.block(head, queries, keys, values, out, stride) };
                }
            });
        });
    }

    fn matrix<'a>(&self, operand: &PerHead<'a, f32>, head: usize, rows: usize, cols: usize) -> Matrix<'a> {
        let (data, row_stride, col_stride) = operand.of(self.heads, head);
        Matrix::strided(data, rows, cols, row_stride, col_stride)
    }

    /// The rows from `first` on of the next head's operands, and of this block's output. Heads usually take turns in
    /// memory, which the processor's own prefetching does not follow.
    fn upcoming(&self, next_head: usize, first: usize, out: Shared, out_stride: usize) -> [Upcoming; 4] {
        let rows = |operand: &PerHead<f32>, rows: usize, cols: usize| {
            let (data, stride, col_stride) = operand.of(self.heads, next_head);
            let len = if col_stride == 1 && stride > cols && first < rows { cols } else { 0 };
            Upcoming { start: data.as_ptr().wrapping_add(first.wrapping_mul(stride)), stride, len }
        };
        [
            Upcoming { start: out.0, stride: out_stride, len: self.width },
            rows(&self.query, self.queries, self.depth),
            rows(&self.key, self.keys, self.depth),
            rows(&self.value, self.keys, self.width),
        ]
    }

    /// Lends a head's keys, transposed, and its values.
    fn with_head(&self, head: usize, body: impl FnOnce(Right, Right)) {
        let keys = self.matrix(&self.key, head, self.keys, self.depth).transposed();
        let values = self.matrix(&self.value, head, self.keys, self.width);
        if self.queries <= FEW_QUERIES {
            return body(Right { matrix: keys, padded: false }, Right { matrix: values, padded: false });
        }
        let strides = [odd_lines(self.keys), self.width.next_multiple_of(MAX_LANES)];
        scratch::with(self.depth * strides[0] + self.keys * strides[1], |scratch| {
            let (for_keys, for_values) = scratch.split_at_mut(self.depth * strides[0]);
            body(Right::padded(keys, for_keys, strides[0]), Right::padded(values, for_values, strides[1]));
        });
    }

    /// # Safety
    /// `out` has a row for each of the head's queries, `out_stride` apart, and those of this block are this task's.
    unsafe fn block(
        &self,
        head: usize,
        queries: Range<usize>,
        keys: Right,
        values: Right,
        out: Shared,
        out_stride: usize,
    ) {
        let (rows, stride) = (queries.len(), odd_lines(self.keys));
        let mask = self.mask.map(|mask| HeadMask::new(mask, self.heads, head, queries.start));
        scratch::with(rows * (stride + self.width), |scratch| {
            let (scores, sums) = scratch.split_at_mut(rows * stride);
            let query = self.matrix(&self.query, head, self.queries, self.depth).block(queries.clone(), 0..self.depth);
            let mut scores =
                Scores { data: scores, stride, keys: mask.map_or(self.keys, |mask| mask.reach(rows, self.keys)) };
            let upcoming =
                &mut self.upcoming(head + 1, queries.start, out.after(queries.start * out_stride), out_stride);
            let factors = &mut [0.0; BLOCK][..rows];
            loop {
                keys.multiply(query, scores.keys, scores.data, stride);
                let biases = self.biases.iter().map(|bias| self.matrix(bias, head, self.queries, self.keys));
                let biases = &mut biases.map(|bias| bias.block(queries.clone(), 0..self.keys));
                // The keys left out must be too unlikely to count.
                if scores.exponentiate(self.scale, biases, mask, upcoming, factors) || scores.keys == self.keys {
                    break;
                }
                scores.keys = self.keys;
            }
            let weights = Matrix::strided(scores.data, rows, scores.keys, stride, 1);
            values.multiply(weights, self.width, sums, self.width);
            // SAFETY: the caller's promise.
            unsafe {
                scores::write_scaled(sums, self.width, factors, out.after(queries.start * out_stride), out_stride)
            };
        });
    }
}

impl<'a> Right<'a> {
    fn padded(matrix: Matrix, copy: &'a mut [f32], stride: usize) -> Self {
        assert!(stride.is_multiple_of(MAX_LANES) && copy.len() == matrix.rows * stride);
        // Stale lanes might be slow denormals.
        if !matrix.cols.is_multiple_of(MAX_LANES) {
            let last = matrix.cols / MAX_LANES * MAX_LANES;
            copy.chunks_exact_mut(stride).for_each(|row| row[last..last + MAX_LANES].fill(0.0));
        }
        matrix.copy_to(copy, stride);
        Self { matrix: Matrix::strided(copy, matrix.rows, matrix.cols, stride, 1), padded: true }
    }

    /// Multiplies a block's rows by as many rows of this as they are long, in its first `cols` columns.
    fn multiply(&self, left: Matrix, cols: usize, out: &mut [f32], stride: usize) {
        let (right, mut out) =
            (self.matrix.block(0..left.cols, 0..cols), MatrixMut::strided(out, left.rows, cols, stride));
        if !self.padded || left.col_stride != 1 || left.cols == 0 {
            return matmul(Pool::SERIAL, left, right, out, &Epilogue::default());
        }
        let mut table = [MaybeUninit::uninit(); BLOCK];
        let table = &mut table[..left.rows];
        for (row, entry) in table.iter_mut().enumerate() {
            entry.write(left.data[row * left.row_stride..].as_ptr());
        }
        let (panels, target) = (Panels::new(cols), Target::new(&mut out, &Epilogue::default()));
        for columns in (0..panels.count()).map(|panel| panels.columns(panel)) {
            let (panel, target) = (right.data[columns.start..].as_ptr(), &target.at(0, columns.start));
            // SAFETY: the table was just filled, the matrices were checked, and the right one is padded.
            unsafe {
                let (rows, cols) = (Rows::new(table.assume_init_ref(), left.cols), columns.len());
                Strip { rows, panel, panel_stride: right.row_stride, cols, partial: null(), upcoming: &[], target }
                    .run(panels.unit);
            }
        }
    }
}
