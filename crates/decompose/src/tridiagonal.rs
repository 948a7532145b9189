//! Matrices that are given by their three diagonals. The last value above, and the first below, are ignored.

use tenrill_tensor::{Result, ensure};

use crate::factors::fill_with_nan;
use crate::{Field, Matrix};

/// `row += factor * other`.
fn add_multiple<T: Field>(row: &mut [T], factor: T, other: &[T]) {
    row.iter_mut().zip(other).for_each(|(value, &term)| *value += factor * term);
}

pub fn multiply<T: Field>(inputs: &[Matrix<T>], out: &mut [T]) {
    let b = inputs[3];
    out.fill(T::from(0.0));
    for (i, row) in out.chunks_mut(b.cols).enumerate() {
        for (diagonal, source) in inputs.iter().zip([i + 1, i, i.wrapping_sub(1)]).filter(|term| term.1 < b.rows) {
            add_multiple(row, diagonal.values[i], &b.values[source * b.cols..][..b.cols]);
        }
    }
}

/// Gaussian elimination. Swapping rows fills in a second diagonal above.
pub fn solve<T: Field>(inputs: &[Matrix<T>], pivots: bool, perturbs: bool, x: &mut [T]) -> Result<()> {
    let ([a, b], zero) = ([inputs[0], inputs[1]], T::from(0.0));
    let (side, cols) = (b.rows, b.cols);
    let at =
        |diagonal: usize, i: usize| if diagonal == 0 && i + 1 == side { zero } else { a.values[diagonal * side + i] };
    let slight = f64::EPSILON * a.values.iter().fold(0.0, |most, value| value.magnitude().max(most));
    let nonzero =
        |pivot: T| if perturbs && pivot.magnitude() <= slight { T::from(slight.max(f64::EPSILON)) } else { pivot };
    x.copy_from_slice(b.values);
    let mut upper = vec![[at(1, 0), at(0, 0), zero]];
    for i in 1..side {
        let (above, below) = x[(i - 1) * cols..][..2 * cols].split_at_mut(cols);
        let (pivot_row, mut row) = (&mut upper[i - 1], [at(2, i), at(1, i), at(0, i)]);
        if pivots && row[0].magnitude() > pivot_row[0].magnitude() {
            std::mem::swap(pivot_row, &mut row);
            above.swap_with_slice(below);
        }
        let factor = -row[0] * T::recip_impl(&nonzero(pivot_row[0]));
        add_multiple(below, factor, above);
        let reduced = [row[1] + factor * pivot_row[1], row[2] + factor * pivot_row[2], zero];
        upper.push(reduced);
    }
    if upper.iter().any(|row| nonzero(row[0]).magnitude() == 0.0) {
        ensure!(pivots, "a pivot is zero: the matrix is not invertible, or it needs partial_pivoting");
        fill_with_nan(x);
        return Ok(());
    }
    for (i, [pivot, others @ ..]) in upper.into_iter().enumerate().rev() {
        let (row, solved) = x[i * cols..].split_at_mut(cols);
        others.into_iter().zip(solved.chunks(cols)).for_each(|(factor, other)| add_multiple(row, -factor, other));
        let scale = T::recip_impl(&nonzero(pivot));
        row.iter_mut().for_each(|value| *value *= scale);
    }
    Ok(())
}
