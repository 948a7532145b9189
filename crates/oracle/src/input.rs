//! The tensors that tests give: seeded random ones and literals.
//!
//! An `i32`, `i64`, `f32`, `bool` or `&str`, an array, slice or `Vec` of them, and a `Tensor` are inputs as they are.

use fastrand::Rng;
use tenrill_tensor::{Bool, ByteString, Complex64, DType, Element, Tensor};

use crate::numbers::{from_f64s, stored_as, to_f64s};

#[derive(Clone, Debug)]
pub struct Input {
    dtype: DType,
    shape: Vec<usize>,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Random(Option<(f64, f64)>),
    Literal(Tensor),
}

/// Floats are in [-2, 2), signed integers in [-9, 10) and unsigned ones in [0, 10), unless a range is set.
pub fn random(dtype: DType, shape: &[usize]) -> Input {
    Input { dtype, shape: shape.into(), source: Source::Random(None) }
}

pub fn f32s(shape: &[usize]) -> Input {
    random(DType::F32, shape)
}

pub fn f64s(shape: &[usize]) -> Input {
    random(DType::F64, shape)
}

pub fn i32s(shape: &[usize]) -> Input {
    random(DType::I32, shape)
}

pub fn i64s(shape: &[usize]) -> Input {
    random(DType::I64, shape)
}

pub fn bools(shape: &[usize]) -> Input {
    random(DType::Bool, shape)
}

/// Exactly these elements, in their own dtype. An unsuffixed float is a float64 here.
#[track_caller]
pub fn tensor<T: Element>(shape: &[usize], elements: &[T]) -> Input {
    Tensor::new(shape, elements).expect("the elements fill the shape").into()
}

pub fn vector<T: Element>(elements: &[T]) -> Input {
    tensor(&[elements.len()], elements)
}

pub fn scalar<T: Element>(element: T) -> Input {
    Tensor::scalar(element).into()
}

/// These numbers as float32, or rounded once to the dtype that [`Input::of`] or a sweep gives.
#[track_caller]
pub fn values(shape: &[usize], numbers: &[f64]) -> Input {
    tensor(shape, numbers).of(DType::F32)
}

/// One number throughout, as [`values`] gives it.
pub fn filled(shape: &[usize], number: f64) -> Input {
    values(shape, &vec![number; shape.iter().product()])
}

/// 0, 1, 2 and so on, as [`values`] gives them.
pub fn iota(shape: &[usize]) -> Input {
    values(shape, &(0..shape.iter().product()).map(|index: usize| index as f64).collect::<Vec<_>>())
}

#[track_caller]
pub fn strings(shape: &[usize], strings: &[impl AsRef<[u8]>]) -> Input {
    tensor(shape, &strings.iter().map(|string| ByteString::from_slice(string.as_ref())).collect::<Vec<_>>())
}

pub fn string(bytes: impl AsRef<[u8]>) -> Input {
    Tensor::string(bytes).into()
}

impl Input {
    /// Draws from `[low, high)`.
    #[track_caller]
    pub fn range(self, low: impl Into<f64>, high: impl Into<f64>) -> Self {
        assert!(matches!(self.source, Source::Random(_)), "only a random input has a range");
        Self { source: Source::Random(Some((low.into(), high.into()))), ..self }
    }

    /// The same in another dtype.
    pub fn of(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// The same elements in another shape.
    pub fn shaped(self, shape: &[usize]) -> Self {
        Self { shape: shape.into(), ..self }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// A case seeds each input with its position, so that they differ.
    pub fn to_tensor(&self, seed: u64) -> Tensor {
        match &self.source {
            Source::Random(range) => self.draw(*range, Rng::with_seed(seed)),
            Source::Literal(tensor) => {
                convert(tensor, self.dtype).reshape(&self.shape).expect("the elements fill the shape")
            }
        }
    }

    fn draw(&self, range: Option<(f64, f64)>, mut rng: Rng) -> Tensor {
        let is_continuous = self.dtype.is_float() || self.dtype.is_complex() || self.dtype == DType::String;
        let (low, high) = range.unwrap_or(match stored_as(self.dtype) {
            _ if is_continuous => (-2.0, 2.0),
            DType::Bool => (0.0, 2.0),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => (0.0, 10.0),
            _ => (-9.0, 10.0),
        });
        let mut next = || match rng.f64() {
            fraction if is_continuous => low + fraction * (high - low),
            fraction => (low.ceil() + fraction * (high - low.ceil())).floor(),
        };
        from_f64s(self.dtype, &self.shape, &mut |_| Complex64::new(next(), next()))
    }
}

fn convert(tensor: &Tensor, dtype: DType) -> Tensor {
    if tensor.dtype() == dtype {
        return tensor.clone();
    }
    let (numbers, is_complex) = (to_f64s(tensor), tensor.dtype().is_complex());
    let number =
        |i: usize| if is_complex { Complex64::new(numbers[2 * i], numbers[2 * i + 1]) } else { numbers[i].into() };
    from_f64s(dtype, tensor.shape(), &mut { number })
}

impl From<Tensor> for Input {
    fn from(tensor: Tensor) -> Self {
        Self { dtype: tensor.dtype(), shape: tensor.shape().into(), source: Source::Literal(tensor) }
    }
}

impl From<&Input> for Input {
    fn from(input: &Input) -> Self {
        input.clone()
    }
}

macro_rules! literals {
    ($($type:ty => $convert:expr),*) => {$(
        impl From<$type> for Input {
            fn from(value: $type) -> Self {
                scalar($convert(value))
            }
        }

        impl From<&[$type]> for Input {
            fn from(values: &[$type]) -> Self {
                vector(&values.iter().copied().map($convert).collect::<Vec<_>>())
            }
        }

        impl From<Vec<$type>> for Input {
            fn from(values: Vec<$type>) -> Self {
                values[..].into()
            }
        }

        impl<const N: usize> From<[$type; N]> for Input {
            fn from(values: [$type; N]) -> Self {
                values[..].into()
            }
        }

        impl<const N: usize, const M: usize> From<[[$type; M]; N]> for Input {
            fn from(rows: [[$type; M]; N]) -> Self {
                Self::from(rows.as_flattened()).shaped(&[N, M])
            }
        }
    )*};
}

literals!(i32 => i32::from, i64 => i64::from, f32 => f32::from, bool => Bool::from, &str => byte_string);

fn byte_string(text: &str) -> ByteString {
    text.as_bytes().into()
}
