//! Parsing `tf.Example` records: first find each record's features, then read them column by column.

mod column;
mod locate;
pub mod matrix;
pub(crate) mod sequence;
mod wire;

use column::{Column, Form, Tensors};
use locate::{Keys, Located};
use matrix::{Block, Source};
use tenrill_graph::prelude::*;

use crate::indices::{sparse_matrix_facts, vector_fact};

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
    op!(
        "ParseSingleExample",
        "(serialized: string, dense_defaults: ...Tdense) -> (sparse_indices: num_sparse * int64, \
         sparse_values: ...sparse_types, sparse_shapes: num_sparse * int64, dense_values: ...Tdense) \
         where num_sparse: int >= 0; sparse_keys: list(string) >= 0; dense_keys: list(string) >= 0; \
         sparse_types: list({float32, int64, string}) >= 0; Tdense: list({float32, int64, string}) >= 0; \
         dense_shapes: list(shape) >= 0",
        |node| ParseExample::with_keys_in_attrs(node)?
    ),
];

/// Fewer bytes of records than this are parsed by one thread.
const PARALLEL_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct ParseExample {
    /// The sparse columns, then the dense ones, then the ragged ones.
    columns: Vec<Column>,
    /// How many there are of each of those three.
    counts: [usize; 3],
    /// Whether the keys come as three vectors, and a single record is accepted.
    is_v2: bool,
    /// Whether the second input names the records.
    has_names: bool,
    /// Read once, where they are constant.
    keys: Option<Keys>,
    /// Further outputs, which the compiler adds.
    matrices: Vec<Vec<Block>>,
}

impl ParseExample {
    fn new(node: &Setup, is_v2: bool) -> Result<Self> {
        Self::with_attrs(node, "", "Tdense", is_v2)
    }

    fn with_keys_in_attrs(node: &Setup) -> Result<Self> {
        let parser = Self::new(node, true)?;
        let (sparse, dense): (Vec<&[u8]>, Vec<&[u8]>) = (node.get("sparse_keys")?, node.get("dense_keys")?);
        let given = [sparse.len(), dense.len(), 0];
        ensure!(given == parser.counts, "there are {given:?} keys for {:?} features", parser.counts);
        let keys = Keys::new(sparse.into_iter().chain(dense).map(ByteString::from_slice).collect())?;
        Ok(Self { keys: Some(keys), has_names: false, ..parser })
    }

