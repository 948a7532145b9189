//! The product of a sparse matrix and a dense one.

use tenrill_graph::prelude::*;

use crate::indices::{dims_of, filled, widened};
use crate::segment::number::Number;

pub const OPS: &[OpType] = &[op!(
    "SparseTensorDenseMatMul",
    "(a_indices: Tindices, a_values: T, a_shape: int64, b: T) -> (product: T) where T: type; \
     Tindices: {indices} = int64; adjoint_a: bool = false; adjoint_b: bool = false",
    |node| SparseDenseProduct { adjoint_a: node.get("adjoint_a")?, adjoint_b: node.get("adjoint_b")? }
)
.gradient(|b| gradients![b => (), values_gradient(b), (), dense_gradient(b)])];

fn adjoint_if(is_wanted: bool, matrix: Array) -> Result<Array> {
    if is_wanted { call!("ConjugateTranspose", matrix, [1, 0]).output() } else { Ok(matrix) }
}

/// The product of the gradient and the dense matrix's adjoint, only where the sparse one has values.
fn values_gradient(b: &Backward) -> Result<Array> {
    let is_adjoint: bool = b.get("adjoint_a")?;
    let [rows, columns] = [is_adjoint, !is_adjoint].map(|second| b.input(0).gather(i32::from(second), 1));
    let dense = adjoint_if(b.get("adjoint_b")?, b.input(3).clone())?;
    let products = (b.grad()?.gather(rows, 0)? * dense.gather(columns, 0)?.conj())?.sum(1)?;
    if is_adjoint { products.conj() } else { Ok(products) }
}

fn dense_gradient(b: &Backward) -> Result<Array> {
    let product = call!("SparseTensorDenseMatMul", b.input(0), b.input(1), b.input(2), b.grad());
    adjoint_if(b.get("adjoint_b")?, product.attr("adjoint_a", !b.get::<bool>("adjoint_a")?).output()?)
}

struct SparseDenseProduct {
    adjoint_a: bool,
    adjoint_b: bool,
}

fn oriented<T>([first, second]: [T; 2], transposed: bool) -> [T; 2] {
    if transposed { [second, first] } else { [first, second] }
}

fn conjugated_if(wanted: bool, tensor: &Tensor) -> Result<Tensor> {
    let mut tensor = tensor.clone();
    if wanted && tensor.dtype().is_complex() {
        for_dtype!(tensor.dtype(), T in [Complex32, Complex64] => {
            tensor.values_mut::<T>().map(|values| values.iter_mut().for_each(|value| *value = value.conj()))
        })?;
    }
    Ok(tensor)
}

impl SparseDenseProduct {
    fn shape(&self, a: [Dim; 2], b: [Dim; 2]) -> Result<[Dim; 2]> {
        let ([rows, a_depth], [b_depth, columns]) = (oriented(a, self.adjoint_a), oriented(b, self.adjoint_b));
        ensure!(a.iter().all(|size| size.value().is_none_or(|size| size >= 0)), "{a:?} is not a valid shape");
        ensure!(a_depth.merge(b_depth).is_some(), "matrices of shapes {a:?} and {b:?} cannot be multiplied");
        Ok([rows, columns])
    }

    fn multiply<T: Number>(&self, indices: &[[i64; 2]], values: &[T], b: &Tensor, output: &mut Tensor) -> Result<()> {
        let ([rows, columns], [depth, _]) = (output.dims()?, oriented(b.dims()?, self.adjoint_b));
        let (b, mut sums) = (b.values::<T>()?, filled(output.len(), T::ZERO)?);
        for (&index, value) in indices.iter().zip(values) {
            let [row, k] = oriented(index, self.adjoint_a).map(|at| usize::try_from(at).unwrap_or(usize::MAX));
            ensure!(
                row < rows && k < depth,
                "index {index:?} is outside {:?}",
                oriented([rows, depth], self.adjoint_a)
            );
            let sums = sums[row * columns..][..columns].iter_mut();
            let add = |(sum, term): (&mut T::Wide, &T)| *sum = T::add(*sum, T::multiply(value.widen(), term.widen()));
            match self.adjoint_b {
                true => sums.zip(b[k..].iter().step_by(depth)).for_each(add),
                false => sums.zip(&b[k * columns..]).for_each(add),
            }
        }
        output.values_mut::<T>()?.iter_mut().zip(sums).for_each(|(value, sum)| *value = T::narrow(sum));
        Ok(())
    }
}

impl Op for SparseDenseProduct {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let a = inputs[2].elements().and_then(|sizes| sizes[..].try_into().ok()).unwrap_or([Dim::UNKNOWN; 2]);
        Ok(facts![Fact::new(self.shape(a, inputs[3].ranked()?)?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let ([len], indices) = (dims_of("a_values", &inputs[1])?, inputs[0].shape());
        ensure!(indices == [len, 2], "a_indices must have shape [{len}, 2], but has shape {indices:?}");
        let ([2], &[rows, columns]) = (inputs[2].shape(), inputs[2].values::<i64>()?) else {
            bail!("a_shape must be a vector of two sizes, but has shape {:?}", inputs[2].shape())
        };
        ensure!(rows.min(columns) >= 0, "[{rows}, {columns}] is not a valid shape");
        let shape = self.shape([rows, columns].map(Dim::new), dims_of("b", &inputs[3])?.map(Dim::from))?;
        let mut output = Tensor::zeros(inputs[1].dtype(), &Dim::concrete(&shape)?)?;
        if !output.is_empty() && !inputs[3].is_empty() {
            let (values, b) = (conjugated_if(self.adjoint_a, &inputs[1])?, conjugated_if(self.adjoint_b, &inputs[3])?);
            let indices = widened(&inputs[0])?;
            for_dtype!(b.dtype(), T in numbers => {
                self.multiply::<T>(indices.as_chunks().0, values.values()?, &b, &mut output)
            })?;
        }
        Ok(outputs![output])
    }
}
