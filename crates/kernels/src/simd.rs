//! The choice of instruction set, made once at run time.

use std::sync::OnceLock;

use rten_simd::ops::BitOps;
use rten_simd::{Isa, SimdOp, isa};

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
    let ops = isa.f32();
    let mut vectors = values.chunks_exact_mut(ops.len());
    for vector in &mut vectors {
        ops.store(function(ops.load(vector)), vector);
    }
    let tail = vectors.into_remainder();
    if !tail.is_empty() {
        let (x, mask) = ops.load_pad(tail);
        // SAFETY: the mask covers exactly the elements of `tail`.
        unsafe { ops.store_ptr_mask(function(x), tail.as_mut_ptr(), mask) };
    }
}
