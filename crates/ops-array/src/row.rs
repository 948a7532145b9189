//! One row of a tensor, without a copy.

use tenrill_graph::prelude::*;

/// Takes a tensor and an int32 index along its first axis. It is how a loop reads its input sequence.
pub struct Row;

impl Op for Row {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(inputs[0].dims().and_then(|dims| dims.get(1..)).map(Fact::new).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (tensor, &index) = (&inputs[0], inputs[1].item::<i32>()?);
        let (&rows, shape) = tensor.shape().split_first().ok_or_else(|| error!("a scalar has no rows"))?;
        let row = usize::try_from(index).ok().filter(|&row| row < rows);
        let row = row.ok_or_else(|| error!("index {index} is outside [0, {rows})"))?;
        Ok(outputs![tensor.view(row * shape.iter().product::<usize>(), shape)?])
    }
}
