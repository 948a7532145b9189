//! Cutting a product into tasks, and a task into blocks that stay in cache.

use std::ops::Range;

use tenrill_kernels::reduce::{FloatFold, Fold};
use tenrill_kernels::{Pool, scratch};

use crate::block::MAX_ROWS;
use crate::pack::{Layout, Panels, Weights};
use crate::vector::odd_lines;

/// Fewer multiply-adds than this are done sooner than they are handed to another thread.
const WORK_PER_TASK: usize = 200_000;
/// Weights of at most this many floats stay in the second-level cache while rows pass by.
pub(crate) const RESIDENT_WEIGHTS: usize = 96 << 10;
/// A multiple of every tile height.
const ROW_GRANULE: usize = 24;

/// How many tasks `work` multiply-adds are worth.
#[inline]
pub(crate) fn tasks_for(pool: Pool, work: usize) -> usize {
    if work < 2 * WORK_PER_TASK { 1 } else { (work / WORK_PER_TASK).min(pool.threads()) }
}

/// Part `index` of `0..len` cut into `parts` nearly equal ones.
#[inline]
pub(crate) fn share(len: usize, parts: usize, index: usize) -> Range<usize> {
    if parts == 1 { 0..len } else { len * index / parts..len * (index + 1) / parts }
}

/// `range` in nearly equal blocks of at most `most`.
#[inline]
pub(crate) fn blocks(range: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = if range.len() <= most { range.len().min(1) } else { range.len().div_ceil(most) };
    (0..parts).map(move |index| {
        let block = share(range.len(), parts, index);
        range.start + block.start..range.start + block.end
    })
}

/// How many rows to take through all the panels at a time. Few keep the output's writes in order; many spread
/// the cost of fetching or packing large weights.
#[inline]
pub(crate) fn block_rows(weights: &Weights) -> usize {
    if matches!(weights.layout, Layout::Strided(_)) || weights.rows * weights.cols > RESIDENT_WEIGHTS {
        return MAX_ROWS;
    }
    match weights.cols {
        0..=32 => 8 * ROW_GRANULE,
        33..=64 => 4 * ROW_GRANULE,
        _ => 2 * ROW_GRANULE,
    }
}

/// How many left rows to copy to scratch memory at a time, so that they stay in cache.
#[inline]
pub(crate) fn rows_to_gather(depth: usize) -> usize {
    (RESIDENT_WEIGHTS / depth).max(ROW_GRANULE / 2)
}

/// Calls `task` with ranges of rows and of panels that together cover a product.
#[inline]
pub(crate) fn run(
    pool: Pool,
    rows: usize,
    depth: usize,
    panels: Panels,
    is_packed: bool,
    task: &(dyn Fn(Range<usize>, Range<usize>) + Sync),
) {
    let count = panels.count();
    // Reading the weights takes as long as multiplying two or three rows by them.
    let tasks = tasks_for(pool, rows.max(3).saturating_mul(depth.max(8) * panels.unit.padded(panels.cols)));
    if tasks == 1 {
        return task(0..rows, 0..count);
    }
    // The grid whose busiest task ends first. Layers that split their rows alike find them in their own core's
    // cache, while a split by columns fetches them from another's. But below some rows, a task waits for weights.
    const FETCH_IN_COLUMNS: usize = 24;
    // Otherwise each task packs its own columns, which takes as long as multiplying some more rows by them.
    let packing = if is_packed { 0 } else { 16 };
    let least_rows = if depth * panels.cols > RESIDENT_WEIGHTS { 28 } else { 4 };
    let cost = |&row_parts: &usize| {
        let col_parts = (tasks / row_parts).min(count);
        let (rows, cols) = (rows.div_ceil(row_parts), count.div_ceil(col_parts) * panels.cols / count);
        (rows + packing).max(least_rows) * cols + if col_parts > 1 { rows * FETCH_IN_COLUMNS } else { 0 }
    };
    let row_parts = (1..=tasks.min(rows)).rev().min_by_key(cost).unwrap_or(1);
    let col_parts = (tasks / row_parts).min(count);
    pool.run(row_parts * col_parts, &|index| {
        task(share(rows, row_parts, index / col_parts), share(count, col_parts, index % col_parts));
    });
}

type SumTask<'a> = &'a (dyn Fn(Range<usize>, &mut [f32]) + Sync);

/// Writes the sum of `terms` arrays to `out`. `task` writes the sum of a range of them, and all take `work`.
pub(crate) fn sum(pool: Pool, terms: usize, work: usize, out: &mut [f32], task: SumTask) {
    let (tasks, len) = (tasks_for(pool, work).min(terms), out.len());
    if tasks <= 1 {
        return task(0..terms, out);
    }
    let stride = odd_lines(len);
    scratch::with(tasks * stride, |sums| {
        pool.chunks(sums, stride, |index, sums| task(share(terms, tasks, index), &mut sums[..len]));
        pool.rows(out, 1, tasks * len / 8, &|part, out| {
            FloatFold::Sum.columns(&sums[part.start..], stride, tasks, out)
        });
    });
}
