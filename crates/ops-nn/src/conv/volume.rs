//! Three-dimensional convolutions, as two-dimensional ones.
//!
//! The planes that one plane of the result reads are laid side by side as more channels. Each plane of the result is
//! then an image of its own.

use tenrill_dense::Axis;
use tenrill_graph::Standalone;
use tenrill_graph::prelude::*;
use tenrill_ops_array::strided::{Layout as Strides, copy};
use tenrill_ops_array::transpose;
use tenrill_ops_math::cast;

use super::{Convolution, Direction, FilterGradient, TransposedConvolution};
use crate::Layout;
use crate::form::{ensure_shape, known_sizes, sizes, widened};
use crate::window::Sweep;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Takes volumes and a filter.
    Forward,
    /// Takes the shape of the volumes, the filter, and the gradient of the output.
    InputGradient,
    /// Takes the volumes, the shape of the filter, and the gradient of the output.
    FilterGradient,
}

pub(super) struct Volumetric {
    role: Role,
    layout: Layout,
    sweep: Sweep,
}

impl Volumetric {
    pub fn of(node: &Setup, role: Role) -> Result<Self> {
        let layout = Layout::of(node)?;
        Ok(Self { role, layout, sweep: Sweep::of(node, layout)? })
    }

    fn planar(&self) -> Convolution {
        Convolution { window: self.sweep.plane, depthwise: false }
    }

    /// The shape of the convolution's output.
    fn output(&self, input: [Dim; 5], [taps, height, width, inputs, outputs]: [Dim; 5]) -> Result<Dims> {
        let input = self.layout.channels_to_last(&input);
        ensure!(taps != Dim::ZERO, "the filter has no depth");
        let [batch, rows, cols, channels] =
            self.planar().shape([input[0], input[2], input[3], input[4]], [height, width, inputs, outputs])?;
        let depth = self.sweep.depth.positions(0, input[1], taps)?;
        Ok(self.layout.channels_from_last(&[batch, depth, rows, cols, channels]))
    }

    /// For each plane of the result, the planes of `volumes` that its taps read. The channels of each group are
    /// ordered by tap.
    fn unfold(
        &self,
        pool: Pool,
        volumes: &Tensor,
        direction: Direction,
        depth: &Axis,
        [taps, groups]: [usize; 2],
    ) -> Result<Tensor> {
        let volumes = self.layout.enter(volumes, pool)?;
        let ([batch, sources, rows, cols, channels], (_, planes)) =
            (volumes.dims()?, direction.sizes(depth.input, depth.output));
        let shape = [batch, planes, rows * cols, groups, taps, channels / groups];
        let mut images = Tensor::zeros(volumes.dtype(), &shape)?;
        let (from, to) =
            (Strides::of(&[batch, sources, rows * cols, groups, 1, channels / groups]), Strides::of(&shape));
        for (plane, tap) in (0..planes).flat_map(|plane| (0..taps).map(move |tap| (plane, tap))) {
            if let Some(source) = direction.source(depth, plane, tap * self.sweep.depth.dilations[0]) {
                copy(
                    &volumes,
                    &from.narrowed(1, source, 1),
                    &mut images,
                    &to.narrowed(1, plane, 1).narrowed(4, tap, 1),
                    pool,
                )?;
            }
        }
        images.reshape(&[batch * planes, rows, cols, taps * channels])
    }
}

impl Op for Volumetric {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![match self.role {
            Role::Forward => Fact::new(self.output(inputs[0].ranked()?, inputs[1].ranked()?)?),
            Role::InputGradient => Fact::new(known_sizes::<5>(inputs[0])?),
            Role::FilterGradient => Fact::new(known_sizes::<5>(inputs[1])?),
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (pool, dtype, role) = (host.pool(), inputs[inputs.len() - 1].dtype(), self.role);
        let input = if role == Role::InputGradient { sizes("input_sizes", &inputs[0])? } else { inputs[0].dims()? };
        let filter =
            if role == Role::FilterGradient { sizes("filter_sizes", &inputs[1])? } else { inputs[1].dims()? };
        let output = Dim::concrete(&self.output(input.map(Dim::from), filter.map(Dim::from))?)?;
        if role != Role::Forward {
            ensure_shape("out_backprop", Dim::slice(inputs[2].shape()), Dim::slice(&output))?;
        }
        let shape = [&output[..], &input, &filter][role as usize];
        if input.contains(&0) || output.contains(&0) {
            return Ok(outputs![Tensor::zeros(dtype, shape)?]);
        }
        let (input, [taps, height, width, channels, outputs]) = (self.layout.channels_to_last(&input), filter);
        let (depth, groups) = (self.sweep.depth.axis(0, input[1], taps)?, input[4] / channels);
        let unfold = |volumes, direction| self.unfold(pool, volumes, direction, &depth, [taps, groups]);
        let run =
            |op: &dyn Op, operands: Vec<Tensor>| op.evaluate(operands, &Standalone(pool)).map(|mut all| all.remove(0));
        let planar_filter = [height, width, taps * channels, outputs];
        let images = match role {
            Role::Forward => {
                let weights = transpose(&widened(&inputs[1], pool)?, &[1, 2, 0, 3, 4], pool)?;
                run(&self.planar(), vec![unfold(&inputs[0], Direction::Forward)?, weights.reshape(&planar_filter)?])?
            }
            Role::InputGradient => {
                let weights =
                    widened(&inputs[1], pool)?.reshape(&[taps, height * width * channels, groups, outputs / groups])?;
                let weights =
                    transpose(&weights, &[1, 2, 0, 3], pool)?.reshape(&[height, width, channels, taps * outputs])?;
                let sizes = [input[0] * input[1], input[2], input[3], input[4]].map(|size| size as i64);
                let operands = vec![Tensor::vector(&sizes)?, weights, unfold(&inputs[2], Direction::Transposed)?];
                run(&TransposedConvolution(self.planar()), operands)?
            }
            Role::FilterGradient => {
                let gradient = self.layout.enter(&inputs[2], pool)?;
                let [batch, planes, rows, cols, _] = gradient.dims()?;
                let (images, gradient) = (
                    unfold(&inputs[0], Direction::Forward)?,
                    gradient.reshape(&[batch * planes, rows, cols, outputs])?,
                );
                let sums = FilterGradient(self.planar()).apply(pool, &images, planar_filter, &gradient)?;
                let sums =
                    transpose(&sums.reshape(&[height, width, taps, channels, outputs])?, &[2, 0, 1, 3, 4], pool)?;
                return Ok(outputs![cast(sums, dtype, pool)?]);
            }
        };
        Ok(outputs![self.layout.leave(images.reshape(&self.layout.channels_to_last(shape))?, dtype, pool)?])
    }
}
