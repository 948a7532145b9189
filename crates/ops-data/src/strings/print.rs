//! Summarizing tensors as text, and printing it.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use num_traits::AsPrimitive;
use parking_lot::Mutex;
use tenrill_graph::prelude::*;

use super::format::significant;
use super::{quoted, scalar_string};

pub const OPS: &[OpType] = &[
    op!(
        "StringFormat",
        "(inputs: ...T) -> (output: string) where T: list(type) >= 0; template: string = '%s'; \
         placeholder: string = '%s'; summarize: int = 3",
        |node| StringFormat::new(node)?
    ),
    op!(
        "PrintV2",
        "(input: string) -> () where output_stream: string = 'stderr'; end: string = '\n'; stateful",
        |node| PrintString {
            stream: Stream::named(node.get("output_stream")?)?,
            end: node.get::<&[u8]>("end")?.into()
        }
    ),
    op!(
        "Print",
        "(input: T, data: ...U) -> (output: T) where T: type; U: list(type) >= 0; message: string = ''; \
         first_n: int = -1; summarize: int = 3; stateful",
        |node| PrintTensors {
            message: node.get::<&[u8]>("message")?.into(),
            shown: limit(node, "summarize")?,
            most_runs: limit(node, "first_n")?,
            runs: AtomicUsize::new(0),
        }
    )
    .gradient(|b| gradients![b => b.passed(0)]),
];

/// A count that has no limit if it is negative.
fn limit(node: &Setup, name: &str) -> Result<usize> {
    Ok(usize::try_from(node.get::<i64>(name)?).unwrap_or(usize::MAX))
}

/// A float with the fewer digits if they read back as the same value, and otherwise with the more.
fn float_text<T: AsPrimitive<f64> + PartialEq + std::str::FromStr>(value: T, [few, many]: [usize; 2]) -> ByteString {
    let short = significant(value.as_(), few);
    let is_exact = str::from_utf8(&short).is_ok_and(|text| text.parse().ok() == Some(value));
    match is_exact {
        true => short,
        false if value.as_().is_nan() => ByteString::from_slice(b"nan"),
        false => significant(value.as_(), many),
    }
}

/// Bytes outside ASCII are kept, so that UTF-8 stays readable.
fn write_escaped(text: &mut Vec<u8>, string: &[u8]) {
    for &byte in string {
        match byte {
            b'\n' | b'\r' | b'\t' | b'"' | b'\'' | b'\\' => text.extend(byte.escape_ascii()),
            _ if byte.is_ascii_control() => text.extend(format!("\\{byte:03o}").bytes()),
            _ => text.push(byte),
        }
    }
}

fn write_element(text: &mut Vec<u8>, tensor: &Tensor, at: usize, quote: &[u8]) -> Result<()> {
    match tensor.dtype() {
        DType::String => {
            text.extend(quote);
            write_escaped(text, &tensor.values::<ByteString>()?[at]);
            text.extend(quote);
        }
        DType::Bool => text.push(b'0' + u8::from(tensor.values::<Bool>()?[at].get())),
        DType::F64 => text.extend(float_text(tensor.values::<f64>()?[at], [15, 17])),
        dtype if dtype.is_float() => {
            let value = for_dtype!(dtype, T in floats => Ok(AsPrimitive::<f32>::as_(tensor.values::<T>()?[at])))?;
            text.extend(float_text(value, [6, 9]));
        }
        dtype => match for_dtype!(dtype, T in integers => Ok(i128::from(tensor.values::<T>()?[at]))) {
            Ok(value) => text.extend(itoa::Buffer::new().format(value).bytes()),
            Err(_) => text.push(b'?'),
        },
    }
    Ok(())
}

/// Writes nested lists with `edge` items at each end of every axis from `axis` on.
fn write_edges(text: &mut Vec<u8>, tensor: &Tensor, edge: usize, axis: usize, position: usize) -> Result<()> {
    let Some(&len) = tensor.shape().get(axis) else { return write_element(text, tensor, position, b"\"") };
    let inner_axes = tensor.rank() - axis - 1;
    let separator = "\n".repeat(inner_axes) + &" ".repeat(if inner_axes == 0 { 1 } else { axis + 1 });
    let (head, tail) = (edge.min(len), len.saturating_sub(edge).max(edge));
    let gap = (head < len && head < tail).then_some(None);
    text.push(b'[');
    for index in (0..head).map(Some).chain(gap).chain((tail..len).map(Some)) {
        if index != Some(0) {
            text.extend(separator.bytes());
        }
        match index {
            Some(index) => write_edges(text, tensor, edge, axis + 1, position * len + index)?,
            None => text.extend(b"..."),
        }
    }
    text.push(b']');
    Ok(())
}

