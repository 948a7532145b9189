//! Parsing `tf.SequenceExample` records: a context that is like a `tf.Example`, and lists with a feature for each step.

use std::ops::Range;

use tenrill_graph::prelude::*;

use super::column::{Column, Form, Tensors};
use super::locate::Keys;
use super::{ParseExample, wire};
use crate::indices::{Splits, filled, splits_tensor};
use crate::strings::quoted;

macro_rules! outputs_then {
    ($context_ragged:literal, $rest:literal) => {
        concat!(
            ") -> (context_sparse_indices: Ncontext_sparse * int64, context_sparse_values: ...context_sparse_types, \
             context_sparse_shapes: Ncontext_sparse * int64, context_dense_values: ...Tcontext_dense, ",
            $context_ragged,
            "feature_list_sparse_indices: Nfeature_list_sparse * int64, \
             feature_list_sparse_values: ...feature_list_sparse_types, \
             feature_list_sparse_shapes: Nfeature_list_sparse * int64, \
             feature_list_dense_values: ...feature_list_dense_types",
            $rest
        )
    };
}

macro_rules! first_attrs {
    () => {
        "Ncontext_sparse: int >= 0 = 0; Ncontext_dense: int >= 0 = 0; Nfeature_list_sparse: int >= 0 = 0; \
         Nfeature_list_dense: int >= 0 = 0; context_sparse_types: list({float32, int64, string}) >= 0 = []; \
         Tcontext_dense: list({float32, int64, string}) >= 0 = []; \
         feature_list_dense_types: list({float32, int64, string}) >= 0 = []; \
         context_dense_shapes: list(shape) >= 0 = []; \
         feature_list_sparse_types: list({float32, int64, string}) >= 0 = []; \
         feature_list_dense_shapes: list(shape) >= 0 = []"
    };
}

pub const OPS: &[OpType] = &[
    op!(
        "ParseSingleSequenceExample",
        concat!(
            "(serialized: string, feature_list_dense_missing_assumed_empty: string, \
             context_sparse_keys: Ncontext_sparse * string, context_dense_keys: Ncontext_dense * string, \
             feature_list_sparse_keys: Nfeature_list_sparse * string, \
             feature_list_dense_keys: Nfeature_list_dense * string, context_dense_defaults: ...Tcontext_dense, \
             debug_name: string",
            outputs_then!("", ") where "),
            first_attrs!()
        ),
        |node| ParseSequence::new(node, 0..=0)?
    ),
    op!(
        "ParseSequenceExample",
        concat!(
            "(serialized: string, debug_name: string, context_dense_defaults: ...Tcontext_dense",
            outputs_then!(
                "",
                ", feature_list_dense_lengths: Nfeature_list_dense * int64) where \
                 feature_list_dense_missing_assumed_empty: list(string) >= 0; context_sparse_keys: list(string) >= 0; \
                 context_dense_keys: list(string) >= 0; feature_list_sparse_keys: list(string) >= 0; \
                 feature_list_dense_keys: list(string) >= 0; "
            ),
            first_attrs!()
        ),
        |node| ParseSequence::new(node, 0..=1)?
    ),
    op!(
        "ParseSequenceExampleV2",
        concat!(
            "(serialized: string, debug_name: string, context_sparse_keys: string, context_dense_keys: string, \
             context_ragged_keys: string, feature_list_sparse_keys: string, feature_list_dense_keys: string, \
             feature_list_ragged_keys: string, feature_list_dense_missing_assumed_empty: bool, \
             context_dense_defaults: ...Tcontext_dense",
            outputs_then!(
                "context_ragged_values: ...context_ragged_value_types, \
                 context_ragged_row_splits: ...context_ragged_split_types, ",
                ", feature_list_dense_lengths: Nfeature_list_dense * int64, \
                 feature_list_ragged_values: ...feature_list_ragged_value_types, \
                 feature_list_ragged_outer_splits: ...feature_list_ragged_split_types, \
                 feature_list_ragged_inner_splits: ...feature_list_ragged_split_types) where \
                 Ncontext_sparse: int >= 0 = 0; Tcontext_dense: list({float32, int64, string}) >= 0 = []; \
                 context_sparse_types: list({float32, int64, string}) >= 0 = []; \
                 context_ragged_value_types: list({float32, int64, string}) >= 0 = []; \
                 context_ragged_split_types: list({indices}) >= 0 = []; context_dense_shapes: list(shape) >= 0 = []; \
                 Nfeature_list_sparse: int >= 0 = 0; Nfeature_list_dense: int >= 0 = 0; \
                 feature_list_dense_types: list({float32, int64, string}) >= 0 = []; \
                 feature_list_sparse_types: list({float32, int64, string}) >= 0 = []; \
                 feature_list_ragged_value_types: list({float32, int64, string}) >= 0 = []; \
                 feature_list_ragged_split_types: list({indices}) >= 0 = []; \
                 feature_list_dense_shapes: list(shape) >= 0 = []"
            )
        ),
        |node| ParseSequence::new(node, 0..=1)?
    ),
];

