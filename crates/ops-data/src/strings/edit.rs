//! Ops on one string at a time: case, white space, length and substrings.

use tenrill_graph::prelude::*;

use super::split::{is_space, trim_start};
use super::{byte_string, map_strings, quoted};
use crate::indices::{source_offset, widened};

const CASE: &str = "(input: string) -> (output: string) where encoding: string = ''";

pub const OPS: &[OpType] = &[
    op!("StringLower", CASE, |node| Edit(if is_unicode(node)? { lower_unicode } else { lower_ascii })),
    op!("StringUpper", CASE, |node| Edit(if is_unicode(node)? { upper_unicode } else { upper_ascii })),
    op!("StringStrip", "(input: string) -> (output: string)", |_| Edit(|text| byte_string(strip(text)))),
    op!("StringLength", "(input: string) -> (output: int32) where unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'", |node| {
        Length(Unit::new(node)?)
    }),
    op!(
        "Substr",
        "(input: string, pos: T, len: T) -> (output: string) where T: {indices}; unit: {'BYTE', 'UTF8_CHAR'} = 'BYTE'",
        |node| Substring(Unit::new(node)?)
    ),
];

fn is_unicode(node: &Setup) -> Result<bool> {
    let encoding: &str = node.get("encoding")?;
    ensure!(matches!(encoding, "" | "utf-8"), "the encoding must be \"utf-8\" or empty, got {encoding:?}");
    Ok(!encoding.is_empty())
}

fn lower_ascii(text: &[u8]) -> ByteString {
    let mut text = byte_string(text);
    text.make_ascii_lowercase();
    text
}

fn upper_ascii(text: &[u8]) -> ByteString {
    let mut text = byte_string(text);
    text.make_ascii_uppercase();
    text
}

fn lower_unicode(text: &[u8]) -> ByteString {
    String::from_utf8_lossy(text).to_lowercase().into_bytes().into()
}

fn upper_unicode(text: &[u8]) -> ByteString {
    String::from_utf8_lossy(text).to_uppercase().into_bytes().into()
}

pub(super) fn strip(text: &[u8]) -> &[u8] {
    trim_start(&text[..text.iter().rposition(|byte| !is_space(byte)).map_or(0, |last| last + 1)])
}

struct Edit(fn(&[u8]) -> ByteString);

impl Op for Edit {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        map_strings(&inputs[0], host.pool(), self.0)
    }
}

#[derive(Clone, Copy)]
enum Unit {
    Byte,
    Character,
}

pub(super) fn continues_character(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

impl Unit {
    fn new(node: &Setup) -> Result<Self> {
        Ok(if node.get::<&str>("unit")? == "BYTE" { Self::Byte } else { Self::Character })
    }

    fn count(self, text: &[u8]) -> usize {
        match self {
            Self::Byte => text.len(),
            Self::Character => text.iter().filter(|&&byte| !continues_character(byte)).count(),
        }
    }

    /// The number of bytes in the first `units` units, or in all of the text.
    fn bytes(self, text: &[u8], units: usize) -> usize {
        match self {
            Self::Byte => units.min(text.len()),
            Self::Character => {
                (0..text.len()).filter(|&at| at == 0 || !continues_character(text[at])).nth(units).unwrap_or(text.len())
            }
        }
    }
}

struct Length(Unit);

impl Op for Length {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        map_strings(&inputs[0], host.pool(), |text| self.0.count(text) as i32)
    }
}

struct Substring(Unit);

impl Substring {
    fn cut<'a>(&self, text: &'a [u8], position: i64, len: i64) -> Result<&'a [u8]> {
        let count = self.0.count(text) as i64;
        ensure!((-count..=count).contains(&position), "position {position} is outside {}", quoted(text));
        let rest = &text[self.0.bytes(text, if position < 0 { position + count } else { position } as usize)..];
        // TensorFlow takes a negative length of bytes to mean all, and of characters none.
        let len = usize::try_from(len).unwrap_or(if matches!(self.0, Unit::Byte) { usize::MAX } else { 0 });
        Ok(&rest[..self.0.bytes(rest, len)])
    }
}

impl Op for Substring {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some((strings, positions)) = inputs[0].dims().zip(inputs[1].dims()) else { return Ok(facts![]) };
        Ok(facts![Fact::new(Dim::broadcast(strings, positions)?)])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let [of_strings, of_cuts, of_lens] = [0, 1, 2].map(|index| inputs[index].shape());
        ensure!(of_cuts == of_lens, "pos has shape {of_cuts:?}, but len has shape {of_lens:?}");
        let shape = Dim::concrete(&Dim::broadcast(Dim::slice(of_strings), Dim::slice(of_cuts))?)?;
        let (strings, positions, lens) =
            (inputs[0].values::<ByteString>()?, widened(&inputs[1])?, widened(&inputs[2])?);
        let mut output = Tensor::allocate(DType::String, &shape)?;
        for (offset, result) in output.values_mut()?.iter_mut().enumerate() {
            let (string, cut) = (source_offset(of_strings, &shape, offset), source_offset(of_cuts, &shape, offset));
            *result = byte_string(self.cut(&strings[string], positions[cut], lens[cut])?);
        }
        Ok(outputs![output])
    }
}
