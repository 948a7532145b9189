//! Gradient rules. Of a convolution and its two gradient ops, each has the other two as its gradients.

use tenrill_graph::prelude::*;

pub struct Trio {
    forward: &'static str,
    input: &'static str,
    filter: &'static str,
}

pub const PLANAR: Trio = Trio { forward: "Conv2D", input: "Conv2DBackpropInput", filter: "Conv2DBackpropFilter" };
pub const VOLUMETRIC: Trio =
    Trio { forward: "Conv3D", input: "Conv3DBackpropInputV2", filter: "Conv3DBackpropFilterV2" };
pub const DEPTHWISE: Trio = Trio {
    forward: "DepthwiseConv2dNative",
    input: "DepthwiseConv2dNativeBackpropInput",
    filter: "DepthwiseConv2dNativeBackpropFilter",
};

impl Trio {
    pub fn of_forward(&self, b: &Backward) -> Result<Gradients> {
        let (input, filter, output) = (b.input(0), b.input(1), &b.grad()?);
        gradients![b => self.input(b, input, filter, output), self.filter(b, input, filter, output)]
    }

    pub fn of_input_gradient(&self, b: &Backward) -> Result<Gradients> {
        let (input, filter, output) = (&b.grad()?, b.input(1), b.input(2));
        gradients![b => (), self.filter(b, input, filter, output), b.call(self.forward).input(input).input(filter)]
    }

    pub fn of_filter_gradient(&self, b: &Backward) -> Result<Gradients> {
        let (input, filter, output) = (b.input(0), &b.grad()?, b.input(2));
        gradients![b => self.input(b, input, filter, output), (), b.call(self.forward).input(input).input(filter)]
    }

    fn input(&self, b: &Backward, input: &Array, filter: &Array, output: &Array) -> Result<Array> {
        b.call(self.input).input(input.dynamic_shape()).input(filter).input(output).output()
    }

    fn filter(&self, b: &Backward, input: &Array, filter: &Array, output: &Array) -> Result<Array> {
        b.call(self.filter).input(input).input(filter.dynamic_shape()).input(output).output()
    }
}
