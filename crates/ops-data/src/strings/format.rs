//! Writing values as text, in the formats of C's `printf`.

use std::io::Write;

use num_traits::AsPrimitive;
use tenrill_graph::prelude::*;

pub const OPS: &[OpType] = &[op!(
    "AsString",
    "(input: T) -> (output: string) where T: {floats, integers, complex, bool, variant, string}; precision: int = -1; \
     scientific: bool = false; shortest: bool = false; width: int = -1; fill: string = ''",
    |node| AsString::new(node)?
)
.no_gradient()];

/// The most that Rust's formatting takes.
const MAX_DIGITS: usize = u16::MAX as usize - 8;

#[derive(Clone, Copy, PartialEq)]
enum Notation {
    Fixed,
    Scientific,
    Shortest,
}

struct AsString {
    notation: Notation,
    precision: usize,
    width: usize,
    /// A `printf` flag.
    flag: Option<u8>,
}

impl AsString {
    fn new(node: &Setup) -> Result<Self> {
        let (dtype, fill): (DType, &[u8]) = (node.get("T")?, node.get("fill")?);
        let digits = |name| node.get::<i64>(name).map(|digits| usize::try_from(digits).ok());
        let (precision, width) = (digits("precision")?, digits("width")?);
        let notation = match (node.get("scientific")?, node.get("shortest")?) {
            (true, true) => bail!("scientific and shortest cannot both be set"),
            (true, false) => Notation::Scientific,
            (false, true) => Notation::Shortest,
            (false, false) => Notation::Fixed,
        };
        let has_fraction = dtype.is_float() || dtype.is_complex();
        ensure!(has_fraction || notation == Notation::Fixed, "scientific and shortest do not apply to {dtype}");
        ensure!(has_fraction || dtype == DType::String || precision.is_none(), "precision does not apply to {dtype}");
        ensure!(matches!(fill, [] | [b' ' | b'+' | b'-' | b'0' | b'#']), "{} is not a fill", super::quoted(fill));
        ensure!(precision.max(width).unwrap_or(0) <= MAX_DIGITS, "precision and width are limited to {MAX_DIGITS}");
        Ok(Self { notation, precision: precision.unwrap_or(6), width: width.unwrap_or(0), flag: fill.first().copied() })
    }

    fn sign(&self, negative: bool) -> Option<u8> {
        if negative { Some(b'-') } else { self.flag.filter(|flag| b"+ ".contains(flag)) }
    }

    fn pad(&self, sign: Option<u8>, body: &[u8], zeros_allowed: bool) -> ByteString {
        let (mut text, sign) = (ByteString::new(), sign.as_slice());
        text.extend_from_slice(sign);
        text.extend_from_slice(body);
        if text.len() < self.width {
            let (at, filler) = match self.flag {
                Some(b'-') => (text.len(), b' '),
                Some(b'0') if zeros_allowed => (sign.len(), b'0'),
                _ => (0, b' '),
            };
            text.insert_many(at, std::iter::repeat_n(filler, self.width - text.len()));
        }
        text
    }

    fn integer(&self, sign: Option<u8>, magnitude: u64) -> ByteString {
        self.pad(sign, itoa::Buffer::new().format(magnitude).as_bytes(), true)
    }

    fn float(&self, value: f64) -> ByteString {
        let sign = self.sign(value.is_sign_negative());
        if !value.is_finite() {
            return self.pad(sign, if value.is_nan() { b"nan" } else { b"inf" }, false);
        }
        let magnitude = value.abs();
        let fixed = |decimals: usize| (format!("{magnitude:.decimals$}"), None);
        let scientific = |decimals: usize| {
            let text = format!("{magnitude:.decimals$e}");
            let (digits, exponent) = text.split_once('e').expect("there is an exponent");
            (digits.to_owned(), exponent.parse::<isize>().ok())
        };
        let (digits, exponent) = match self.notation {
            Notation::Fixed => fixed(self.precision),
            Notation::Scientific => scientific(self.precision),
            Notation::Shortest => {
                let decimals = self.precision.max(1) - 1;
                match scientific(decimals) {
                    (_, Some(exponent)) if (-4..=decimals as isize).contains(&exponent) => {
                        fixed(decimals.saturating_add_signed(-exponent))
                    }
                    other => other,
                }
            }
        };
        let mut body = match (self.flag == Some(b'#'), digits.contains('.')) {
            (true, false) => digits + ".",
            (false, true) if self.notation == Notation::Shortest => {
                digits.trim_end_matches('0').trim_end_matches('.').to_owned()
            }
            _ => digits,
        }
        .into_bytes();
        if let Some(exponent) = exponent {
            write!(body, "e{exponent:+03}").expect("a vector takes any bytes");
        }
        self.pad(sign, &body, true)
    }

    fn complex(&self, real: f64, imaginary: f64) -> ByteString {
        [&b"("[..], &self.float(real), b",", &self.float(imaginary), b")"].concat().into()
    }
}

/// A number as `%g` writes it with so many significant digits.
pub(super) fn significant(value: f64, digits: usize) -> ByteString {
    AsString { notation: Notation::Shortest, precision: digits, width: 0, flag: None }.float(value)
}

fn write_each<T: Element>(input: &Tensor, write: impl Fn(&T) -> ByteString) -> Result<Tensor> {
    Tensor::from_strings(input.shape(), input.values()?.iter().map(write).collect())
}

impl Op for AsString {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let input = &inputs[0];
        let output = match input.dtype() {
            DType::String => write_each(input, |string: &ByteString| self.pad(None, string, false)),
            DType::Bool => {
                write_each(input, |value: &Bool| if value.get() { "true" } else { "false" }.as_bytes().into())
            }
            DType::Complex64 => write_each(input, |value: &Complex32| self.complex(value.re.into(), value.im.into())),
            DType::Complex128 => write_each(input, |value: &Complex64| self.complex(value.re, value.im)),
            DType::Variant => bail!(Unimplemented, "a variant cannot be written as text"),
            dtype if dtype.is_float() => {
                for_dtype!(dtype, T in floats => write_each(input, |&value: &T| self.float(value.as_())))
            }
            dtype => for_dtype!(dtype, T in integers => write_each(input, |&value: &T| {
                let value = i128::from(value);
                self.integer(self.sign(value < 0).filter(|_| T::MIN != 0), value.unsigned_abs() as u64)
            })),
        };
        Ok(outputs![output?])
    }
}
