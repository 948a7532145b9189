//! From a block of products to the weights of the values.

use std::ops::Range;

use rten_simd::ops::{BitOps, MaskOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};
use tenrill_kernels::math::exp_nonpositive;
use tenrill_kernels::simd;

use super::{BLOCK, Mask};
use crate::Shared;
use crate::matrix::Matrix;
use crate::vector::{Edge, MAX_LANES, lanes};

/// The exponential of anything lower is zero.
const VANISHING: f32 = -104.0;
/// A row whose maximum is in this range need not have it subtracted: no sum overflows, and what underflows is nothing.
const TAME: Range<f32> = -20.0..30.0;

/// A mask from one query of one head on.
#[derive(Clone, Copy)]
pub(super) struct HeadMask<'a> {
    truths: &'a [u8],
    row_stride: usize,
    col_stride: usize,
    fill: f32,
    clears: bool,
}

impl<'a> HeadMask<'a> {
    pub fn new(Mask { truths, fill, clears }: Mask<'a>, heads: &[usize], head: usize, query: usize) -> Self {
        let (truths, row_stride, col_stride) = truths.of(heads, head);
        Self { truths: &truths[query * row_stride..], row_stride, col_stride, fill, clears }
    }

    /// How many keys to compute, so that all those after are masked in each of the first `rows`.
    pub fn reach(&self, rows: usize, keys: usize) -> usize {
        let rows = if self.row_stride == 0 { 1 } else { rows };
        let mut reach = keys;
        while self.col_stride == 1 && reach > MAX_LANES {
            let first = (reach - 1) / MAX_LANES * MAX_LANES;
            let any = |row: usize| self.truths[row * self.row_stride..][first..reach].iter().fold(0, |a, b| a | b) != 0;
            if (0..rows).rev().any(any) {
                break;
            }
            reach = first;
        }
        reach
    }

    /// Scales the scores that are kept, and fills the others.
    #[inline(always)]
    fn apply<I: Isa>(&self, isa: I, row: usize, scores: &mut [f32], scale: f32, fill: f32) {
        let (ops, truths) = (isa.f32(), &self.truths[row * self.row_stride..]);
        let whole = if self.col_stride == 1 { scores.len() / lanes::<I>() * lanes::<I>() } else { 0 };
        let (vectors, rest) = scores.split_at_mut(whole);
        for (vector, truths) in vectors.chunks_exact_mut(lanes::<I>()).zip(truths.chunks_exact(lanes::<I>())) {
            let mut wide = [0; MAX_LANES];
            (0..lanes::<I>()).for_each(|lane| wide[lane] = truths[lane].into());
            let masked = isa.i32().eq(isa.i32().load(&wide), isa.i32().zero());
            ops.store(ops.select(ops.splat(fill), ops.mul(ops.load(vector), ops.splat(scale)), masked), vector);
        }
        for (score, key) in rest.iter_mut().zip(whole..) {
            *score = if truths[key * self.col_stride] == 0 { fill } else { *score * scale };
        }
    }
}

/// Rows of `keys` scores, each with room for whole vectors.
pub(super) struct Scores<'a> {
    pub data: &'a mut [f32],
    pub stride: usize,
    pub keys: usize,
}

/// Rows of `len` floats to prefetch, one with each row of scores. They need not be valid.
pub(super) struct Upcoming {
    pub start: *const f32,
    pub stride: usize,
    pub len: usize,
}

impl Scores<'_> {
    /// Applies the scale, the biases and the mask, and turns the scores into weights. Each row gets the factor that
    /// makes its weights sum to one. Returns whether masked scores are too low to count in any row.
    pub fn exponentiate(
        &mut self,
        scale: f32,
        biases: &mut dyn Iterator<Item = Matrix>,
        mask: Option<HeadMask>,
        upcoming: &mut [Upcoming],
        factors: &mut [f32],
    ) -> bool {
        let lowest_maximum = simd::dispatch(Exponentiate { scores: self, scale, biases, mask, upcoming, factors });
        mask.is_some_and(|mask| mask.fill - lowest_maximum < VANISHING)
    }
}

struct Exponentiate<'a, 'b, 'c> {
    scores: &'a mut Scores<'b>,
    scale: f32,
    biases: &'a mut dyn Iterator<Item = Matrix<'c>>,
    mask: Option<HeadMask<'a>>,
    upcoming: &'a mut [Upcoming],
    factors: &'a mut [f32],
}

