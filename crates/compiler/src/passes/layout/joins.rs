//! Joins of joins, and joins of what was just split.

use std::sync::Arc;

use tenrill_graph::Dim;
use tenrill_ops::array::join::{Concat, Pack};
use tenrill_ops::array::split::Split;
use tenrill_tensor::{Tensor, resolve_axis};

use crate::program::{NodeId, Program, Value, Values};

/// A concatenation or a stack.
pub struct Join {
    pub parts: Values,
    /// An axis of the result.
    pub axis: usize,
    /// Whether the parts lack that axis.
    pub stacks: bool,
}

impl Join {
    pub fn of(program: &Program, value: Value) -> Option<Self> {
        if let Some((pack, parts)) = program.produced_by::<Pack>(value) {
            let axis = resolve_axis(pack.axis, program.fact(value).rank()?).ok()?;
            return Some(Self { parts: parts.into(), axis, stacks: true });
        }
        let (concat, inputs) = program.produced_by::<Concat>(value)?;
        let axis = concat.axis(&program.facts(inputs))?;
        Some(Self { parts: inputs[concat.parts(inputs.len())].into(), axis, stacks: false })
    }

    /// How much of the axis a part takes.
    pub fn len(&self, program: &Program, part: Value) -> Dim {
        if self.stacks { Dim::ONE } else { program.fact(part).dim(self.axis as isize) }
    }
}

/// The inputs of a concatenation whose axis comes last.
pub fn concat_inputs(program: &mut Program, mut parts: Values, axis: usize) -> Values {
    parts.push(program.add_constant(Tensor::scalar(axis as i32)));
    parts
}

/// Copies the parts of an inner concatenation straight into the outer one, and leaves empty parts out.
pub fn flatten(program: &mut Program, id: NodeId) -> Option<()> {
    program.op::<Concat>(id)?;
    let outer = Join::of(program, program.output(id))?;
    let mut parts = Values::new();
    for &part in outer.parts.iter().filter(|&&part| outer.len(program, part) != Dim::ZERO) {
        match Join::of(program, part) {
            Some(inner) if !inner.stacks && inner.axis == outer.axis && program.uses(part) == 1 => {
                parts.extend(inner.parts)
            }
            _ => parts.push(part),
        }
    }
    match parts[..] {
        _ if parts.is_empty() || parts == outer.parts => return None,
        [only] => program.replace_node(id, &[only]),
        _ => {
            let inputs = concat_inputs(program, parts, outer.axis);
            program.set_op(id, "ConcatV2", Arc::new(Concat { axis_first: false }), &inputs);
        }
    }
    Some(())
}

/// Joining all of the pieces of a tensor, in order and along the axis that divided them, gives that tensor.
pub fn undo_split(program: &mut Program, id: NodeId) -> Option<()> {
    let join = Join::of(program, *program.node(id).outputs.first()?)?;
    let source = program.producer(join.parts[0])?;
    let (split, inputs) = (program.op::<Split>(source)?, program.inputs(source));
    let undoes = program.node(source).outputs == join.parts
        && matches!(split, Split::Unpack { .. }) == join.stacks
        && split.axis(&program.facts(inputs)) == Some(join.axis);
    let whole = inputs[split.value_input()];
    undoes.then(|| program.replace_node(id, &[whole]))
}
