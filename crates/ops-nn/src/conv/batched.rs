//! The `Conv` op: a convolution of images or volumes, with any number of batch axes.

use tenrill_graph::prelude::*;

use super::{Convolution, Role, Volumetric};
use crate::Window;

pub(super) fn build(node: &Setup) -> Result<Arc<dyn Op>> {
    let (strides, batch_axes, groups): (Vec<i64>, usize, i64) =
        (node.get("strides")?, node.get("batch_dims")?, node.get("groups")?);
    ensure!(groups > 0, "groups must be positive, got {groups}");
    let convolution: Arc<dyn Op> = match strides.len() {
        4 => Arc::new(Convolution { window: Window::of(node)?, depthwise: false }),
        5 => Arc::new(Volumetric::of(node, Role::Forward)?),
        _ => bail!("strides must have 4 or 5 values, got {strides:?}"),
    };
    Ok(if batch_axes == 1 { convolution } else { Arc::new(Batched { convolution, batch_axes }) })
}

/// Gives a convolution its input's batch axes as one.
struct Batched {
    convolution: Arc<dyn Op>,
    batch_axes: usize,
}

impl Batched {
    fn merged(&self, input: &[Dim]) -> Result<Dims> {
        ensure!(self.batch_axes <= input.len(), "shape {input:?} cannot have {} batch axes", self.batch_axes);
        let (batch, rest) = input.split_at(self.batch_axes);
        Ok([Dim::product(batch)].iter().chain(rest).copied().collect())
    }

    fn restored(&self, input: &[Dim], output: &[Dim]) -> Dims {
        input[..self.batch_axes].iter().chain(&output[1..]).copied().collect()
    }
}

impl Op for Batched {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(input) = inputs[0].dims() else { return Ok(facts![]) };
        let output = self.convolution.infer(&[&Fact::new(self.merged(input)?), inputs[1]])?;
        Ok(output[0].dims().map(|output| Fact::new(self.restored(input, output))).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let input = Dim::slice(inputs[0].shape());
        let merged = inputs[0].view(0, &Dim::concrete(&self.merged(input)?)?)?;
        let output = self.convolution.evaluate([merged, inputs[1].clone()], host)?.remove(0);
        let shape = Dim::concrete(&self.restored(input, Dim::slice(output.shape())))?;
        Ok(outputs![output.reshape(&shape)?])
    }
}
