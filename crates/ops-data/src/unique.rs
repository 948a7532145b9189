//! Finding the distinct elements or slices of a tensor, in order of first appearance.

use std::hash::Hash;

use num_traits::AsPrimitive;
use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;

use crate::indices::{dims_of, take_rows, vector_fact};

pub const OPS: &[OpType] = &[
    op!("Unique", "(x: T) -> (y: T, idx: out_idx) where T: type; out_idx: {indices} = int32", |node| {
        Unique::new(node, false)?
    }),
    op!(
        "UniqueV2",
        "(x: T, axis: Taxis) -> (y: T, idx: out_idx) where T: type; Taxis: {indices} = int64; \
         out_idx: {indices} = int32",
        |node| Unique::new(node, false)?
    ),
    op!(
        "UniqueWithCounts",
        "(x: T) -> (y: T, idx: out_idx, count: out_idx) where T: type; out_idx: {indices} = int32",
        |node| Unique::new(node, true)?
    ),
    op!(
        "UniqueWithCountsV2",
        "(x: T, axis: Taxis) -> (y: T, idx: out_idx, count: out_idx) where T: type; Taxis: {indices} = int64; \
         out_idx: {indices} = int32",
        |node| Unique::new(node, true)?
    ),
    op!("ListDiff", "(x: T, y: T) -> (out: T, idx: out_idx) where T: type; out_idx: {indices} = int32", |node| {
        ListDiff { index_type: node.get("out_idx")? }
    }),
];

pub struct Unique {
    index_type: DType,
    with_counts: bool,
}

/// Items, numbered by group.
struct Groups {
    of_item: Vec<i64>,
    first_items: Vec<usize>,
}

impl Groups {
    /// An item without a key is equal to no other.
    fn of<K: Hash + Eq>(keys: impl ExactSizeIterator<Item = Option<K>>) -> Self {
        const LIKELY_DISTINCT: usize = 1 << 14;
        let mut seen = FxHashMap::with_capacity_and_hasher(keys.len().min(LIKELY_DISTINCT), Default::default());
        let mut first_items = Vec::new();
        let number = |(item, key): (usize, Option<K>)| {
            let mut new_group = || {
                first_items.push(item);
                first_items.len() as i64 - 1
            };
            match key {
                Some(key) => *seen.entry(key).or_insert_with(new_group),
                None => new_group(),
            }
        };
        Self { of_item: keys.enumerate().map(number).collect(), first_items }
    }

    fn of_elements(tensor: &Tensor) -> Result<Self> {
        // Adding zero makes the two zeros one.
        let float_key = |value: f64| (!value.is_nan()).then(|| (value + 0.0).to_bits());
        match tensor.dtype() {
            DType::String => Ok(Self::of(tensor.values::<ByteString>()?.iter().map(Some))),
            DType::Bool => Ok(Self::of(tensor.values::<Bool>()?.iter().map(|value| Some(u64::from(value.get()))))),
            dtype if dtype.is_float() => for_dtype!(dtype, T in floats => {
                let keys: Vec<_> = tensor.values::<T>()?.iter().map(|&value| float_key(value.as_())).collect();
                Ok(Self::of(keys.into_iter()))
            }),
            DType::I64 | DType::U64 => Ok(Self::of(tensor.cells::<u64>()?.iter().map(|&value| Some(value)))),
            dtype => for_dtype!(dtype, T in [i32, u32, i16, u16, i8, u8] => {
                let keys: Vec<_> = tensor.values::<T>()?.iter().map(|&value| Some(value as u64)).collect();
                Ok(Self::of(keys.into_iter()))
            }),
        }
    }
}

impl Unique {
    fn new(node: &Setup, with_counts: bool) -> Result<Self> {
        Ok(Self { index_type: node.get("out_idx")?, with_counts })
    }

    fn axis(input: &[Dim], axis: &[i64]) -> Result<usize> {
        match *axis {
            [] if input.len() == 1 => Ok(0),
            [] => bail!("expected a vector, got shape {input:?}"),
            [axis] => resolve_axis(axis, input.len()),
            _ => bail!("expected at most one axis, got {axis:?}"),
        }
    }

