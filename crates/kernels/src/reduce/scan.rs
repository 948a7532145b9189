//! Running sums and products.

use super::{Along, Monoid};
use crate::Pool;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scan {
    /// Whether an element is left out of its own result.
    pub exclusive: bool,
    pub reverse: bool,
}

/// Replaces each element by the fold of those up to it along the middle axis.
pub fn scan<T: Copy + Send + Sync>(
    pool: Pool,
    Monoid(identity, combine): Monoid<T, impl Fn(T, T) -> T + Sync>,
    Scan { exclusive, reverse }: Scan,
    Along { len, inner, .. }: Along,
    values: &mut [T],
) {
    let step = |sum: &mut T, value: &mut T| {
        let before = std::mem::replace(sum, combine(*sum, *value));
        *value = if exclusive { before } else { *sum };
    };
    let order = |index: usize| if reverse { len - 1 - index } else { index };
    pool.rows(values, len * inner, 2 * values.len(), &|_, matrices| {
        for matrix in matrices.chunks_exact_mut(len * inner) {
            if inner == 1 {
                let mut sum = identity;
                (0..len).for_each(|index| step(&mut sum, &mut matrix[order(index)]));
                continue;
            }
            const STRIP: usize = 64;
            for column in (0..inner).step_by(STRIP) {
                let mut sums = [identity; STRIP];
                for index in 0..len {
                    let row = &mut matrix[order(index) * inner..][column..inner];
                    sums.iter_mut().zip(row).for_each(|(sum, value)| step(sum, value));
                }
            }
        }
    });
}
