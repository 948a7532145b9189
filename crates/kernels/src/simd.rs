//! The choice of instruction set, made once at run time.

use std::sync::OnceLock;

use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, Simd, SimdOp, isa};

/// An instruction set that kernels are compiled for, from narrowest to widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    None,
    Neon,
    Avx2,
    Avx512,
}

/// Proof that the processor has an instruction set.
#[derive(Clone, Copy)]
enum Token {
    None,
    #[cfg(target_arch = "aarch64")]
    Neon(isa::ArmNeonIsa),
    #[cfg(target_arch = "x86_64")]
    Avx2(isa::Avx2Isa),
    #[cfg(target_arch = "x86_64")]
    Avx512(isa::Avx512Isa),
}

impl Token {
    #[inline]
    fn chosen() -> Token {
        static CHOSEN: OnceLock<Token> = OnceLock::new();
        *CHOSEN.get_or_init(|| {
            Token::widest(match std::env::var("TENRILL_SIMD").as_deref() {
                Ok("none") => Level::None,
                Ok("neon") => Level::Neon,
                Ok("avx2") => Level::Avx2,
                _ => Level::Avx512,
            })
        })
    }

    fn widest(cap: Level) -> Token {
        let present = [
            #[cfg(target_arch = "x86_64")]
            isa::Avx512Isa::new().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            isa::Avx2Isa::new().map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            isa::ArmNeonIsa::new().map(Token::Neon),
            Some(Token::None),
        ];
        present.into_iter().flatten().find(|token| token.level() <= cap).unwrap_or(Token::None)
    }

    #[inline]
    fn level(self) -> Level {
        match self {
            Token::None => Level::None,
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => Level::Neon,
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => Level::Avx2,
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => Level::Avx512,
        }
    }

