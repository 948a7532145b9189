//! Matching and replacing by regular expressions.

use regex::bytes::Regex;
use regex_syntax::hir::{Class, HirKind};
use tenrill_graph::prelude::*;

use super::edit::continues_character;
use super::{map_strings, quoted, re2, scalar_string};

pub const OPS: &[OpType] = &[
    op!("StaticRegexFullMatch", "(input: string) -> (output: bool) where pattern: string", |node| {
        FullMatch(Some(FullMatch::compile(node.get("pattern")?)?))
    }),
    op!("RegexFullMatch", "(input: string, pattern: string) -> (output: bool)", |_| FullMatch(None)),
    op!(
        "StaticRegexReplace",
        "(input: string) -> (output: string) where pattern: string; rewrite: string; replace_global: bool = true",
        |node| Replace::Static(Replacer::new(node.get("pattern")?, node.get("rewrite")?, node.get("replace_global")?)?)
    ),
    op!(
        "RegexReplace",
        "(input: string, pattern: string, rewrite: string) -> (output: string) where replace_global: bool = true",
        |node| Replace::Dynamic { global: node.get("replace_global")? }
    )
    .no_gradient(),
];

/// Gives the pattern, in the `regex` crate's syntax, to `compile`.
fn with_pattern<T>(pattern: &[u8], compile: impl FnOnce(&str) -> Result<T, regex::Error>) -> Result<T> {
    let invalid = |reason: &str| error!("{} is not a valid pattern: {reason}", quoted(pattern));
    let text = str::from_utf8(pattern).map_err(|_| invalid("it is not UTF-8"))?;
    let translated = re2::translate(text).ok_or_else(|| invalid("it ends too soon"))?;
    compile(&translated).map_err(|error| invalid(error.to_string().rsplit("error: ").next().unwrap_or_default()))
}

/// Without a compiled pattern, the second input gives one.
struct FullMatch(Option<Regex>);

impl FullMatch {
    fn compile(pattern: &[u8]) -> Result<Regex> {
        // The pattern must stand alone too, or `)(` would pass inside the group.
        with_pattern(pattern, |pattern| Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z"))))
    }

    fn from_input(pattern: &Tensor) -> Result<Regex> {
        Self::compile(scalar_string("pattern", pattern)?)
    }
}

impl Op for FullMatch {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let regex = match &self.0 {
            Some(regex) => regex,
            None => &Self::from_input(&inputs[1])?,
        };
        map_strings(&inputs[0], host.pool(), |string| Bool::from(regex.is_match(string)))
    }

    fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
        let regex = inputs.get(1).and_then(|pattern| Self::from_input(pattern.constant()?).ok());
        Ok(regex.map(|regex| Prepared::new(Self(Some(regex)), [0])))
    }
}

enum Piece {
    Byte(u8),
    Group(usize),
}

enum Replacer {
    /// Deletes every byte of a set, as text models do with punctuation.
    Delete {
        kept: Box<[bool; 256]>,
    },
    Rewrite {
        regex: Regex,
        rewrite: Vec<Piece>,
        limit: usize,
    },
}

impl Replacer {
    fn new(pattern: &[u8], rewrite: &[u8], global: bool) -> Result<Self> {
        with_pattern(pattern, |pattern| {
            if let Some(kept) = Self::bytes_outside(pattern).filter(|_| global && rewrite.is_empty()) {
                return Ok(Self::Delete { kept });
            }
            let regex = Regex::new(pattern)?;
            let (mut bytes, mut pieces, mut limit) = (rewrite.iter(), Vec::new(), if global { usize::MAX } else { 1 });
            while let Some(&byte) = bytes.next() {
                match (byte == b'\\').then(|| bytes.next()) {
                    None | Some(Some(b'\\')) => pieces.push(Piece::Byte(byte)),
                    Some(Some(digit @ b'0'..=b'9')) => pieces.push(Piece::Group((digit - b'0').into())),
                    // RE2 reports no error: a bad escape ends the text of a global rewrite, and cancels any other.
                    _ if global => break,
                    _ => limit = 0,
                }
            }
            if pieces.iter().any(|piece| matches!(piece, &Piece::Group(group) if group >= regex.captures_len())) {
                limit = 0;
            }
            Ok(Self::Rewrite { regex, rewrite: pieces, limit })
        })
    }

    /// If the pattern is a class of ASCII characters, which bytes are not in it.
    fn bytes_outside(pattern: &str) -> Option<Box<[bool; 256]>> {
        let HirKind::Class(Class::Unicode(class)) = regex_syntax::parse(pattern).ok()?.into_kind() else { return None };
        let mut outside = Box::new([true; 256]);
        class.to_byte_class()?.iter().for_each(|range| outside[range.start().into()..=range.end().into()].fill(false));
        Some(outside)
    }

    fn apply(&self, text: &[u8]) -> ByteString {
        match self {
            Self::Delete { kept } => {
                let (mut result, mut len) = (ByteString::from_slice(text), 0);
                let bytes = &mut result[..];
                for &byte in text {
                    bytes[len] = byte;
                    len += usize::from(kept[usize::from(byte)]);
                }
                result.truncate(len);
                result
            }
            Self::Rewrite { regex, rewrite, limit } => {
                let needs_groups = rewrite.iter().any(|piece| matches!(piece, Piece::Group(1..)));
                let splits_character = |at: usize| text.get(at).is_some_and(|&byte| continues_character(byte));
                let matches =
                    regex.find_iter(text).filter(|found| !(found.is_empty() && splits_character(found.end())));
                let (mut result, mut copied) = (ByteString::with_capacity(text.len()), 0);
                for found in matches.take(*limit) {
                    result.extend_from_slice(&text[copied..found.start()]);
                    let groups = needs_groups.then(|| regex.captures_at(text, found.start())).flatten();
                    for piece in rewrite {
                        match *piece {
                            Piece::Byte(byte) => result.push(byte),
                            Piece::Group(group) => {
                                let group = groups.as_ref().map_or(Some(found), |groups| groups.get(group));
                                result.extend_from_slice(group.map_or(&[], |group| group.as_bytes()));
                            }
                        }
                    }
                    copied = found.end();
                }
                result.extend_from_slice(&text[copied..]);
                result
            }
        }
    }
}

enum Replace {
    Static(Replacer),
    Dynamic { global: bool },
}

fn replacer_from_inputs(pattern: &Tensor, rewrite: &Tensor, global: bool) -> Result<Replacer> {
    Replacer::new(scalar_string("pattern", pattern)?, scalar_string("rewrite", rewrite)?, global)
}

impl Op for Replace {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let replacer = match self {
            Self::Static(replacer) => replacer,
            Self::Dynamic { global } => &replacer_from_inputs(&inputs[1], &inputs[2], *global)?,
        };
        map_strings(&inputs[0], host.pool(), |string| replacer.apply(string))
    }

    fn prepare(&self, inputs: &[&Fact], _: &mut dyn Packer) -> Result<Option<Prepared>> {
        let Self::Dynamic { global } = *self else { return Ok(None) };
        let constants = inputs[1].constant().zip(inputs[2].constant());
        let replacer = constants.and_then(|(pattern, rewrite)| replacer_from_inputs(pattern, rewrite, global).ok());
        Ok(replacer.map(|replacer| Prepared::new(Self::Static(replacer), [0])))
    }
}
