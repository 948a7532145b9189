//! Pooling over volumes. For gradients, an image is a volume of one plane.

use tenrill_graph::prelude::*;

use super::{Pooling, Statistic};
use crate::places::Places;
use crate::window::Sweep;
use crate::{Layout, Padding, Window};

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub layout: Layout,
    /// 4 for images and 5 for volumes.
    pub rank: usize,
    /// Pools the rows of an image, with channels last. Those rows are the planes.
    depth: Pooling,
    /// With channels last.
    pub plane: Pooling,
}

impl Region {
    pub fn of_volumes(node: &Setup, statistic: Statistic) -> Result<Self> {
        let layout = Layout::of(node)?;
        let (sweep, [_, planes, rows, cols, _]) = (Sweep::of(node, layout)?, layout.spatial_steps(node, "ksize")?);
        let pooling = |window, taps| Pooling { statistic, window, taps, channel_group: 1 };
        Ok(Self {
            layout,
            rank: 5,
            depth: pooling(sweep.depth, [planes, 1]),
            plane: pooling(sweep.plane, [rows, cols]),
        })
    }

    pub fn of_images(pooling: Pooling) -> Result<Self> {
        ensure!(pooling.channel_group == 1, Unimplemented, "this op cannot pool across channels");
        let plane = Pooling { window: Window { layout: Layout::ChannelsLast, ..pooling.window }, ..pooling };
        let depth = Pooling {
            window: Window { strides: [1, 1], padding: Padding::VALID, ..plane.window },
            taps: [1, 1],
            ..plane
        };
        Ok(Self { layout: pooling.window.layout, rank: 4, depth, plane })
    }

    /// Batch, planes, rows, columns and channels.
    fn as_volumes<T: Copy + std::fmt::Debug + From<usize>>(&self, shape: &[T]) -> Result<[T; 5]> {
        ensure!(shape.len() == self.rank, "expected rank {}, got shape {shape:?}", self.rank);
        let mut axes = self.layout.channels_to_last(shape);
        if self.rank == 4 {
            axes.insert(1, 1.into());
        }
        Ok(std::array::from_fn(|axis| axes[axis]))
    }

    /// The shape of the result.
    pub fn output(&self, input: &[Dim]) -> Result<Dims> {
        let [batch, planes, rows, cols, channels] = self.as_volumes(input)?;
        let mut shape = Dims::from_slice(&self.plane.shape([batch, rows, cols, channels])?);
        if self.rank == 5 {
            shape.insert(1, self.depth.window.positions(0, planes, self.depth.taps[0].into())?);
        }
        Ok(self.layout.channels_from_last(&shape))
    }

    pub fn places(&self, input: &[usize]) -> Result<Places> {
        let ([_, planes, rows, cols, channels], Self { depth, plane, .. }) = (self.as_volumes(input)?, self);
        let taps = [depth.taps[0], plane.taps[0], plane.taps[1]];
        let axes = [
            depth.window.axis(0, planes, taps[0])?,
            plane.window.axis(0, rows, taps[1])?,
            plane.window.axis(1, cols, taps[2])?,
        ];
        Ok(Places { axes, taps, dilations: [1; 3], channels })
    }
}

impl Op for Region {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].dims().map_or(Ok(Fact::of_rank(self.rank)), |dims| self.output(dims).map(Fact::new))?])
    }

    /// Pools each plane, and then across the planes.
    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, pool) = (&inputs[0], host.pool());
        let shape = self.layout.channels_to_last(&Dim::concrete(&self.output(Dim::slice(input.shape()))?)?);
        let [batch, planes, rows, cols, channels] = self.as_volumes(input.shape())?;
        let images = self.layout.enter(input, pool)?.reshape(&[batch * planes, rows, cols, channels])?;
        let pooled = self.plane.apply(pool, &images)?;
        let plane_len = pooled.shape()[1..].iter().product();
        let pooled = self.depth.apply(pool, &pooled.reshape(&[batch, planes, 1, plane_len])?)?;
        Ok(outputs![self.layout.leave(pooled.reshape(&shape)?, input.dtype(), pool)?])
    }
}
