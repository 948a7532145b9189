//! Matrix decompositions and solvers, on slices in row-major order.
//!
//! They are faer's, which is slow to compile. So it is instantiated here once, for `f64` and `Complex64` alone.
#![forbid(unsafe_code)]

mod factors;
mod solvers;
mod tridiagonal;

use faer::MatRef;
use faer::traits::ComplexField;
use tenrill_tensor::{Complex64, Element, Result};

/// What to compute. Each says what it takes and gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routine {
    /// A's lower triangle to L, or to NaN if A is not positive definite.
    Cholesky,
    /// L and its gradient to the gradient of A.
    CholeskyGradient,
    /// A to L and U in one matrix, and the row of A that each row of their product is.
    Lu,
    Determinant,
    /// A to the determinant's sign and the logarithm of its magnitude.
    LogDeterminant,
    Inverse {
        adjoint: bool,
    },
    /// A and B to X.
    Solve {
        adjoint: bool,
    },
    TriangularSolve {
        lower: bool,
        adjoint: bool,
    },
    /// A, B and a regularizer to X. Unless it is fast, X has the least norm and the regularizer is ignored.
    LeastSquares {
        fast: bool,
    },
    /// A to Q and R.
    Qr {
        full: bool,
    },
    /// A to the singular values, U and V.
    Svd {
        vectors: bool,
        full: bool,
    },
    /// A's lower triangle to eigenvalues, in rising order, and eigenvectors.
    SelfAdjointEigen {
        vectors: bool,
    },
    /// A complex A to eigenvalues, by rising magnitude, and eigenvectors.
    Eigen {
        vectors: bool,
    },
    /// The three diagonals, from the top, and B to their product.
    TridiagonalProduct,
    /// The three diagonals, as rows, and B to X.
    TridiagonalSolve {
        pivots: bool,
        perturbs: bool,
    },
}

#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    pub values: &'a [T],
    pub rows: usize,
    pub cols: usize,
}

pub trait Number: Element + Copy {
    /// Runs a routine on matrices that are not empty. Panics if a size does not suit it.
    fn run(routine: Routine, inputs: &[Matrix<Self>], outputs: &mut [&mut [Self]]) -> Result<()>;
}

impl Number for f64 {
    fn run(routine: Routine, inputs: &[Matrix<Self>], outputs: &mut [&mut [Self]]) -> Result<()> {
        run(routine, inputs, outputs)
    }
}

impl Number for Complex64 {
    fn run(routine: Routine, inputs: &[Matrix<Self>], outputs: &mut [&mut [Self]]) -> Result<()> {
        match routine {
            Routine::Eigen { vectors } => factors::eigen(inputs[0].view(), vectors, outputs),
            _ => run(routine, inputs, outputs),
        }
    }
}

trait Field: ComplexField<Real = f64, Canonical = Self> + Copy + From<f64> {
    fn magnitude(self) -> f64 {
        Self::abs_impl(&self)
    }
}

impl Field for f64 {}
impl Field for Complex64 {}

impl<'a, T> Matrix<'a, T> {
    fn view(&self) -> MatRef<'a, T> {
        MatRef::from_row_major_slice(self.values, self.rows, self.cols)
    }
}

fn store<T: Field>(matrix: MatRef<T>, out: &mut [T]) {
    faer::MatMut::from_row_major_slice_mut(out, matrix.nrows(), matrix.ncols()).copy_from(matrix);
}

fn run<T: Field>(routine: Routine, inputs: &[Matrix<T>], outputs: &mut [&mut [T]]) -> Result<()> {
    let (a, b) = (inputs[0].view(), inputs[inputs.len().min(2) - 1].view());
    match routine {
        Routine::Cholesky => factors::cholesky(a, outputs[0]),
        Routine::CholeskyGradient => factors::cholesky_gradient(a, b, outputs[0]),
        Routine::Lu => factors::lu(a, outputs)?,
        Routine::Determinant | Routine::LogDeterminant => factors::determinant(a, outputs),
        Routine::Inverse { adjoint } => solvers::solve(a, adjoint, None, outputs[0])?,
        Routine::Solve { adjoint } => solvers::solve(a, adjoint, Some(b), outputs[0])?,
        Routine::TriangularSolve { lower, adjoint } => solvers::triangular(a, lower, adjoint, b, outputs[0]),
        Routine::LeastSquares { fast: true } => solvers::normal_equations(a, b, inputs[2].values[0], outputs[0])?,
        Routine::LeastSquares { fast: false } => solvers::least_norm(a, b, outputs[0]),
        Routine::Qr { full } => factors::qr(a, full, outputs),
        Routine::Svd { vectors, full } => factors::svd(a, vectors, full, outputs),
        Routine::SelfAdjointEigen { vectors } => factors::self_adjoint_eigen(a, vectors, outputs)?,
        Routine::Eigen { .. } => unreachable!("eigenvalues are complex"),
        Routine::TridiagonalProduct => tridiagonal::multiply(inputs, outputs[0]),
        Routine::TridiagonalSolve { pivots, perturbs } => tridiagonal::solve(inputs, pivots, perturbs, outputs[0])?,
    }
    Ok(())
}
