//! Tiles, broadcasts and fills that an elementwise op can do as it goes.

use std::sync::Arc;

use tenrill_graph::Dim;
use tenrill_ops::array::fill::{Fill, FillLike};
use tenrill_ops::array::repeat::{BroadcastTo, Tile};
use tenrill_ops::math::{AddN, Binary, BinaryFn, Compare, Logical, Select, Unary};
use tenrill_tensor::DType;

use crate::program::{NodeId, Program, Value, Values};

/// The smaller value that broadcasts to this one.
fn repeated(program: &mut Program, value: Value) -> Option<Value> {
    let id = program.producer(value)?;
    let inputs = program.inputs(id);
    if let Some(FillLike(scalar)) = program.op(id) {
        return Some(program.add_constant(scalar.clone()));
    }
    if program.op::<Fill>(id).is_some() {
        return Some(inputs[1]).filter(|&value| program.fact(value).rank() == Some(0));
    }
    let only_repeats_single_positions = || {
        let (dims, multiples) = (program.fact(inputs[0]).dims()?, program.fact(inputs[1]).elements()?);
        Some(dims.iter().zip(multiples).all(|(&dim, multiple)| dim == Dim::ONE || multiple == Dim::ONE))
    };
    let broadcasts =
        program.op::<BroadcastTo>(id).is_some() || program.op::<Tile>(id).is_some() && only_repeats_single_positions()?;
    broadcasts.then(|| inputs[0])
}

/// Whether the other operands have every axis that `large` has and `small` may lack.
fn others_supply_shape(program: &Program, [small, large]: [Value; 2], others: &[Value]) -> bool {
    let (Some(small_rank), Some(rank)) = (program.fact(small).rank(), program.fact(large).rank()) else { return false };
    let has = |value: Value, axis: isize| program.fact(value).dim(axis).same(program.fact(large).dim(axis));
    small_rank <= rank && (-(rank as isize)..0).all(|axis| others.iter().chain([&small]).any(|&other| has(other, axis)))
}

pub fn leave_to_broadcasting(program: &mut Program, id: NodeId) -> Option<()> {
    let mut op = program.any_op(id)?.clone();
    let mut inputs = Values::from_slice(program.inputs(id));
    // The first `Select` does not broadcast, but when all three have one rank, they have one shape.
    let has_one_shape = op.downcast::<Select>().is_some_and(|select| !select.broadcasts);
    if has_one_shape {
        program.fact(inputs[0]).rank().filter(|&rank| Some(rank) == program.fact(inputs[1]).rank())?;
        op = Arc::new(Select { broadcasts: true });
    }
    let broadcasts = op.downcast::<Binary>().is_some()
        || op.downcast::<Logical>().is_some()
        || op.downcast::<Select>().is_some()
        || op.downcast::<Compare>().is_some_and(|compare| compare.incompatible_shape_error);
    let mut untouched = inputs.len();
    for index in 0..if broadcasts { inputs.len() } else { 0 } {
        let Some(small) = repeated(program, inputs[index]) else { continue };
        let mut others = inputs.clone();
        let large = others.remove(index);
        if has_one_shape && untouched > 1 || others_supply_shape(program, [small, large], &others) {
            (inputs[index], untouched) = (small, untouched - 1);
        }
    }
    (untouched < inputs.len()).then(|| program.set_op(id, program.node(id).op_name, op, &inputs))
}

/// Applies a function of a repeated value and a scalar before the repetition, as in the gradient of a mean.
pub fn compute_before_repeating(program: &mut Program, id: NodeId) -> Option<()> {
    let (op, mut inputs) = (program.any_op(id)?.clone(), Values::from_slice(program.inputs(id)));
    (op.downcast::<Binary>().is_some() || op.downcast::<Unary>().is_some()).then_some(())?;
    let index = inputs.iter().position(|&input| program.fact(input).rank() != Some(0))?;
    // Integer division could fail on a value that is repeated no times.
    let suits = inputs[index + 1..].iter().all(|&input| program.fact(input).rank() == Some(0))
        && program.dtype(inputs[index]).is_float();
    let repeats = |&node: &NodeId| program.op::<Tile>(node).is_some() || program.op::<BroadcastTo>(node).is_some();
    let repeat = program.producer(inputs[index]).filter(|node| suits && repeats(node))?;
    let (&[small, sizes], dtype) = (program.inputs(repeat), program.dtype(program.output(id))) else { return None };
    inputs[index] = small;
    let result = program.add_op(program.node(id).op_name, op, &inputs, &[dtype])[0];
    program.set_op(id, program.node(repeat).op_name, program.any_op(repeat)?.clone(), &[result, sizes]);
    Some(())
}

/// Makes additions, which broadcast, of a float32 `AddN` with a repeated term.
pub fn add_in_pairs(program: &mut Program, id: NodeId) -> Option<()> {
    let (terms, result) = (program.op::<AddN>(id).map(|_| Values::from_slice(program.inputs(id)))?, program.output(id));
    let has_one_shape = terms.iter().all(|&term| program.fact(term).shape.same(&program.fact(result).shape));
    let suits = has_one_shape && program.dtype(result) == DType::F32;
    (suits && terms.iter().any(|&term| repeated(program, term).is_some())).then_some(())?;
    let mut sum = terms[0];
    for &term in &terms[1..] {
        sum = program.add_binary("AddV2", BinaryFn::Add, sum, term);
        leave_to_broadcasting(program, program.producer(sum)?);
    }
    program.replace(result, sum);
    Some(())
}
