//! Linear algebra on batches of matrices. Every dtype is computed in 64 bits.
#![forbid(unsafe_code)]

mod batch;
mod gradients;
mod shapes;

use tenrill_decompose::Routine;
use tenrill_graph::prelude::*;

use self::batch::Batched;

/// `$arguments` and `$attrs` are the parts of the signature that differ.
macro_rules! matrices {
    ($name:literal, $arguments:literal, $attrs:literal, |$node:ident| $routine:expr) => {
        op!($name, concat!($arguments, " where ", $attrs), |$node| Batched::new($routine, $node)?)
    };
}

#[rustfmt::skip]
pub static FAMILIES: &[&[OpType]] = &[&[
    matrices!("Cholesky", "(input: T) -> (output: T)", "T: {complex, float64, float32, float16}", |node| {
        Routine::Cholesky
    }).gradient(gradients::cholesky),
    matrices!("CholeskyGrad", "(l: T, grad: T) -> (output: T)", "T: {float16, float32, float64}", |node| {
        Routine::CholeskyGradient
    }),
    matrices!(
        "Lu", "(input: T) -> (lu: T, p: output_idx_type)",
        "T: {complex, float64, float32, float16}; output_idx_type: {indices} = int32",
        |node| Routine::Lu
    ),
    matrices!("MatrixDeterminant", "(input: T) -> (output: T)", "T: {complex, float16, float32, float64}", |node| {
        Routine::Determinant
    }).gradient(|b| gradients![b => gradients::of_log_determinant(b, b.grad()? * b.output(0).conj())]),
    matrices!(
        "LogMatrixDeterminant", "(input: T) -> (sign: T, log_abs_determinant: T)",
        "T: {complex, float16, float32, float64}",
        |node| Routine::LogDeterminant
    ).gradient(|b| gradients![b => gradients::of_log_determinant(b, b.grad_of(1))]),
    matrices!(
        "MatrixInverse", "(input: T) -> (output: T)", "adjoint: bool = false; T: {complex, float64, float32, float16}",
        |node| Routine::Inverse { adjoint: node.get("adjoint")? }
    ).gradient(gradients::inverse),
    matrices!(
        "MatrixSolve", "(matrix: T, rhs: T) -> (output: T)",
        "adjoint: bool = false; T: {complex, float64, float32, float16}",
        |node| Routine::Solve { adjoint: node.get("adjoint")? }
    ).gradient(|b| gradients::solve(b, "MatrixSolve")),
    matrices!(
        "MatrixTriangularSolve", "(matrix: T, rhs: T) -> (output: T)",
        "lower: bool = true; adjoint: bool = false; T: {floats, complex}",
        |node| Routine::TriangularSolve { lower: node.get("lower")?, adjoint: node.get("adjoint")? }
    ).gradient(|b| gradients::solve(b, "MatrixTriangularSolve")),
    matrices!(
        "MatrixSolveLs", "(matrix: T, rhs: T, l2_regularizer: float64) -> (output: T)",
        "T: {complex, float64, float32, float16}; fast: bool = true",
        |node| Routine::LeastSquares { fast: node.get("fast")? }
    ).gradient(gradients::least_squares),
    matrices!(
        "Qr", "(input: T) -> (q: T, r: T)", "full_matrices: bool = false; T: {complex, float64, float32, float16}",
        |node| Routine::Qr { full: node.get("full_matrices")? }
    ).gradient(gradients::qr),
    matrices!(
        "Svd", "(input: T) -> (s: T, u: T, v: T)",
        "compute_uv: bool = true; full_matrices: bool = false; T: {complex, float64, float32, float16}",
        |node| Routine::Svd { vectors: node.get("compute_uv")?, full: node.get("full_matrices")? }
    ).gradient(gradients::svd),
    matrices!(
        "SelfAdjointEigV2", "(input: T) -> (e: T, v: T)",
        "compute_v: bool = true; T: {complex, float64, float32, float16}",
        |node| Routine::SelfAdjointEigen { vectors: node.get("compute_v")? }
    ).gradient(gradients::self_adjoint_eigen),
    matrices!(
        "Eig", "(input: T) -> (e: Tout, v: Tout)",
        "compute_v: bool = true; T: {complex, float32, float64}; Tout: {complex}",
        |node| Routine::Eigen { vectors: node.get("compute_v")? }
    ).gradient(gradients::eigen),
    matrices!(
        "TridiagonalMatMul", "(superdiag: T, maindiag: T, subdiag: T, rhs: T) -> (output: T)",
        "T: {complex, float64, float32}",
        |node| Routine::TridiagonalProduct
    ).gradient(gradients::tridiagonal_product),
    matrices!(
        "TridiagonalSolve", "(diagonals: T, rhs: T) -> (output: T)",
        "partial_pivoting: bool = true; perturb_singular: bool = false; T: {complex, float64, float32}",
        |node| Routine::TridiagonalSolve { pivots: node.get("partial_pivoting")?, perturbs: node.get("perturb_singular")? }
    ).gradient(gradients::tridiagonal_solve),
]];
