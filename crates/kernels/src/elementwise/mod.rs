//! Elementwise arithmetic, with broadcasting at any rank.
//!
//! A [`Tiling`] cuts the result into tiles that fit the first-level cache. Each operand is a [`View`]: where its part
//! of a tile is contiguous it is read in place, and otherwise it is gathered first. So the arithmetic itself only ever
//! sees plain runs of elements, however narrow the shapes are. A [`Program`] does that arithmetic for `f32`, any number
//! of functions at a time; [`zip2`] and [`zip3`] leave it to the caller, for every other type.

mod function;
mod gather;
mod interpreter;
mod program;
mod run;
mod tiling;
mod view;
mod zip;

pub use function::{BinaryFn, Comparison, Function, UnaryFn};
pub use program::{Program, ProgramBuilder, Value};
pub use run::{Over, Sink, Source};
pub use tiling::Tiling;
pub use view::View;
pub use zip::{MapFn, Operand, Zip2Fn, Zip3Fn, map, zip2, zip3};
