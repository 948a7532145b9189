//! Solving `A X = B`.

use faer::linalg::solvers::{DenseSolveCore, Solve};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place_with_conj, solve_upper_triangular_in_place_with_conj,
};
use faer::{Conj, Mat, MatMut, MatRef, Par, Side};
use tenrill_tensor::{Result, error};

use crate::factors::{fill_with_nan, invertible};
use crate::{Field, store};

fn adjoint_of<T: Field>(a: MatRef<T>) -> Mat<T> {
    Mat::from_fn(a.ncols(), a.nrows(), |i, j| T::conj_impl(&a[(j, i)]))
}

/// Without `b` it gives the inverse.
pub fn solve<T: Field>(a: MatRef<T>, adjoint: bool, b: Option<MatRef<T>>, out: &mut [T]) -> Result<()> {
    let factors = if adjoint { invertible(adjoint_of(a).as_ref()) } else { invertible(a) }?;
    store(b.map_or_else(|| factors.inverse(), |b| factors.solve(b)).as_ref(), out);
    Ok(())
}

pub fn triangular<T: Field>(a: MatRef<T>, lower: bool, adjoint: bool, b: MatRef<T>, out: &mut [T]) {
    store(b, out);
    let x = MatMut::from_row_major_slice_mut(out, b.nrows(), b.ncols());
    let (a, conjugate) = if adjoint { (a.transpose(), Conj::Yes) } else { (a, Conj::No) };
    if lower != adjoint {
        solve_lower_triangular_in_place_with_conj(a, conjugate, x, Par::Seq);
    } else {
        solve_upper_triangular_in_place_with_conj(a, conjugate, x, Par::Seq);
    }
}

pub fn normal_equations<T: Field>(a: MatRef<T>, b: MatRef<T>, regularizer: T, out: &mut [T]) -> Result<()> {
    let (adjoint, is_tall) = (adjoint_of(a), a.nrows() >= a.ncols());
    let mut gram = if is_tall { adjoint.as_ref() * a } else { a * adjoint.as_ref() };
    (0..gram.nrows()).for_each(|i| gram[(i, i)] += regularizer);
    let deficient = |_| error!("the matrix lacks full rank: raise l2_regularizer, or turn fast off");
    let factors = gram.llt(Side::Lower).map_err(deficient)?;
    let x = if is_tall { factors.solve(adjoint.as_ref() * b) } else { adjoint.as_ref() * factors.solve(b).as_ref() };
    store(x.as_ref(), out);
    Ok(())
}

pub fn least_norm<T: Field>(a: MatRef<T>, b: MatRef<T>, out: &mut [T]) {
    match a.is_all_finite().then(|| a.thin_svd()) {
        Some(Ok(factors)) => store((factors.pseudoinverse().as_ref() * b).as_ref(), out),
        _ => fill_with_nan(out),
    }
}
