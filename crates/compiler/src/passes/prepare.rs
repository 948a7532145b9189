//! Lets each op choose its kernel and pack its weights.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrill_graph::{Packed, Packer};
use tenrill_kernels::Pool;
use tenrill_ops::state::variable::Snapshot;
use tenrill_tensor::{Result, Tensor, release_cached_memory};

use crate::program::{Program, Values};

pub fn prepare_kernels(program: &mut Program, frozen: Vec<(Tensor, Snapshot)>, pool: Pool) -> Result<()> {
    // An identity is an address. Those of the program's own constants cannot be reused while they are still in it.
    let nodes = program.descendants(Program::ROOT);
    let constants = nodes.iter().flat_map(|&id| program.inputs(id)).filter_map(|&input| program.constant(input));
    let mut weights: FxHashMap<_, _> = constants.map(|tensor| (tensor.identity(), Weights::default())).collect();
    for (value, snapshot) in frozen {
        weights.entry(value.identity()).and_modify(|weights| weights.variable = Some(snapshot));
    }
    let mut packer = SharedWeights { weights, inputs: Vec::new(), pool };
    program.rewrite(|program, id| {
        let inputs = program.node(id).inputs.clone();
        packer.inputs = inputs.iter().filter_map(|&input| program.constant(input).map(Tensor::identity)).collect();
        let Some(op) = program.any_op(id) else { return Ok(()) };
        // An op that cannot be prepared will say why when it runs.
        let prepared = op.prepare(&program.facts(&inputs), &mut packer);
        if let Ok(Some(prepared)) = prepared {
            let inputs: Values = prepared.inputs.iter().map(|&index| inputs[index]).collect();
            program.set_op(id, program.node(id).op_name, prepared.op, &inputs);
            program.sweep();
            if packer.has_packed() {
                // The next weights can then be packed into the memory that these came from.
                release_cached_memory();
            }
        }
        Ok(())
    })
}

#[derive(Default)]
struct Weights {
    variable: Option<Snapshot>,
    layouts: Vec<(String, Arc<dyn Packed>)>,
}

struct SharedWeights {
    weights: FxHashMap<[usize; 3], Weights>,
    /// The constant inputs of the op being prepared. Any other tensor is one that it made.
    inputs: Vec<[usize; 3]>,
    pool: Pool,
}

impl SharedWeights {
    fn has_packed(&self) -> bool {
        self.inputs.iter().any(|input| self.weights.get(input).is_some_and(|weights| !weights.layouts.is_empty()))
    }
}

impl Packer for SharedWeights {
    fn pool(&self) -> Pool {
        self.pool
    }

    fn share(
        &mut self,
        tensor: &Tensor,
        layout: &str,
        pack: &dyn Fn() -> Result<Arc<dyn Packed>>,
    ) -> Result<Arc<dyn Packed>> {
        let identity = tensor.identity();
        let Some(weights) = self.weights.get_mut(&identity).filter(|_| self.inputs.contains(&identity)) else {
            return pack();
        };
        if let Some((_, packed)) = weights.layouts.iter().find(|(known, _)| known == layout) {
            return Ok(packed.clone());
        }
        let packed = weights.variable.as_ref().map_or_else(pack, |variable| variable.share(layout, pack))?;
        weights.layouts.push((layout.into(), packed.clone()));
        Ok(packed)
    }
}
