//! Tiles, broadcasts and fills that an elementwise op can do as it goes.

use std::sync::Arc;

use tenrill_graph::Dim;
use tenrill_ops::array::fill::{Fill, FillLike};
use tenrill_ops::array::repeat::{BroadcastTo, Tile};
use tenrill_ops::math::{Binary, Compare, Logical, Select};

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
