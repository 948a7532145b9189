//! What can be given to an op as an input.

use num_traits::NumCast;
use smallvec::SmallVec;
use tenrill_tensor::{Bool, DType, Error, Result, Shape, Tensor, ensure, error, for_dtype};

use super::{Array, Builder, CallBuilder, current_builder};

/// An input: an array, a tensor, a [`Literal`], a string, a call with one output, or a `Result` of any of these.
#[derive(Clone)]
pub struct Arg(Kind);

#[derive(Clone)]
enum Kind {
    Array(Array),
    Tensor(Box<Tensor>),
    Numbers(Box<Numbers>),
    Failed(Error),
}

/// An input as an array. A literal keeps its Rust type.
pub fn constant(value: impl Into<Arg>) -> Result<Array> {
    value.into().into_array(None, &*current_builder()?)
}

/// A literal as an array of the given dtype.
pub fn constant_of(dtype: DType, value: impl Literal) -> Result<Array> {
    Arg::from(value).into_array(Some(dtype), &*current_builder()?)
}

impl Arg {
    /// The array, if this is one already.
    pub fn array(&self) -> Option<&Array> {
        if let Kind::Array(array) = &self.0 { Some(array) } else { None }
    }

    /// A literal has no dtype yet.
    pub(super) fn dtype(&self) -> Result<Option<DType>> {
        match &self.0 {
            Kind::Array(array) => Ok(Some(array.dtype())),
            Kind::Tensor(tensor) => Ok(Some(tensor.dtype())),
            Kind::Numbers(_) => Ok(None),
            Kind::Failed(error) => Err(error.clone()),
        }
    }

    pub(super) fn into_array(self, implied: Option<DType>, builder: &dyn Builder) -> Result<Array> {
        match self.0 {
            Kind::Array(array) => Ok(array),
            Kind::Tensor(tensor) => builder.constant(*tensor),
            Kind::Numbers(numbers) => builder.constant(numbers.to_tensor(implied.unwrap_or(numbers.dtype))?),
            Kind::Failed(error) => Err(error),
        }
    }
}

macro_rules! args {
    ($($type:ty: |$value:ident| $kind:expr;)*) => {$(
        impl From<$type> for Arg {
            fn from($value: $type) -> Self {
                Self($kind)
            }
        }
    )*};
}

args! {
    Array: |array| Kind::Array(array);
    &Array: |array| Kind::Array(array.clone());
    Tensor: |tensor| Kind::Tensor(tensor.into());
    &Tensor: |tensor| Kind::Tensor(tensor.clone().into());
    &str: |text| Kind::Tensor(Tensor::string(text).into());
    CallBuilder: |call| Self::from(call.output()).0;
}

impl<T: Into<Arg>> From<Result<T>> for Arg {
    fn from(result: Result<T>) -> Self {
        result.map_or_else(|error| Self(Kind::Failed(error)), Into::into)
    }
}

impl<T: Literal> From<T> for Arg {
    fn from(literal: T) -> Self {
        let mut numbers = Numbers { dtype: T::DTYPE, shape: Shape::new(), values: SmallVec::new() };
        Self(literal.write(0, &mut numbers).map_or_else(Kind::Failed, |()| Kind::Numbers(numbers.into())))
    }
}

/// A Rust number or `bool`, or nested arrays, slices or vectors of them.
///
/// It takes the dtype that the op's signature, attrs or other inputs imply, and keeps its own if they imply none. The
/// own dtype of a `usize` is int32, like that of a shape.
pub trait Literal {
    #[doc(hidden)]
    const DTYPE: DType;
    #[doc(hidden)]
    fn write(&self, axis: usize, numbers: &mut Numbers) -> Result<()>;
}

#[derive(Clone)]
pub struct Numbers {
    dtype: DType,
    shape: Shape,
    values: SmallVec<[Number; 4]>,
}

#[derive(Clone, Copy)]
enum Number {
    Integer(i64),
    Float(f64),
}

impl Number {
    fn to<T: NumCast>(self, dtype: DType) -> Result<T> {
        match self {
            Self::Integer(value) => T::from(value).ok_or_else(|| error!("{value} does not fit in {dtype}")),
            Self::Float(value) => T::from(value)
                .filter(|_| !dtype.is_integer() || value.fract() == 0.0)
                .ok_or_else(|| error!("{value} does not fit in {dtype}")),
        }
    }
}

impl Numbers {
    fn to_tensor(&self, dtype: DType) -> Result<Tensor> {
        let (is_bool, values) = (self.dtype == DType::Bool, self.values.iter());
        ensure!(is_bool == (dtype == DType::Bool) && dtype.is_plain(), "expected {dtype}, got {}", self.dtype);
        if is_bool {
            let flags: Vec<_> = values.map(|value| Bool::from(matches!(value, Number::Integer(1)))).collect();
            return Tensor::new(&self.shape, &flags);
        }
        let mut tensor = Tensor::allocate(dtype, &self.shape)?;
        for_dtype!(dtype, T in numbers => {
            tensor.values_mut::<T>()?.iter_mut().zip(values).try_for_each(|(to, from)| from.to(dtype).map(|value| *to = value))
        })?;
        Ok(tensor)
    }
}

macro_rules! literals {
    ($($type:ty: $dtype:ident, $kind:ident;)*) => {$(
        impl Literal for $type {
            const DTYPE: DType = DType::$dtype;

            fn write(&self, _: usize, numbers: &mut Numbers) -> Result<()> {
                let value = (*self).try_into().map_err(|_| error!("{self} does not fit in int64"))?;
                numbers.values.push(Number::$kind(value));
                Ok(())
            }
        }
    )*};
}

literals! {
    f32: F32, Float;
    f64: F64, Float;
    i32: I32, Integer;
    i64: I64, Integer;
    u8: U8, Integer;
    usize: I32, Integer;
    bool: Bool, Integer;
}

impl<T: Literal> Literal for [T] {
    const DTYPE: DType = T::DTYPE;

    fn write(&self, axis: usize, numbers: &mut Numbers) -> Result<()> {
        match numbers.shape.get(axis) {
            Some(&len) => ensure!(len == self.len(), "rows have {len} and {} elements", self.len()),
            None => numbers.shape.push(self.len()),
        }
        self.iter().try_for_each(|item| item.write(axis + 1, numbers))
    }
}

macro_rules! sequences {
    ($([$($generics:tt)*] $type:ty;)*) => {$(
        impl<T: Literal, $($generics)*> Literal for $type {
            const DTYPE: DType = T::DTYPE;

            fn write(&self, axis: usize, numbers: &mut Numbers) -> Result<()> {
                self[..].write(axis, numbers)
            }
        }
    )*};
}

sequences! {
    [] Vec<T>;
    [const N: usize] [T; N];
    [const N: usize] SmallVec<[T; N]>;
}

impl<T: Literal + ?Sized> Literal for &T {
    const DTYPE: DType = T::DTYPE;

    fn write(&self, axis: usize, numbers: &mut Numbers) -> Result<()> {
        (**self).write(axis, numbers)
    }
}