/// Strings that some versions of the op take as inputs, and others as an attr.
enum Given {
    Inputs(Range<usize>),
    Attr(Tensor),
}

impl Given {
    fn new(node: &Setup, name: &str) -> Result<Self> {
        let mut start = 0;
        for argument in &node.signature.input_arg {
            let end = start + node.argument_len(argument)?;
            if argument.name == name {
                return Ok(Self::Inputs(start..end));
            }
            start = end;
        }
        let strings = node.get_or::<Vec<&[u8]>>(name, Vec::new())?.into_iter().map(ByteString::from_slice);
        Ok(Self::Attr(Tensor::from_strings(&[strings.len()], strings.collect())?))
    }

    fn tensors<'a>(&'a self, inputs: &'a Inputs) -> Vec<&'a Tensor> {
        match self {
            Self::Inputs(range) => range.clone().map(|index| &inputs[index]).collect(),
            Self::Attr(tensor) => vec![tensor],
        }
    }
}

struct ParseSequence {
    context: ParseExample,
    /// Only its columns, and the order of their outputs, are used.
    lists: ParseExample,
    context_keys: Vec<Given>,
    list_keys: Vec<Given>,
    defaults: Given,
    /// The keys of the dense lists that may be absent, or a flag for each.
    optional: Given,
    ranks: std::ops::RangeInclusive<usize>,
}

impl ParseSequence {
    fn new(node: &Setup, ranks: std::ops::RangeInclusive<usize>) -> Result<Self> {
        let keys = |part: &str| -> Result<Vec<_>> {
            ["sparse", "dense", "ragged"].iter().map(|form| Given::new(node, &format!("{part}_{form}_keys"))).collect()
        };
        let lists = ParseExample::with_attrs(node, "feature_list_", "feature_list_dense_types", true)?;
        let is_open = |column: &Column| matches!(column.form, Form::Dense { padded: true, .. });
        ensure!(!lists.columns.iter().any(is_open), "the shape of each step of a dense list must be known");
        Ok(Self {
            context: ParseExample::with_attrs(node, "context_", "Tcontext_dense", true)?,
            lists,
            context_keys: keys("context")?,
            list_keys: keys("feature_list")?,
            defaults: Given::new(node, "context_dense_defaults")?,
            optional: Given::new(node, "feature_list_dense_missing_assumed_empty")?,
            ranks,
        })
    }

    fn parse_context(&self, inputs: &Inputs, host: &dyn Host) -> Result<Outputs> {
        let keys = Some(read_keys(&self.context, &self.context_keys, inputs)?);
        let operands = [&inputs[0]].into_iter().chain(self.defaults.tensors(inputs)).cloned();
        <dyn Op>::evaluate(&ParseExample { keys, has_names: false, ..self.context.clone() }, operands, host)
    }

    fn parse_lists(&self, inputs: &Inputs) -> Result<Outputs> {
        let (records, columns) = (inputs[0].values::<ByteString>()?, &self.lists.columns);
        let keys = read_keys(&self.lists, &self.list_keys, inputs)?;
        let mut lists = filled(element_count(&[columns.len(), records.len()])?, None)?;
        for (number, record) in records.iter().enumerate() {
            let parsed = wire::for_each_feature_list(record, |key, list| {
                keys.column(key).into_iter().for_each(|column| lists[column * records.len() + number] = Some(list));
            });
            parsed.ok_or_else(|| error!("record {number} is not a tf.SequenceExample: {}", quoted(record)))?;
        }
        let ([sparse, dense, ragged], optional) = (self.lists.counts, self.optional.tensors(inputs)[0]);
        let fits = optional.dtype() == DType::String || optional.len() == dense;
        ensure!(fits, "there are {} flags for {dense} dense lists that may be missing", optional.len());
        let read = |(index, column): (usize, &Column)| {
            let (name, lists) = (&keys.names[index], &lists[index * records.len()..][..records.len()]);
            if let (Form::Dense { .. }, Some(record)) = (&column.form, lists.iter().position(Option::is_none)) {
                let is_optional = match optional.values::<ByteString>() {
                    Ok(names) => names.contains(name),
                    Err(_) => optional.values::<Bool>()?[index - sparse].get(),
                };
                ensure!(is_optional, "record {record} lacks the feature list {}", quoted(name));
            }
            let tensors = Steps::new(lists, column.dtype).and_then(|steps| steps.read(&column.form, inputs[0].shape()));
            Ok(tensors.context(|| format!("feature list {}", quoted(name)))?.into_iter())
        };
        let mut results = columns.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        let dense_parts = if self.ranks.contains(&1) { 2 } else { 1 };
        let (mut outputs, mut rest) = (Outputs::new(), &mut results[..]);
        for (count, parts) in [(sparse, 3), (dense, dense_parts), (ragged, 3)] {
            let group = rest.split_off_mut(..count).unwrap_or_default();
            (0..parts).for_each(|_| outputs.extend(group.iter_mut().filter_map(Iterator::next)));
        }
        Ok(outputs)
    }
}

