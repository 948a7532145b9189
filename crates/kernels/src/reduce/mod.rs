//! Reductions over any set of axes.
//!
//! A pass folds short blocks along one axis, and passes repeat until the axis is gone. So sums form a shallow tree whose
//! rounding error barely grows with length, and whose shape does not depend on the number of threads.

mod floats;
mod scan;
mod search;

pub use floats::FloatFold;
pub(crate) use floats::{Max, Operation, Sum};
pub use scan::{Scan, scan};
pub use search::position_of_best;

use std::collections::TryReserveError;

use smallvec::SmallVec;

use crate::Pool;
use crate::pool::SharedMut;

/// The most consecutive elements that one pass folds into one.
const ROW_BLOCK: usize = 1024;
/// The most rows that one pass folds into one.
const COLUMN_BLOCK: usize = 256;
/// The most columns in one piece of work, so that their sums stay in the first-level cache.
const STRIP: usize = 1024;

/// An associative operation, in the two forms that a pass needs.
pub trait Fold<T>: Sync {
    fn identity(&self) -> T;

    /// Folds each `len` consecutive elements of `input` into one of `out`.
    fn rows(&self, input: &[T], len: usize, out: &mut [T]);

    /// Folds `rows` rows, which start `stride` apart and are as long as `out`, into `out`.
    fn columns(&self, input: &[T], stride: usize, rows: usize, out: &mut [T]);
}

/// The fold of any type, from an identity and an operation.
pub struct Monoid<T, F>(pub T, pub F);

impl<T: Copy + Sync, F: Fn(T, T) -> T + Sync> Fold<T> for Monoid<T, F> {
    fn identity(&self) -> T {
        self.0
    }

    fn rows(&self, input: &[T], len: usize, out: &mut [T]) {
        for (row, out) in input.chunks_exact(len).zip(out) {
            let (groups, rest) = row.as_chunks::<8>();
            let mut sum = rest.iter().copied().fold(self.0, &self.1);
            if let Some((&first, groups)) = groups.split_first() {
                let lanes = groups.iter().fold(first, |sums, group| std::array::from_fn(|i| self.1(sums[i], group[i])));
                sum = lanes.into_iter().fold(sum, &self.1);
            }
            *out = sum;
        }
    }

    fn columns(&self, input: &[T], stride: usize, rows: usize, out: &mut [T]) {
        out.copy_from_slice(&input[..out.len()]);
        for row in 1..rows {
            out.iter_mut().zip(&input[row * stride..]).for_each(|(sum, &x)| *sum = self.1(*sum, x));
        }
    }
}

/// A tensor seen as three axes, of which the middle one is of interest.
#[derive(Clone, Copy, Debug)]
pub struct Along {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

impl Along {
    pub fn axis(shape: &[usize], axis: usize) -> Along {
        Along { outer: shape[..axis].iter().product(), len: shape[axis], inner: shape[axis + 1..].iter().product() }
    }

    fn block(self) -> usize {
        if self.inner == 1 { ROW_BLOCK } else { COLUMN_BLOCK }
    }

    /// What is left of the middle axis after a pass.
    fn blocks(self) -> usize {
        self.len.div_ceil(self.block())
    }
}

/// Reduces `input` over each axis of `shape` that is marked in `reduced`. It fails if partial results find no memory.
pub fn reduce<T: Copy + Send + Sync>(
    pool: Pool,
    fold: &dyn Fold<T>,
    input: &[T],
    shape: &[usize],
    reduced: &[bool],
    out: &mut [T],
) -> Result<(), TryReserveError> {
    if input.is_empty() {
        out.fill(fold.identity());
        return Ok(());
    }
    let mut passes = plan(shape, reduced);
    let Some(last) = passes.pop() else {
        out.copy_from_slice(input);
        return Ok(());
    };
    let mut partial: Option<Vec<T>> = None;
    for along in passes {
        let (mut next, len) = (Vec::new(), along.outer * along.blocks() * along.inner);
        next.try_reserve_exact(len)?;
        next.resize(len, fold.identity());
        pass(pool, fold, along, partial.as_deref().unwrap_or(input), &mut next);
        partial = Some(next);
    }
    pass(pool, fold, last, partial.as_deref().unwrap_or(input), out);
    Ok(())
}

/// Neighbouring axes of one kind count as one. The longest goes first, since it leaves the least to do.
fn plan(shape: &[usize], reduced: &[bool]) -> SmallVec<[Along; 4]> {
    let (mut lens, mut pending) = (SmallVec::<[usize; 4]>::new(), SmallVec::<[bool; 4]>::new());
    for (&len, &reduced) in shape.iter().zip(reduced).filter(|&(&len, _)| len != 1) {
        match lens.last_mut() {
            Some(last) if pending.last() == Some(&reduced) => *last *= len,
            _ => {
                lens.push(len);
                pending.push(reduced);
            }
        }
    }
    let mut passes = SmallVec::new();
    while let Some(axis) =
        (0..lens.len()).filter(|&axis| pending[axis] && lens[axis] > 1).max_by_key(|&axis| lens[axis])
    {
        let along = Along::axis(&lens, axis);
        lens[axis] = along.blocks();
        passes.push(along);
    }
    passes
}

fn pass<T: Send + Sync>(pool: Pool, fold: &dyn Fold<T>, along: Along, input: &[T], out: &mut [T]) {
    let Along { outer, len, inner } = along;
    let (block, blocks) = (along.block(), along.blocks());
    assert!(input.len() == outer * len * inner && out.len() == outer * blocks * inner);
    let cycles = input.len() / 8 + out.len();
    if inner == 1 && blocks == 1 {
        return pool.rows(out, 1, cycles, &|rows, out| fold.rows(&input[rows.start * len..rows.end * len], len, out));
    }
    let strips = inner.div_ceil(STRIP);
    let out = SharedMut::new(out);
    pool.ranges(outer * blocks * strips, cycles, &|pieces| {
        for piece in pieces {
            let (out_row, column) = (piece / strips, piece % strips * STRIP);
            let (matrix, first_row) = (out_row / blocks, out_row % blocks * block);
            let rows = block.min(len - first_row);
            let input = &input[(matrix * len + first_row) * inner + column..];
            // SAFETY: each piece is its own strip of one row of `out`, whose size was checked above.
            let out = unsafe { out.slice(out_row * inner + column, STRIP.min(inner - column)) };
            if inner == 1 { fold.rows(&input[..rows], rows, out) } else { fold.columns(input, inner, rows, out) }
        }
    });
}
