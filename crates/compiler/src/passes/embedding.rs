//! Makes one step of the chain of ops that a sparse embedding lookup is written as.
//!
//! In full, the chain reshapes the ids, leaves out negative ones, gives each empty row an id, gathers the table's rows
//! for the distinct ids, reduces them by row, and zeroes the rows that were empty. Each rule takes in one link.

use std::sync::Arc;

use tenrill_graph::{Dim, Op};
use tenrill_ops::array::fill::FillLike;
use tenrill_ops::array::gather::Gather;
use tenrill_ops::array::join::Pack;
use tenrill_ops::array::repeat::Tile;
use tenrill_ops::array::search::Where;
use tenrill_ops::array::slice::{Cut, Slice};
use tenrill_ops::data::segment::SparseSegment;
use tenrill_ops::data::segment::lookup::Lookup;
use tenrill_ops::data::sparse::{FillEmptyRows, SparseReshape};
use tenrill_ops::data::unique::Unique;
use tenrill_ops::math::{Cast, Compare, Comparison, Reduce, Reduction, Select};
use tenrill_tensor::{DType, Result, Tensor};

use super::simplify;
use crate::program::{NodeId, Program, Value};

const NAME: &str = "EmbeddingLookup";

pub fn fuse_lookups(program: &mut Program) -> Result<()> {
    let is_link = |id| program.op::<SparseSegment>(id).is_some() || program.op::<Unique>(id).is_some();
    if !program.descendants(Program::ROOT).into_iter().any(is_link) {
        return Ok(());
    }
    let (inner, outer): (&[Rule], &[Rule]) =
        (&[skip_unique, absorb_filling, absorb_zeroing], &[absorb_pruning, skip_reshape]);
    for rules in [inner, outer] {
        program.rewrite(|program, id| {
            rules.iter().for_each(|rule| _ = rule(program, id));
            Ok(())
        })?;
    }
    // A lookup knows its number of rows, so the shape arithmetic around it can now be folded.
    simplify(program)
}

type Rule = fn(&mut Program, NodeId) -> Option<()>;

/// The inputs of the `T` whose output number `index` this value is.
fn output_of<T: Op>(program: &Program, value: Value, index: usize) -> Option<&[Value]> {
    let id = program.producer(value).filter(|&id| program.node(id).outputs.get(index) == Some(&value))?;
    program.op::<T>(id).map(|_| program.inputs(id))
}

/// The table and the indices of a gather of rows.
fn row_gather(program: &Program, value: Value) -> Option<(Value, Value)> {
    let (gather, inputs) = program.produced_by::<Gather>(value)?;
    (gather.batch_dims == 0 && Gather::axis(&program.facts(inputs))? == 0).then(|| (inputs[0], inputs[1]))
}

/// The value that has the same elements, before any reshapes.
pub(super) fn unreshaped(program: &Program, value: Value) -> Value {
    let reshapes =
        |&id: &NodeId| program.any_op(id).is_some_and(|op| op.only_reshapes(&program.facts(program.inputs(id))));
    let earlier = |&value: &Value| program.producer(value).filter(reshapes).map(|id| program.inputs(id)[0]);
    std::iter::successors(Some(value), earlier).last().unwrap_or(value)
}

/// Rows picked from the rows of the distinct ids are the rows of the ids.
fn skip_unique(program: &mut Program, id: NodeId) -> Option<()> {
    if program.op::<SparseSegment>(id).is_none() {
        program.op::<Gather>(id).and_then(|_| row_gather(program, program.output(id)))?;
    }
    let mut inputs = program.node(id).inputs.clone();
    let (table, distinct) = row_gather(program, inputs[0])?;
    let &[ids] = output_of::<Unique>(program, distinct, 0)? else { return None };
    (output_of::<Unique>(program, inputs[1], 1)? == [ids]).then_some(())?;
    inputs[..2].copy_from_slice(&[table, ids]);
    program.set_inputs(id, &inputs);
    Some(())
}

/// The matrix whose first column this is.
fn first_column_of(program: &Program, value: Value) -> Option<Value> {
    let (slice, inputs) = program.produced_by::<Slice>(value)?;
    let cuts = slice.cuts(&program.facts(inputs)).ok()??;
    matches!(cuts[..], [Cut::ALL, Cut::Index(Dim::ZERO)] | [Cut::ALL, Cut::Index(Dim::ZERO), Cut::Ellipsis])
        .then_some(inputs[0])
}

fn absorb_filling(program: &mut Program, id: NodeId) -> Option<()> {
    let (&SparseSegment(reduction), &[table, ids, rows]) = (program.op(id)?, program.inputs(id)) else { return None };
    let narrowed = program.produced_by::<Cast>(rows).filter(|(cast, _)| cast.to == DType::I32);
    let indices = first_column_of(program, narrowed.map_or(rows, |(_, inputs)| inputs[0]))?;
    let filled @ &[sparse_indices, values, shape, fallback] = output_of::<FillEmptyRows>(program, ids, 1)? else {
        return None;
    };
    (output_of::<FillEmptyRows>(program, indices, 0)? == filled).then_some(())?;
    // An id outside the table is an error even in a row that is then zeroed.
    let (fallback, table_rows) = (program.fact(fallback), program.fact(table).dim(0).value()?);
    let fallback = fallback.integer().filter(|id| fallback.rank() == Some(0) && (0..table_rows).contains(id))?;
    let lookup = Lookup { reduction, prunes: false, fallback: Some(fallback) };
    program.set_op(id, NAME, Arc::new(lookup), &[table, sparse_indices, values, shape]);
    Some(())
}

