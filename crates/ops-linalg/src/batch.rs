//! Runs a routine on each matrix of a batch.

use parking_lot::Mutex;
use tenrill_decompose::{Matrix, Number, Routine};
use tenrill_graph::prelude::*;
use tenrill_kernels::with_denormals;
use tenrill_ops_math::cast;

use crate::shapes::{Shapes, matrix_count};

/// Fewer multiply-adds than this are not worth another thread.
const WORK_PER_TASK: usize = 20_000;
/// What a call of a routine costs by itself, in multiply-adds.
const OVERHEAD: usize = 1000;

pub struct Batched {
    routine: Routine,
    dtypes: SmallVec<[DType; 3]>,
}

impl Batched {
    pub fn new(routine: Routine, node: &Setup) -> Result<Self> {
        let needs_pivots = routine == Routine::TridiagonalSolve { pivots: false, perturbs: true };
        ensure!(!needs_pivots, "perturb_singular needs partial_pivoting");
        Ok(Self { routine, dtypes: node.output_types()?.iter().map(|port| port.dtype).collect() })
    }

    fn run_as<T: Number>(&self, inputs: &mut Inputs, shapes: &Shapes, pool: Pool) -> Result<Outputs> {
        let batch = Dim::concrete(&shapes.batch)?;
        let widened = (0..inputs.len()).map(|index| cast(inputs.take(index), T::DTYPE, pool));
        let inputs = widened.collect::<Result<SmallVec<[_; 4]>>>()?;
        let allocate = |index| Tensor::zeros(T::DTYPE, &Dim::concrete(&shapes.output(index))?);
        let mut outputs = (0..self.dtypes.len()).map(allocate).collect::<Result<Outputs>>()?;
        if inputs.iter().any(Tensor::is_empty) {
            self.fill_for_empty(&mut outputs, pool)?;
        } else {
            self.run_each::<T>(&inputs, &batch, &mut outputs, pool)?;
        }
        outputs.into_iter().zip(&self.dtypes).map(|(output, &dtype)| cast(output, dtype, pool)).collect()
    }

    /// An empty matrix has the determinant 1, and the unit vectors are a basis.
    fn fill_for_empty(&self, outputs: &mut Outputs, pool: Pool) -> Result<()> {
        let (chosen, is_matrix) = match self.routine {
            Routine::Determinant | Routine::LogDeterminant => (0..1, false),
            Routine::Qr { full: true } => (0..1, true),
            Routine::Svd { vectors: true, full: true } => (1..3, true),
            _ => return Ok(()),
        };
        for output in outputs[chosen].iter_mut().filter(|output| !output.is_empty()) {
            let side = if is_matrix { output.shape()[output.rank() - 1] } else { 1 };
            let mut ones = Tensor::zeros(DType::F64, output.shape())?;
            let matrices = ones.values_mut::<f64>()?.chunks_mut(side * side);
            matrices.flat_map(|matrix| matrix.iter_mut().step_by(side + 1)).for_each(|value| *value = 1.0);
            *output = cast(ones, output.dtype(), pool)?;
        }
        Ok(())
    }

    fn run_each<T: Number>(&self, inputs: &[Tensor], batch: &[usize], outputs: &mut Outputs, pool: Pool) -> Result<()> {
        let (count, size) =
            (element_count(batch)?, |input: &Tensor| input.shape().last_chunk().copied().unwrap_or([1, 1]));
        let [rows, cols] = size(&inputs[0]);
        let work = count.saturating_mul(OVERHEAD + rows * cols * rows.min(cols));
        let per_task = count.div_ceil((work / WORK_PER_TASK).clamp(1, 4 * pool.threads()));
        let mut tasks: Vec<_> = (0..count.div_ceil(per_task)).map(|_| Mutex::new((Vec::new(), Ok(())))).collect();
        for output in outputs.iter_mut().filter(|output| !output.is_empty()) {
            let len = output.len() / count;
            let shares = output.values_mut::<T>()?.chunks_mut(per_task * len);
            tasks.iter_mut().zip(shares).for_each(|(task, share)| task.get_mut().0.push(share.chunks_mut(len)));
        }
        pool.run(tasks.len(), &|task| {
            let (shares, result) = &mut *tasks[task].lock();
            *result = (task * per_task..count.min((task + 1) * per_task)).try_for_each(|index| {
                let matrices = inputs.iter().map(|input| {
                    let ([rows, cols], own) = (size(input), &input.shape()[..input.rank().saturating_sub(2)]);
                    let values = &input.values()?[broadcast_index(index, batch, own) * rows * cols..][..rows * cols];
                    Ok(Matrix { values, rows, cols })
                });
                let mut outs: SmallVec<[_; 3]> = shares.iter_mut().filter_map(Iterator::next).collect();
                let matrices = matrices.collect::<Result<SmallVec<[_; 4]>>>()?;
                // faer's complex reciprocals pass through denormals.
                with_denormals(|| T::run(self.routine, &matrices, &mut outs))
            });
        });
        tasks.into_iter().try_for_each(|task| task.into_inner().1)
    }
}

/// Which item of a batch of shape `own` stands at `index` once that is broadcast to `batch`.
fn broadcast_index(mut index: usize, batch: &[usize], own: &[usize]) -> usize {
    let (mut found, mut stride) = (0, 1);
    for (&size, &own_size) in batch.iter().rev().zip(own.iter().rev()) {
        (found, stride, index) = (found + index % size % own_size * stride, stride * own_size, index / size);
    }
    found
}

impl Op for Batched {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let matrices = inputs[..matrix_count(self.routine, inputs.len())].iter().map(|input| input.dims());
        let Some(dims) = matrices.collect::<Option<SmallVec<[_; 4]>>>() else { return Ok(facts![]) };
        let shapes = Shapes::new(self.routine, &dims)?;
        Ok((0..shapes.outputs.len()).map(|index| Fact::new(shapes.output(index))).collect())
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let count = matrix_count(self.routine, inputs.len());
        let dims: SmallVec<[_; 4]> = inputs.iter().take(count).map(|input| Dim::slice(input.shape())).collect();
        let shapes = Shapes::new(self.routine, &dims)?;
        drop(dims);
        if let Some(regularizer) = inputs.iter().nth(count) {
            let is_valid = regularizer.rank() == 0 && *regularizer.item::<f64>()? >= 0.0;
            ensure!(is_valid, "l2_regularizer must be a scalar that is not negative, but is {regularizer}");
        }
        match self.dtypes[0].is_complex() {
            true => self.run_as::<Complex64>(inputs, &shapes, host.pool()),
            false => self.run_as::<f64>(inputs, &shapes, host.pool()),
        }
    }
}
