//! Between encoded text and code points.

use tenrill_graph::prelude::*;

use super::quoted;
use crate::indices::{Splits, dims_of, splits_tensor, vector_fact};

macro_rules! decode {
    ($name:literal, $more_outputs:literal) => {
        op!(
            $name,
            concat!(
                "(input: string) -> (row_splits: Tsplits, char_values: int32",
                $more_outputs,
                ") where input_encoding: string; errors: {'strict', 'replace', 'ignore'} = 'replace'; \
                 replacement_char: int = 65533; replace_control_characters: bool = false; Tsplits: {indices} = int64"
            ),
            |node| Decode::new(node)?
        )
    };
}

pub const OPS: &[OpType] = &[
    decode!("UnicodeDecode", ""),
    decode!("UnicodeDecodeWithOffsets", ", char_to_byte_starts: int64"),
    op!(
        "UnicodeEncode",
        "(input_values: int32, input_splits: Tsplits) -> (output: string) where \
         errors: {'ignore', 'replace', 'strict'} = 'replace'; output_encoding: {'UTF-8', 'UTF-16-BE', 'UTF-32-BE'}; \
         replacement_char: int = 65533; Tsplits: {indices} = int64",
        |node| Encode {
            encoding: Encoding::named(node.get("output_encoding")?)?,
            on_error: OnError::new(node)?,
            replacement: replacement(node)?
        }
    ),
];

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16 {
        big_endian: bool,
    },
    Utf32 {
        big_endian: bool,
    },
    /// Each byte up to this one is its own code point.
    Bytes {
        last: u8,
    },
}

impl Encoding {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().replace(['-', '_', ' '], "").as_str() {
            "utf8" => Self::Utf8,
            order @ ("utf16be" | "utf16le") => Self::Utf16 { big_endian: order.ends_with("be") },
            order @ ("utf32be" | "utf32le") => Self::Utf32 { big_endian: order.ends_with("be") },
            "ascii" | "usascii" => Self::Bytes { last: 0x7f },
            "latin1" | "iso88591" => Self::Bytes { last: 0xff },
            _ => {
                bail!("encoding {name:?} is not supported: use UTF-8, UTF-16 or UTF-32 with BE or LE, ASCII or Latin-1")
            }
        })
    }

    /// The first character of some text, or `None` for a malformed one, and the bytes that it takes.
    fn first(self, text: &[u8]) -> (Option<char>, usize) {
        let unit = |at: usize, len: usize, big_endian: bool| {
            let (bytes, push) = (text.get(at..at + len)?.iter(), |unit: u32, &byte| unit << 8 | u32::from(byte));
            Some(if big_endian { bytes.fold(0, push) } else { bytes.rfold(0, push) })
        };
        match self {
            Self::Utf8 if text[0].is_ascii() => (Some(text[0].into()), 1),
            Self::Utf8 => {
                let chunk = text[..text.len().min(4)].utf8_chunks().next().expect("the text is not empty");
                let first = chunk.valid().chars().next();
                (first, first.map_or(chunk.invalid().len(), char::len_utf8))
            }
            Self::Utf16 { big_endian } => {
                let units = [0, 2].into_iter().map_while(|at| unit(at, 2, big_endian)).map(|unit| unit as u16);
                let first = char::decode_utf16(units).next().and_then(Result::ok);
                (first, text.len().min(2 * first.map_or(1, char::len_utf16)))
            }
            Self::Utf32 { big_endian } => (unit(0, 4, big_endian).and_then(char::from_u32), text.len().min(4)),
            Self::Bytes { last } => ((text[0] <= last).then_some(text[0].into()), 1),
        }
    }

    /// In one of the encodings that `UnicodeEncode` allows.
    fn append(self, character: char, text: &mut ByteString) {
        match self {
            Self::Utf16 { .. } => {
                text.extend(character.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| unit.to_be_bytes()))
            }
            Self::Utf32 { .. } => text.extend(u32::from(character).to_be_bytes()),
            _ => text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}

#[derive(Clone, Copy)]
enum OnError {
    Fail,
    Skip,
    Replace,
}

impl OnError {
    fn new(node: &Setup) -> Result<Self> {
        Ok(match node.get("errors")? {
            "strict" => Self::Fail,
            "ignore" => Self::Skip,
            _ => Self::Replace,
        })
    }
}

fn replacement(node: &Setup) -> Result<u32> {
    let code: i64 = node.get("replacement_char")?;
    u32::try_from(code)
        .ok()
        .filter(|&code| code <= char::MAX.into())
        .ok_or_else(|| error!("{code} is not a code point"))
}

struct Decode {
    encoding: Encoding,
    on_error: OnError,
    replacement: u32,
    replaces_controls: bool,
    splits_type: DType,
    with_offsets: bool,
}

impl Decode {
    fn new(node: &Setup) -> Result<Self> {
        Ok(Self {
            encoding: Encoding::named(node.get("input_encoding")?)?,
            on_error: OnError::new(node)?,
            replacement: replacement(node)?,
            replaces_controls: node.get("replace_control_characters")?,
            splits_type: node.get("Tsplits")?,
            with_offsets: node.signature.output_arg.len() == 3,
        })
    }
}

impl Op for Decode {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let mut facts: Facts = facts![vector_fact(inputs[0].dims().map_or(Dim::UNKNOWN, Dim::product) + Dim::ONE)];
        facts.resize(2 + usize::from(self.with_offsets), Fact::of_rank(1));
        Ok(facts)
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (mut codes, mut offsets, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        for text in inputs[0].values::<ByteString>()? {
            codes.try_reserve(text.len())?;
            let (before, mut at) = (codes.len(), 0);
            while at < text.len() {
                let (character, len) = self.encoding.first(&text[at..]);
                let code = match (character, self.on_error) {
                    (Some(character), _) if character >= ' ' || !self.replaces_controls => Some(character as i32),
                    (None, OnError::Fail) => bail!("{} is malformed at byte {at}", quoted(text)),
                    (_, OnError::Skip) => None,
                    _ => Some(self.replacement as i32),
                };
                codes.extend(code);
                offsets.extend(code.filter(|_| self.with_offsets).map(|_| at as i64));
                at += len;
            }
            counts.push(codes.len() - before);
        }
        let mut outputs: Outputs =
            outputs![splits_tensor(self.splits_type, counts.into_iter())?, Tensor::vector(&codes)?];
        outputs.extend(self.with_offsets.then(|| Tensor::vector(&offsets)).transpose()?);
        Ok(outputs)
    }
}

struct Encode {
    encoding: Encoding,
    on_error: OnError,
    replacement: u32,
}

impl Op for Encode {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![vector_fact(Splits::rows_fact(inputs[1]))])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let ([len], codes) = (dims_of("input_values", &inputs[0])?, inputs[0].values::<i32>()?);
        let splits = Splits::new(&inputs[1], len)?;
        let mut output = Tensor::allocate(DType::String, &[splits.rows()])?;
        for (text, row) in output.values_mut()?.iter_mut().zip(splits.iter()) {
            for &code in &codes[row] {
                let character = match (char::from_u32(code as u32), self.on_error) {
                    (Some(character), _) => character,
                    (None, OnError::Fail) => bail!("{code} is not a Unicode character"),
                    (None, OnError::Skip) => continue,
                    (None, OnError::Replace) => char::from_u32(self.replacement).unwrap_or(char::REPLACEMENT_CHARACTER),
                };
                self.encoding.append(character, text);
            }
        }
        Ok(outputs![output])
    }
}
