//! The arithmetic of reductions, for every numeric dtype.

use tenrill_graph::prelude::*;

/// Integers wrap, and 16-bit floats are accumulated in 32 bits.
pub trait Number: Element + Copy {
    type Wide: Copy;
    const ZERO: Self::Wide;
    const ONE: Self::Wide;

    fn widen(self) -> Self::Wide;
    fn narrow(value: Self::Wide) -> Self;
    fn add(a: Self::Wide, b: Self::Wide) -> Self::Wide;
    fn multiply(a: Self::Wide, b: Self::Wide) -> Self::Wide;
    fn divide(a: Self::Wide, divisor: f64) -> Self::Wide;
}

macro_rules! number {
    ($type:ty as $wide:ty, $narrow:expr, $zero:expr, $one:expr, $add:expr, $multiply:expr, $divide:expr) => {
        impl Number for $type {
            type Wide = $wide;
            const ZERO: $wide = $zero;
            const ONE: $wide = $one;

            fn widen(self) -> $wide {
                self.into()
            }

            fn narrow(value: $wide) -> Self {
                $narrow(value)
            }

            fn add(a: $wide, b: $wide) -> $wide {
                $add(a, b)
            }

            fn multiply(a: $wide, b: $wide) -> $wide {
                $multiply(a, b)
            }

            fn divide(a: $wide, divisor: f64) -> $wide {
                $divide(a, divisor)
            }
        }
    };
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        number!($type as $type, Self::from, 0, 1, Self::wrapping_add, Self::wrapping_mul, |a, divisor| {
            (i128::from(a) / divisor as i128) as Self
        });
    )*};
}

macro_rules! inexact {
    ($($type:ty as $wide:ty, of $real:ty: $narrow:expr, $zero:expr, $one:expr;)*) => {$(
        number!($type as $wide, $narrow, $zero, $one, std::ops::Add::add, std::ops::Mul::mul, |a, divisor| {
            a / divisor as $real
        });
    )*};
}

integers!(i8, i16, i32, i64, u8, u16, u32, u64);
inexact! {
    f16 as f32, of f32: f16::from_f32, 0.0, 1.0;
    bf16 as f32, of f32: bf16::from_f32, 0.0, 1.0;
    f32 as f32, of f32: Self::from, 0.0, 1.0;
    f64 as f64, of f64: Self::from, 0.0, 1.0;
    Complex32 as Complex32, of f32: Self::from, Self::new(0.0, 0.0), Self::new(1.0, 0.0);
    Complex64 as Complex64, of f64: Self::from, Self::new(0.0, 0.0), Self::new(1.0, 0.0);
}
