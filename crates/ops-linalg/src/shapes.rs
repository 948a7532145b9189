//! The shapes that each routine takes and gives.

use tenrill_decompose::Routine;
use tenrill_graph::prelude::*;

pub struct Shapes {
    pub batch: Dims,
    /// What each output has after the batch's axes. `None` for one that is not computed, and is an empty vector.
    pub outputs: SmallVec<[Option<Dims>; 3]>,
}

/// How many of the inputs are batches of matrices.
pub fn matrix_count(routine: Routine, inputs: usize) -> usize {
    inputs - usize::from(matches!(routine, Routine::LeastSquares { .. }))
}

impl Shapes {
    pub fn new(routine: Routine, inputs: &[&[Dim]]) -> Result<Self> {
        let wrong = |rule: &str| error!("{rule}, but the shapes are {inputs:?}");
        let (mut batch, mut matrices) = (None::<Dims>, SmallVec::<[[Dim; 2]; 4]>::new());
        for dims in inputs {
            let (own, &matrix) = dims.split_last_chunk().ok_or_else(|| wrong("matrices have two axes or more"))?;
            batch = Some(match batch {
                None => own.into(),
                Some(batch) if matches!(routine, Routine::TriangularSolve { .. }) => Dim::broadcast(&batch, own)?,
                Some(batch) => PartialShape::from(batch).merge(&Dims::from(own).into()).map_or_else(
                    |_| Err(wrong("the batches must be alike")),
                    |merged| Ok(merged.0.unwrap_or_default()),
                )?,
            });
            matrices.push(matrix);
        }
        let ([rows, cols], [b_rows, b_cols]) = (matrices[0], matrices[matrices.len() - 1]);
        let side = || rows.merge(cols).ok_or_else(|| wrong("the matrices must be square"));
        let rows_of_b = |rows: Dim| rows.merge(b_rows).ok_or_else(|| wrong("the matrices must have as many rows"));
        let least = rows.combine(cols, |rows, cols| Some(rows.min(cols)));
        let of = |dims: &[Dim]| Some(Dims::from_slice(dims));
        let outputs = match routine {
            Routine::Cholesky | Routine::Inverse { .. } => smallvec![of(&[side()?; 2])],
            Routine::CholeskyGradient => {
                side()?.merge(b_cols).ok_or_else(|| wrong("the matrices must be alike"))?;
                smallvec![of(&[rows_of_b(side()?)?; 2])]
            }
            Routine::Lu => smallvec![of(&[side()?; 2]), of(&[side()?])],
            Routine::Determinant => side().map(|_| smallvec![of(&[])])?,
            Routine::LogDeterminant => side().map(|_| smallvec![of(&[]); 2])?,
            Routine::Solve { .. } | Routine::TriangularSolve { .. } => smallvec![of(&[rows_of_b(side()?)?, b_cols])],
            Routine::LeastSquares { .. } => rows_of_b(rows).map(|_| smallvec![of(&[cols, b_cols])])?,
            Routine::Qr { full } => {
                let inner = if full { rows } else { least };
                smallvec![of(&[rows, inner]), of(&[inner, cols])]
            }
            Routine::Svd { vectors, full } => {
                let basis = |size| of(&[size, if full { size } else { least }]).filter(|_| vectors);
                smallvec![of(&[least]), basis(rows), basis(cols)]
            }
            Routine::SelfAdjointEigen { vectors } | Routine::Eigen { vectors } => {
                smallvec![of(&[side()?]), of(&[side()?; 2]).filter(|_| vectors)]
            }
            Routine::TridiagonalProduct | Routine::TridiagonalSolve { .. } => {
                let height = Dim::new(if routine == Routine::TridiagonalProduct { 1 } else { 3 });
                let fits = |[rows, cols]: &[Dim; 2]| rows.merge(height).and(cols.merge(b_rows)).is_some();
                if !matrices[..matrices.len() - 1].iter().all(fits) {
                    return Err(wrong("each diagonal must be a row, as long as a column of the right-hand side"));
                }
                smallvec![of(&[b_rows, b_cols])]
            }
        };
        Ok(Self { batch: batch.unwrap_or_default(), outputs })
    }

    pub fn output(&self, index: usize) -> Dims {
        let whole = |own: &Dims| self.batch.iter().chain(own).copied().collect();
        self.outputs[index].as_ref().map_or_else(|| smallvec![Dim::ZERO], whole)
    }
}
