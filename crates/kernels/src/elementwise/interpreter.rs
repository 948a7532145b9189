//! Executes instructions on one tile: each is a vector loop from slots to a slot.

use bytemuck::{Pod, Zeroable};
use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::function::{Arithmetic, BinaryFn, Comparison, Function, UnaryFn};
use crate::math::{self, Activation, VectorLoop};
use crate::simd::{self, Lanes, Span};

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    function: Function,
    /// Those beyond the function's arity are the result's slot.
    pub arguments: [usize; Function::MAX_ARITY],
    pub result: usize,
}

impl Instruction {
    #[inline]
    pub fn new(function: Function, mut arguments: impl Iterator<Item = usize>, result: usize) -> Instruction {
        Instruction { function, arguments: std::array::from_fn(|_| arguments.next().unwrap_or(result)), result }
    }
}

/// One value, as many times as the widest vector has lanes.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Splat([f32; 16]);

impl Splat {
    #[inline]
    pub fn new(value: f32) -> Splat {
        Splat([value; 16])
    }
}

/// A run of floats, or a splat: a run that does not advance. So one loop serves both.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    start: *const f32,
    /// All ones for a run and zero for a splat.
    index_mask: usize,
}

impl Slot {
    #[inline]
    pub fn run(start: *const f32) -> Slot {
        Slot { start, index_mask: usize::MAX }
    }

    #[inline]
    pub fn splat(splat: &Splat) -> Slot {
        Slot { start: splat.0.as_ptr(), index_mask: 0 }
    }

    /// # Safety
    /// This slot must be a run of `len` floats, which is not written while the slice lives.
    pub unsafe fn as_slice<'a>(self, len: usize) -> &'a [f32] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start, len) }
    }

    #[inline(always)]
    fn at(self, index: usize) -> *const f32 {
        self.start.wrapping_add(index & self.index_mask)
    }
}

/// # Safety
/// Each slot must be a live splat or a readable run of `len` floats, and each result's slot a writable run.
#[inline(never)]
pub(super) unsafe fn execute(instructions: &[Instruction], slots: &[Slot], len: usize) {
    simd::dispatch(Execute { instructions, slots, len });
}

/// Made only by [`execute`], whose caller vouches for the slots.
struct Execute<'a> {
    instructions: &'a [Instruction],
    slots: &'a [Slot],
    len: usize,
}

