//! Parsing `tf.Example` records: first find each record's features, then read them column by column.

mod column;
mod wire;

use std::sync::OnceLock;

use column::{Column, Form, Tensors};
use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;

use crate::indices::{filled, sparse_matrix_facts, vector_fact};
use crate::strings::quoted;

pub const OPS: &[OpType] = &[
    op!(
        "ParseExample",
        "(serialized: string, names: string, sparse_keys: Nsparse * string, dense_keys: Ndense * string, \
         dense_defaults: ...Tdense) -> (sparse_indices: Nsparse * int64, sparse_values: ...sparse_types, \
         sparse_shapes: Nsparse * int64, dense_values: ...Tdense) where Nsparse: int >= 0; Ndense: int >= 0; \
         sparse_types: list({float32, int64, string}) >= 0; Tdense: list({float32, int64, string}) >= 0; \
         dense_shapes: list(shape) >= 0",
        |node| ParseExample::new(node, false)?
    ),
    op!(
        "ParseExampleV2",
        "(serialized: string, names: string, sparse_keys: string, dense_keys: string, ragged_keys: string, \
         dense_defaults: ...Tdense) -> (sparse_indices: num_sparse * int64, sparse_values: ...sparse_types, \
         sparse_shapes: num_sparse * int64, dense_values: ...Tdense, ragged_values: ...ragged_value_types, \
         ragged_row_splits: ...ragged_split_types) where Tdense: list({float32, int64, string}) >= 0; \
         num_sparse: int >= 0; sparse_types: list({float32, int64, string}) >= 0; \
         ragged_value_types: list({float32, int64, string}) >= 0; ragged_split_types: list({indices}) >= 0; \
         dense_shapes: list(shape) >= 0",
        |node| ParseExample::new(node, true)?
    ),
];

/// Fewer bytes of records than this are parsed by one thread.
const PARALLEL_BYTES: usize = 16 << 10;

#[derive(Clone)]
struct ParseExample {
    /// The sparse columns, then the dense ones, then the ragged ones.
    columns: Vec<Column>,
    /// How many there are of each of those three.
    counts: [usize; 3],
    /// Whether the keys come as three vectors, and a single record is accepted.
    is_v2: bool,
    /// Read once, where they are constant.
    keys: Option<Keys>,
}

impl ParseExample {
    fn new(node: &Setup, is_v2: bool) -> Result<Self> {
        let types = |name| node.get_or::<Vec<DType>>(name, Vec::new());
        let (sparse, dense, ragged) = (types("sparse_types")?, types("Tdense")?, types("ragged_value_types")?);
        let (shapes, splits) = (node.get::<Vec<PartialShape>>("dense_shapes")?, types("ragged_split_types")?);
        let counts = [sparse.len(), dense.len(), ragged.len()];
        let declared = [node.get(if is_v2 { "num_sparse" } else { "Nsparse" })?, shapes.len(), splits.len()];
        ensure!(
            counts == declared && node.get_or("Ndense", dense.len())? == dense.len(),
            "there are {counts:?} sparse, dense and ragged types, but other attrs count {declared:?} features"
        );
        let mut columns: Vec<_> = sparse.into_iter().map(|dtype| Column { dtype, form: Form::Sparse }).collect();
        for (dtype, shape) in dense.into_iter().zip(shapes) {
            let padded = shape.dims().is_some_and(|dims| dims.first() == Some(&Dim::UNKNOWN));
            let block = shape.dims().and_then(|dims| Dim::concrete(&dims[padded.into()..]).ok());
            let block = block.ok_or_else(|| error!("only the first size of {shape:?} may be unknown"))?;
            columns.push(Column { dtype, form: Form::Dense { block, padded } });
        }
        columns.extend(ragged.into_iter().zip(splits).map(|(dtype, of)| Column { dtype, form: Form::Ragged(of) }));
        Ok(Self { columns, counts, is_v2, keys: None })
    }

    /// Which inputs hold the keys. The dense defaults follow them.
    fn key_inputs(&self) -> std::ops::Range<usize> {
        2..2 + if self.is_v2 { 3 } else { self.columns.len() }
    }

