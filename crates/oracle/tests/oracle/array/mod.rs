//! Ops that make, reshape and move elements.

mod blocks;
mod coordinates;
mod diagonals;
mod in_place;
mod indexing;
mod making;
mod moving;
mod searching;
mod shapes;
mod slicing;

use tenrill_oracle::prelude::*;

/// One dtype of each size, and strings: ops that only move elements tell no others apart.
const SIZES: &[DType] = &[U8, F16, F32, I64, DType::Complex128, DType::String];

/// An int32 vector without elements.
fn none() -> Input {
    i32s(&[0])
}
