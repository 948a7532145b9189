//! Values that may be absent, which is how a branch hands its gradient what only it computed.

use tenrill_graph::prelude::*;
use tenrill_ops_array::identity::Constant;

use super::rules;

pub const OPS: &[OpType] = &[
    op!(
        "OptionalFromValue",
        "(components: ...Toutput_types) -> (optional: variant) where Toutput_types: list(type) >= 1",
        |_| New
    )
    .gradient(rules::optional_from_value),
    op!("OptionalNone", "() -> (optional: variant)", |_| New).no_gradient(),
    op!("OptionalHasValue", "(optional: variant) -> (has_value: bool)", |_| HasValue).no_gradient(),
    op!(
        "OptionalGetValue",
        "(optional: variant) -> (components: ...output_types) \
         where output_types: list(type) >= 1; output_shapes: list(shape) >= 1",
        |node| GetValue::new(node)?
    )
    .gradient(rules::optional_get_value),
    // What the other branch gives in place of such a value. It is never read, so sizes that are not known are zero.
    op!("FakeParam", "() -> (output: dtype) where dtype: type; shape: shape", |node| {
        let declared: PartialShape = node.get("shape")?;
        let shape: Shape = declared.dims().unwrap_or_default().iter().map(|dim| dim.size().unwrap_or(0)).collect();
        Constant(Tensor::zeros(node.get("dtype")?, &shape)?)
    })
    .no_gradient(),
];

/// What the variant holds: no tensors if there is no value.
pub struct Optional(pub Vec<Tensor>);

impl Optional {
    pub fn of(variant: &Tensor) -> Result<&Self> {
        variant.dims::<0>()?;
        variant.object()
    }

    pub fn into_variant(self) -> Tensor {
        Tensor::from_object(DType::Variant, Arc::new(self))
    }
}

struct New;

impl Op for New {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Optional(inputs.iter().cloned().collect()).into_variant()])
    }
}

struct HasValue;

impl Op for HasValue {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Tensor::scalar(Bool::from(!Optional::of(&inputs[0])?.0.is_empty()))])
    }
}

struct GetValue(Vec<(DType, PartialShape)>);

impl GetValue {
    fn new(node: &Setup) -> Result<Self> {
        let (dtypes, shapes): (Vec<_>, Vec<_>) = (node.get("output_types")?, node.get("output_shapes")?);
        ensure!(dtypes.len() == shapes.len(), "there are {} output_shapes for {} outputs", shapes.len(), dtypes.len());
        Ok(Self(dtypes.into_iter().zip(shapes).collect()))
    }
}

impl Op for GetValue {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(self.0.iter().map(|(_, shape)| Fact::new(shape.clone())).collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let Optional(tensors) = Optional::of(&inputs[0])?;
        ensure!(!tensors.is_empty(), "the optional has no value");
        ensure!(tensors.len() == self.0.len(), "the optional has {} tensors, not {}", tensors.len(), self.0.len());
        for (tensor, (dtype, shape)) in tensors.iter().zip(&self.0) {
            let fits = tensor.dtype() == *dtype && shape.admits(tensor.shape());
            ensure!(fits, "the optional has a {}{:?}, not a {dtype}{shape:?}", tensor.dtype(), tensor.shape());
        }
        Ok(tensors.iter().cloned().collect())
    }
}