fn read_keys(parser: &ParseExample, given: &[Given], inputs: &Inputs) -> Result<Keys> {
    let mut names = Vec::new();
    for (given, count) in given.iter().zip(parser.counts) {
        let before = names.len();
        for tensor in given.tensors(inputs) {
            names.extend_from_slice(tensor.values::<ByteString>()?);
        }
        ensure!(names.len() - before == count, "expected {count} keys, got {}", names.len() - before);
    }
    Keys::new(names)
}

impl Op for ParseSequence {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.context.infer(inputs)
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let shape = inputs[0].shape();
        ensure!(self.ranks.contains(&shape.len()), "the records must have a rank in {:?}, got {shape:?}", self.ranks);
        let mut outputs = self.parse_context(inputs, host)?;
        outputs.extend(self.parse_lists(inputs)?);
        Ok(outputs)
    }
}

/// One feature list of every record.
struct Steps {
    /// How many steps each record has.
    counts: Vec<usize>,
    values: Tensor,
    /// Where the values of each step start.
    splits: Tensor,
}

impl Steps {
    fn new(lists: &[Option<&[u8]>], dtype: DType) -> Result<Self> {
        let (mut features, mut counts) = (Vec::new(), Vec::with_capacity(lists.len()));
        for (record, list) in lists.iter().enumerate() {
            let before = features.len();
            wire::for_each_string(list.unwrap_or_default(), |feature| features.push(feature))
                .ok_or_else(|| error!("its steps in record {record} are malformed"))?;
            counts.push(features.len() - before);
        }
        let column = Column { dtype, form: Form::Ragged(DType::I64), is_hidden: false };
        let tensors =
            column.read((0..features.len()).zip(features.iter().step_by(1).copied()), &[features.len()], None);
        let tensors = tensors.context(|| "with each step counted as a record")?;
        Ok(Self { counts, values: tensors[0].clone(), splits: tensors[1].clone() })
    }

    /// `batch` is the shape of the tensor of records.
    fn read(self, form: &Form, batch: &[usize]) -> Result<Tensors> {
        let splits = Splits::new(&self.splits, self.values.len())?;
        let longest = self.counts.iter().copied().max().unwrap_or(0);
        let places =
            self.counts.iter().enumerate().flat_map(|(record, &count)| (0..count).map(move |step| (record, step)));
        let mut steps = places.zip(splits.iter());
        Ok(match form {
            &Form::Ragged(dtype) => {
                let inner = splits_tensor(dtype, splits.iter().map(|step| step.len()))?;
                let outer = splits_tensor(dtype, self.counts.iter().copied())?;
                smallvec![self.values.clone(), outer, inner]
            }
            Form::Sparse => {
                let skipped = 1 - batch.len();
                let mut indices = Tensor::allocate(DType::I64, &[self.values.len(), 3 - skipped])?;
                let all =
                    steps.flat_map(|((record, step), values)| (0..values.len()).map(move |at| [record, step, at]));
                let cells = all.flat_map(|index| index.into_iter().skip(skipped));
                indices.values_mut()?.iter_mut().zip(cells).for_each(|(cell, index)| *cell = index as i64);
                let shape = [self.counts.len(), longest, splits.widest()].map(|size| size as i64);
                smallvec![indices, self.values.clone(), Tensor::vector(&shape[skipped..])?]
            }
            Form::Dense { block, .. } => {
                let len = element_count(block)?;
                if let Some(((record, step), values)) = steps.find(|(_, values)| values.len() != len) {
                    bail!("expected {len} values, but step {step} of record {record} holds {}", values.len());
                }
                let mut padded = Tensor::zeros(self.values.dtype(), &[batch, &[longest], block].concat())?;
                for_cell!(padded.dtype(), C => {
                    let mut rest = self.values.cells::<C>()?;
                    for (row, count) in padded.cells_mut::<C>()?.chunks_mut((longest * len).max(1)).zip(&self.counts) {
                        row[..count * len].clone_from_slice(rest.split_off(..count * len).unwrap_or_default());
                    }
                });
                let lengths: Vec<_> = self.counts.iter().map(|&count| count as i64).collect();
                smallvec![padded, Tensor::new(batch, &lengths)?]
            }
        })
    }
}
