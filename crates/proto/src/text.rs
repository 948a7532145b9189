//! Reading messages in the text format, or in whichever format a file has.

use std::sync::LazyLock;

use bytes::Bytes;
use miette::Diagnostic;
use prost::{Message, Name};
use prost_reflect::text_format::{FormatOptions, ParseError};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use tenrill_tensor::{Error, Result, ensure, error};

/// The parser recurses without a limit of its own. This is the limit of the binary format.
const MAX_NESTING: usize = 100;

static SCHEMAS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(include_bytes!(concat!(env!("OUT_DIR"), "/schemas.bin")).as_slice())
        .expect("the build script wrote valid descriptors")
});

/// Decodes the binary format. The `bytes` fields of the result are views of the input.
pub fn from_binary<M: Message + Name + Default>(bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|cause| error!("not a valid {}: {cause}", M::NAME))
}

pub fn from_text<M: Message + Name + Default>(text: &str) -> Result<M> {
    from_binary(text_to_binary(&M::full_name(), text)?)
}

pub fn to_text<M: Message + Name>(message: &M) -> Result<String> {
    let message = DynamicMessage::decode(schema(&M::full_name())?, message.encode_to_vec().as_slice());
    let message = message.map_err(|cause| error!("not a valid {}: {cause}", M::NAME))?;
    Ok(message.to_text_format_with_options(&FormatOptions::new().pretty(true)))
}

fn schema(message_name: &str) -> Result<MessageDescriptor> {
    SCHEMAS.get_message_by_name(message_name).ok_or_else(|| error!("no schema for {message_name}"))
}

/// Decodes the contents of a file in either format.
pub fn decode<M: Message + Name + Default>(bytes: Bytes) -> Result<M> {
    let Some(text) = as_text(&bytes) else { return from_binary(bytes) };
    // A small binary message can be all printable.
    from_text(text).or_else(|text_error| from_binary(bytes).map_err(|_| text_error))
}

/// Field tags and lengths are mostly control characters, so a binary file is ruled out within a few bytes.
fn as_text(bytes: &[u8]) -> Option<&str> {
    let printable = bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    printable.then(|| str::from_utf8(bytes).ok()).flatten()
}

fn text_to_binary(message_name: &str, text: &str) -> Result<Bytes> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let descriptor = schema(message_name)?;
    check_nesting(text)?;
    let message = DynamicMessage::parse_text_format(descriptor, text).map_err(|cause| locate(&cause, text))?;
    Ok(message.encode_to_vec().into())
}

fn locate(cause: &ParseError, text: &str) -> Error {
    let offset = cause.labels().and_then(|mut labels| labels.next()).map_or(text.len(), |label| label.offset());
    let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    error!("line {line}: {cause}")
}

fn check_nesting(text: &str) -> Result<()> {
    let (mut bytes, mut depth) = (text.bytes(), 0usize);
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'<' => depth += 1,
            b'}' | b'>' => depth = depth.saturating_sub(1),
            b'#' => _ = bytes.find(|&byte| byte == b'\n'),
            b'"' | b'\'' => {
                while let Some(inner) = bytes.next().filter(|&inner| inner != byte) {
                    if inner == b'\\' {
                        bytes.next();
                    }
                }
            }
            _ => {}
        }
        ensure!(depth <= MAX_NESTING, "messages are nested more than {MAX_NESTING} deep");
    }
    Ok(())
}
