//! A pointwise convolution that makes its own input, from float32 images with channels last.

use tenrill_dense::{self as dense, FilterShape, Matrix};
use tenrill_graph::prelude::*;

use super::PackedFilter;
use crate::layer::{PackedProduct, Unshared, run_as_product};
use crate::{Epilogue, Product};

#[derive(Clone)]
pub enum Prologue {
    /// Takes images, and a factor for each image and channel.
    Gates,
    /// Takes this many images, joins their channels, and applies the steps, which have no residual.
    Join { parts: usize, steps: Epilogue },
}

/// Takes the prologue's inputs, and then a constant filter.
#[derive(Clone)]
pub struct Pointwise {
    prologue: Prologue,
    shape: FilterShape,
    filter: Option<Arc<PackedFilter>>,
}

impl Pointwise {
    pub fn new(prologue: Prologue, shape: FilterShape) -> Self {
        Self { prologue, shape, filter: None }
    }

    /// How many of the inputs are images, and where the filter is.
    fn positions(&self) -> (usize, usize) {
        match self.prologue {
            Prologue::Gates => (1, 2),
            Prologue::Join { parts, .. } => (parts, parts),
        }
    }

    /// The images as matrices with a row for each pixel.
    fn parts<'a>(&self, inputs: &'a Inputs) -> Result<SmallVec<[Matrix<'a>; 8]>> {
        let part = |images: &'a Tensor| {
            let [batch, rows, cols, channels] = images.dims()?;
            Ok(Matrix::new(images.values()?, batch * rows * cols, channels))
        };
        inputs.iter().take(self.positions().0).map(part).collect()
    }

    /// The shape of the result.
    fn check(&self, inputs: &Inputs) -> Result<[usize; 4]> {
        let first @ [batch, rows, cols, _] = inputs[0].dims()?;
        let mut channels = 0usize;
        for part in inputs.iter().take(self.positions().0) {
            let shape = part.dims::<4>()?;
            ensure!(shape[..3] == first[..3], "cannot join the channels of {first:?} and {shape:?}");
            channels = channels.saturating_add(shape[3]);
        }
        ensure!(channels == self.shape.inputs, "expected {} channels, got {channels}", self.shape.inputs);
        let gates_suit = !matches!(self.prologue, Prologue::Gates) || inputs[1].len() == batch * channels;
        ensure!(gates_suit, "gates of shape {:?} do not suit {first:?}", inputs[1].shape());
        Ok([batch, rows, cols, self.shape.outputs])
    }
}

impl Op for Pointwise {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let [batch, rows, cols, _] = inputs[0].ranked()?;
        Ok(facts![Fact::new([batch, rows, cols, self.shape.outputs.into()])])
    }

    run_as_product!();

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        inputs.iter().take(self.positions().0).map(Tensor::len).sum::<usize>().saturating_mul(self.shape.outputs)
    }
}

impl Product for Pointwise {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs> {
        let shape = self.check(inputs)?;
        let filter = match &self.filter {
            Some(filter) => filter,
            None => &PackedFilter::new(&inputs[self.positions().1], self.shape, &mut Unshared(pool))?,
        };
        let out = epilogue.fill(inputs, &shape, self.shape.outputs, |inputs, out, epilogue| {
            let (steps, gates) = match &self.prologue {
                Prologue::Gates => (dense::Epilogue::default(), Some(inputs[1].values()?)),
                Prologue::Join { steps, .. } => (steps.terms()?, None),
            };
            filter.0.convolve_prologue(
                pool,
                &dense::Prologue { parts: &self.parts(inputs)?, steps, gates },
                out,
                epilogue,
            );
            Ok(())
        })?;
        Ok(outputs![out])
    }

    fn pack(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<PackedProduct>> {
        let (_, position) = self.positions();
        let Some(weights) = inputs.get(position).and_then(|filter| filter.constant()) else { return Ok(None) };
        let filter = Some(PackedFilter::new(weights, self.shape, packer)?);
        Ok(Some((Arc::new(Self { filter, ..self.clone() }), (0..position).collect())))
    }
}
