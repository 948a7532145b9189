//! The gradient of a convolution with respect to its input, which also serves to enlarge images.

use tenrill_dense::{FilterShape, Geometry, TransposedFilter};
use tenrill_graph::prelude::*;

use super::general::{self, Direction};
use super::{Convolution, multiply_adds};
use crate::form::widened;
use crate::layer::{PackedProduct, Unshared, exhausted, run_as_product};
use crate::{Epilogue, Product};

/// Takes the shape of this convolution's input, its filter, and images of the shape of its output.
/// Its epilogue can have no residual, and a depthwise one takes no epilogue.
#[derive(Clone, Copy, Debug)]
pub struct TransposedConvolution(pub Convolution);

impl TransposedConvolution {
    /// `sizes` is the whole shape, or only the rows and columns.
    fn shape(&self, sizes: Option<&[Dim]>, filter: [Dim; 4], images: [Dim; 4]) -> Result<[Dim; 4]> {
        let layout = self.0.window.layout;
        let mut shape = match sizes {
            None => [Dim::UNKNOWN; 4],
            Some(&[rows, cols]) => layout.arrange([images[0], rows, cols, filter[2]]),
            Some(sizes) => {
                sizes.try_into().map_err(|_| error!("input_sizes must have 2 or 4 values, got {sizes:?}"))?
            }
        };
        let expected = self.0.shape(shape, filter)?;
        ensure!(
            expected.iter().zip(images).all(|(dim, other)| dim.merge(other).is_some()),
            "convolving {shape:?} with a filter of shape {filter:?} gives {expected:?}, but out_backprop is {images:?}"
        );
        shape[0] = shape[0].merge(images[0]).unwrap_or(shape[0]);
        Ok(shape)
    }

    /// The shape of the result, and where the filter lies on it.
    fn place(&self, sizes: &Tensor, filter: [usize; 4], images: &Tensor) -> Result<([usize; 4], Geometry)> {
        sizes.dims::<1>().context(|| "input_sizes")?;
        let sizes: Dims = sizes.integers()?.into_iter().map(Dim::new).collect();
        Dim::concrete(&sizes)?;
        let shape = Dim::concrete(&self.shape(Some(&sizes), filter.map(Dim::from), images.dims()?.map(Dim::from))?)?;
        element_count(&shape)?;
        let shape = std::array::from_fn(|axis| shape[axis]);
        Ok((shape, self.0.window.geometry(shape, [filter[0], filter[1]])?))
    }

    fn packed(&self, weights: &Tensor, shape: FilterShape, packer: &mut dyn Packer) -> Result<PackedTransposed> {
        let (pool, strides) = (packer.pool(), self.0.window.strides);
        let filter = packer.pack(weights, &format!("transposed convolution {shape:?} {strides:?}"), || {
            TransposedFilter::new(pool, weights.values()?, shape, strides).map(PackedFilter).map_err(exhausted)
        })?;
        Ok(PackedTransposed { op: *self, weights_shape: weights.dims()?, filter })
    }
}

impl Op for TransposedConvolution {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(self.shape(inputs[0].as_shape()?.dims(), inputs[1].ranked()?, inputs[2].ranked()?)?)])
    }

    run_as_product!();

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        let outputs = inputs[2].dims().map_or(0, |dims| self.0.window.layout.to_nhwc(dims)[3]);
        (inputs[2].len() / outputs.max(1)).saturating_mul(inputs[1].len())
    }
}

impl Product for TransposedConvolution {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs> {
        let (filter, layout) = (inputs[1].dims()?, self.0.window.layout);
        let (out_shape, geometry) = self.place(&inputs[0], filter, &inputs[2])?;
        if out_shape.contains(&0) || inputs[1].is_empty() {
            return Ok(outputs![Tensor::zeros(inputs[2].dtype(), &out_shape)?]);
        }
        let shape = self.0.filter_shape(layout.to_nhwc(out_shape)[3], filter);
        let out = layout.in_kernel_form(pool, &inputs[2], &out_shape, |images, out| {
            let weights = widened(&inputs[1], pool)?;
            if weights.dtype() != DType::F32 {
                return general::convolve(pool, Direction::Transposed, &geometry, &shape, images, &weights, out);
            }
            if self.0.depthwise {
                shape.depthwise(weights.values()?).input_gradient(pool, &geometry, images.values()?, out.values_mut()?);
                return Ok(());
            }
            self.packed(&weights, shape, &mut Unshared(pool))?.convolve(pool, &geometry, images, out, epilogue)
        })?;
        Ok(outputs![out])
    }

    fn pack(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<PackedProduct>> {
        let (Ok(result), false) = (self.infer(inputs), self.0.depthwise) else { return Ok(None) };
        let Some((weights, shape)) = self.0.constant_filter(&result[0], inputs[1]) else { return Ok(None) };
        Ok(Some((Arc::new(self.packed(weights, shape, packer)?), vec![0, 2])))
    }
}

struct PackedFilter(TransposedFilter);

impl Packed for PackedFilter {
    fn unpack(&self, original: &mut Tensor) -> Result<()> {
        self.0.unpack(original.values_mut()?).map_err(exhausted)
    }
}

/// Takes the shape of the result, and float32 images.
struct PackedTransposed {
    op: TransposedConvolution,
    weights_shape: [usize; 4],
    filter: Arc<PackedFilter>,
}

impl PackedTransposed {
    fn convolve(
        &self,
        pool: Pool,
        geometry: &Geometry,
        images: &Tensor,
        out: &mut Tensor,
        epilogue: &Epilogue,
    ) -> Result<()> {
        let FilterShape { inputs, groups, .. } = self.filter.0.shape();
        ensure!(out.shape()[3] == inputs * groups, "expected {} channels, got {}", inputs * groups, out.shape()[3]);
        self.filter.0.convolve(pool, geometry, images.values()?, out.values_mut()?, &epilogue.terms()?);
        Ok(())
    }
}

impl Op for PackedTransposed {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.op.infer(&[inputs[0], &Fact::new(&self.weights_shape[..]), inputs[1]])
    }

    run_as_product!();

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        let placed = self.op.place(&inputs[0], self.weights_shape, &inputs[1]);
        multiply_adds(&self.filter.0.shape(), placed.map(|(_, geometry)| geometry))
    }
}

impl Product for PackedTransposed {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs> {
        let (shape, geometry) = self.op.place(&inputs[0], self.weights_shape, &inputs[1])?;
        let kernel = |images: &Tensor, out: &mut Tensor| self.convolve(pool, &geometry, images, out, epilogue);
        Ok(outputs![self.op.0.window.layout.in_kernel_form(pool, &inputs[1], &shape, kernel)?])
    }
}
