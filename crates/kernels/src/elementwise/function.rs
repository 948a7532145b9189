//! The functions that a program can apply.

use crate::math::Activation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnaryFn {
    Activation(Activation),
    Neg,
    Abs,
    Sign,
    Square,
    Sqrt,
    Rsqrt,
    Reciprocal,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Erfc,
    Floor,
    Ceil,
    /// To the nearest integer, and halves to the even one.
    Round,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryFn {
    Add,
    Sub,
    Mul,
    Div,
    /// Zero where the divisor is zero.
    DivNoNan,
    /// Zero where the second factor is zero, whatever the first.
    MulNoNan,
    FloorDiv,
    TruncateDiv,
    /// The remainder with the sign of the divisor.
    FloorMod,
    /// The remainder with the sign of the dividend.
    TruncateMod,
    Pow,
    Maximum,
    Minimum,
    SquaredDifference,
    Atan2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

/// A function of up to three floats. Truth is 1 and falsehood is 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Copy,
    Unary(UnaryFn),
    Binary(BinaryFn),
    Compare(Comparison),
    /// The second argument where the first is true, and otherwise the third.
    Select,
    /// Two of addition, subtraction and multiplication in one pass, each rounded as it would be alone.
    Pair(Pair),
}

/// `(a first b) second c`, or `c - (a first b)` if `reversed`. Only a program builder makes these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    pub(super) first: Arithmetic,
    pub(super) second: Arithmetic,
    pub(super) reversed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arithmetic {
    Add,
    Sub,
    Mul,
}

impl Function {
    pub(super) const MAX_ARITY: usize = 3;

    pub fn arity(self) -> usize {
        match self {
            Self::Copy | Self::Unary(_) => 1,
            Self::Binary(_) | Self::Compare(_) => 2,
            Self::Select | Self::Pair(_) => 3,
        }
    }

    /// Roughly the cycles that 16 elements take.
    pub fn cost(self) -> usize {
        use {Activation as A, BinaryFn as B, UnaryFn as U};
        match self {
            Self::Unary(U::Activation(A::Relu | A::Relu6 | A::LeakyRelu(_) | A::Clip { .. }))
            | Self::Unary(U::Activation(A::HardSigmoid { .. } | A::HardSwish))
            | Self::Unary(U::Neg | U::Abs | U::Sign | U::Square | U::Floor | U::Ceil | U::Round)
            | Self::Binary(B::Add | B::Sub | B::Mul | B::MulNoNan | B::Maximum | B::Minimum | B::SquaredDifference)
            | Self::Copy
            | Self::Compare(_)
            | Self::Select => 2,
            Self::Pair(_) => 3,
            Self::Unary(U::Sqrt | U::Reciprocal)
            | Self::Binary(B::Div | B::DivNoNan | B::FloorDiv | B::TruncateDiv) => 4,
            Self::Unary(_) | Self::Binary(B::Atan2) => 10,
            Self::Binary(B::Pow | B::FloorMod | B::TruncateMod) => 50,
        }
    }
}
