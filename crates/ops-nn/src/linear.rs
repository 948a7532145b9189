//! The product of a tensor's last axes with constant weights, which every form of dense layer becomes.

use std::ops::RangeInclusive;

use tenrill_dense::{Matrix, MatrixMut, PackedMatrix, Weights, matmul};
use tenrill_graph::prelude::*;
use tenrill_tensor::MAX_RANK;

use crate::layer::{PackedProduct, exhausted, run_as_product};
use crate::matmul::matrix;
use crate::{Epilogue, Product};

/// Takes a float32 tensor and weights of any shape. Each position of the tensor's leading axes is one row.
#[derive(Clone, Debug, PartialEq)]
pub struct Linear {
    /// The input's last axes, which are summed over.
    pub summed: Shape,
    /// The output's last axes.
    pub added: Shape,
    /// Whether the weights have the added axes first.
    pub transposed: bool,
    /// How many leading axes the input may have.
    pub leading: RangeInclusive<usize>,
}

/// The second of two operands, if it is a float32 constant that is not empty.
pub(crate) fn float_weights<'a>(inputs: &[&'a Fact]) -> Option<&'a Tensor> {
    let [_, weights] = inputs else { return None };
    weights.constant().filter(|weights| weights.dtype() == DType::F32 && !weights.is_empty())
}

impl Linear {
    pub fn new(summed: &[usize], added: &[usize], transposed: bool) -> Self {
        Self { summed: summed.into(), added: added.into(), transposed, leading: 0..=MAX_RANK }
    }

    pub fn depth(&self) -> usize {
        self.summed.iter().product()
    }

    pub fn cols(&self) -> usize {
        self.added.iter().product()
    }

    pub(crate) fn shape(&self, input: &[Dim]) -> Result<Dims> {
        let leading = input.len().checked_sub(self.summed.len()).filter(|leading| self.leading.contains(leading));
        let agrees = |(dim, &size): (&Dim, &usize)| dim.merge(size.into()).is_some();
        let leading = leading.filter(|&leading| input[leading..].iter().zip(&self.summed).all(agrees));
        let wrong = || error!("cannot multiply {input:?} by weights that take {:?} to {:?}", self.summed, self.added);
        let mut dims = Dims::from_slice(&input[..leading.ok_or_else(wrong)?]);
        dims.extend_from_slice(Dim::slice(&self.added));
        Ok(dims)
    }

    pub(crate) fn matrix<'a>(&self, weights: &'a Tensor) -> Result<Matrix<'a>> {
        Ok(matrix(weights.values()?, self.depth(), self.cols(), self.transposed))
    }

    pub(crate) fn packed(&self, weights: &Tensor, packer: &mut dyn Packer) -> Result<Arc<PackedWeights>> {
        let (pool, transposed) = (packer.pool(), self.transposed);
        let layout = format!("linear {}x{} {transposed}", self.depth(), self.cols());
        packer.pack(weights, &layout, || {
            let matrix = PackedMatrix::new(pool, self.matrix(weights)?);
            Ok(PackedWeights { matrix: matrix.map_err(exhausted)?, transposed })
        })
    }

    fn multiply(
        &self,
        inputs: &mut Inputs,
        packed: Option<&PackedMatrix>,
        pool: Pool,
        epilogue: &Epilogue,
    ) -> Result<Outputs> {
        let (shape, cols) = (Dim::concrete(&self.shape(Dim::slice(inputs[0].shape()))?)?, self.cols());
        Ok(outputs![epilogue.fill(inputs, &shape, cols, |inputs, out, epilogue| {
            let weights: Weights = match packed {
                Some(packed) => packed.into(),
                None => self.matrix(&inputs[1])?.into(),
            };
            let rows = out.len() / cols;
            let left = Matrix::new(inputs[0].values()?, rows, self.depth());
            matmul(pool, left, weights, MatrixMut::new(out, rows, cols), epilogue);
            Ok(())
        })?])
    }
}

impl Op for Linear {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].dims().map(|dims| self.shape(dims).map(Fact::new)).into_iter().collect()
    }

    run_as_product!();

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        inputs[0].len().saturating_mul(self.cols())
    }
}

impl Product for Linear {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs> {
        self.multiply(inputs, None, pool, epilogue)
    }

    fn pack(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<PackedProduct>> {
        let Some(weights) = inputs[1].constant() else { return Ok(None) };
        let weights = self.packed(weights, packer)?;
        Ok(Some((Arc::new(PackedLinear { linear: self.clone(), weights }), vec![0])))
    }
}

pub(crate) struct PackedWeights {
    pub matrix: PackedMatrix,
    transposed: bool,
}

impl Packed for PackedWeights {
    fn unpack(&self, original: &mut Tensor) -> Result<()> {
        self.matrix.unpack(original.values_mut()?);
        if self.transposed {
            let upright = original.clone().reshape(&[self.matrix.rows(), self.matrix.cols()])?;
            *original = tenrill_ops_array::transpose(&upright, &[1, 0], Pool::SERIAL)?.reshape(original.shape())?;
        }
        Ok(())
    }
}

struct PackedLinear {
    linear: Linear,
    weights: Arc<PackedWeights>,
}

impl Op for PackedLinear {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.linear.infer(inputs)
    }

    run_as_product!();

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        self.linear.multiply_adds(inputs)
    }
}

impl Product for PackedLinear {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs> {
        self.linear.multiply(inputs, Some(&self.weights.matrix), pool, epilogue)
    }
}
