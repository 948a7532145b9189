//! Splitting strings into tokens.

use memchr::memmem;
use tenrill_graph::prelude::*;

use super::{byte_string, scalar_string};
use crate::indices::{dims_of, sparse_layout, sparse_matrix_facts};

pub const OPS: &[OpType] = &[
    op!(
        "StringSplit",
        "(input: string, delimiter: string) -> (indices: int64, values: string, shape: int64) \
         where skip_empty: bool = true",
        |node| Split::AtAnyByte { skip_empty: node.get("skip_empty")? }
    )
    .no_gradient(),
    op!(
        "StringSplitV2",
        "(input: string, sep: string) -> (indices: int64, values: string, shape: int64) where maxsplit: int = -1",
        |node| Split::AtSeparator { max_splits: usize::try_from(node.get::<i64>("maxsplit")?).unwrap_or(usize::MAX) }
    ),
];

/// White space as C defines it, which unlike Rust's includes the vertical tab.
#[inline]
pub(super) fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub(super) fn trim_start(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| is_space(byte)).count()..]
}

enum Split {
    /// With no delimiters, each byte is a token.
    AtAnyByte { skip_empty: bool },
    /// An empty separator stands for any run of white space.
    AtSeparator { max_splits: usize },
}

fn split_each(strings: &[ByteString], split: impl Fn(&[u8], &mut Vec<ByteString>)) -> Result<Outputs> {
    const TYPICAL_TOKEN_LEN: usize = 4;
    let mut tokens = Vec::new();
    tokens.try_reserve(strings.iter().map(|string| string.len() / TYPICAL_TOKEN_LEN + 1).sum())?;
    let mut counts = SmallVec::<[usize; 8]>::with_capacity(strings.len());
    for string in strings {
        let before = tokens.len();
        split(string, &mut tokens);
        counts.push(tokens.len() - before);
    }
    let (indices, shape) = sparse_layout(counts.iter().copied())?;
    Ok(outputs![indices, Tensor::from_strings(&[tokens.len()], tokens)?, shape])
}

/// Finds where words start and end without a branch on each byte, since those cannot be predicted.
fn split_into_words(text: &[u8], tokens: &mut Vec<ByteString>) {
    const BLOCK: usize = 128;
    let (mut edges, mut was_space, mut start) = ([0u8; 256], true, None);
    for (index, block) in text.chunks(BLOCK).enumerate() {
        let mut count = 0u8;
        for (at, byte) in block.iter().enumerate() {
            edges[usize::from(count)] = at as u8;
            count += u8::from(is_space(byte) != was_space);
            was_space = is_space(byte);
        }
        for edge in edges[..count.into()].iter().map(|&edge| index * BLOCK + usize::from(edge)) {
            match start.take() {
                None => start = Some(edge),
                Some(start) => tokens.push(match text[start..].first_chunk() {
                    Some(&bytes) if edge - start <= size_of_val(&bytes) => {
                        ByteString::from_buf_and_len(bytes, edge - start)
                    }
                    _ => byte_string(&text[start..edge]),
                }),
            }
        }
    }
    tokens.extend(start.map(|start| byte_string(&text[start..])));
}

fn split_at_spaces(text: &[u8], max_splits: usize, tokens: &mut Vec<ByteString>) {
    let mut rest = trim_start(text);
    for _ in 0..max_splits {
        if rest.is_empty() {
            return;
        }
        let (token, after) = rest.split_at(rest.iter().position(is_space).unwrap_or(rest.len()));
        tokens.push(byte_string(token));
        rest = trim_start(after);
    }
    tokens.push(byte_string(rest));
}

impl Op for Split {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let [rows] = inputs[0].ranked()?;
        Ok(sparse_matrix_facts(rows).into_iter().collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        dims_of::<1>("input", &inputs[0])?;
        let (strings, separator) = (inputs[0].values()?, scalar_string("the separator", &inputs[1])?);
        match *self {
            Self::AtAnyByte { .. } if separator.is_empty() => {
                split_each(strings, |text, tokens| tokens.extend(text.chunks_exact(1).map(byte_string)))
            }
            Self::AtAnyByte { skip_empty } => {
                let mut is_delimiter = [false; 256];
                separator.iter().for_each(|&byte| is_delimiter[usize::from(byte)] = true);
                split_each(strings, |text, tokens| {
                    let pieces = text.split(|&byte| is_delimiter[usize::from(byte)]);
                    let keep_empty = !skip_empty && !text.is_empty();
                    tokens.extend(pieces.filter(|piece| keep_empty || !piece.is_empty()).map(byte_string));
                })
            }
            Self::AtSeparator { max_splits: 0 } => split_each(strings, |text, tokens| tokens.push(byte_string(text))),
            Self::AtSeparator { max_splits: usize::MAX } if separator.is_empty() => {
                split_each(strings, split_into_words)
            }
            Self::AtSeparator { max_splits } if separator.is_empty() => {
                split_each(strings, |text, tokens| split_at_spaces(text, max_splits, tokens))
            }
            Self::AtSeparator { max_splits } => {
                let finder = memmem::Finder::new(separator);
                split_each(strings, |text, tokens| {
                    let mut start = 0;
                    for end in finder.find_iter(text).take(max_splits) {
                        tokens.push(byte_string(&text[start..end]));
                        start = end + separator.len();
                    }
                    tokens.push(byte_string(&text[start..]));
                })
            }
        }
    }
}
