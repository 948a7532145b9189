//! The vectorized folds of `f32`.

use std::marker::PhantomData;

use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp};

use super::Fold;
use crate::math;
use crate::simd::{self, Lanes, Span};

/// NaN spreads through all of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatFold {
    Sum,
    Product,
    Max,
    Min,
}

macro_rules! for_operation {
    ($fold:expr, $Op:ident => $body:expr) => {
        for_operation!(@arms $fold, $Op => $body; Sum, Product, Max, Min)
    };
    (@arms $fold:expr, $Op:ident => $body:expr; $($name:ident),*) => {
        match $fold {
            $(FloatFold::$name => {
                type $Op = $name;
                $body
            })*
        }
    };
}

impl Fold<f32> for FloatFold {
    fn identity(&self) -> f32 {
        for_operation!(self, Op => Op::IDENTITY)
    }

    fn rows(&self, input: &[f32], len: usize, out: &mut [f32]) {
        for_operation!(self, Op => simd::dispatch(Rows::<Op> { input, len, out, operation: PhantomData }));
    }

    fn columns(&self, input: &[f32], stride: usize, rows: usize, out: &mut [f32]) {
        self.columns_onto(false, input, stride, rows, out);
    }
}

impl FloatFold {
    /// [`Fold::columns`]. If it `resumes`, what `out` holds counts as one more row.
    pub(crate) fn columns_onto(self, resumes: bool, input: &[f32], stride: usize, rows: usize, out: &mut [f32]) {
        for_operation!(self, Op => {
            simd::dispatch(Columns::<Op> { resumes, input, stride, rows, out, operation: PhantomData })
        });
    }
}

pub(crate) trait Operation {
    const IDENTITY: f32;

    fn scalars(x: f32, y: f32) -> f32;

    fn vectors<I: Isa>(isa: I, x: I::F32, y: I::F32) -> I::F32;

    fn across_lanes<I: Isa>(isa: I, x: I::F32) -> f32;

    #[inline(always)]
    fn four<I: Isa>(isa: I, [a, b, c, d]: [I::F32; 4]) -> I::F32 {
        Self::vectors(isa, Self::vectors(isa, a, b), Self::vectors(isa, c, d))
    }

    /// Folds the vectors that `term` gives over a span. `term` must be `#[inline(always)]`.
    #[inline(always)]
    fn over<I: Isa>(isa: I, span: Span<I>, mut term: impl FnMut(Lanes<I>) -> I::F32) -> f32 {
        let sums = span.fold(
            [isa.f32().splat(Self::IDENTITY); 4],
            #[inline(always)]
            |sum, lanes| Self::vectors(isa, sum, lanes.padded(term(lanes), Self::IDENTITY)),
        );
        Self::across_lanes(isa, Self::four(isa, sums))
    }
}

macro_rules! operation {
    ($name:ident, $identity:expr, |$isa:ident, $x:ident, $y:ident| { $scalars:expr; $vectors:expr; $across:expr }) => {
        pub(crate) struct $name;

        impl Operation for $name {
            const IDENTITY: f32 = $identity;

            #[inline(always)]
            fn scalars($x: f32, $y: f32) -> f32 {
                $scalars
            }

            #[inline(always)]
            fn vectors<I: Isa>($isa: I, $x: I::F32, $y: I::F32) -> I::F32 {
                $vectors
            }

            #[inline(always)]
            fn across_lanes<I: Isa>($isa: I, $x: I::F32) -> f32 {
                $across
            }
        }
    };
}

operation!(Sum, 0.0, |isa, x, y| {
    x + y;
    isa.f32().add(x, y);
    isa.f32().sum(x)
});
operation!(Product, 1.0, |isa, x, y| {
    x * y;
    isa.f32().mul(x, y);
    (0..isa.f32().len()).map(|lane| x.to_array()[lane]).product()
});
operation!(Max, f32::NEG_INFINITY, |isa, x, y| {
    if (x < y) | y.is_nan() {
        y
    } else {
        x
    };
    math::maximum(isa, x, y);
    largest_lane(isa, x)
});
operation!(Min, f32::INFINITY, |isa, x, y| {
    if (x > y) | y.is_nan() {
        y
    } else {
        x
    };
    math::minimum(isa, x, y);
    -largest_lane(isa, isa.f32().neg(x))
});

/// The compiler vectorizes a maximum of integers but not of floats, so this compares their bits.
#[inline(always)]
fn largest_lane<I: Isa>(isa: I, x: I::F32) -> f32 {
    // Its own inverse. It makes integers order as floats do, with a positive NaN above all.
    let order = |bits: i32| bits ^ (bits >> 31 & i32::MAX);
    let ops = isa.f32();
    let lanes = ops.select(x, ops.abs(x), ops.eq(x, x)).reinterpret_cast::<I::I32>().to_array();
    let mut largest = i32::MIN;
    for &bits in lanes.as_ref() {
        largest = largest.max(order(bits));
    }
    f32::from_bits(order(largest) as u32)
}

struct Rows<'a, Op> {
    input: &'a [f32],
    len: usize,
    out: &'a mut [f32],
    operation: PhantomData<Op>,
}

impl<Op: Operation> Rows<'_, Op> {
    /// With the length known, the compiler vectorizes across rows.
    #[inline(always)]
    fn of_length<const N: usize>(self) {
        for (row, out) in self.input.as_chunks::<N>().0.iter().zip(self.out) {
            *out = row[1..].iter().copied().fold(row[0], Op::scalars);
        }
    }
}

impl<Op: Operation> SimdOp for Rows<'_, Op> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        match self.len {
            2 => self.of_length::<2>(),
            3 => self.of_length::<3>(),
            4 => self.of_length::<4>(),
            len => {
                let span = Span::new(isa, len);
                for (row, out) in self.input.chunks_exact(len).zip(self.out) {
                    *out = Op::over(
                        isa,
                        span,
                        #[inline(always)]
                        |lanes| lanes.load(row),
                    );
                }
            }
        }
    }
}

struct Columns<'a, Op> {
    resumes: bool,
    input: &'a [f32],
    stride: usize,
    rows: usize,
    out: &'a mut [f32],
    operation: PhantomData<Op>,
}

impl<Op: Operation> SimdOp for Columns<'_, Op> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let Columns { resumes, input, stride, rows, out, .. } = self;
        assert!(rows > 0 && (rows - 1).saturating_mul(stride).saturating_add(out.len()) <= input.len());
        // The prefetcher can follow only a few long rows at once.
        let group = if out.len() > 64 { 8 } else { rows };
        let span = Span::new(isa, out.len());
        for first in (0..rows).step_by(group) {
            let end = rows.min(first + group);
            span.for_each(
                #[inline(always)]
                |lanes| {
                    let mut sums = [isa.f32().splat(Op::IDENTITY); 4];
                    let mut row = first;
                    while row < end {
                        for sum in &mut sums {
                            if row < end {
                                // SAFETY: the assertion above puts all of every row within `input`.
                                let x = unsafe { lanes.read(input.as_ptr().add(row * stride + lanes.index)) };
                                *sum = Op::vectors(isa, *sum, x);
                            }
                            row += 1;
                        }
                    }
                    let sum = Op::four(isa, sums);
                    lanes.store(if resumes || first > 0 { Op::vectors(isa, lanes.load(out), sum) } else { sum }, out);
                },
            );
        }
    }
}
