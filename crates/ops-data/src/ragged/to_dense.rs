//! Padding a ragged tensor into a dense one.

use tenrill_graph::prelude::*;
use tenrill_ops_array::ungather::moved;

use crate::indices::{Splits, filled, size_fact, size_of_scalar, source_offset};

pub const OPS: &[OpType] = &[op!(
    "RaggedTensorToTensor",
    "(shape: Tshape, values: T, default_value: T, row_partition_tensors: num_row_partition_tensors * Tindex) -> \
     (result: T) where T: type; Tindex: {indices}; Tshape: {indices}; num_row_partition_tensors: int >= 1; \
     row_partition_types: list(string)",
    |node| ToDense::new(node)?
)
.gradient(|b| gradients![b => (), moved(b, 1, 0), moved(b, 2, 0)])];

struct ToDense {
    /// Whether the partitions begin with the number of rows.
    has_row_count: bool,
    /// For each ragged dimension, whether it is given as each value's row, or else as row splits.
    has_row_ids: Vec<bool>,
}

impl ToDense {
    fn new(node: &Setup) -> Result<Self> {
        let (kinds, count): (Vec<&str>, usize) =
            (node.get("row_partition_types")?, node.get("num_row_partition_tensors")?);
        let levels = kinds.strip_prefix(&["FIRST_DIM_SIZE"]).unwrap_or(&kinds);
        ensure!(
            kinds.len() == count
                && !levels.is_empty()
                && kinds[0] != "VALUE_ROWIDS"
                && levels.iter().all(|&kind| kind == "VALUE_ROWIDS" || kind == "ROW_SPLITS"),
            "{kinds:?} do not describe {count} row partitions"
        );
        let has_row_ids = levels.iter().map(|&kind| kind == "VALUE_ROWIDS").collect();
        Ok(Self { has_row_count: levels.len() < count, has_row_ids })
    }

    /// The splits of each ragged dimension, outermost first.
    fn nested_splits<'a>(&self, inputs: &'a Inputs, values: usize) -> Result<Vec<Splits<'a>>> {
        let first = inputs.len() - self.has_row_ids.len();
        let rows_of = |level: usize| inputs[first + level].len().saturating_sub((!self.has_row_ids[level]).into());
        let mut rows = if self.has_row_count { size_of_scalar("the number of rows", &inputs[3])? } else { rows_of(0) };
        let mut nested = Vec::new();
        for (level, &has_row_ids) in self.has_row_ids.iter().enumerate() {
            let tensor = &inputs[first + level];
            let splits = if has_row_ids {
                Splits::of_row_ids(tensor, rows)?
            } else {
                Splits::within(tensor, i64::MAX as usize)?
            };
            ensure!(splits.rows() == rows, "partition {level} has {} rows, where {rows} are needed", splits.rows());
            rows = splits.end();
            nested.push(splits);
        }
        ensure!(rows <= values, "the partitions cover {rows} values, but there are {values}");
        Ok(nested)
    }

    /// `natural`, with the sizes that are requested in their places.
    fn shape(natural: &[Dim], levels: usize, requested: &[Dim]) -> Result<Dims> {
        let mismatch = || error!("a ragged tensor of shape {natural:?} cannot be padded to {requested:?}");
        ensure!(natural.len() == requested.len(), "{}", mismatch());
        let size = |(axis, (&natural, &requested)): (usize, (&Dim, &Dim))| match requested.value() {
            Some(-1) => Ok(natural),
            Some(..-1) => Err(mismatch()),
            _ if axis <= levels => Ok(requested),
            _ => natural.merge(requested).ok_or_else(mismatch),
        };
        natural.iter().zip(requested).enumerate().map(size).collect()
    }
}

/// Copies the values of each innermost row to its place, if it has one, and pads the rest.
fn fill<C: Cell>(nested: &[Splits], values: &Tensor, default: &Tensor, output: &mut Tensor) -> Result<()> {
    let (shape, block) = (Shape::from_slice(output.shape()), &values.shape()[1..]);
    let (source, default_cells, target) = (values.cells::<C>()?, default.cells::<C>()?, output.cells_mut::<C>()?);
    let block_len = element_count(block)?;
    match default_cells {
        [value] => target.fill(value.clone()),
        _ => {
            let padding = (0..block_len).map(|at| &default_cells[source_offset(default.shape(), block, at)]);
            target.iter_mut().zip(padding.cycle()).for_each(|(cell, value)| cell.clone_from(value));
        }
    }
    let mut places: Vec<Option<usize>> = (0..nested[0].rows()).map(|row| (row < shape[0]).then_some(row)).collect();
    let (innermost, outer) = nested.split_last().expect("there is a ragged dimension");
    for (splits, &width) in outer.iter().zip(&shape[1..]) {
        let mut children = filled(splits.end(), None)?;
        for (row, place) in splits.iter().zip(places) {
            row.take(width).enumerate().for_each(|(at, child)| children[child] = place.map(|place| place * width + at));
        }
        places = children;
    }
    let width = shape[nested.len()];
    for (row, place) in innermost.iter().zip(places).filter_map(|(row, place)| Some((row, place?))) {
        let len = row.len().min(width) * block_len;
        target[place * width * block_len..][..len].clone_from_slice(&source[row.start * block_len..][..len]);
    }
    Ok(())
}

impl Op for ToDense {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some([_, block @ ..]) = inputs[1].dims() else { return Ok(facts![]) };
        let rows = if self.has_row_count { size_fact(inputs[3]) } else { Splits::rows_fact(inputs[3]) };
        let levels = self.has_row_ids.len();
        let natural: Dims = [rows].into_iter().chain(vec![Dim::UNKNOWN; levels]).chain(block.iter().copied()).collect();
        Ok(match (inputs[0].rank(), inputs[0].elements()) {
            (Some(0), _) => facts![Fact::new(natural)],
            (_, Some(requested)) => facts![Fact::new(Self::shape(&natural, levels, &requested)?)],
            _ => facts![Fact::of_rank(natural.len())],
        })
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (requested, values, default) = (inputs[0].integers()?, &inputs[1], &inputs[2]);
        let [len, block @ ..] = values.shape() else { bail!("ragged values cannot be a scalar") };
        let fits = Dim::broadcast(Dim::slice(block), Dim::slice(default.shape()))
            .is_ok_and(|dims| dims[..] == *Dim::slice(block));
        ensure!(fits, "a default of shape {:?} does not broadcast to {block:?}", default.shape());
        let nested = self.nested_splits(inputs, *len)?;
        let mut shape: Shape = [nested[0].rows()].into_iter().chain(nested.iter().map(Splits::widest)).collect();
        shape.extend_from_slice(block);
        if inputs[0].rank() > 0 || requested[0] != -1 {
            let requested: Dims = requested.into_iter().map(Dim::new).collect();
            shape = Dim::concrete(&Self::shape(Dim::slice(&shape), nested.len(), &requested)?)?;
        }
        let mut output = Tensor::allocate(values.dtype(), &shape)?;
        if !output.is_empty() {
            for_cell!(values.dtype(), C => fill::<C>(&nested, values, default, &mut output))?;
        }
        Ok(outputs![output])
    }
}