    fn read_keys<'a>(&self, tensors: impl Iterator<Item = &'a Tensor>) -> Result<Keys> {
        let mut names = Vec::new();
        for (index, tensor) in tensors.enumerate() {
            let expected = if self.is_v2 { self.counts[index] } else { 1 };
            ensure!(tensor.len() == expected, "expected {expected} keys, got shape {:?}", tensor.shape());
            names.extend_from_slice(tensor.values::<ByteString>()?);
        }
        Keys::new(names)
    }

    /// The `Feature` message of each column of each record.
    fn locate<'a>(&self, records: &'a [ByteString], keys: &Keys, pool: Pool) -> Result<Vec<&'a [u8]>> {
        let width = self.columns.len().max(1);
        let mut features = filled(element_count(&[records.len(), width])?, &[][..])?;
        let (per_task, malformed) = (records.len().div_ceil(pool.threads() * 2), OnceLock::new());
        pool.chunks(&mut features, per_task * width, |task, rows| {
            for (record, row) in (task * per_task..).zip(rows.chunks_exact_mut(width)) {
                let parsed = wire::for_each_feature(&records[record], |key, feature| {
                    // The last entry with a key wins, except that a dense column passes over empty ones.
                    if let Some(&column) = keys.columns.get(key)
                        && !(feature.is_empty() && matches!(self.columns[column].form, Form::Dense { .. }))
                    {
                        row[column] = feature;
                    }
                });
                if parsed.is_none() {
                    malformed.get_or_init(|| record);
                }
            }
        });
        match malformed.get() {
            Some(&record) => bail!("record {record} is not a tf.Example: {}", quoted(&records[record])),
            None => Ok(features),
        }
    }

    /// Puts each column's results in the order of the outputs.
    fn arrange<T>(&self, mut part: impl FnMut(usize) -> Option<T>) -> SmallVec<[T; 1]> {
        let [sparse, dense, ragged] = self.counts;
        let mut results = SmallVec::with_capacity(3 * sparse + dense + 2 * ragged);
        for (first, count, parts) in [(0, sparse, 3), (sparse, dense, 1), (sparse + dense, ragged, 2)] {
            (0..parts).for_each(|_| results.extend((first..first + count).filter_map(&mut part)));
        }
        results
    }
}

impl Op for ParseExample {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let batch =
            if self.is_v2 { inputs[0].dims().map(Dims::from_slice) } else { Some(inputs[0].ranked::<1>()?[..].into()) };
        let Some(batch) = batch.filter(|batch| batch.len() <= 1) else { return Ok(facts![]) };
        let facts = |column: &Column| match (&column.form, &batch[..]) {
            (Form::Sparse, &[rows]) => sparse_matrix_facts(rows).to_vec(),
            (Form::Sparse, _) => vec![Fact::new([Dim::UNKNOWN, Dim::ONE]), Fact::of_rank(1), vector_fact(Dim::ONE)],
            (Form::Ragged(_), _) => vec![Fact::of_rank(1), vector_fact(Dim::product(&batch) + Dim::ONE)],
            (Form::Dense { block, padded }, _) => {
                let blocks = &[Dim::UNKNOWN][..usize::from(*padded)];
                vec![Fact::new(&[&batch, blocks, Dim::slice(block)].concat()[..])]
            }
        };
        let mut columns: Vec<_> = self.columns.iter().map(|column| facts(column).into_iter()).collect();
        Ok(self.arrange(|column| columns[column].next()))
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let inputs = &*inputs;
        let (batch, records, names) = (inputs[0].shape(), inputs[0].values::<ByteString>()?, &inputs[1]);
        ensure!(
            batch.len() == 1 || self.is_v2 && batch.is_empty(),
            "expected a vector of records, got shape {batch:?}"
        );
        ensure!(names.is_empty() || names.shape() == batch, "names of shape {:?} for {batch:?} records", names.shape());
        let keys = match &self.keys {
            Some(keys) => keys,
            None => &self.read_keys(self.key_inputs().map(|index| &inputs[index]))?,
        };
        let bytes: usize = records.iter().map(|record| record.len()).sum();
        let pool = if bytes < PARALLEL_BYTES { Pool::SERIAL } else { host.pool() };
        let features = self.locate(records, keys, pool)?;

        let [sparse, dense, _] = self.counts;
        let mut results: Vec<Result<Tensors>> = self.columns.iter().map(|_| Ok(Tensors::new())).collect();
        pool.chunks(&mut results, 1, |column, result| {
            let features = features[column.min(features.len())..].iter().step_by(self.columns.len());
            let default =
                (sparse..sparse + dense).contains(&column).then(|| &inputs[inputs.len() + column - sparse - dense]);
            let tensors = self.columns[column].read(features, batch, default);
            result[0] = tensors.context(|| format!("feature {}", quoted(&keys.names[column])));
        });
        let mut columns = Vec::with_capacity(results.len());
        for tensors in results {
            columns.push(tensors?.into_iter());
        }
        Ok(self.arrange(|column| columns[column].next()))
    }

    fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
        let key_inputs = self.key_inputs();
        let constants: Option<Vec<_>> = inputs[key_inputs.clone()].iter().map(|fact| fact.constant()).collect();
        let keys = constants.and_then(|tensors| self.read_keys(tensors.into_iter()).ok());
        let kept = (0..inputs.len()).filter(|index| !key_inputs.contains(index));
        Ok(keys.map(|keys| Prepared::new(Self { keys: Some(keys), ..self.clone() }, kept)))
    }
}

/// The key of each column.
#[derive(Clone)]
struct Keys {
    names: Vec<ByteString>,
    columns: FxHashMap<Box<[u8]>, usize>,
}

impl Keys {
    fn new(names: Vec<ByteString>) -> Result<Self> {
        let mut columns = FxHashMap::default();
        for (column, name) in names.iter().enumerate() {
            ensure!(columns.insert(name[..].into(), column).is_none(), Internal, "key {} is given twice", quoted(name));
        }
        Ok(Self { names, columns })
    }
}
