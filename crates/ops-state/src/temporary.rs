//! Reference variables that last for one run.

use tenrill_graph::prelude::*;

use crate::variable::Variable;
use crate::variable_ops::ReadVariable;

pub const OPS: &[OpType] = &[
    op!(
        "TemporaryVariable",
        "() -> (ref: ref dtype) where shape: shape; dtype: type; var_name: string = ''; stateful",
        |node| Temporary { name: node.name.into(), dtype: node.get("dtype")?, shape: node.get("shape")? }
    ),
    op!("DestroyTemporaryVariable", "(ref: ref T) -> (value: T) where T: type; var_name: string", |node| {
        ReadVariable::new(node.get("T")?)
    }),
];

struct Temporary {
    name: String,
    dtype: DType,
    shape: PartialShape,
}

impl Op for Temporary {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let shape = self.shape.concrete().ok_or_else(|| error!("the shape {:?} must be known", self.shape))?;
        let variable = Variable::new(&self.name, self.shape.clone());
        variable.update(|value| Tensor::zeros(self.dtype, &shape).map(|zeros| *value = Some(zeros)))?;
        Ok(outputs![Tensor::from_object(DType::Resource, Arc::new(variable))])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}
