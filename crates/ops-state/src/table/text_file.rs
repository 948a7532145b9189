//! Filling a table from a text file with an entry on each line, such as a vocabulary.

use tenrill_graph::prelude::*;

use super::Lookup;
use super::state::Table;
use crate::files;

#[derive(Clone, Copy)]
enum Field {
    WholeLine,
    LineNumber,
    Column(usize),
}

impl Field {
    fn new(index: i64) -> Self {
        match index {
            -2 => Self::WholeLine,
            -1 => Self::LineNumber,
            column => Self::Column(column as usize),
        }
    }
}

pub(super) struct InitializeFromTextFile {
    key: Field,
    value: Field,
    line_count: Option<usize>,
    delimiter: u8,
    first_line_number: i64,
}

impl InitializeFromTextFile {
    pub fn new(node: &Setup) -> Result<Self> {
        let delimiter: &[u8] = node.get("delimiter")?;
        ensure!(delimiter.len() == 1, "the delimiter must be one byte, not {:?}", String::from_utf8_lossy(delimiter));
        Ok(Self {
            key: Field::new(node.get("key_index")?),
            value: Field::new(node.get("value_index")?),
            line_count: node.get::<i64>("vocab_size")?.try_into().ok(),
            delimiter: delimiter[0],
            first_line_number: node.get("offset")?,
        })
    }

    fn fill(&self, table: &Table, text: &[u8]) -> Result<()> {
        // Spaces and a byte order mark stay part of an entry, as they did when TensorFlow trained the model.
        let lines = text.split_inclusive(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line));
        let lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        let lines: Vec<_> = lines.take(self.line_count.unwrap_or(usize::MAX)).collect();
        ensure!(!lines.is_empty(), OutOfRange, "it has no lines");
        let expected = self.line_count.unwrap_or(lines.len());
        ensure!(lines.len() == expected, "expected {expected} lines, but it has {}", lines.len());
        if let Some(index) = lines.iter().position(|line| line.is_empty()) {
            bail!("line {} is empty", index + 1);
        }
        let (key_dtype, value_dtype) = (table.layout.key_dtype, table.layout.value_dtype);
        table.import(&self.read_field(&lines, self.key, key_dtype)?, &self.read_field(&lines, self.value, value_dtype)?)
    }

    fn read_field(&self, lines: &[&[u8]], field: Field, dtype: DType) -> Result<Tensor> {
        let column = match field {
            Field::WholeLine => None,
            Field::Column(column) => Some(column),
            Field::LineNumber => {
                ensure!(dtype == DType::I64, "line numbers are int64, but the table needs {dtype}");
                let numbers = (0..lines.len() as i64).map(|index| index.wrapping_add(self.first_line_number));
                return Tensor::vector(&numbers.collect::<Vec<_>>());
            }
        };
        let texts = lines.iter().zip(1..).map(|(&line, number)| {
            let Some(column) = column else { return Ok((line, number)) };
            let text = line.split(|&byte| byte == self.delimiter).nth(column).map(|text| (text, number));
            let delimiter = char::from(self.delimiter);
            text.ok_or_else(|| error!("line {number} needs {} columns separated by {delimiter:?}", column + 1))
        });
        if dtype == DType::String {
            let strings = texts.map(|text| Ok(ByteString::from_slice(text?.0)));
            return Tensor::from_strings(&[lines.len()], strings.collect::<Result<_>>()?);
        }
        for_dtype!(dtype, T in [i64, i32, f32, f64] => {
            Tensor::vector(&texts.map(|text| parse::<T>(text?)).collect::<Result<Vec<_>>>()?)
        })
    }
}

fn parse<T: Element + std::str::FromStr>((text, line_number): (&[u8], usize)) -> Result<T> {
    let number = str::from_utf8(text.trim_ascii()).ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| error!("line {line_number}: {:?} is not a valid {}", String::from_utf8_lossy(text), T::DTYPE))
}

impl Op for InitializeFromTextFile {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[1].ranked::<0>()?;
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (table, path) = (inputs[0].object::<Table>()?, files::path(&inputs[1])?);
        ensure!(!table.layout.mutable, "a mutable table cannot be initialized from a file");
        ensure!(!path.as_os_str().is_empty(), "the file name is empty");
        if !table.is_initialized() {
            self.fill(table, &host.files()?.read(path)?).context(|| path.display())?;
        }
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
