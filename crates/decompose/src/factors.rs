//! Decompositions.

use faer::linalg::solvers::PartialPivLu;
use faer::{Mat, MatRef, Side};
use tenrill_tensor::{Complex64, Result, ensure, error};

use crate::{Field, store};

pub fn fill_with_nan<T: Field>(out: &mut [T]) {
    out.fill(T::nan_impl());
}

pub fn cholesky<T: Field>(a: MatRef<T>, out: &mut [T]) {
    match a.llt(Side::Lower) {
        Ok(factors) => store(factors.L(), out),
        Err(_) => fill_with_nan(out),
    }
}

/// The symmetric part of `L^-T Phi(L^T G) L^-1`, where `Phi` keeps the lower triangle and half the diagonal.
pub fn cholesky_gradient<T: Field>(l: MatRef<T>, gradient: MatRef<T>, out: &mut [T]) {
    let lower = |m: MatRef<T>, diagonal: f64| {
        let scaled = |i, j| m[(i, j)] * T::from(if i == j { diagonal } else { 1.0 });
        Mat::from_fn(m.nrows(), m.ncols(), |i, j| if i < j { T::from(0.0) } else { scaled(i, j) })
    };
    let mut middle = lower((lower(l, 1.0).transpose() * lower(gradient, 1.0)).as_ref(), 0.5);
    l.transpose().solve_upper_triangular_in_place(middle.as_mut());
    l.transpose().solve_upper_triangular_in_place(middle.as_mut().transpose_mut());
    let symmetric = Mat::from_fn(l.nrows(), l.ncols(), |i, j| (middle[(i, j)] + middle[(j, i)]) * T::from(0.5));
    store(symmetric.as_ref(), out);
}

/// The factors of a matrix, which must be invertible.
pub fn invertible<T: Field>(a: MatRef<T>) -> Result<PartialPivLu<T>> {
    let factors = a.partial_piv_lu();
    ensure!((0..a.nrows()).all(|i| factors.U()[(i, i)].magnitude() != 0.0), "the matrix is not invertible");
    Ok(factors)
}

pub fn lu<T: Field>(a: MatRef<T>, outputs: &mut [&mut [T]]) -> Result<()> {
    let (factors, side) = (invertible(a)?, a.nrows());
    for (i, row) in outputs[0].chunks_mut(side).enumerate() {
        (0..side).for_each(|j| row[j] = if j < i { factors.L()[(i, j)] } else { factors.U()[(i, j)] });
    }
    outputs[1].iter_mut().zip(factors.P().arrays().0).for_each(|(out, &row)| *out = T::from(row as f64));
    Ok(())
}

/// Gives the determinant, or with two outputs its sign and the logarithm of its magnitude.
pub fn determinant<T: Field>(a: MatRef<T>, outputs: &mut [&mut [T]]) {
    let factors = a.partial_piv_lu();
    let (mut order, mut sign, mut logarithm) = (factors.P().arrays().0.to_vec(), T::from(1.0), 0.0);
    for i in 0..order.len() {
        while order[i] != i {
            let other = order[i];
            order.swap(i, other);
            sign = -sign;
        }
    }
    for pivot in (0..order.len()).map(|i| factors.U()[(i, i)]) {
        if pivot.magnitude() == 0.0 {
            // The pivots after this one were divided by it.
            (sign, logarithm) = (T::from(0.0), f64::NEG_INFINITY);
            break;
        }
        (sign, logarithm) = (sign * pivot * T::from(pivot.magnitude().recip()), logarithm + pivot.magnitude().ln());
    }
    match outputs {
        [determinant] => determinant[0] = sign * T::from(logarithm.exp()),
        _ => (outputs[0][0], outputs[1][0]) = (sign, T::from(logarithm)),
    }
}

pub fn qr<T: Field>(a: MatRef<T>, full: bool, outputs: &mut [&mut [T]]) {
    let factors = a.qr();
    let (q, r) = if full { (factors.compute_Q(), factors.R()) } else { (factors.compute_thin_Q(), factors.thin_R()) };
    store(q.as_ref(), outputs[0]);
    let (upper, zeros) = outputs[1].split_at_mut(r.nrows() * r.ncols());
    store(r, upper);
    zeros.fill(T::from(0.0));
    // The diagonal of R is real by convention, so its phases move to Q.
    for k in (0..a.nrows().min(a.ncols())).filter(|&k| T::imag_part_impl(&r[(k, k)]) != 0.0) {
        let phase = r[(k, k)] * T::from(r[(k, k)].magnitude().copysign(T::real_part_impl(&r[(k, k)])).recip());
        outputs[0].iter_mut().skip(k).step_by(q.ncols()).for_each(|value| *value *= phase);
        outputs[1][k * a.ncols()..][k..a.ncols()].iter_mut().for_each(|value| *value *= T::conj_impl(&phase));
    }
}

pub fn svd<T: Field>(a: MatRef<T>, vectors: bool, full: bool, outputs: &mut [&mut [T]]) {
    let decompose = |outputs: &mut [&mut [T]]| {
        if !vectors {
            outputs[0].iter_mut().zip(a.singular_values().ok()?).for_each(|(out, value)| *out = T::from(value));
            return Some(());
        }
        let factors = if full { a.svd() } else { a.thin_svd() }.ok()?;
        store(factors.S().column_vector().as_mat(), outputs[0]);
        store(factors.U(), outputs[1]);
        store(factors.V(), outputs[2]);
        Some(())
    };
    if !a.is_all_finite() || decompose(outputs).is_none() {
        outputs.iter_mut().for_each(|out| fill_with_nan(out));
    }
}

fn no_eigenvalues<E>(_: E) -> tenrill_tensor::Error {
    error!("the search for eigenvalues did not converge")
}

pub fn self_adjoint_eigen<T: Field>(a: MatRef<T>, vectors: bool, outputs: &mut [&mut [T]]) -> Result<()> {
    let is_finite = (0..a.nrows()).all(|i| a.get(i, ..i + 1).is_all_finite());
    ensure!(is_finite, "a matrix with a NaN or an infinity has no eigenvalues");
    if vectors {
        let factors = a.self_adjoint_eigen(Side::Lower).map_err(no_eigenvalues)?;
        store(factors.S().column_vector().as_mat(), outputs[0]);
        store(factors.U(), outputs[1]);
    } else {
        let values = a.self_adjoint_eigenvalues(Side::Lower).map_err(no_eigenvalues)?;
        outputs[0].iter_mut().zip(values).for_each(|(out, value)| *out = T::from(value));
    }
    Ok(())
}

pub fn eigen(a: MatRef<Complex64>, vectors: bool, outputs: &mut [&mut [Complex64]]) -> Result<()> {
    ensure!(a.is_all_finite(), "a matrix with a NaN or an infinity has no eigenvalues");
    let (factors, side) = (faer::linalg::solvers::Eigen::new(a).map_err(no_eigenvalues)?, a.nrows());
    let mut order: Vec<_> = (0..side).collect();
    order.sort_by(|&i, &j| factors.S()[i].norm().total_cmp(&factors.S()[j].norm()));
    for (rank, &index) in order.iter().enumerate() {
        outputs[0][rank] = factors.S()[index];
        if vectors {
            let (vector, norm) = (factors.U().col(index), factors.U().col(index).norm_l2());
            (0..side).for_each(|row| outputs[1][row * side + rank] = vector[row] / norm);
        }
    }
    Ok(())
}