/// Writes the first `shown` elements on one line, with brackets around each row and block.
fn write_start(text: &mut Vec<u8>, tensor: &Tensor, shown: usize) -> Result<()> {
    let (shown, inner) = (shown.min(tensor.len()), tensor.shape().get(1..).unwrap_or_default());
    let blocks_starting = |at: usize| {
        let mut block = 1;
        let starts = |&&len: &&usize| {
            block *= len;
            at.is_multiple_of(block)
        };
        inner.iter().rev().take_while(starts).count()
    };
    text.push(b'[');
    for at in 0..shown {
        match (at, blocks_starting(at)) {
            (0, blocks) => text.extend(b"[".repeat(blocks)),
            (_, 0) => text.push(b' '),
            (_, blocks) => text.extend([b"]".repeat(blocks), b"[".repeat(blocks)].concat()),
        }
        write_element(text, tensor, at, b"")?;
    }
    if shown > 0 && !inner.is_empty() {
        text.extend(if blocks_starting(shown) == 0 { "..." } else { "" }.bytes());
        text.extend(b"]".repeat(inner.len()));
    }
    text.extend(if shown < tensor.len() { "...]" } else { "]" }.bytes());
    Ok(())
}

struct StringFormat {
    /// The text around the placeholders: one piece more than there are inputs.
    pieces: Vec<Vec<u8>>,
    edge: usize,
}

impl StringFormat {
    fn new(node: &Setup) -> Result<Self> {
        let (template, placeholder): (&[u8], &[u8]) = (node.get("template")?, node.get("placeholder")?);
        let is_between = |&at: &usize| !placeholder.is_empty() || (0 < at && at < template.len());
        let (mut pieces, mut start) = (Vec::new(), 0);
        for at in memchr::memmem::find_iter(template, placeholder).filter(is_between) {
            pieces.push(template[start..at].to_vec());
            start = at + placeholder.len();
        }
        let (places, inputs) = (pieces.len(), node.get::<Vec<DType>>("T")?.len());
        ensure!(places == inputs, "template {} has {places} placeholders for {inputs} inputs", quoted(template));
        pieces.push(template[start..].to_vec());
        Ok(Self { pieces, edge: limit(node, "summarize")? })
    }
}

impl Op for StringFormat {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut text = self.pieces[0].clone();
        for (tensor, piece) in inputs.iter().zip(&self.pieces[1..]) {
            match (tensor.rank(), self.edge.min(tensor.len())) {
                (0, 0) => text.extend(b"..."),
                (_, edge) => write_edges(&mut text, tensor, edge, 0, 0)?,
            }
            text.extend(piece);
        }
        Ok(outputs![Tensor::string(text)])
    }
}

#[derive(Clone, Copy)]
enum Stream {
    Output,
    Error,
}

impl Stream {
    fn named(name: &[u8]) -> Result<Self> {
        match name {
            b"stdout" => Ok(Self::Output),
            b"stderr" | b"log(info)" | b"log(warning)" | b"log(error)" => Ok(Self::Error),
            _ if name.starts_with(b"file://") => bail!(Unimplemented, "cannot print to the file {}", quoted(name)),
            _ => bail!("{} is not stdout, stderr, log(info), log(warning) or log(error)", quoted(name)),
        }
    }

    /// A closed stream does not fail the run.
    fn write(self, text: &[u8]) {
        let _ = match self {
            Self::Output => io::stdout().write_all(text).and_then(|()| io::stdout().flush()),
            Self::Error => io::stderr().write_all(text),
        };
    }
}

type Listener = Arc<dyn Fn(&[u8]) + Send + Sync>;

static LISTENERS: Mutex<Vec<Listener>> = Mutex::new(Vec::new());

/// From now on `PrintV2` gives its text to every listener, and does not print it.
pub fn add_print_listener(listener: impl Fn(&[u8]) + Send + Sync + 'static) {
    LISTENERS.lock().push(Arc::new(listener));
}

struct PrintString {
    stream: Stream,
    end: Vec<u8>,
}

impl Op for PrintString {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let text = [scalar_string("input", &inputs[0])?, &self.end].concat();
        let listeners = LISTENERS.lock().clone();
        listeners.iter().for_each(|listener| listener(&text));
        if listeners.is_empty() {
            self.stream.write(&text);
        }
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

/// Passes on its first input, and prints the others.
struct PrintTensors {
    message: Vec<u8>,
    shown: usize,
    most_runs: usize,
    runs: AtomicUsize,
}

impl Op for PrintTensors {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        if self.runs.fetch_add(1, Ordering::Relaxed) < self.most_runs {
            let mut text = self.message.clone();
            inputs.iter().skip(1).try_for_each(|tensor| write_start(&mut text, tensor, self.shown))?;
            text.push(b'\n');
            Stream::Error.write(&text);
        }
        Ok(outputs![inputs.take(0)])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