impl SimdOp for Exponentiate<'_, '_, '_> {
    /// A bound below every row's maximum.
    type Output = f32;

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) -> f32 {
        let Self { scores: &mut Scores { ref mut data, stride, keys }, mut scale, biases, mask, upcoming, factors } =
            self;
        let ops = isa.f32();
        // Whichever step comes first applies the scale.
        for bias in biases {
            for (row, scores) in data.chunks_exact_mut(stride).enumerate() {
                let (scores, terms) = (scores[..keys].iter_mut(), &bias.data[row * bias.row_stride..]);
                if bias.col_stride == 1 {
                    scores.zip(terms).for_each(|(score, term)| *score = *score * scale + term);
                } else {
                    scores.enumerate().for_each(|(key, score)| *score = *score * scale + terms[key * bias.col_stride]);
                }
            }
            scale = 1.0;
        }
        if let Some(mask) = mask {
            for (row, scores) in data.chunks_exact_mut(stride).enumerate() {
                mask.apply(isa, row, &mut scores[..keys], scale, mask.fill);
            }
            scale = 1.0;
        }
        let last = (keys - 1) / lanes::<I>() * lanes::<I>();
        let (inside, lowest) = (ops.first_n_mask(keys - last), ops.splat(f32::NEG_INFINITY));
        let mut lowest_maximum = TAME.start;
        let mut sums = [ops.zero(); BLOCK];
        for (scores, total) in data.chunks_exact_mut(stride).zip(&mut sums) {
            for rows in &mut *upcoming {
                (0..rows.len).step_by(MAX_LANES).for_each(|col| ops.prefetch(rows.start.wrapping_add(col)));
                rows.start = rows.start.wrapping_add(rows.stride);
            }
            let (whole, tail) = scores.split_at_mut(last);
            let mut scale = ops.splat(scale);
            let mut last_scores = ops.select(ops.mul(ops.load(tail), scale), lowest, inside);
            let mut max = last_scores;
            for vector in whole.chunks_exact(lanes::<I>()) {
                max = ops.max(max, ops.mul(ops.load(vector), scale));
            }
            let masks = isa.m32();
            if masks.any(ops.gt(max, ops.splat(TAME.end))) || !masks.any(ops.gt(max, ops.splat(TAME.start))) {
                let max = max.to_array().into_iter().fold(f32::NEG_INFINITY, f32::max);
                for vector in whole.chunks_exact_mut(lanes::<I>()) {
                    ops.store(ops.sub(ops.mul(ops.load(vector), scale), ops.splat(max)), vector);
                }
                (last_scores, scale) = (ops.sub(last_scores, ops.splat(max)), ops.one());
                lowest_maximum = lowest_maximum.min(max);
            }
            let mut sum = exp_nonpositive(isa, last_scores);
            ops.store(sum, tail);
            for vector in whole.chunks_exact_mut(lanes::<I>()) {
                let weights = exp_nonpositive(isa, ops.mul(ops.load(vector), scale));
                ops.store(weights, vector);
                sum = ops.add(sum, weights);
            }
            *total = sum;
        }
        for (row, (scores, factor)) in data.chunks_exact_mut(stride).zip(factors).enumerate() {
            *factor = 1.0 / ops.sum(sums[row]);
            if let Some(mask) = mask.filter(|mask| mask.clears) {
                mask.apply(isa, row, &mut scores[..keys], 1.0, 0.0);
                // A row that is wholly masked by an infinite fill has no sum, and no weights left either.
                if factor.is_nan() && scores[..keys].iter().all(|&weight| weight == 0.0) {
                    *factor = 0.0;
                }
            }
        }
        lowest_maximum
    }
}

/// Writes rows of `width` sums, each times its factor, `stride` apart.
///
/// # Safety
/// Those parts of `out` belong to this task.
pub(super) unsafe fn write_scaled(sums: &[f32], width: usize, factors: &[f32], out: Shared, stride: usize) {
    struct Write<'a>(&'a [f32], usize, &'a [f32], Shared, usize);
    impl SimdOp for Write<'_> {
        type Output = ();

        #[inline(always)]
        fn eval<I: Isa>(self, isa: I) {
            let Self(sums, width, factors, out, stride) = self;
            let (ops, edge, whole) = (isa.f32(), Edge::new(isa, width), width / lanes::<I>() * lanes::<I>());
            for (row, (sums, &factor)) in sums.chunks_exact(width).zip(factors).enumerate() {
                let (from, to, factor) = (sums.as_ptr(), out.after(row * stride).0, ops.splat(factor));
                // SAFETY: the promise made to `write_scaled`; the edge keeps both within a row.
                unsafe {
                    for col in (0..whole).step_by(lanes::<I>()) {
                        ops.store_ptr(ops.mul(ops.load_ptr(from.add(col)), factor), to.add(col));
                    }
                    if whole < width {
                        edge.store(ops.mul(edge.load(from.add(whole)), factor), to.add(whole));
                    }
                }
            }
        }
    }
    simd::dispatch(Write(sums, width, factors, out, stride));
}
