//! Decompositions and solvers.

use tenrill_oracle::prelude::*;
use tenrill_tensor::Complex64;

const KINDS: &[DType] = &[F32, F64, DType::Complex64, DType::Complex128];
const REALS: &[DType] = &[F32, F64];

/// Two matrices whose lower triangles are those of positive definite ones.
pub fn dominant() -> Input {
    let numbers = [4.0, 0.3, -1.0, 1.0, 5.0, 0.7, 0.5, -2.0, 7.0, 9.0, -1.0, 2.0, -3.0, 6.0, 0.1, 1.0, 0.2, 3.0];
    values(&[2, 3, 3], &numbers)
}

fn singular() -> Input {
    values(&[2, 2], &[1.0, 2.0, 2.0, 4.0])
}

#[test]
fn square_matrices() {
    for op in ["Cholesky", "Lu", "MatrixDeterminant", "LogMatrixDeterminant", "MatrixInverse"] {
        case(op).input(dominant()).sweep_over("T", KINDS).check();
        case(op).input(f32s(&[0, 3, 3])).check();
        case(op).input(f32s(&[2, 3])).fails();
        case(op).input(f32s(&[3])).fails();
        case(op).input(1.0f32).fails();
    }
    for op in ["Lu", "MatrixDeterminant", "LogMatrixDeterminant", "MatrixInverse"] {
        // Complex pivots are chosen by another norm than in TensorFlow.
        let dtypes: &[_] = if op == "Lu" { &[F64] } else { &[F64, DType::Complex128] };
        case(op).input(f64s(&[40, 9, 9])).sweep_over("T", dtypes).tolerance(1e-2).check();
        case(op).input(singular()).agrees();
        case(op).input(f32s(&[2, 0, 0])).check();
    }
    case("Lu").input(dominant()).attr("output_idx_type", I64).check();
    case("MatrixInverse").input(f64s(&[3, 3])).attr("adjoint", true).sweep_over("T", KINDS).tolerance(1e-4).check();
    case("MatrixInverse").input(values(&[1, 1], &[f64::INFINITY])).agrees();
    // TensorFlow leaves the upper triangle unset.
    case("Cholesky").input(values(&[2, 2], &[1.0, 0.0, 3.0, 1.0])).expect([filled(&[2, 2], f64::NAN)]);
    case("CholeskyGrad").input(dominant()).input(f32s(&[2, 3, 3])).sweep_over("T", REALS).check();
    case("CholeskyGrad").input(dominant()).input(f32s(&[2, 3, 2])).fails();
}

#[test]
fn solvers() {
    for adjoint in [false, true] {
        let solve = |op, rhs: &[usize]| case(op).input(dominant()).input(f32s(rhs)).attr("adjoint", adjoint);
        solve("MatrixSolve", &[2, 3, 4]).sweep_over("T", KINDS).check();
        solve("MatrixSolve", &[2, 3, 0]).check();
        solve("MatrixSolve", &[2, 4, 4]).fails();
        solve("MatrixSolve", &[3, 4]).fails();
        for lower in [false, true] {
            solve("MatrixTriangularSolve", &[3, 1, 3, 2]).attr("lower", lower).sweep_over("T", KINDS).check();
        }
        solve("MatrixTriangularSolve", &[3, 3, 2]).fails();
    }
    case("MatrixSolve").input(singular()).input(f32s(&[2, 1])).fails();
    for (shape, fast) in [([5, 3], true), ([3, 5], true), ([5, 3], false), ([3, 5], false)] {
        let solve = case("MatrixSolveLs").input(f64s(&shape)).input(f64s(&[shape[0], 2])).input(scalar(0.25));
        solve.attr("fast", fast).sweep_over("T", KINDS).tolerance(1e-4).check();
    }
    // TensorFlow leaves this result unset.
    case("MatrixSolveLs").input(f32s(&[0, 2])).input(f32s(&[0, 1])).input(scalar(0.0)).expect([filled(&[2, 1], 0.0)]);
    let deficient =
        |regularizer: f64| case("MatrixSolveLs").input(singular()).input(f32s(&[2, 1])).input(scalar(regularizer));
    deficient(0.0).attr("fast", false).check();
    deficient(-1.0).fails();
}

