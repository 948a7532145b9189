//! Additions with rules of their own: of many tensors, and of a bias.

use tenrill_graph::prelude::*;
use tenrill_kernels::elementwise::BinaryFn;

use crate::cast::{computing_dtype, run_in};
use crate::{binary, sum};

pub const OPS: &[OpType] = &[
    op!(
        "BiasAdd",
        "(value: T, bias: T) -> (output: T) where T: {floats, integers, complex, quantized}; \
         data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        |node| BiasAdd { channels_first: node.get::<&str>("data_format")? == "NCHW" }
    )
    .gradient(|b| gradients![b => b.passed(0), b.call("BiasAddGrad").input(b.grad())]),
    op!("BiasAddV1", "(value: T, bias: T) -> (output: T) where T: {floats, integers, complex, quantized}", |_| {
        BiasAdd { channels_first: false }
    })
    .gradient(|b| gradients![b => b.passed(0), b.call("BiasAddGrad").input(b.grad())]),
    op!(
        "BiasAddGrad",
        "(out_backprop: T) -> (output: T) where T: {floats, integers, complex, quantized}; \
         data_format: {'NHWC', 'NCHW'} = 'NHWC'",
        |node| BiasAddGrad { channels_first: node.get::<&str>("data_format")? == "NCHW" }
    )
    .gradient(spread_over_channels),
];

fn spread_over_channels(b: &Backward) -> Result<Gradients> {
    let (mut bias, whole) = (b.grad()?, b.input(0));
    if b.get::<&str>("data_format")? == "NCHW" {
        let ones = call!("Fill", (whole.dynamic_rank()? - 2)?.expand_dims(0), 1);
        bias = bias.reshape(Array::concat([bias.dynamic_shape(), ones.output()], 0))?;
    }
    gradients![b => bias.broadcast_to(whole.dynamic_shape())]
}

/// It is registered by `tenrill-ops-state`, which adds variants.
pub const ADD_N: OpType = op!(
    "AddN",
    "(inputs: N * T) -> (sum: T) where N: int >= 1; T: {floats, integers, complex, quantized, variant}; \
     commutative; aggregate",
    |_| AddN
)
.gradient(|b| b.each(|_| b.passed(0)));

pub struct AddN;

impl Op for AddN {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs.iter().try_fold(PartialShape::UNKNOWN, |shape, input| shape.merge(&input.shape))?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (dtype, shape) = (inputs[0].dtype(), inputs[0].shape());
        for input in inputs.iter() {
            ensure!(input.shape() == shape, "the inputs must have one shape, not {shape:?} and {:?}", input.shape());
        }
        if computing_dtype(dtype) != dtype {
            return run_in(computing_dtype(dtype), inputs.len(), self, inputs, host.pool());
        }
        let (first, count) = (inputs.take(0), inputs.len());
        let add = |sum, index| binary(BinaryFn::Add, sum, inputs.take(index), host.pool());
        Ok(outputs![(1..count).try_fold(first, add)?])
    }
}

pub struct BiasAdd {
    /// Whether the bias runs along axis 1 instead of the last.
    pub channels_first: bool,
}

impl BiasAdd {
    /// The value's shape, with all that the bias says about it.
    fn shape(&self, value: &[Dim], bias: &[Dim]) -> Result<Dims> {
        let mismatch = || error!("a bias of shape {bias:?} cannot be added to a value of shape {value:?}");
        let (&[channels], 2..) = (bias, value.len()) else { return Err(mismatch()) };
        let mut shape = Dims::from_slice(value);
        let axis = if self.channels_first { 1 } else { value.len() - 1 };
        shape[axis] = shape[axis].merge(channels).ok_or_else(mismatch)?;
        Ok(shape)
    }
}

impl Op for BiasAdd {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(value) = inputs[0].dims() else { return Ok(facts![]) };
        Ok(facts![Fact::new(self.shape(value, &inputs[1].ranked::<1>()?)?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let rank = self.shape(Dim::slice(inputs[0].shape()), Dim::slice(inputs[1].shape()))?.len();
        let mut bias = inputs[1].clone();
        if self.channels_first {
            let mut shape: Shape = smallvec![1; rank - 1];
            shape[0] = bias.len();
            bias = bias.reshape(&shape)?;
        }
        Ok(outputs![binary(BinaryFn::Add, inputs.take(0), bias, host.pool())?])
    }
}

/// Sums over every axis but that of the channels.
pub struct BiasAddGrad {
    pub channels_first: bool,
}

impl BiasAddGrad {
    fn channel_axis(&self, shape: &[Dim]) -> Result<usize> {
        ensure!(shape.len() >= 2, "the gradient must have at least two axes, got shape {shape:?}");
        Ok(if self.channels_first { 1 } else { shape.len() - 1 })
    }

    /// The axes that are summed over.
    pub fn axes(&self, shape: &[Dim]) -> Result<Integers> {
        let kept = self.channel_axis(shape)? as i64;
        Ok((0..shape.len() as i64).filter(|&axis| axis != kept).collect())
    }
}

impl Op for BiasAddGrad {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(dims) = inputs[0].dims() else { return Ok(facts![Fact::of_rank(1)]) };
        Ok(facts![Fact::new([dims[self.channel_axis(dims)?]])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let axes = self.axes(Dim::slice(inputs[0].shape()))?;
        Ok(outputs![sum(inputs.take(0), &axes, host.pool())?])
    }
}
