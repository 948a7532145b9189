//! The ops that put tensors on a parallel device and take them off. That device runs them itself.

use tenrill_graph::prelude::*;
use tenrill_ops_array::identity::Identity;

pub const OPS: &[OpType] = &[
    op!(
        "TPUReplicatedInput",
        "(inputs: N * T) -> (output: T) where N: int >= 1; T: type; is_mirrored_variable: bool = false; \
         index: int = -1; is_packed: bool = false",
        |_| Replicas
    )
    .no_gradient(),
    op!(
        "TPUReplicatedOutput",
        "(input: T) -> (outputs: num_replicas * T) where num_replicas: int >= 1; T: type",
        |_| Replicas
    ),
    op!("_EagerConst", "(input: T) -> (output: T) where T: type", |_| Identity)
        .gradient(|b| gradients![b => b.passed(0)]),
];

struct Replicas;

impl Op for Replicas {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        bail!(NotFound, "it runs only on a parallel device")
    }
}