    /// The names of the attrs, but that of the dense types, have `prefix` in them.
    fn with_attrs(node: &Setup, prefix: &str, dense_types: &str, is_v2: bool) -> Result<Self> {
        let types = |name| node.get_or::<Vec<DType>>(&format!("{prefix}{name}_types"), Vec::new());
        let (sparse, ragged, splits) = (types("sparse")?, types("ragged_value")?, types("ragged_split")?);
        let dense: Vec<DType> = node.get(dense_types)?;
        let shapes: Vec<PartialShape> = node.get(&format!("{prefix}dense_shapes"))?;
        let counts = [sparse.len(), dense.len(), ragged.len()];
        let declared_sparse = node.get_or(&format!("N{prefix}sparse"), node.get_or("num_sparse", 0)?)?;
        let declared = [declared_sparse, shapes.len(), splits.len()];
        ensure!(
            counts == declared && node.get_or(&format!("N{prefix}dense"), dense.len())? == dense.len(),
            "there are {counts:?} sparse, dense and ragged types, but other attrs count {declared:?} features"
        );
        let column = |dtype, form| Column { dtype, form, is_hidden: false };
        let mut columns: Vec<_> = sparse.into_iter().map(|dtype| column(dtype, Form::Sparse)).collect();
        for (dtype, shape) in dense.into_iter().zip(shapes) {
            let padded = shape.dims().is_some_and(|dims| dims.first() == Some(&Dim::UNKNOWN));
            let block = shape.dims().and_then(|dims| Dim::concrete(&dims[padded.into()..]).ok());
            let block = block.ok_or_else(|| error!("only the first size of {shape:?} may be unknown"))?;
            columns.push(column(dtype, Form::Dense { block, padded }));
        }
        columns.extend(ragged.into_iter().zip(splits).map(|(dtype, of)| column(dtype, Form::Ragged(of))));
        Ok(Self { columns, counts, is_v2, has_names: true, keys: None, matrices: Vec::new() })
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

    /// Which of `count` inputs is the default of a dense column.
    fn default_input(&self, column: usize, count: usize) -> Option<usize> {
        let [sparse, dense, _] = self.counts;
        (sparse..sparse + dense).contains(&column).then(|| count + column - sparse - dense)
    }

    /// The feature that each output but the matrices comes from.
    pub fn output_features(&self) -> SmallVec<[usize; 1]> {
        self.arrange(Some)
    }

    pub fn is_sparse(&self, feature: usize) -> bool {
        matches!(self.columns[feature].form, Form::Sparse)
    }

    /// A feature as a block of a matrix, if it is float32 of a fixed size and its default is constant.
    pub fn float_block(&self, feature: usize, inputs: &[&Fact]) -> Option<Block> {
        let Column { dtype: DType::F32, form: Form::Dense { block, padded: false }, .. } = &self.columns[feature]
        else {
            return None;
        };
        let default = inputs[self.default_input(feature, inputs.len())?].constant()?.clone();
        let width = element_count(block).ok().filter(|_| default.is_empty() || default.shape() == &block[..])?;
        Some(Block { feature, width, source: Source::Floats { default } })
    }

    /// This parser, for a vector of records, with these matrices after its outputs.
    pub fn with_matrices(&self, matrices: Vec<Vec<Block>>) -> Self {
        Self { matrices, ..self.clone() }
    }

    /// This parser without the outputs of features that are not `needed`, where a matrix reads and so checks them.
    pub fn hiding(&self, needed: impl Fn(usize) -> bool) -> Self {
        let mut parser = self.clone();
        for block in self.matrices.iter().flatten() {
            parser.columns[block.feature].is_hidden = !needed(block.feature);
        }
        parser
    }

    fn read_columns(&self, located: &Located, inputs: &Inputs, pool: Pool) -> Result<Outputs> {
        let mut results: Vec<Result<Tensors>> = self.columns.iter().map(|_| Ok(Tensors::new())).collect();
        pool.chunks(&mut results, 1, |index, result| {
            if let column @ Column { is_hidden: false, .. } = &self.columns[index] {
                let default = self.default_input(index, inputs.len()).map(|input| &inputs[input]);
                let tensors = column.read(located.features(index, 0..located.records), inputs[0].shape(), default);
                result[0] = tensors.context(|| located.name(index));
            }
        });
        let mut columns = Vec::with_capacity(results.len());
        for tensors in results {
            columns.push(tensors?.into_iter());
        }
        Ok(self.arrange(|column| columns[column].next()))
    }

    /// Puts each column's results in the order of the outputs.
    fn arrange<T>(&self, mut part: impl FnMut(usize) -> Option<T>) -> SmallVec<[T; 1]> {
        let [sparse, dense, ragged] = self.counts;
        let mut results = SmallVec::new();
        for (first, count, parts) in [(0, sparse, 3), (sparse, dense, 1), (sparse + dense, ragged, 2)] {
            let shown = (first..first + count).filter(|&column| !self.columns[column].is_hidden);
            (0..parts).for_each(|_| results.extend(shown.clone().filter_map(&mut part)));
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
            (Form::Ragged(_), &[rows]) => vec![Fact::of_rank(1), vector_fact(rows + Dim::ONE)],
            (Form::Ragged(_), _) => vec![Fact::of_rank(1), vector_fact(Dim::ZERO)],
            (Form::Dense { block, padded }, _) => {
                let blocks = &[Dim::UNKNOWN][..usize::from(*padded)];
                vec![Fact::new(&[&batch, blocks, Dim::slice(block)].concat()[..])]
            }
        };
        let mut columns: Vec<_> = self.columns.iter().map(|column| facts(column).into_iter()).collect();
        let mut facts = self.arrange(|column| columns[column].next());
        facts
            .extend(self.matrices.iter().map(|blocks| Fact::new([Dim::product(&batch), matrix::width(blocks).into()])));
        Ok(facts)
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let inputs = &*inputs;
        let (batch, records) = (inputs[0].shape(), inputs[0].values::<ByteString>()?);
        ensure!(
            batch.len() == 1 || self.is_v2 && batch.is_empty(),
            "expected a vector of records, got shape {batch:?}"
        );
        if let Some(names) = inputs.iter().nth(1).filter(|names| self.has_names && !names.is_empty()) {
            ensure!(names.shape() == batch, "names of shape {:?} for {batch:?} records", names.shape());
        }
        let keys = match &self.keys {
            Some(keys) => keys,
            None => &self.read_keys(self.key_inputs().map(|index| &inputs[index]))?,
        };
        let bytes: usize = records.iter().map(|record| record.len()).sum();
        let pool = if bytes < PARALLEL_BYTES { Pool::SERIAL } else { host.pool() };
        let located = Located::new(records, &self.columns, keys, pool)?;
        let any_shown = self.columns.iter().any(|column| !column.is_hidden);
        let mut outputs = if any_shown { self.read_columns(&located, inputs, pool)? } else { Outputs::new() };
        for blocks in &self.matrices {
            outputs.push(matrix::read(blocks, &located, pool)?);
        }
        Ok(outputs)
    }

    fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
        if self.keys.is_some() {
            return Ok(None);
        }
        let key_inputs = self.key_inputs();
        let constants: Option<Vec<_>> = inputs[key_inputs.clone()].iter().map(|fact| fact.constant()).collect();
        let keys = constants.and_then(|tensors| self.read_keys(tensors.into_iter()).ok());
        let kept = (0..inputs.len()).filter(|index| !key_inputs.contains(index));
        Ok(keys.map(|keys| Prepared::new(Self { keys: Some(keys), ..self.clone() }, kept)))
    }
}
