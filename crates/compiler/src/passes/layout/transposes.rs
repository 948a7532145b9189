//! Transposes of transposes.

use std::sync::Arc;

use tenrill_ops::array::transpose::Transpose;
use tenrill_ops::math::{Cast, Unary};
use tenrill_tensor::{Shape, Tensor};

use crate::program::{NodeId, Program, Value};

/// What a transpose takes, and its order.
fn transposed(program: &Program, value: Value) -> Option<(Value, Shape)> {
    let (_, inputs) = program.produced_by::<Transpose>(value)?;
    Some((inputs[0], Transpose::order(&program.facts(inputs))?))
}

/// Makes two transposes one, even with functions of single elements between them.
pub fn merge(program: &mut Program, id: NodeId) -> Option<()> {
    program.op::<Transpose>(id)?;
    let (mut value, second) = transposed(program, program.output(id))?;
    let mut between = Vec::new();
    while let Some(node) = program.producer(value).filter(|_| program.uses(value) == 1)
        && (program.op::<Unary>(node).is_some() || program.op::<Cast>(node).is_some())
    {
        between.push(node);
        value = program.inputs(node)[0];
    }
    let (mut value, first) = transposed(program, value).filter(|(_, first)| first.len() == second.len())?;
    let order: Vec<i64> = second.iter().map(|&axis| first[axis] as i64).collect();
    let order = Tensor::vector(&order).ok()?;
    for node in between.into_iter().rev() {
        let (op, dtype) = (Arc::clone(program.any_op(node)?), program.dtype(program.output(node)));
        value = program.add_op(program.node(node).op_name, op, &[value], &[dtype])[0];
    }
    // One that changes nothing is dropped with the other no-ops.
    let order = program.add_constant(order);
    program.set_inputs(id, &[value, order]);
    Some(())
}
