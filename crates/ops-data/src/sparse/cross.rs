//! Feature crosses: each row's every combination of one value from each column.

use std::borrow::Cow;

use tenrill_graph::prelude::*;

use super::Sparse;
use crate::indices::{dims_of, filled, sparse_layout, sparse_matrix_facts};
use crate::strings::farm::fingerprint;
use crate::strings::join::join;

pub const OPS: &[OpType] = &[op!(
    "SparseCross",
    "(indices: N * int64, values: ...sparse_types, shapes: N * int64, dense_inputs: ...dense_types) -> \
     (output_indices: int64, output_values: out_type, output_shape: int64) where N: int >= 0; hashed_output: bool; \
     num_buckets: int >= 0; hash_key: int; sparse_types: list({int64, string}) >= 0; \
     dense_types: list({int64, string}) >= 0; out_type: {int64, string}; internal_type: {int64, string}",
    |node| Cross::new(node)?
)];

struct Cross {
    sparse_columns: usize,
    is_hashed: bool,
    buckets: u64,
    hash_key: u64,
}

struct Column<'a> {
    values: &'a Tensor,
    /// Where each row's values start, and then where the last one's end.
    splits: Vec<usize>,
}

impl Column<'_> {
    fn count(&self, row: usize) -> usize {
        self.splits[row + 1] - self.splits[row]
    }

    fn hashes(&self) -> Result<Cow<'_, [u64]>> {
        Ok(match self.values.values::<ByteString>() {
            Ok(strings) => strings.iter().map(|string| fingerprint(string)).collect(),
            Err(_) => self.values.cells()?.into(),
        })
    }

    fn texts(&self) -> Result<Cow<'_, [ByteString]>> {
        Ok(match self.values.values::<i64>() {
            Ok(numbers) => numbers.iter().map(|&number| itoa::Buffer::new().format(number).as_bytes().into()).collect(),
            Err(_) => self.values.values()?.into(),
        })
    }
}

/// The fingerprint of two fingerprints in a row.
fn concatenate(first: u64, second: u64) -> u64 {
    let scramble = |value: u64| value.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let shift_mix = |value: u64| value ^ (value >> 47);
    shift_mix(scramble(shift_mix(scramble(first ^ scramble(1) ^ scramble(shift_mix(scramble(second)))))))
}

/// Sets each output from the place of its value in each column. The last column varies fastest.
fn combine<T>(
    columns: &[Column],
    counts: &[usize],
    output: &mut [T],
    value: impl Fn(&[usize]) -> Result<T>,
) -> Result<()> {
    let crosses = counts.iter().enumerate().flat_map(|(row, &count)| (0..count).map(move |cross| (row, cross)));
    let mut places = vec![0; columns.len()];
    for (output, (row, mut cross)) in output.iter_mut().zip(crosses) {
        for (place, column) in places.iter_mut().zip(columns).rev() {
            (*place, cross) = (column.splits[row] + cross % column.count(row), cross / column.count(row));
        }
        *output = value(&places)?;
    }
    Ok(())
}

impl Cross {
    fn new(node: &Setup) -> Result<Self> {
        let (sparse_columns, types) = (node.get("N")?, node.get::<Vec<DType>>("sparse_types")?.len());
        ensure!(sparse_columns == types, "there are {sparse_columns} sparse indices for {types} sparse values");
        let buckets = Some(node.get::<i64>("num_buckets")?).filter(|&buckets| buckets > 0).unwrap_or(i64::MAX) as u64;
        let is_hashed = node.get::<DType>("out_type")? == DType::I64;
        Ok(Self { sparse_columns, is_hashed, buckets, hash_key: node.get::<i64>("hash_key")? as u64 })
    }

    fn columns<'a>(&self, inputs: &'a Inputs) -> Result<Vec<Column<'a>>> {
        let mut columns = Vec::new();
        for column in 0..self.sparse_columns {
            let [indices, values, shape] = [0, 1, 2].map(|part| &inputs[part * self.sparse_columns + column]);
            let sparse = Sparse::new(indices, values, shape)?;
            ensure!(sparse.shape.len() == 2, "expected a sparse matrix, got shape {:?}", sparse.shape);
            let (mut splits, mut end) = (filled(sparse.rows()? + 1, 0)?, 0);
            for (row, split) in splits[1..].iter_mut().enumerate() {
                end += (end..sparse.len).take_while(|&at| sparse.index(at)[0] == row as i64).count();
                *split = end;
            }
            columns.push(Column { values, splits });
        }
        for values in inputs.iter().skip(3 * self.sparse_columns) {
            let [rows, width] = dims_of("a dense input", values)?;
            let mut splits = filled(rows + 1, 0)?;
            splits.iter_mut().enumerate().for_each(|(row, split)| *split = row * width);
            columns.push(Column { values, splits });
        }
        Ok(columns)
    }
}

impl Op for Cross {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(sparse_matrix_facts(Dim::UNKNOWN).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let columns = self.columns(inputs)?;
        let rows: Shape = columns.iter().map(|column| column.splits.len() - 1).collect();
        ensure!(rows.windows(2).all(|pair| pair[0] == pair[1]), "the columns have different numbers of rows: {rows:?}");
        let count = |row| columns.iter().fold(1usize, |count, column| count.saturating_mul(column.count(row)));
        let counts: Vec<_> = (0..rows.first().copied().unwrap_or(0)).map(count).collect();
        let total = counts.iter().fold(0usize, |total, &count| total.saturating_add(count));
        let mut values = Tensor::allocate(if self.is_hashed { DType::I64 } else { DType::String }, &[total])?;
        if self.is_hashed {
            let hashes: Vec<_> = columns.iter().map(Column::hashes).collect::<Result<_>>()?;
            combine(&columns, &counts, values.cells_mut()?, |places| {
                let parts = hashes.iter().zip(places).map(|(hashes, &place)| hashes[place]);
                Ok(parts.fold(self.hash_key, concatenate) % self.buckets)
            })?;
        } else {
            let texts: Vec<_> = columns.iter().map(Column::texts).collect::<Result<_>>()?;
            combine(&columns, &counts, values.values_mut()?, |places| {
                join(texts.iter().zip(places).map(|(texts, &place)| &texts[place]), b"_X_")
            })?;
        }
        let (indices, shape) = sparse_layout(counts.into_iter())?;
        Ok(outputs![indices, values, shape])
    }
}