    #[inline(always)]
    fn dispatch<Op: SimdOp>(self, op: Op) -> Op::Output {
        match self {
            Token::None => eval_portable(op),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(isa) => op.eval(isa),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the token exists only where the processor has these features.
            Token::Avx2(isa) => unsafe { eval_avx2(isa, op) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Token::Avx512(isa) => unsafe { eval_avx512(isa, op) },
        }
    }
}

#[inline(never)]
fn eval_portable<Op: SimdOp>(op: Op) -> Op::Output {
    op.eval(isa::GenericIsa::new())
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c")]
fn eval_avx2<Op: SimdOp>(isa: isa::Avx2Isa, op: Op) -> Op::Output {
    op.eval(isa)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,f16c")]
fn eval_avx512<Op: SimdOp>(isa: isa::Avx512Isa, op: Op) -> Op::Output {
    op.eval(isa)
}

/// The widest level that the processor has and that `TENRILL_SIMD` (`none`, `neon`, `avx2` or `avx512`) allows.
#[inline]
pub fn level() -> Level {
    Token::chosen().level()
}

/// Runs `op` at [`level`]. Its `eval`, and all vector code that it calls, must be `#[inline(always)]`.
#[inline(always)]
pub fn dispatch<Op: SimdOp>(op: Op) -> Op::Output {
    Token::chosen().dispatch(op)
}

/// Runs plain loops, which the compiler vectorizes for [`level`]. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn widened<R>(loops: impl FnOnce() -> R) -> R {
    struct Loops<F>(F);
    impl<R, F: FnOnce() -> R> SimdOp for Loops<F> {
        type Output = R;

        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> R {
            (self.0)()
        }
    }
    dispatch(Loops(loops))
}

/// Runs `op` at the widest level of this processor that is not above `cap`, so that one test can cover every level.
pub fn dispatch_capped<Op: SimdOp>(cap: Level, op: Op) -> Op::Output {
    Token::widest(cap).dispatch(op)
}

/// Replaces each vector of `values`, the last one partial, by `function` of it.
#[inline(always)]
pub fn map_in_place<I: Isa>(isa: I, values: &mut [f32], function: impl Fn(I::F32) -> I::F32) {
    Span::new(isa, values.len()).for_each_compactly(
        #[inline(always)]
        |lanes| lanes.store(function(lanes.load(values)), values),
    );
}

/// Applies a scalar function to each lane. The compiler vectorizes it again if it has no branches or calls.
#[inline(always)]
pub(crate) fn each_lane<I: Isa, const N: usize>(
    isa: I,
    arguments: [I::F32; N],
    function: impl Fn([f32; N]) -> f32,
) -> I::F32 {
    let arguments: [_; N] = std::array::from_fn(|index| arguments[index].to_array());
    let mut results = arguments[0];
    for lane in 0..isa.f32().len() {
        results[lane] = function(std::array::from_fn(|index| arguments[index][lane]));
    }
    isa.f32().load(results.as_ref())
}

/// Like [`each_lane`], for the rare arguments that a vector formula does not cover.
#[inline(always)]
pub(crate) fn each_lane_out_of_line<I: Isa>(isa: I, x: I::F32, y: I::F32, function: fn(f32, f32) -> f32) -> I::F32 {
    #[cold]
    #[inline(never)]
    fn apply(xs: &[f32], ys: &[f32], function: fn(f32, f32) -> f32) -> [f32; 16] {
        std::array::from_fn(|lane| xs.get(lane).map_or(0.0, |&x| function(x, ys[lane])))
    }
    isa.f32().load(&apply(x.to_array().as_ref(), y.to_array().as_ref(), function))
}

/// A length, as whole vectors and perhaps a partial one.
#[derive(Clone, Copy)]
pub(crate) struct Span<I: Isa> {
    isa: I,
    len: usize,
    /// Where the partial vector starts.
    whole: usize,
    tail: I::M32,
}

/// One vector's worth of a [`Span`].
#[derive(Clone, Copy)]
pub(crate) struct Lanes<I: Isa> {
    isa: I,
    pub index: usize,
    span_len: usize,
    /// `None` for a whole vector.
    mask: Option<I::M32>,
}

impl<I: Isa> Span<I> {
    #[inline(always)]
    pub fn new(isa: I, len: usize) -> Self {
        const LANE_NUMBERS: [i32; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let ints = isa.i32();
        let rest = len % ints.len();
        Span { isa, len, whole: len - rest, tail: ints.lt(ints.load(&LANE_NUMBERS), ints.splat(rest as i32)) }
    }

    /// `body` must be `#[inline(always)]`.
    #[inline(always)]
    pub fn for_each(self, mut body: impl FnMut(Lanes<I>)) {
        self.fold(
            [(); 1],
            #[inline(always)]
            |(), lanes| body(lanes),
        );
    }

    /// Like [`Span::for_each`], for a long `body`: it is compiled once, and not again for the partial vector.
    #[inline(always)]
    pub fn for_each_compactly(self, mut body: impl FnMut(Lanes<I>)) {
        let mut index = 0;
        while index < self.len {
            body(Lanes { isa: self.isa, index, span_len: self.len, mask: (index == self.whole).then_some(self.tail) });
            index += self.isa.f32().len();
        }
    }

    /// Folds the vectors into `N` accumulators in turn, so that a step need not wait for the one before.
    #[inline(always)]
    pub fn fold<A: Copy, const N: usize>(self, mut sums: [A; N], mut step: impl FnMut(A, Lanes<I>) -> A) -> [A; N] {
        let width = self.isa.f32().len();
        let mut lanes = Lanes { isa: self.isa, index: 0, span_len: self.len, mask: None };
        while N > 1 && lanes.index + N * width <= self.whole {
            for sum in &mut sums {
                *sum = step(*sum, lanes);
                lanes.index += width;
            }
        }
        while lanes.index < self.whole {
            sums[0] = step(sums[0], lanes);
            lanes.index += width;
        }
        if self.whole < self.len {
            sums[N - 1] = step(sums[N - 1], Lanes { mask: Some(self.tail), ..lanes });
        }
        sums
    }
}

impl<I: Isa> Lanes<I> {
    /// These lanes of `values`. Those past the end of the span are zero.
    #[inline(always)]
    pub fn load(self, values: &[f32]) -> I::F32 {
        assert!(values.len() >= self.span_len);
        // SAFETY: the lanes are within the span, and so within `values`.
        unsafe { self.read(values.as_ptr().add(self.index)) }
    }

    #[inline(always)]
    pub fn store(self, x: I::F32, values: &mut [f32]) {
        assert!(values.len() >= self.span_len);
        // SAFETY: the lanes are within the span, and so within `values`.
        unsafe { self.write(x, values.as_mut_ptr().add(self.index)) }
    }

    /// `x`, with `filler` in the lanes past the end of the span.
    #[inline(always)]
    pub fn padded(self, x: I::F32, filler: f32) -> I::F32 {
        match self.mask {
            None => x,
            Some(mask) => self.isa.f32().select(x, self.isa.f32().splat(filler), mask),
        }
    }

    /// # Safety
    /// From `first` on, a float must be readable for each lane that is within the span.
    #[inline(always)]
    pub unsafe fn read(self, first: *const f32) -> I::F32 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.mask {
                None => self.isa.f32().load_ptr(first),
                Some(mask) => self.isa.f32().load_ptr_mask(first, mask),
            }
        }
    }

    /// # Safety
    /// From `first` on, a float must be writable for each lane that is within the span.
    #[inline(always)]
    pub unsafe fn write(self, x: I::F32, first: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.mask {
                None => self.isa.f32().store_ptr(x, first),
                Some(mask) => self.isa.f32().store_ptr_mask(x, first, mask),
            }
        }
    }
}
