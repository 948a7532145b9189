//! Arithmetic operators. Each gives a `Result`, and takes one on either side, so a formula needs one `?`.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use tenrill_tensor::Result;

use super::{Arg, Array};
use crate::call;

fn binary(op: &'static str, x: Arg, y: Arg) -> Result<Array> {
    // `RealDiv` is what TensorFlow's tools expect, and it has no integer kernels there.
    let is_integer = |arg: &Arg| arg.dtype().is_ok_and(|dtype| dtype.is_some_and(|dtype| dtype.is_integer()));
    call!(if op == "RealDiv" && (is_integer(&x) || is_integer(&y)) { "Div" } else { op }, x, y).output()
}

macro_rules! binary {
    ($($trait:ident, $method:ident: $op:literal;)*) => {$(
        binary!(@one $trait, $method, $op; [R: Into<Arg>] Array, R; [R: Into<Arg>] &Array, R);
        binary!(@one $trait, $method, $op; [] Result<Array>, Array; [] Result<Array>, &Array);
        binary!(@one $trait, $method, $op; [] f64, Array; [] f64, &Array; [] i32, Array; [] i32, &Array);
    )*};
    (@one $trait:ident, $method:ident, $op:literal; $([$($generics:tt)*] $left:ty, $right:ty);*) => {$(
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Result<Array>;

            fn $method(self, right: $right) -> Result<Array> {
                binary($op, self.into(), right.into())
            }
        }
    )*};
}

binary! {
    Add, add: "AddV2";
    Sub, sub: "Sub";
    Mul, mul: "Mul";
    Div, div: "RealDiv";
    BitAnd, bitand: "LogicalAnd";
    BitOr, bitor: "LogicalOr";
}

macro_rules! unary {
    ($($trait:ident, $method:ident, $type:ty: $op:literal;)*) => {$(
        impl $trait for $type {
            type Output = Result<Array>;

            fn $method(self) -> Result<Array> {
                call!($op, self).output()
            }
        }
    )*};
}

unary! {
    Neg, neg, Array: "Neg";
    Neg, neg, &Array: "Neg";
    Not, not, Array: "LogicalNot";
    Not, not, &Array: "LogicalNot";
}
