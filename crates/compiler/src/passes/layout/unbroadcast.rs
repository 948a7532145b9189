//! The sums that undo a broadcast in a gradient, where some sizes are symbols.

use tenrill_graph::Dim;
use tenrill_ops::array::backward::BroadcastAxes;
use tenrill_ops::array::reshape::{Reshape, SizeRule, StaticReshape};
use tenrill_ops::math::{Reduce, Reduction};
use tenrill_tensor::Tensor;

use crate::program::{NodeId, Program, Values};

/// Gives such a sum constant axes. Those that it is given also name each symbol that happens to be 1, to no effect.
pub fn fix_axes(program: &mut Program, id: NodeId) -> Option<()> {
    let &Reduce { reduction: Reduction::Sum, keep_dims } = program.op(id)? else { return None };
    let &[gradient, axes] = program.inputs(id) else { return None };
    let source = program.producer(axes).filter(|&source| program.op::<BroadcastAxes>(source).is_some())?;
    let side = usize::from(program.output(source) != axes);
    let [own, other] = [side, 1 - side].map(|side| program.fact(program.inputs(source)[side]).elements());
    let (own, other, dims) = (own?, other?, program.fact(gradient).dims()?);
    let reshapes = |consumer| {
        program.op::<Reshape>(consumer).is_some()
            || program
                .op(consumer)
                .is_some_and(|StaticReshape(rules)| !rules.iter().any(|rule| matches!(rule, SizeRule::OfAxis(_))))
    };
    let ignores_rank = keep_dims || program.sole_consumer(program.output(id)).is_some_and(reshapes);
    (ignores_rank && dims.len() == own.len().max(other.len())).then_some(())?;
    let mut summed = Vec::new();
    for (axis, &dim) in dims.iter().enumerate() {
        let at = |shape: &[Dim]| (axis + shape.len()).checked_sub(dims.len()).map_or(Dim::ONE, |axis| shape[axis]);
        if !at(&own).same(dim) {
            (at(&own) == Dim::ONE && at(&other).same(dim)).then(|| summed.push(axis as i64))?;
        }
    }
    let axes = program.add_constant(Tensor::vector(&summed).ok()?);
    let sum = program.add_op("Sum", program.any_op(id)?.clone(), &[gradient, axes], &[program.dtype(gradient)])[0];
    let old = program.output(id);
    // What is known of the old sum's rank may not hold of the new one.
    for consumer in program.consumers(old) {
        let inputs: Values =
            program.inputs(consumer).iter().map(|&input| if input == old { sum } else { input }).collect();
        program.set_inputs(consumer, &inputs);
    }
    Some(())
}