    /// The groups of the slices across `axis`, and one slice of each.
    fn slices(input: &Tensor, axis: usize) -> Result<(Groups, Tensor)> {
        let (shape, elements) = (input.shape(), Groups::of_elements(input)?);
        if shape.len() == 1 {
            let distinct = take_rows(input, &elements.first_items)?;
            return Ok((elements, distinct));
        }
        let (len, inner) = (shape[axis], element_count(&shape[axis + 1..])?);
        let outer = if input.is_empty() { 0 } else { element_count(&shape[..axis])? };
        let key = |slice: usize| -> Option<Vec<i64>> {
            Some(
                (0..outer)
                    .flat_map(|block| &elements.of_item[(block * len + slice) * inner..][..inner])
                    .copied()
                    .collect(),
            )
        };
        ensure!(len <= i32::MAX as usize, "{len} slices are too many");
        let groups = Groups::of((0..len).map(key));
        let rows = (0..outer).flat_map(|block| groups.first_items.iter().map(move |slice| block * len + slice));
        let distinct = take_rows(&input.view(0, &[outer * len, inner])?, &rows.collect::<Vec<_>>())?;
        let distinct = distinct.reshape(&[&shape[..axis], &[groups.first_items.len()], &shape[axis + 1..]].concat())?;
        Ok((groups, distinct))
    }
}

impl Op for Unique {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let mut facts: Facts =
            match (inputs[0].dims(), inputs.get(1).map_or(Some(Integers::new()), |axis| axis.integers())) {
                (Some(dims), Some(axis)) => {
                    let (axis, mut distinct) = (Self::axis(dims, &axis)?, Dims::from_slice(dims));
                    distinct[axis] = Dim::UNKNOWN;
                    facts![Fact::new(distinct), vector_fact(dims[axis])]
                }
                (None, Some(axis)) if axis.is_empty() => facts![Fact::of_rank(1), Fact::of_rank(1)],
                _ => facts![inputs[0].rank().map_or(Fact::UNKNOWN, Fact::of_rank), Fact::of_rank(1)],
            };
        facts.extend(self.with_counts.then(|| Fact::of_rank(1)));
        Ok(facts)
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let axis = match inputs.iter().nth(1) {
            Some(axis) => dims_of::<1>("axis", axis).and_then(|_| axis.integers())?,
            None => Integers::new(),
        };
        let (groups, distinct) = Self::slices(&inputs[0], Self::axis(Dim::slice(inputs[0].shape()), &axis)?)?;
        let vector = |values: &[i64]| Tensor::from_integers(self.index_type, &[values.len()], values);
        let mut outputs: Outputs = outputs![distinct, vector(&groups.of_item)?];
        if self.with_counts {
            let mut counts = vec![0; groups.first_items.len()];
            groups.of_item.iter().for_each(|&group| counts[group as usize] += 1);
            outputs.push(vector(&counts)?);
        }
        Ok(outputs)
    }
}

/// The elements of one vector that are not in another, and their positions.
struct ListDiff {
    index_type: DType,
}

impl Op for ListDiff {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::of_rank(1), Fact::of_rank(1)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (x, y) = (&inputs[0], &inputs[1]);
        let ([x_len], [y_len]) = (dims_of("x", x)?, dims_of("y", y)?);
        // With y in front, a group that starts in x has no element in y.
        let mut both = Tensor::allocate(x.dtype(), &[y_len + x_len])?;
        for_cell!(x.dtype(), C => {
            let (front, back) = both.cells_mut::<C>()?.split_at_mut(y_len);
            front.clone_from_slice(y.cells()?);
            back.clone_from_slice(x.cells()?);
        });
        let Groups { of_item, first_items } = Groups::of_elements(&both)?;
        let kept: Vec<_> = (0..x_len).filter(|at| first_items[of_item[y_len + at] as usize] >= y_len).collect();
        let positions: Vec<_> = kept.iter().map(|&at| at as i64).collect();
        Ok(outputs![take_rows(x, &kept)?, Tensor::from_integers(self.index_type, &[kept.len()], &positions)?])
    }
}
