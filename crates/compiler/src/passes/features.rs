//! Moves embedding lookups, and the joining of their results, into the parser of the records that the ids come from.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrill_ops::array::join::Concat;
use tenrill_ops::data::example::ParseExample;
use tenrill_ops::data::example::matrix::{Block, Source};
use tenrill_ops::data::segment::lookup::Lookup;
use tenrill_ops::data::strings::hash::HashBucket;
use tenrill_tensor::{DType, Result};

use super::embedding::unreshaped;
use crate::program::{NodeId, Program, Value, Values};

pub fn parse_into_matrices(program: &mut Program) -> Result<()> {
    if program.descendants(Program::ROOT).into_iter().all(|id| program.op::<ParseExample>(id).is_none()) {
        return Ok(());
    }
    for rule in [add_matrices, hide_unused_features] {
        program.rewrite(|program, id| {
            if let Some(parser) = program.op::<ParseExample>(id).cloned() {
                rule(program, id, &parser);
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// The block that a lookup is, if it takes a whole sparse feature.
fn embedding(program: &Program, id: NodeId, feature: usize, outputs: &[Value]) -> Option<Block> {
    let (&lookup, &[table, indices, ids, shape]) = (program.op::<Lookup>(id)?, program.inputs(id)) else { return None };
    let table = program.constant(table).filter(|table| table.dtype() == DType::F32)?.clone();
    let [_, width] = table.dims().ok().filter(|_| !table.is_empty())?;
    let hash = program.produced_by::<HashBucket>(ids);
    let values = hash.map_or(ids, |(_, inputs)| inputs[0]);
    let source = Source::Embedding { table, hash: hash.map(|(hash, _)| hash.clone()), lookup };
    let is_whole = outputs == [indices, values, shape] && program.node(id).block == program.current_block();
    is_whole.then_some(Block { feature, width, source })
}

/// The values that could be blocks of a matrix, in a fixed order.
fn blocks(program: &Program, id: NodeId, parser: &ParseExample) -> Vec<(Value, Block)> {
    let mut by_feature = std::collections::BTreeMap::<usize, Values>::new();
    for (feature, &output) in parser.output_features().into_iter().zip(&program.node(id).outputs) {
        by_feature.entry(feature).or_default().push(output);
    }
    let (mut blocks, inputs) = (Vec::new(), program.facts(program.inputs(id)));
    for (feature, outputs) in by_feature {
        blocks.extend(
            parser.float_block(feature, &inputs).filter(|block| block.width > 0).map(|block| (outputs[0], block)),
        );
        for consumer in program.consumers(outputs[0]).into_iter().filter(|_| parser.is_sparse(feature)) {
            blocks
                .extend(embedding(program, consumer, feature, &outputs).map(|block| (program.output(consumer), block)));
        }
    }
    blocks
}

/// Whether the node joins matrices side by side.
fn joins_columns(program: &Program, id: NodeId) -> bool {
    let facts = program.facts(program.inputs(id));
    program.op::<Concat>(id).is_some_and(|concat| concat.axis(&facts) == Some(1))
        && program.fact(program.output(id)).rank() == Some(2)
        && program.node(id).block == program.current_block()
}

/// The places that matrices will go to.
enum Target {
    Value(Value),
    /// These adjacent inputs of a join.
    Parts(NodeId, std::ops::Range<usize>),
}

fn add_matrices(program: &mut Program, id: NodeId, parser: &ParseExample) {
    if program.fact(program.inputs(id)[0]).rank() != Some(1) {
        return;
    }
    let blocks = blocks(program, id, parser);
    let by_value: FxHashMap<Value, &Block> = blocks.iter().map(|(value, block)| (*value, block)).collect();
    // A part that is used elsewhere is left out, so that nothing is computed twice.
    let block_of = |part: Value| {
        let (source, dims) = (unreshaped(program, part), program.fact(part).dims()?);
        let block = by_value.get(&source).filter(|_| program.uses(part) == 1 && program.uses(source) == 1)?;
        (dims.get(1) == Some(&block.width.into())).then_some((source, Block::clone(block)))
    };
    let nearby = |&(value, _): &(Value, Block)| {
        let direct = program.sole_consumer(value);
        direct.into_iter().chain(direct.and_then(|id| program.sole_consumer(*program.node(id).outputs.first()?)))
    };
    let mut joins: Vec<NodeId> = blocks.iter().flat_map(nearby).filter(|&id| joins_columns(program, id)).collect();
    joins.sort_unstable();
    joins.dedup();

    let (mut matrices, mut targets, mut joined) = (Vec::new(), Vec::new(), Vec::new());
    for join in joins {
        let (parts, mut start): (Vec<_>, _) = (program.inputs(join).iter().map(|&part| block_of(part)).collect(), 0);
        for run in parts.chunk_by(|a, b| a.is_some() && b.is_some()) {
            if run.len() > 1 {
                joined.extend(run.iter().flatten().map(|(source, _)| *source));
                matrices.push(run.iter().flatten().map(|(_, block)| block.clone()).collect());
                targets.push(Target::Parts(join, start..start + run.len()));
            }
            start += run.len();
        }
    }
    for (value, block) in blocks {
        if matches!(block.source, Source::Embedding { .. }) && !joined.contains(&value) {
            matrices.push(vec![block]);
            targets.push(Target::Value(value));
        }
    }

    let inputs = program.node(id).inputs.clone();
    program.set_op(id, program.node(id).op_name, Arc::new(parser.with_matrices(matrices)), &inputs);
    let outputs: Vec<Value> = targets.iter().map(|_| program.add_output(id, DType::F32)).collect();
    program.infer(id);
    // From the last, so that the positions of earlier parts hold.
    for (target, matrix) in targets.into_iter().zip(outputs).rev() {
        match target {
            Target::Value(value) => program.replace(value, matrix),
            Target::Parts(join, parts) if parts.len() + 1 == program.inputs(join).len() => {
                program.replace_node(join, &[matrix])
            }
            Target::Parts(join, parts) => {
                let mut inputs = program.inputs(join).to_vec();
                inputs.splice(parts, [matrix]);
                program.set_inputs(join, &inputs);
            }
        }
    }
}

fn hide_unused_features(program: &mut Program, id: NodeId, parser: &ParseExample) {
    let (node, features) = (program.node(id).clone(), parser.output_features());
    let used = features.iter().zip(&node.outputs).filter(|&(_, &output)| program.uses(output) > 0);
    let needed: Vec<usize> = used.map(|(&feature, _)| feature).collect();
    let parser = parser.hiding(|feature| needed.contains(&feature));
    let shown = parser.output_features();
    if shown.len() == features.len() {
        return;
    }
    let is_kept = |&(index, _): &(usize, Value)| features.get(index).is_none_or(|feature| shown.contains(feature));
    let kept: Values = node.outputs.iter().copied().enumerate().filter(is_kept).map(|(_, output)| output).collect();
    let dtypes: Vec<DType> = kept.iter().map(|&output| program.dtype(output)).collect();
    let outputs = program.add_op(node.op_name, Arc::new(parser), &node.inputs, &dtypes);
    kept.into_iter().zip(outputs).for_each(|(old, new)| program.replace(old, new));
}