#[test]
fn tridiagonal_matrices() {
    for side in [1, 2, 7] {
        let product = (0..3).fold(case("TridiagonalMatMul"), |case, _| case.input(f32s(&[2, 1, side])));
        product.input(f32s(&[2, side, 3])).sweep_over("T", KINDS).check();
        for pivots in [false, true] {
            let solve = case("TridiagonalSolve").input(f64s(&[2, 3, side])).input(f64s(&[2, side, 3]));
            solve.attr("partial_pivoting", pivots).sweep_over("T", &[F64, DType::Complex128]).tolerance(1e-2).check();
        }
    }
    case("TridiagonalSolve").input(filled(&[3, 4], 0.0)).input(f32s(&[4, 1])).agrees();
    case("TridiagonalSolve").input(f32s(&[2, 4])).input(f32s(&[4, 1])).fails();
    case("TridiagonalSolve").input(f32s(&[3, 4])).input(f32s(&[5, 1])).fails();
}

/// The elements of `a * diag(scales) * b^H`, for as many columns as there are scales.
fn recompose(a: &Tensor, scales: &Tensor, b: &Tensor) -> Vec<Complex64> {
    let [x, s, y] = [a, scales, b].map(|tensor| tensor.values::<Complex64>().unwrap());
    let rows = |values, tensor: &Tensor| <[Complex64]>::chunks(values, tensor.shape()[1]);
    let entry = |p: &[Complex64], q: &[Complex64]| (0..s.len()).map(|k| p[k] * s[k] * q[k].conj()).sum();
    rows(x, a).flat_map(|p| rows(y, b).map(move |q| entry(p, q))).collect()
}

fn assert_close(actual: &[Complex64], expected: &Tensor) {
    let expected = expected.values::<Complex64>().unwrap();
    assert!(actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| (a - b).norm() < 1e-10));
}

/// Vectors are fixed only up to a sign or phase, so they are checked by what they multiply to.
#[test]
fn decompositions() {
    for (shape, full) in [([4, 4], false), ([5, 3], false), ([5, 3], true), ([3, 5], false), ([3, 5], true)] {
        case("Qr").input(f32s(&shape)).attr("full_matrices", full).sweep_over("T", REALS).tolerance(1e-4).check();
        let svd = |input: Input| case("Svd").input(input).attr("full_matrices", full);
        svd(f32s(&shape)).only(&[0]).sweep_over("T", KINDS).check();
        svd(f32s(&shape)).shapes_only().check();
        svd(f32s(&shape)).attr("compute_uv", false).only(&[0]).check();
        let matrix = random(DType::Complex128, &shape).to_tensor(1);
        let parts = svd(matrix.clone().into()).results();
        assert_close(&recompose(&parts[1], &parts[0], &parts[2]), &matrix);
        let [q, r] = &case("Qr").input(matrix.clone()).attr("full_matrices", full).results()[..] else { panic!() };
        let mut diagonal = r.values::<Complex64>().unwrap().iter().step_by(shape[1] + 1).take(shape[0].min(shape[1]));
        assert!(diagonal.all(|value| value.im.abs() < 1e-12));
        assert_close(case("MatMul").input(q.clone()).input(r.clone()).results()[0].values().unwrap(), &matrix);
    }
    case("Svd").input(filled(&[2, 2], f64::NAN)).only(&[0]).check();
    case("Svd").input(f32s(&[0, 3])).attr("full_matrices", true).check();
    case("Qr").input(f32s(&[0, 2, 3])).check();
    case("Qr").input(f32s(&[3])).fails();

    case("SelfAdjointEigV2").input(dominant()).only(&[0]).sweep_over("T", KINDS).check();
    case("SelfAdjointEigV2").input(dominant()).attr("compute_v", false).only(&[0]).check();
    case("SelfAdjointEigV2").input(f32s(&[2, 3])).fails();
    let symmetric = values(&[2, 2], &[2.0, -1.0, -1.0, 5.0]).of(DType::Complex128).to_tensor(0);
    let parts = case("SelfAdjointEigV2").input(symmetric.clone()).results();
    assert_close(&recompose(&parts[1], &parts[0], &parts[1]), &symmetric);

    let eigen = |input: Input| case("Eig").input(input).attr("Tout", DType::Complex128);
    eigen(random(DType::Complex128, &[2, 4, 4])).only(&[0]).tolerance(1e-2).check();
    eigen(f64s(&[2, 3])).fails();
    let parts = eigen(symmetric.clone().into()).results();
    assert_close(&recompose(&parts[1], &parts[0], &parts[1]), &symmetric);
}