fn is_zero(tensor: &Tensor) -> bool {
    tensor.bytes().is_ok_and(|bytes| bytes.iter().all(|&byte| byte == 0))
}

fn absorb_zeroing(program: &mut Program, id: NodeId) -> Option<()> {
    let (Select { broadcasts }, &[mask, zeros, rows]) = (program.op(id)?, program.inputs(id)) else { return None };
    let (&lookup, &[table, indices, values, shape]) = program.produced_by::<Lookup>(rows)? else { return None };
    let &[_, width] = program.fact(table).dims()? else { return None };
    let is_zeros = match program.produced_by::<FillLike>(zeros) {
        Some((FillLike(value), like)) => is_zero(value) && like == [rows],
        None => is_zero(program.constant(zeros)?) && program.fact(zeros).shape.same(&program.fact(rows).shape),
    };
    let (column, copies) = match program.produced_by::<Tile>(mask) {
        Some((_, inputs)) => (inputs[0], program.fact(inputs[1]).elements()?),
        None => (mask, [Dim::ONE, if *broadcasts { width } else { Dim::ONE }][..].into()),
    };
    let covers_rows = matches!(program.fact(column).dims()?, [_, Dim::ONE])
        && matches!(copies[..], [Dim::ONE, across] if across.same(width));
    let filled = output_of::<FillEmptyRows>(program, unreshaped(program, column), 2)?;
    (is_zeros && covers_rows && filled[..3] == [indices, values, shape]).then_some(())?;
    program.set_op(id, NAME, Arc::new(Lookup { fallback: None, ..lookup }), &[table, indices, values, shape]);
    Some(())
}

fn absorb_pruning(program: &mut Program, id: NodeId) -> Option<()> {
    let (&lookup, &[table, indices, values, shape]) = (program.op::<Lookup>(id)?, program.inputs(id)) else {
        return None;
    };
    let ((indices, places), (values, same_places)) = (row_gather(program, indices)?, row_gather(program, values)?);
    let (_, mask) = program.produced_by::<Where>(unreshaped(program, places))?;
    let (compare, &[compared, bound]) = program.produced_by::<Compare>(mask[0])? else { return None };
    let keeps_valid_ids =
        compare.comparison == Comparison::GreaterEqual && compared == values && program.fact(bound).integer()? == 0;
    let are_vectors = [places, values, mask[0]].iter().all(|&vector| program.fact(vector).rank() == Some(1));
    (keeps_valid_ids && are_vectors && places == same_places).then_some(())?;
    program.set_op(id, NAME, Arc::new(Lookup { prunes: true, ..lookup }), &[table, indices, values, shape]);
    Some(())
}

/// Whether a tensor's only element is the one at `index` in a vector.
fn is_element(program: &Program, value: Value, vector: Value, index: usize) -> Option<bool> {
    let known = |value, index| program.fact(value).elements()?.get(index).copied();
    if known(value, 0).zip(known(vector, index)).is_some_and(|(a, b)| a.same(b)) {
        return Some(true);
    }
    let value = unreshaped(program, value);
    if let Some((Reduce { reduction: Reduction::Prod, .. }, inputs)) = program.produced_by(value) {
        return is_element(program, inputs[0], vector, index);
    }
    if let Some((slice, inputs)) = program.produced_by::<Slice>(value) {
        let window = slice.window(&program.facts(inputs)).ok()??;
        let span = window.spans.first()?;
        return Some(inputs[0] == vector && span.begin == index.into() && span.len == Dim::ONE);
    }
    let (source, at) = row_gather(program, value)?;
    Some(source == vector && program.fact(at).integer()? == index as i64)
}

/// Ids are first flattened to a matrix, which most already are.
fn skip_reshape(program: &mut Program, id: NodeId) -> Option<()> {
    let (_, &[table, indices, values, shape]) = (program.op::<Lookup>(id)?, program.inputs(id)) else { return None };
    let reshaped @ &[old_indices, old_shape, requested] = output_of::<SparseReshape>(program, indices, 0)? else {
        return None;
    };
    let is_constant = program.constant(requested).is_some();
    let is_own_size = |(axis, &size)| is_element(program, size, old_shape, axis) == Some(true);
    let keeps_shape = if is_constant {
        program.fact(old_shape).integers()? == program.fact(requested).integers()? && shape == old_shape
    } else {
        let (_, sizes) = program.produced_by::<Pack>(requested)?;
        program.fact(requested).shape.same(&program.fact(old_shape).shape)
            && sizes.iter().enumerate().all(is_own_size)
            && output_of::<SparseReshape>(program, shape, 1)? == reshaped
    };
    keeps_shape.then(|| program.set_inputs(id, &[table, old_indices, values, old_shape]))
}