impl SimdOp for Execute<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        use {BinaryFn as B, Comparison as C, UnaryFn as U};
        let (ops, span) = (isa.f32(), Span::new(isa, self.len));
        let (yes, no) = (ops.one(), ops.zero());
        for instruction in self.instructions {
            let pass = Pass { slots: self.slots, instruction, len: self.len };
            // A short function is inlined here. A long one gets a function of its own, which compiles far sooner.
            macro_rules! short {
                (|$($x:ident),+| $result:expr) => {
                    span.for_each(pass.body(isa, #[inline(always)] |[$($x),+]| $result))
                };
            }
            macro_rules! long {
                ($function:ident($($x:ident),+)) => {{
                    struct Long<'a>(Pass<'a>);
                    impl SimdOp for Long<'_> {
                        type Output = ();

                        #[inline(always)]
                        fn eval<I: Isa>(self, isa: I) {
                            let body = self.0.body(isa, #[inline(always)] |[$($x),+]| math::$function(isa, $($x),+));
                            Span::new(isa, self.0.len).for_each_compactly(body);
                        }
                    }
                    out_of_line(Long(pass))
                }};
            }
            macro_rules! after {
                ($first:ident, $pair:ident) => {
                    match $pair.second {
                        Arithmetic::Add => short!(|a, b, c| ops.add(ops.$first(a, b), c)),
                        Arithmetic::Sub if $pair.reversed => short!(|a, b, c| ops.sub(c, ops.$first(a, b))),
                        Arithmetic::Sub => short!(|a, b, c| ops.sub(ops.$first(a, b), c)),
                        Arithmetic::Mul => short!(|a, b, c| ops.mul(ops.$first(a, b), c)),
                    }
                };
            }
            match instruction.function {
                Function::Pair(pair) => match pair.first {
                    Arithmetic::Add => after!(add, pair),
                    Arithmetic::Sub => after!(sub, pair),
                    Arithmetic::Mul => after!(mul, pair),
                },
                Function::Copy => short!(|x| x),
                Function::Select => short!(|condition, x, y| ops.select(y, x, ops.eq(condition, no))),
                Function::Unary(function) => match function {
                    U::Activation(Activation::Relu) => short!(|x| math::at_least(isa, x, ops.zero())),
                    U::Activation(activation) => out_of_line(Activate(pass, activation)),
                    U::Neg => short!(|x| ops.neg(x)),
                    U::Abs => short!(|x| ops.abs(x)),
                    U::Sign => short!(|x| ops.select(math::copysign(isa, yes, x), ops.abs(x), ops.gt(ops.abs(x), no))),
                    U::Square => short!(|x| ops.mul(x, x)),
                    U::Sqrt => short!(|x| math::sqrt(isa, x)),
                    U::Rsqrt => short!(|x| ops.reciprocal(math::sqrt(isa, x))),
                    U::Reciprocal => short!(|x| ops.reciprocal(x)),
                    U::Floor => short!(|x| simd::each_lane(isa, [x], |[x]| x.floor())),
                    U::Ceil => short!(|x| simd::each_lane(isa, [x], |[x]| x.ceil())),
                    U::Round => short!(|x| ops.round_ties_even(x)),
                    U::Exp => long!(exp(x)),
                    U::Expm1 => long!(expm1(x)),
                    U::Log => long!(log(x)),
                    U::Log1p => long!(log1p(x)),
                    U::Sin => long!(sin(x)),
                    U::Cos => long!(cos(x)),
                    U::Tan => long!(tan(x)),
                    U::Asin => long!(asin(x)),
                    U::Acos => long!(acos(x)),
                    U::Atan => long!(atan(x)),
                    U::Sinh => long!(sinh(x)),
                    U::Cosh => long!(cosh(x)),
                    U::Asinh => long!(asinh(x)),
                    U::Acosh => long!(acosh(x)),
                    U::Atanh => long!(atanh(x)),
                    U::Erf => long!(erf(x)),
                    U::Erfc => long!(erfc(x)),
                },
                Function::Binary(function) => match function {
                    B::Add => short!(|x, y| ops.add(x, y)),
                    B::Sub => short!(|x, y| ops.sub(x, y)),
                    B::Mul => short!(|x, y| ops.mul(x, y)),
                    B::Div => short!(|x, y| ops.div(x, y)),
                    B::DivNoNan => short!(|x, y| ops.select(no, ops.div(x, y), ops.eq(y, no))),
                    B::MulNoNan => short!(|x, y| ops.select(no, ops.mul(x, y), ops.eq(y, no))),
                    B::FloorDiv => short!(|x, y| simd::each_lane(isa, [ops.div(x, y)], |[ratio]| ratio.floor())),
                    B::TruncateDiv => short!(|x, y| simd::each_lane(isa, [ops.div(x, y)], |[ratio]| ratio.trunc())),
                    B::Maximum => short!(|x, y| math::maximum(isa, x, y)),
                    B::Minimum => short!(|x, y| math::minimum(isa, x, y)),
                    B::SquaredDifference => short!(|x, y| ops.mul(ops.sub(x, y), ops.sub(x, y))),
                    B::FloorMod => long!(floor_mod(x, y)),
                    B::TruncateMod => long!(truncate_mod(x, y)),
                    B::Pow => long!(pow(x, y)),
                    B::Atan2 => long!(atan2(y, x)),
                },
                Function::Compare(comparison) => match comparison {
                    C::Equal => short!(|x, y| ops.select(yes, no, ops.eq(x, y))),
                    C::NotEqual => short!(|x, y| ops.select(no, yes, ops.eq(x, y))),
                    C::Less => short!(|x, y| ops.select(yes, no, ops.lt(x, y))),
                    C::LessEqual => short!(|x, y| ops.select(yes, no, ops.le(x, y))),
                    C::Greater => short!(|x, y| ops.select(yes, no, ops.gt(x, y))),
                    C::GreaterEqual => short!(|x, y| ops.select(yes, no, ops.ge(x, y))),
                },
            }
        }
    }
}

#[inline(never)]
fn out_of_line(op: impl SimdOp<Output = ()>) {
    simd::dispatch(op);
}

/// One instruction of an [`Execute`].
#[derive(Clone, Copy)]
struct Pass<'a> {
    slots: &'a [Slot],
    instruction: &'a Instruction,
    len: usize,
}

impl Pass<'_> {
    /// The body of a loop over a span of `len`.
    #[inline(always)]
    fn body<I: Isa, const N: usize>(self, isa: I, function: impl Fn([I::F32; N]) -> I::F32) -> impl Fn(Lanes<I>) {
        let result = self.slots[self.instruction.result];
        let mut arguments = [result; N];
        for (argument, &slot) in arguments.iter_mut().zip(&self.instruction.arguments) {
            *argument = self.slots[slot];
        }
        #[inline(always)]
        move |lanes| {
            let mut vectors = [isa.f32().zero(); N];
            for index in 0..N {
                // SAFETY: the lanes are within a run of `len` floats, or within a splat.
                vectors[index] = unsafe { lanes.read(arguments[index].at(lanes.index)) };
            }
            // SAFETY: the result's slot is a writable run of `len` floats.
            unsafe { lanes.write(function(vectors), result.start.cast_mut().add(lanes.index)) };
        }
    }
}

struct Activate<'a>(Pass<'a>, Activation);

impl SimdOp for Activate<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        self.1.specialize(isa, (isa, self.0));
    }
}

impl<I: Isa> VectorLoop<I> for (I, Pass<'_>) {
    type Output = ();

    #[inline(always)]
    fn run(self, function: impl Fn(I::F32) -> I::F32) {
        let (isa, pass) = self;
        Span::new(isa, pass.len).for_each_compactly(pass.body(
            isa,
            #[inline(always)]
            |[x]| function(x),
        ));
    }
}
