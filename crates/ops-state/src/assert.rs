//! `Assert`.

use tenrill_graph::prelude::*;

pub const OPS: &[OpType] = &[op!(
    "Assert",
    "(condition: bool, data: ...T) -> () where T: list(type) >= 1; summarize: int = 3; stateful",
    |node| Assert { shown: usize::try_from(node.get::<i64>("summarize")?).unwrap_or(usize::MAX) }
)
.no_gradient()];

pub struct Assert {
    /// How many elements of each tensor the message has.
    shown: usize,
}

impl Assert {
    fn describe(&self, tensor: &Tensor) -> String {
        let shown = (0..tensor.len().min(self.shown)).map(|index| tensor.format_element(index).unwrap_or("?".into()));
        let more = if tensor.len() > self.shown { "..." } else { "" };
        format!(" [{}{more}]", shown.collect::<Vec<_>>().join(" "))
    }
}

impl Op for Assert {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        ensure!(inputs[0].rank() == 0, "the condition must be a scalar, but has shape {:?}", inputs[0].shape());
        let data = inputs.iter().skip(1).map(|tensor| self.describe(tensor));
        ensure!(inputs[0].item::<Bool>()?.get(), "assertion failed:{}", data.collect::<String>());
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
