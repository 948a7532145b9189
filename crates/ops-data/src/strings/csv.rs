//! Splitting lines of comma-separated values into columns.

use std::borrow::Cow;

use memchr::memchr;
use tenrill_graph::prelude::*;

use super::number::FromText;
use super::{byte_string, quoted};
use crate::indices::filled;

pub const OPS: &[OpType] = &[op!(
    "DecodeCSV",
    "(records: string, record_defaults: ...OUT_TYPE) -> (output: ...OUT_TYPE) \
     where OUT_TYPE: list({indices, float32, float64, string}) >= 1; field_delim: string = ','; \
     use_quote_delim: bool = true; na_value: string = ''; select_cols: list(int) = []",
    |node| DecodeCsv::new(node)?
)];

/// The fields of this many records stay in cache until they are converted.
const RECORDS_PER_BLOCK: usize = 256;

struct DecodeCsv {
    delimiter: u8,
    has_quotes: bool,
    missing: ByteString,
    /// Ascending. Empty selects every column.
    selected: Vec<usize>,
}

impl DecodeCsv {
    fn new(node: &Setup) -> Result<Self> {
        let (delimiter, selected): (&[u8], Vec<usize>) = (node.get("field_delim")?, node.get("select_cols")?);
        let &[delimiter] = delimiter else { bail!("field_delim must be one byte, not {}", quoted(delimiter)) };
        let outputs = node.output_types()?.len();
        ensure!(selected.is_sorted_by(|a, b| a < b), "select_cols {selected:?} must be strictly increasing");
        ensure!(selected.is_empty() || selected.len() == outputs, "{selected:?} must select {outputs} columns");
        let missing = ByteString::from_slice(node.get("na_value")?);
        Ok(Self { delimiter, has_quotes: node.get("use_quote_delim")?, missing, selected })
    }

    /// Fills `fields` with the selected fields of a record.
    fn split<'a>(&self, record: &'a [u8], fields: &mut [Cow<'a, [u8]>]) -> Result<()> {
        let (mut rest, mut column, mut count) = (record, 0, 0);
        let is_wanted = |column, count| self.selected.is_empty() || self.selected[count] == column;
        while let [first, others @ ..] = rest {
            if matches!(first, b'\n' | b'\r') {
                rest = others;
                continue;
            }
            let is_quoted = self.has_quotes && *first == b'"';
            let (field, after) = if is_quoted { self.quoted_field(others)? } else { self.plain_field(rest)? };
            rest = after.get(1..).unwrap_or_default();
            if is_wanted(column, count) {
                if let Some(slot) = fields.get_mut(count) {
                    *slot = field;
                }
                count += 1;
                if count == self.selected.len() {
                    return Ok(());
                }
            }
            column += 1;
        }
        if record.last() == Some(&self.delimiter) && is_wanted(column, count) {
            fields.get_mut(count).map(std::mem::take);
            count += 1;
        }
        let (expected, delimiter) = (fields.len(), char::from(self.delimiter));
        ensure!(count == expected, "expected {expected} fields separated by {delimiter:?}, got {count}");
        Ok(())
    }

    /// A field, and the text from its delimiter on.
    #[inline]
    fn plain_field<'a>(&self, text: &'a [u8]) -> Result<(Cow<'a, [u8]>, &'a [u8])> {
        let is_end =
            |&byte: &u8| byte == self.delimiter || matches!(byte, b'\n' | b'\r') || self.has_quotes && byte == b'"';
        let (field, rest) = text.split_at(text.iter().position(is_end).unwrap_or(text.len()));
        ensure!(self.ends_field(rest), "a field with a quote or a line break in it must be in quotes");
        Ok((field.into(), rest))
    }

    /// The same for a field whose opening quote was taken.
    fn quoted_field<'a>(&self, mut text: &'a [u8]) -> Result<(Cow<'a, [u8]>, &'a [u8])> {
        let mut field = Cow::<[u8]>::default();
        loop {
            let quote = memchr(b'"', text).ok_or_else(|| error!("a field lacks its closing quote"))?;
            let (part, rest) = (&text[..quote], &text[quote + 1..]);
            if field.is_empty() {
                field = Cow::Borrowed(part);
            } else {
                field.to_mut().extend_from_slice(part);
            }
            if self.ends_field(rest) {
                return Ok((field, rest));
            }
            text = rest.strip_prefix(b"\"").ok_or_else(|| error!("a quote within a field must be doubled"))?;
            field.to_mut().push(b'"');
        }
    }

    #[inline]
    fn ends_field(&self, rest: &[u8]) -> bool {
        rest.first().is_none_or(|&byte| byte == self.delimiter)
    }

    /// Converts one column of the records from `first` on.
    fn convert<'a, T: Element>(
        &self,
        (first, fields): (usize, &mut dyn Iterator<Item = &'a Cow<'a, [u8]>>),
        default: &Tensor,
        output: &mut Tensor,
        parse: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<()> {
        let default = default.values::<T>()?.first();
        for ((value, field), record) in output.values_mut()?[first..].iter_mut().zip(fields).zip(first..) {
            *value = if field.is_empty() || **field == *self.missing {
                default.cloned().ok_or_else(|| error!("it has no default, and is missing in record {record}"))?
            } else {
                parse(field).context(|| format!("record {record}"))?
            };
        }
        Ok(())
    }
}

impl Op for DecodeCsv {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like(); inputs.len() - 1])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (records, width) = (inputs[0].values::<ByteString>()?, inputs.len() - 1);
        let allocate = |default: &Tensor| {
            let shape = default.shape();
            ensure!(matches!(shape, [] | [0 | 1]), "a default must be one value or none, but has shape {shape:?}");
            Tensor::allocate(default.dtype(), inputs[0].shape())
        };
        let mut outputs = inputs.iter().skip(1).map(allocate).collect::<Result<Outputs>>()?;
        let mut fields = filled(records.len().min(RECORDS_PER_BLOCK) * width, Cow::default())?;
        for (block, first) in records.chunks(RECORDS_PER_BLOCK).zip((0..).step_by(RECORDS_PER_BLOCK)) {
            for ((record, fields), number) in block.iter().zip(fields.chunks_mut(width)).zip(first..) {
                self.split(record, fields).context(|| format!("record {number}, {}", quoted(record)))?;
            }
            for (column, output) in outputs.iter_mut().enumerate() {
                let (fields, default) = (&mut fields[column..].iter().step_by(width), &inputs[column + 1]);
                match default.dtype() {
                    DType::String => self.convert((first, fields), default, output, |text| Ok(byte_string(text))),
                    dtype => for_dtype!(dtype, T in [f32, f64, i32, i64] => {
                        self.convert((first, fields), default, output, T::from_text)
                    }),
                }
                .context(|| format!("field {column}"))?;
            }
        }
        Ok(outputs)
    }
}
