//! Looking into big encoded messages without decoding them.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

const FUNCTION_DEF_SIGNATURE: u32 = 1;
const OP_DEF_NAME: u32 = 1;
const META_GRAPH_DEF_INFO: u32 = 1;
const META_INFO_DEF_TAGS: u32 = 4;

/// The name of an encoded `FunctionDef`, or `None` if it has none or is corrupt.
pub fn function_name(function: &[u8]) -> Option<&str> {
    str::from_utf8(fields(fields(function, FUNCTION_DEF_SIGNATURE).next()?, OP_DEF_NAME).next()?).ok()
}

/// The tags of an encoded `MetaGraphDef`.
pub fn meta_graph_tags(meta_graph: &[u8]) -> impl Iterator<Item = &str> {
    let tags = fields(meta_graph, META_GRAPH_DEF_INFO).flat_map(|info| fields(info, META_INFO_DEF_TAGS));
    tags.filter_map(|tag| str::from_utf8(tag).ok())
}

/// The values of a string or message field, up to any corruption.
fn fields(mut message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        loop {
            let (tag, wire_type) = decode_key(&mut message).ok()?;
            if tag == number && wire_type == WireType::LengthDelimited {
                let len = usize::try_from(decode_varint(&mut message).ok()?).ok()?;
                return message.split_off(..len);
            }
            skip_field(wire_type, tag, &mut message, DecodeContext::default()).ok()?;
        }
    })
}
