//! The block of a mobile network, for float32 images with channels last, and constant filters.

use tenrill_dense::{self as dense, FilterShape, Geometry};
use tenrill_graph::prelude::*;

use super::{PackedFilter, multiply_adds};
use crate::layer::{PackedProduct, Unshared, run_as_product};
use crate::{Epilogue, Product, Window};

/// One convolution of a [`Bottleneck`], with no residual.
#[derive(Clone)]
pub struct Stage {
    pub window: Window,
    pub shape: FilterShape,
    pub epilogue: Epilogue,
}

impl Stage {
    fn output(&self, input: [Dim; 4]) -> Result<[Dim; 4]> {
        let FilterShape { height, width, inputs, outputs, groups, .. } = self.shape;
        ensure!(
            input[3].merge((inputs * groups).into()).is_some(),
            "expected {} channels, got shape {input:?}",
            inputs * groups
        );
        self.window.output(input, [height.into(), width.into()], outputs.into())
    }

    fn geometry(&self, input: [usize; 4]) -> Result<Geometry> {
        self.window.geometry(input, [self.shape.height, self.shape.width])
    }
}

/// What a [`Bottleneck`] gives.
#[derive(Clone, Copy)]
pub enum Ending {
    /// The depthwise convolution's result.
    Depthwise,
    /// That, and its mean for each image and channel.
    WithMeans,
    /// The result of a pointwise convolution of it, which is what an epilogue applies to.
    Projection(FilterShape),
}

/// A depthwise convolution with its neighbours. Takes the images, and then each convolution's filter.
#[derive(Clone)]
pub struct Bottleneck {
    pub expand: Option<Stage>,
    pub depthwise: Stage,
    pub ending: Ending,
}

impl Bottleneck {
    fn shape(&self, input: [Dim; 4]) -> Result<[Dim; 4]> {
        let mut shape =
            self.depthwise.output(self.expand.as_ref().map_or(Ok(input), |expand| expand.output(input))?)?;
        if let Ending::Projection(filter) = self.ending {
            shape[3] = filter.outputs.into();
        }
        Ok(shape)
    }

    /// Those of the expansion and of the depthwise convolution.
    fn geometries(&self, mut input: [usize; 4]) -> Result<(Option<Geometry>, Geometry)> {
        let first = self.expand.as_ref().map(|expand| expand.geometry(input)).transpose()?;
        if let Some(first) = first {
            input = [first.batch, first.rows.output, first.cols.output, self.depthwise.shape.outputs];
            element_count(&input)?;
        }
        Ok((first, self.depthwise.geometry(input)?))
    }

    fn packed(&self, filters: &[&Tensor], packer: &mut dyn Packer) -> Result<PackedBottleneck> {
        let at = usize::from(self.expand.is_some());
        let expand =
            self.expand.as_ref().map(|stage| PackedFilter::new(filters[0], stage.shape, packer)).transpose()?;
        let project = match self.ending {
            Ending::Projection(shape) => Some(PackedFilter::new(filters[at + 1], shape, packer)?),
            _ => None,
        };
        Ok(PackedBottleneck { block: self.clone(), expand, depthwise: filters[at].clone(), project })
    }
}

impl Op for Bottleneck {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let shape = self.shape(inputs[0].ranked()?)?;
        let means = matches!(self.ending, Ending::WithMeans).then(|| Fact::new([shape[0], shape[3]]));
        Ok([Fact::new(shape)].into_iter().chain(means).collect())
    }

    run_as_product!();

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        let Ok((first, second)) = inputs[0].dims().and_then(|input| self.geometries(input)) else { return 0 };
        let expand = self.expand.as_ref().zip(first).map(|(stage, geometry)| (stage.shape, geometry));
        let project = if let Ending::Projection(shape) = self.ending { Some((shape, second)) } else { None };
        let stages = [expand, Some((self.depthwise.shape, second)), project].into_iter().flatten();
        stages.fold(0, |sum, (shape, geometry)| sum.saturating_add(multiply_adds(&shape, Ok(geometry))))
    }
}

impl Product for Bottleneck {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs> {
        let packed = self.packed(&inputs.iter().skip(1).collect::<Vec<_>>(), &mut Unshared(pool))?;
        packed.run_with(inputs, pool, epilogue)
    }

    fn pack(&self, inputs: &[&Fact], packer: &mut dyn Packer) -> Result<Option<PackedProduct>> {
        let filters: Option<Vec<_>> = inputs[1..].iter().map(|filter| filter.constant()).collect();
        let Some(filters) = filters else { return Ok(None) };
        Ok(Some((Arc::new(self.packed(&filters, packer)?), vec![0])))
    }
}

struct PackedBottleneck {
    block: Bottleneck,
    expand: Option<Arc<PackedFilter>>,
    depthwise: Tensor,
    project: Option<Arc<PackedFilter>>,
}

impl Op for PackedBottleneck {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.block.infer(inputs)
    }

    run_as_product!();

    fn multiply_adds(&self, inputs: &Inputs) -> usize {
        self.block.multiply_adds(inputs)
    }
}

impl Product for PackedBottleneck {
    fn run_with(&self, inputs: &mut Inputs, pool: Pool, epilogue: &Epilogue) -> Result<Outputs> {
        let (block, input) = (&self.block, inputs[0].dims()?);
        let shape = Dim::concrete(&block.shape(input.map(Dim::from))?)?;
        let (first, geometry) = block.geometries(input)?;
        let expand = match (&block.expand, &self.expand, first) {
            (Some(stage), Some(filter), Some(geometry)) => {
                Some(dense::Stage { filter: &filter.0, geometry, epilogue: stage.epilogue.terms()? })
            }
            _ => None,
        };
        let filter = block.depthwise.shape.depthwise(self.depthwise.values()?);
        let depthwise = dense::Stage { filter, geometry, epilogue: block.depthwise.epilogue.terms()? };
        let kernel = dense::Bottleneck { expand, depthwise };
        if let Some(project) = &self.project {
            return Ok(outputs![epilogue.fill(inputs, &shape, shape[3], |inputs, out, epilogue| {
                kernel.project(pool, inputs[0].values()?, &project.0, out, epilogue);
                Ok(())
            })?]);
        }
        let mut out = Tensor::allocate(DType::F32, &shape)?;
        let with_means = matches!(block.ending, Ending::WithMeans);
        let mut means = with_means.then(|| Tensor::allocate(DType::F32, &[shape[0], shape[3]])).transpose()?;
        let mean_values = means.as_mut().map(Tensor::values_mut).transpose()?;
        kernel.convolve(pool, inputs[0].values()?, out.values_mut()?, mean_values);
        Ok([out].into_iter().chain(means).collect())
    }
}
