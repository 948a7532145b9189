//! The time of day.

use std::time::UNIX_EPOCH;

use tenrill_graph::prelude::*;

pub const OPS: &[OpType] = &[op!("Timestamp", "() -> (ts: float64) where stateful", |_| Timestamp).no_gradient()];

struct Timestamp;

impl Op for Timestamp {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Tensor::scalar(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64())])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}
