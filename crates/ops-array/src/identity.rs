//! Ops that compute nothing: constants, placeholders and identities.

use tenrill_graph::prelude::*;

const UNARY: &str = "(input: T) -> (output: T) where T: type";

pub const OPS: &[OpType] = &[
    op!("Const", "() -> (output: dtype) where value: tensor; dtype: type", |node| Constant::new(node)?).no_gradient(),
    op!("Placeholder", "() -> (output: dtype) where dtype: type; shape: shape = ?", |node| Placeholder::new(node)?),
    op!("PlaceholderV2", "() -> (output: dtype) where dtype: type; shape: shape; removed_in 23", |node| {
        Placeholder::new(node)?
    }),
    op!("PlaceholderWithDefault", "(input: dtype) -> (output: dtype) where dtype: type; shape: shape", |_| Identity)
        .gradient(unchanged),
    op!("Identity", UNARY, |_| Identity).gradient(unchanged),
    op!("Snapshot", UNARY, |_| Identity).gradient(unchanged),
    op!("DeepCopy", "(x: T) -> (y: T) where T: type; stateful", |_| Identity),
    op!("GuaranteeConst", "(input: T) -> (output: T) where T: type; stateful", |_| Identity),
    op!("StopGradient", UNARY, |_| Identity).no_gradient(),
    op!("PreventGradient", "(input: T) -> (output: T) where T: type; message: string = ''", |_| Identity).gradient(
        |b| Err(error!(NotFound, "PreventGradient forbids a gradient: {}", String::from_utf8_lossy(b.get("message")?))),
    ),
    op!("IdentityN", "(input: ...T) -> (output: ...T) where T: list(type) >= 1", |_| Identity).gradient(unchanged),
    op!("RefIdentity", "(input: ref T) -> (output: ref T) where T: type; allows_uninitialized_input", |_| Identity)
        .gradient(unchanged),
    op!("XlaClusterOutput", "(input: T) -> (outputs: T) where T: type", |_| Identity).gradient(unchanged),
    op!("LoopCond", "(input: bool) -> (output: bool)", |_| Identity).no_gradient(),
    op!("NoOp", "() -> ()", |_| Identity),
    op!("EnsureShape", "(input: T) -> (output: T) where shape: shape; T: type", |node| EnsureShape(node.get("shape")?))
        .gradient(unchanged),
];

fn unchanged(b: &Backward) -> Result<Gradients> {
    b.each(|index| b.passed(index))
}

pub struct Constant(pub Tensor);

impl Constant {
    fn new(node: &Setup) -> Result<Self> {
        let (value, dtype): (Tensor, DType) = (node.get("value")?, node.get("dtype")?);
        ensure!(value.dtype() == dtype, "the value is {}, but dtype is {dtype}", value.dtype());
        Ok(Self(value))
    }
}

impl Op for Constant {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::of_constant(self.0.clone())])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![self.0.clone()])
    }
}

/// A placeholder that is not fed: a fed one never runs.
pub struct Placeholder {
    dtype: DType,
    shape: PartialShape,
}

impl Placeholder {
    fn new(node: &Setup) -> Result<Self> {
        Ok(Self { dtype: node.get("dtype")?, shape: node.get("shape")? })
    }
}

impl Op for Placeholder {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(self.shape.clone())])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        bail!("this run needs the placeholder, so feed it a {} tensor of shape {:?}", self.dtype, self.shape)
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

/// Returns all of its inputs, however many.
pub struct Identity;

impl Op for Identity {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(inputs.iter().map(|&fact| fact.clone()).collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok((0..inputs.len()).map(|index| inputs.take(index)).collect())
    }
}

struct EnsureShape(PartialShape);

impl Op for EnsureShape {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].reshaped(inputs[0].shape.merge(&self.0)?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        ensure!(self.0.admits(inputs[0].shape()), "expected shape {:?}, got {:?}", self.0, inputs[0].shape());
        Ok(outputs![inputs.take(0)])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        inputs[0].shape.merge(&self.0).is_ok_and(|merged| merged == inputs[0].shape)
    }
}
