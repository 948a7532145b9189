//! Weights of these sizes have their terms paired on some processors. What is checked here holds on all.

use fastrand::Rng;
use tenrill_dense::{Epilogue, Matrix, MatrixMut, PackedMatrix, matmul};
use tenrill_kernels::Pool;

use crate::support::{Guarded, Sum, TOLERANCE, Terms, any_pool, pick};

fn product(pool: Pool, left: &[f32], right: &[f32], depth: usize) -> Vec<f32> {
    let (rows, cols) = (left.len() / depth, right.len() / depth);
    let packed = PackedMatrix::new(pool, Matrix::new(right, depth, cols)).unwrap();
    let mut out = vec![0.0; rows * cols];
    matmul(pool, Matrix::new(left, rows, depth), &packed, MatrixMut::new(&mut out, rows, cols), &Epilogue::default());
    out
}

fn exact(row: &[f32], right: &[f32], col: usize) -> Sum {
    let mut sum = Sum::default();
    row.iter().zip(right[col..].iter().step_by(right.len() / row.len())).for_each(|(&a, &b)| sum.add(a, b));
    sum
}

fn norm<'a>(values: impl IntoIterator<Item = &'a f32>) -> f64 {
    values.into_iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt()
}

#[test]
fn every_tile_and_epilogue_matches_float64() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..40 {
        let (m, k, n) = (
            pick(rng, &[1, 1, 1, 32]) + rng.usize(..11),
            pick(rng, &[96, 96, 130, 770, 1537]) + rng.usize(..50),
            rng.usize(96..170),
        );
        let [left, right, mut out] = [m * k, k * n, m * n].map(|len| Guarded::random(rng, len));
        let (pool, terms, before) = (any_pool(rng), Terms::random(rng, m, n), out.to_vec());
        let packed = PackedMatrix::new(pool, Matrix::new(&right, k, n)).unwrap();
        matmul(pool, Matrix::new(&left, m, k), &packed, MatrixMut::new(&mut out, m, n), &terms.epilogue());
        for at in 0..m * n {
            let sum = exact(&left[at / n * k..][..k], &right, at % n);
            terms.check(&format!("{m}x{k}x{n}"), at, sum, before[at], out[at]);
        }
    }
}

#[test]
fn the_error_is_small_beside_the_norms_at_any_scale() {
    let rng = &mut Rng::with_seed(2);
    for (depth, weight_scale) in [(100, 1e-8), (384, 1.0), (2000, 1e6)] {
        let cols = 100;
        // Columns as uneven as may be paired, and rows that are positive, lopsided, or out of range.
        let weight = |at: usize| (rng.f32() - 0.4) * weight_scale * [1.0, 12.0][at % 2];
        let right: Vec<f32> = (0..depth * cols).map(weight).collect();
        let scales = [1e-20, 1e-10, 1e-3, 1.0, 1e5, 1e10, 1e20];
        let value = |at: usize| scales[at / depth % 7] * rng.f32().powi([1, 300][at / depth / 7]);
        let left: Vec<f32> = (0..14 * depth).map(value).collect();
        for (at, got) in product(any_pool(rng), &left, &right, depth).into_iter().enumerate() {
            let (row, col) = (&left[at / cols * depth..][..depth], at % cols);
            let bound = 2.0 * TOLERANCE * norm(row) * norm(right[col..].iter().step_by(cols));
            let error = (f64::from(got) - exact(row, &right, col).value).abs();
            assert!(error <= bound, "element {at} at depth {depth} is off by {error}, above {bound}");
        }
    }
}

#[test]
fn uneven_weights_keep_the_error_small_beside_the_terms() {
    let (rng, side) = (&mut Rng::with_seed(3), 128);
    let mut left = Guarded::random(rng, side);
    left[0] = 1e7;
    let patterns: [fn(usize, usize) -> f32; 5] = [
        |k, _| if k == 0 { 1e-7 } else { 1.0 },
        |_, col| if col == 5 { 1e-7 } else { 1.0 },
        |k, col| f32::from(k % 2 == col % 2),
        |k, col| f32::from(k >= col),
        |k, col| if k == col { 1.0 } else { 1e-7 },
    ];
    for (index, pattern) in patterns.into_iter().enumerate() {
        let right: Vec<f32> = (0..side * side).map(|at| (rng.f32() - 0.5) * pattern(at / side, at % side)).collect();
        for (col, got) in product(Pool::SERIAL, &left, &right, side).into_iter().enumerate() {
            let sum = exact(&left, &right, col);
            assert!(
                (f64::from(got) - sum.value).abs() <= 2.0 * TOLERANCE * sum.magnitude,
                "pattern {index}, column {col}"
            );
        }
    }
}

#[test]
fn special_rows_stay_exact_and_leave_the_others_alone() {
    let (rng, side) = (&mut Rng::with_seed(4), 130);
    let (mut left, right) = (Guarded::random(rng, 60 * side), Guarded::random(rng, side * side));
    left[side..2 * side].fill(0.0);
    let alone = product(Pool::SERIAL, &left[..side], &right, side);
    assert_eq!(product(Pool::new(0), &left, &right, side)[..2 * side], [alone.clone(), vec![0.0; side]].concat());

    (left[2 * side], left[3 * side + 7]) = (f32::INFINITY, f32::NAN);
    let out = product(Pool::new(0), &left, &right, side);
    assert_eq!(out[..side], alone);
    assert!(out[2 * side..3 * side].iter().zip(&right[..side]).all(|(&got, weight)| got == weight * f32::INFINITY));
    assert!(out[3 * side..4 * side].iter().all(|got| got.is_nan()));
}
