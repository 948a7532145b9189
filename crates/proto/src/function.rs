//! Looking into an encoded function without decoding its body.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

const FUNCTION_DEF_SIGNATURE: u32 = 1;
const OP_DEF_NAME: u32 = 1;

/// The name of an encoded `FunctionDef`, or `None` if it has none or is corrupt.
pub fn function_name(function: &[u8]) -> Option<&str> {
    str::from_utf8(find_field(find_field(function, FUNCTION_DEF_SIGNATURE)?, OP_DEF_NAME)?).ok()
}

fn find_field(mut message: &[u8], number: u32) -> Option<&[u8]> {
    loop {
        let (tag, wire_type) = decode_key(&mut message).ok()?;
        if tag == number && wire_type == WireType::LengthDelimited {
            let len = usize::try_from(decode_varint(&mut message).ok()?).ok()?;
            return message.get(..len);
        }
        skip_field(wire_type, tag, &mut message, DecodeContext::default()).ok()?;
    }
}
