//! Reading numbers from text.

use std::str::FromStr;

use tenrill_graph::prelude::*;

use super::edit::strip;
use super::quoted;

pub const OPS: &[OpType] = &[op!(
    "StringToNumber",
    "(string_tensor: string) -> (output: out_type) \
     where out_type: {indices, float32, float64, uint32, uint64} = float32",
    |node| ToNumber(node.get("out_type")?)
)
.no_gradient()];

struct ToNumber(DType);

/// The forms of C's `strtod` that Rust does not read: hexadecimal numbers, and NaN with a payload.
fn unusual_float(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase();
    let (sign, text) = (if text.starts_with('-') { -1.0 } else { 1.0 }, text.strip_prefix(['-', '+']).unwrap_or(&text));
    if let Some(payload) = text.strip_prefix("nan(").and_then(|text| text.strip_suffix(')')) {
        return payload.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_').then_some(f64::NAN);
    }
    let text = text.strip_prefix("0x")?;
    let (digits, exponent) = text.split_once('p').unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut digits = whole.chars().chain(fraction.chars()).map(|digit| digit.to_digit(16).map(f64::from));
    let first = digits.next()??;
    let mantissa = digits.try_fold(first, |value, digit| Some(value * 16.0 + digit?))?;
    let exponent = exponent.parse::<i32>().ok()?.saturating_sub(i32::try_from(4 * fraction.len()).ok()?);
    Some(sign * libm::scalbn(mantissa, exponent))
}

pub(super) trait FromText: Element + FromStr {
    fn from_unusual(_text: &str) -> Option<Self> {
        None
    }

    #[inline]
    fn from_text(string: &[u8]) -> Result<Self> {
        let text = str::from_utf8(strip(string)).ok();
        let parsed = text.and_then(|text| text.parse().ok().or_else(|| Self::from_unusual(text)));
        parsed.ok_or_else(|| error!("{} is not a number of type {}", quoted(string), Self::DTYPE))
    }
}

impl FromText for i32 {}
impl FromText for i64 {}
impl FromText for u32 {}
impl FromText for u64 {}

impl FromText for f32 {
    fn from_unusual(text: &str) -> Option<Self> {
        unusual_float(text).map(|value| value as f32)
    }
}

impl FromText for f64 {
    fn from_unusual(text: &str) -> Option<Self> {
        unusual_float(text)
    }
}

impl Op for ToNumber {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut output = Tensor::allocate(self.0, inputs[0].shape())?;
        for_dtype!(self.0, T in [f32, f64, i32, i64, u32, u64] => {
            let mut pairs = output.values_mut()?.iter_mut().zip(inputs[0].values::<ByteString>()?);
            pairs.try_for_each(|(number, string)| T::from_text(string).map(|parsed| *number = parsed))
        })?;
        Ok(outputs![output])
    }
}
