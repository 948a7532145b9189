//! The op that reads the same bytes as another dtype.

use std::cmp::Ordering;

use tenrill_graph::prelude::*;

pub const OPS: &[OpType] = &[op!(
    "Bitcast",
    "(input: T) -> (output: type) \
     where T: {floats, integers, complex, quantized}; type: {floats, integers, complex, quantized}",
    |node| Bitcast { from: node.get("T")?, to: node.get("type")? }
)];

struct Bitcast {
    from: DType,
    to: DType,
}

impl Bitcast {
    /// Narrower elements add a last axis, and wider ones take it away.
    fn shape(&self, input: &[Dim]) -> Result<Dims> {
        let (mut shape, Self { from, to }) = (Dims::from_slice(input), self);
        match from.size().cmp(&to.size()) {
            Ordering::Equal => {}
            Ordering::Greater => shape.push((from.size() / to.size()).into()),
            Ordering::Less => {
                let parts = to.size() / from.size();
                let last = shape.pop().and_then(|last| last.merge(parts.into()));
                ensure!(last.is_some(), "to bitcast {from} to {to}, shape {input:?} must end in {parts}");
            }
        }
        Ok(shape)
    }
}

impl Op for Bitcast {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].dims().into_iter().map(|dims| self.shape(dims).map(Fact::new)).collect()
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let shape = Dim::concrete(&self.shape(Dim::slice(inputs[0].shape()))?)?;
        Ok(outputs![inputs.take(0).bitcast(self.to, &shape)?])
    }
}
