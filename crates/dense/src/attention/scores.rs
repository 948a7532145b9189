//! From a block of products to the weights of the values.

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};
use tenrill_kernels::math::exp_nonpositive;
use tenrill_kernels::simd;

use super::Mask;
use crate::Shared;
use crate::matrix::Matrix;
use crate::vector::{Edge, MAX_LANES, lanes};

/// The exponential of anything lower is zero.
const VANISHING: f32 = -104.0;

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

    /// Whether a masked score has no weight in rows with these maxima.
    pub fn vanishes_beside(&self, maxima: &[f32]) -> bool {
        maxima.iter().all(|max| self.fill - max < VANISHING)
    }

    #[inline(always)]
    fn apply(&self, row: usize, scores: &mut [f32], fill: f32) {
        let truths = &self.truths[row * self.row_stride..];
        if self.col_stride == 1 {
            let truths = &truths[..scores.len()];
            scores.iter_mut().zip(truths).for_each(|(score, &truth)| *score = if truth == 0 { fill } else { *score });
        } else {
            let masked = scores.iter_mut().enumerate().filter(|(key, _)| truths[key * self.col_stride] == 0);
            masked.for_each(|(_, score)| *score = fill);
        }
    }
}

/// Rows of `keys` scores, each with room for whole vectors.
pub(super) struct Scores<'a> {
    pub data: &'a mut [f32],
    pub stride: usize,
    pub keys: usize,
}

impl Scores<'_> {
    /// Applies the scale, the biases and the mask, and finds each row's maximum.
    pub fn adjust(
        &mut self,
        scale: f32,
        biases: &mut dyn Iterator<Item = Matrix>,
        mask: Option<HeadMask>,
        maxima: &mut [f32],
    ) {
        simd::dispatch(Adjust { scores: self, scale, biases, mask, maxima });
    }

    /// Turns scores into weights, and the rows' maxima into the factors that make those sum to one.
    pub fn exponentiate<'a>(&mut self, mask: Option<HeadMask>, maxima: &'a mut [f32]) -> &'a [f32] {
        simd::dispatch(Exponentiate { scores: self, mask, maxima });
        maxima
    }
}

struct Adjust<'a, 'b, 'c> {
    scores: &'a mut Scores<'b>,
    scale: f32,
    biases: &'a mut dyn Iterator<Item = Matrix<'c>>,
    mask: Option<HeadMask<'a>>,
    maxima: &'a mut [f32],
}

impl SimdOp for Adjust<'_, '_, '_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Self { scores: &mut Scores { ref mut data, stride, keys }, mut scale, biases, mask, maxima } = self;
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
                scores[..keys].iter_mut().for_each(|score| *score *= scale);
                mask.apply(row, &mut scores[..keys], mask.fill);
            }
            scale = 1.0;
        }
        let (last, scale) = ((keys - 1) / lanes::<I>() * lanes::<I>(), ops.splat(scale));
        let (inside, lowest) = (ops.first_n_mask(keys - last), ops.splat(f32::NEG_INFINITY));
        for (row, maximum) in data.chunks_exact_mut(stride).zip(maxima) {
            let (whole, tail) = row.split_at_mut(last);
            let mut max = ops.select(ops.mul(ops.load(tail), scale), lowest, inside);
            ops.store(max, tail);
            for vector in whole.chunks_exact_mut(lanes::<I>()) {
                let x = ops.mul(ops.load(vector), scale);
                ops.store(x, vector);
                max = ops.max(max, x);
            }
            let (mut values, mut half) = (max.to_array(), lanes::<I>() / 2);
            while half > 0 {
                for lane in 0..half {
                    values[lane] = if values[lane] > values[lane + half] { values[lane] } else { values[lane + half] };
                }
                half /= 2;
            }
            *maximum = values[0];
        }
    }
}

struct Exponentiate<'a, 'b> {
    scores: &'a mut Scores<'b>,
    mask: Option<HeadMask<'a>>,
    maxima: &'a mut [f32],
}

impl SimdOp for Exponentiate<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, keys) = (isa.f32(), self.scores.keys);
        for (row, (scores, maximum)) in
            self.scores.data.chunks_exact_mut(self.scores.stride).zip(self.maxima).enumerate()
        {
            let (max, mut sum) = (ops.splat(*maximum), ops.zero());
            for vector in scores[..keys.next_multiple_of(lanes::<I>())].chunks_exact_mut(lanes::<I>()) {
                let weights = exp_nonpositive(isa, ops.sub(ops.load(vector), max));
                ops.store(weights, vector);
                sum = ops.add(sum, weights);
            }
            *maximum = 1.0 / ops.sum(sum);
            if let Some(mask) = self.mask.filter(|mask| mask.clears) {
                mask.apply(row, &mut scores[..keys], 0.0);
                // A row that is wholly masked by an infinite fill has no sum, and no weights left either.
                if maximum.is_nan() && scores[..keys].iter().all(|&weight| weight == 0.0) {
                    *maximum = 0.0;
                }
            }
        }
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
