//! Executes instructions on one tile: each is a vector loop from slots to a slot.

use bytemuck::{Pod, Zeroable};
use rten_simd::ops::{BitOps, FloatOps, NumOps};
use rten_simd::{Isa, SimdOp};

use super::function::{BinaryFn, Comparison, Function, UnaryFn};
use crate::math::{self, VectorLoop};
use crate::simd::{self, Span};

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
    /// This slot must be a run at least as long as `buffer`, and elsewhere in memory.
    pub unsafe fn copy_to(self, buffer: &mut [f32]) -> Slot {
        // SAFETY: the caller's promise.
        unsafe { self.start.copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len()) };
        Slot::run(buffer.as_ptr())
    }

    #[inline(always)]
    fn at(self, index: usize) -> *const f32 {
        self.start.wrapping_add(index & self.index_mask)
    }
}

/// # Safety
/// Each slot must be a live splat or a readable run of `len` floats, and each result's slot a writable run.
#[inline]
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
        let span = Span::new(isa, self.len);
        for instruction in self.instructions {
            let result = self.slots[instruction.result].start.cast_mut();
            let pass = Pass { isa, span, slots: self.slots, instruction, result };
            match instruction.function {
                Function::Copy => pass.run(|x| x),
                Function::Unary(function) => unary(pass, function),
                Function::Binary(function) => binary(pass, function),
                Function::Compare(comparison) => compare(pass, comparison),
                Function::Select => pass.map(
                    #[inline(always)]
                    |[condition, x, y]| isa.f32().select(y, x, isa.f32().eq(condition, isa.f32().zero())),
                ),
            }
        }
    }
}

/// One instruction's loop, but for its function.
struct Pass<'a, I: Isa> {
    isa: I,
    span: Span<I>,
    slots: &'a [Slot],
    instruction: &'a Instruction,
    result: *mut f32,
}

impl<I: Isa> Pass<'_, I> {
    #[inline(always)]
    fn map<const N: usize>(self, function: impl Fn([I::F32; N]) -> I::F32) {
        let arguments: [Slot; N] = std::array::from_fn(|index| self.slots[self.instruction.arguments[index]]);
        self.span.for_each(
            #[inline(always)]
            |lanes| {
                let mut vectors = [self.isa.f32().zero(); N];
                for (vector, slot) in vectors.iter_mut().zip(arguments) {
                    // SAFETY: the lanes are within a run of the span's length, or within a splat.
                    *vector = unsafe { lanes.read(slot.at(lanes.index)) };
                }
                // SAFETY: the result's slot is a writable run of the span's length.
                unsafe { lanes.write(function(vectors), self.result.add(lanes.index)) };
            },
        );
    }
}

impl<I: Isa> VectorLoop<I> for Pass<'_, I> {
    type Output = ();

    #[inline(always)]
    fn run(self, function: impl Fn(I::F32) -> I::F32) {
        self.map(
            #[inline(always)]
            |[x]| function(x),
        );
    }
}

/// Expands to a `match` with one loop in each arm.
macro_rules! loops {
    ($pass:ident, $arguments:pat, $function:ident { $($case:pat => $result:expr,)* } $(else { $($other:tt)* })?) => {
        match $function {
            $($case => $pass.map(#[inline(always)] |$arguments| $result),)*
            $($($other)*)?
        }
    };
}

#[inline(always)]
fn unary<I: Isa>(pass: Pass<I>, function: UnaryFn) {
    use UnaryFn::*;
    let (isa, ops) = (pass.isa, pass.isa.f32());
    loops!(pass, [x], function {
        Neg => ops.neg(x),
        Abs => ops.abs(x),
        Sign => ops.select(math::copysign(isa, ops.one(), x), ops.abs(x), ops.gt(ops.abs(x), ops.zero())),
        Square => ops.mul(x, x),
        Sqrt => math::sqrt(isa, x),
        Rsqrt => ops.reciprocal(math::sqrt(isa, x)),
        Reciprocal => ops.reciprocal(x),
        Exp => math::exp(isa, x),
        Expm1 => math::expm1(isa, x),
        Log => math::log(isa, x),
        Log1p => math::log1p(isa, x),
        Sin => math::sin(isa, x),
        Cos => math::cos(isa, x),
        Tan => math::tan(isa, x),
        Asin => math::asin(isa, x),
        Acos => math::acos(isa, x),
        Atan => math::atan(isa, x),
        Sinh => math::sinh(isa, x),
        Cosh => math::cosh(isa, x),
        Asinh => math::asinh(isa, x),
        Acosh => math::acosh(isa, x),
        Atanh => math::atanh(isa, x),
        Erf => math::erf(isa, x),
        Erfc => math::erfc(isa, x),
        Floor => simd::each_lane(isa, [x], |[x]| x.floor()),
        Ceil => simd::each_lane(isa, [x], |[x]| x.ceil()),
        Round => ops.round_ties_even(x),
    } else {
        Activation(activation) => activation.specialize(isa, pass),
    });
}

#[inline(always)]
fn binary<I: Isa>(pass: Pass<I>, function: BinaryFn) {
    use BinaryFn::*;
    let (isa, ops) = (pass.isa, pass.isa.f32());
    loops!(pass, [x, y], function {
        Add => ops.add(x, y),
        Sub => ops.sub(x, y),
        Mul => ops.mul(x, y),
        Div => ops.div(x, y),
        DivNoNan => ops.select(ops.zero(), ops.div(x, y), ops.eq(y, ops.zero())),
        MulNoNan => ops.select(ops.zero(), ops.mul(x, y), ops.eq(y, ops.zero())),
        FloorDiv => simd::each_lane(isa, [ops.div(x, y)], |[quotient]| quotient.floor()),
        TruncateDiv => simd::each_lane(isa, [ops.div(x, y)], |[quotient]| quotient.trunc()),
        FloorMod => math::floor_mod(isa, x, y),
        TruncateMod => math::truncate_mod(isa, x, y),
        Pow => math::pow(isa, x, y),
        Maximum => math::maximum(isa, x, y),
        Minimum => math::minimum(isa, x, y),
        SquaredDifference => ops.mul(ops.sub(x, y), ops.sub(x, y)),
        Atan2 => math::atan2(isa, x, y),
    });
}

#[inline(always)]
fn compare<I: Isa>(pass: Pass<I>, comparison: Comparison) {
    use Comparison::*;
    let ops = pass.isa.f32();
    let (yes, no) = (ops.one(), ops.zero());
    loops!(pass, [x, y], comparison {
        Equal => ops.select(yes, no, ops.eq(x, y)),
        NotEqual => ops.select(no, yes, ops.eq(x, y)),
        Less => ops.select(yes, no, ops.lt(x, y)),
        LessEqual => ops.select(yes, no, ops.le(x, y)),
        Greater => ops.select(yes, no, ops.gt(x, y)),
        GreaterEqual => ops.select(yes, no, ops.ge(x, y)),
    });
}
