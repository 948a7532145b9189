//! Copies rows that a list of indices picks.

use super::run::{for_run, move_run};
use super::{Cursor, LEAST_RUN_COST, task_count};
use crate::Pool;

/// A list of row numbers.
#[derive(Clone, Copy)]
pub enum Index<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
}

/// The position and value of the first index that is not in `0..limit`.
pub fn first_outside(indices: Index, limit: usize) -> Option<(usize, i64)> {
    fn search<I: Copy + Into<i64>>(indices: &[I], all_inside: bool, limit: usize) -> Option<(usize, i64)> {
        let indices = if all_inside { &[] } else { indices };
        indices.iter().map(|&index| index.into()).enumerate().find(|&(_, index)| index as u64 >= limit as u64)
    }
    // The sign bit of `index | last - index` is set outside the range, and a fold without a branch uses vectors.
    let last = limit.min(i64::MAX as usize) as i64 - 1;
    match indices {
        Index::I32(indices) => {
            let last = last.min(i32::MAX.into()) as i32;
            search(indices, indices.iter().fold(0, |bits, &index| bits | index | last.wrapping_sub(index)) >= 0, limit)
        }
        Index::I64(indices) => {
            search(indices, indices.iter().fold(0, |bits, &index| bits | index | last.wrapping_sub(index)) >= 0, limit)
        }
    }
}

/// `source` is blocks of `rows` rows of `row_bytes`. From each block in turn, appends the indexed rows to `target`.
///
/// If an index is out of range, nothing is copied, and the error is that of [`first_outside`].
///
/// # Panics
/// If the buffers do not hold the same whole number of blocks.
pub fn gather(
    pool: Pool,
    source: &[u8],
    [rows, row_bytes]: [usize; 2],
    indices: Index,
    target: &mut [u8],
) -> Result<(), (usize, i64)> {
    first_outside(indices, rows).map_or(Ok(()), Err)?;
    // SAFETY: every index is below `rows`.
    unsafe {
        match indices {
            _ if target.is_empty() => {}
            Index::I32(indices) => gather_inside(pool, source, [rows, row_bytes], indices, target),
            Index::I64(indices) => gather_inside(pool, source, [rows, row_bytes], indices, target),
        }
    }
    Ok(())
}

/// # Safety
/// Every index is in `0..rows`.
unsafe fn gather_inside<I: Copy + Into<i64> + Sync>(
    pool: Pool,
    source: &[u8],
    [rows, row_bytes]: [usize; 2],
    indices: &[I],
    target: &mut [u8],
) {
    let block_bytes = rows.checked_mul(row_bytes).expect("a block fits in memory");
    let picked = (source.len() / block_bytes).checked_mul(indices.len()).expect("the rows fit in memory");
    assert_eq!(picked.checked_mul(row_bytes), Some(target.len()), "the target has the wrong size");
    let kernel: unsafe fn(Cursor, usize, &[I]) = for_run!(row_bytes, pick_rows, I);
    let fill = |mut block: usize, mut first: usize, mut target: &mut [u8], mut left: usize| {
        while left > 0 {
            let indices = &indices[first..indices.len().min(first + left)];
            let (written, rest) = target.split_at_mut(indices.len() * row_bytes);
            let from = source[block * block_bytes..][..block_bytes].as_ptr();
            // SAFETY: the block has every indexed row, and `written` has room for them.
            unsafe { kernel(Cursor { from, to: written.as_mut_ptr() }, row_bytes, indices) };
            (block, first, target, left) = (block + 1, 0, rest, left - indices.len());
        }
    };
    match task_count(pool, picked.saturating_mul(row_bytes.max(LEAST_RUN_COST))) {
        1 => fill(0, 0, target, picked),
        tasks => {
            let share = picked.div_ceil(tasks);
            pool.chunks(target, share * row_bytes, |task, target| {
                let (first, count) = (task * share, target.len() / row_bytes);
                fill(first / indices.len(), first % indices.len(), target, count)
            })
        }
    }
}

unsafe fn pick_rows<const WORD: usize, const EXACT: bool, I: Copy + Into<i64>>(at: Cursor, len: usize, indices: &[I]) {
    let len = if EXACT && WORD != 0 { WORD } else { len };
    for (position, &index) in indices.iter().enumerate() {
        // SAFETY: the caller promises the rows.
        unsafe {
            let at = Cursor { from: at.from.add(index.into() as usize * len), to: at.to.add(position * len) };
            move_run::<WORD, EXACT>(at, len);
        }
    }
}
