//! Dimensions and shapes that may not be known yet.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use smallvec::{SmallVec, smallvec};
use tenrill_proto::TensorShapeProto;
use tenrill_tensor::{MAX_RANK, Result, Shape, ensure, error};

/// An integer that is known, unknown, or a symbol: some tensor's size, the same wherever that symbol appears.
///
/// A concrete shape is a slice of these for free ([`Dim::slice`]), so one function can serve both an op's shape rule
/// and its kernel. `==` compares representations; use [`Dim::same`] to ask whether two values must be equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Dim(i64);

pub type Dims = SmallVec<[Dim; 5]>;

/// Below this are `UNKNOWN` and the symbols.
const LOWEST_KNOWN: i64 = i64::MIN + (1 << 33);

impl Dim {
    pub const UNKNOWN: Self = Self(i64::MIN);
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1);

    /// The few values that stand for symbols become unknown.
    #[inline]
    pub fn new(value: i64) -> Self {
        if value < LOWEST_KNOWN { Self::UNKNOWN } else { Self(value) }
    }

    pub fn symbol(id: u32) -> Self {
        Self(i64::MIN + 1 + i64::from(id))
    }

    #[inline]
    pub fn slice(shape: &[usize]) -> &[Self] {
        bytemuck::cast_slice(shape)
    }

    /// The sizes of dimensions that are all known.
    #[inline]
    pub fn concrete(dims: &[Self]) -> Result<Shape> {
        ensure!(dims.iter().all(|dim| dim.0 >= 0), "{dims:?} is not a valid shape");
        Ok(Shape::from_slice(bytemuck::cast_slice(dims)))
    }

    #[inline]
    pub fn value(self) -> Option<i64> {
        (self.0 >= LOWEST_KNOWN).then_some(self.0)
    }

    /// The value, if it is known and not negative.
    #[inline]
    pub fn size(self) -> Option<usize> {
        usize::try_from(self.0).ok()
    }

    #[inline]
    pub fn same(self, other: Self) -> bool {
        self == other && self != Self::UNKNOWN
    }

    /// The best description of two dimensions that must be equal; `None` if they cannot be.
    #[inline]
    pub fn merge(self, other: Self) -> Option<Self> {
        match (self.value(), other.value()) {
            (Some(a), Some(b)) => (a == b).then_some(self),
            _ => Some(Self(self.0.max(other.0))),
        }
    }

    /// Arithmetic on known values. Anything unknown, or a `None` from `f`, gives an unknown result.
    #[inline]
    pub fn combine(self, other: Self, f: impl FnOnce(i64, i64) -> Option<i64>) -> Self {
        self.value().zip(other.value()).and_then(|(a, b)| f(a, b)).map_or(Self::UNKNOWN, Self::new)
    }

    #[inline]
    pub fn product(dims: &[Self]) -> Self {
        dims.iter().fold(Self::ONE, |product, &dim| product * dim)
    }

    /// The shape that two shapes broadcast to.
    pub fn broadcast(a: &[Self], b: &[Self]) -> Result<Dims> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut result = Dims::from_slice(long);
        for (dim, &other) in result.iter_mut().rev().zip(short.iter().rev()) {
            *dim = match (dim.value(), other.value()) {
                (Some(1), _) => other,
                (_, Some(1)) => *dim,
                (None, None) if *dim != other => Self::UNKNOWN,
                _ => dim.merge(other).ok_or_else(|| error!("shapes {a:?} and {b:?} do not broadcast"))?,
            };
        }
        Ok(result)
    }
}

impl From<usize> for Dim {
    #[inline]
    fn from(size: usize) -> Self {
        i64::try_from(size).map_or(Self::UNKNOWN, Self)
    }
}

impl std::ops::Add for Dim {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::ZERO, dim) | (dim, Self::ZERO) => dim,
            _ => self.combine(other, i64::checked_add),
        }
    }
}

impl std::ops::Sub for Dim {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        if other == Self::ZERO { self } else { self.combine(other, i64::checked_sub) }
    }
}

impl std::ops::Mul for Dim {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        match (self, other) {
            (Self::ONE, dim) | (dim, Self::ONE) => dim,
            (Self::ZERO, _) | (_, Self::ZERO) => Self::ZERO,
            _ => self.combine(other, i64::checked_mul),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.value() {
            Some(value) => value.fmt(f),
            None => f.write_str("?"),
        }
    }
}

/// A shape whose rank may be unknown too.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct PartialShape(pub Option<Dims>);

impl PartialShape {
    pub const UNKNOWN: Self = Self(None);

    pub fn of_rank(rank: usize) -> Self {
        Self((rank <= MAX_RANK).then(|| smallvec![Dim::UNKNOWN; rank]))
    }

    /// From sizes in which -1 means unknown.
    pub fn from_sizes(sizes: &[i64]) -> Result<Self> {
        ensure!(sizes.len() <= MAX_RANK, "a shape has rank {}, and the limit is {MAX_RANK}", sizes.len());
        ensure!(sizes.iter().all(|&size| size >= -1), "{sizes:?} is not a valid shape");
        Ok(Self(Some(sizes.iter().map(|&size| if size < 0 { Dim::UNKNOWN } else { Dim(size) }).collect())))
    }

    pub fn from_proto(proto: &TensorShapeProto) -> Result<Self> {
        proto.dims().map_or(Ok(Self::UNKNOWN), |sizes| Self::from_sizes(&sizes.collect::<Vec<_>>()))
    }

    pub fn to_proto(&self) -> TensorShapeProto {
        let sizes = self.0.iter().flatten().map(|dim| dim.value().unwrap_or(-1));
        TensorShapeProto { unknown_rank: self.0.is_none(), ..TensorShapeProto::from_dims(sizes) }
    }

    #[inline]
    pub fn dims(&self) -> Option<&[Dim]> {
        self.0.as_deref()
    }

    pub fn concrete(&self) -> Option<Shape> {
        self.dims()?.iter().map(|dim| dim.size()).collect()
    }

    /// Whether a tensor of this concrete shape fits.
    #[inline]
    pub fn admits(&self, shape: &[usize]) -> bool {
        self.dims().is_none_or(|dims| {
            dims.len() == shape.len() && dims.iter().zip(shape).all(|(dim, &size)| dim.size().is_none_or(|d| d == size))
        })
    }

    /// Whether the two shapes must be equal.
    pub fn same(&self, other: &Self) -> bool {
        self == other && self.dims().is_some_and(|dims| !dims.contains(&Dim::UNKNOWN))
    }

    /// All that is known of a shape that both describe.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        let (Some(a), Some(b)) = (self.dims(), other.dims()) else {
            return Ok(if self.0.is_some() { self } else { other }.clone());
        };
        let merged = a.iter().zip(b).map(|(a, &b)| a.merge(b)).collect::<Option<Dims>>().filter(|_| a.len() == b.len());
        merged.map(Self::from).ok_or_else(|| error!("shapes {a:?} and {b:?} must be equal"))
    }

    /// All that is known of a shape that either may describe.
    pub fn either(&self, other: &Self) -> Self {
        let both = self.dims().zip(other.dims()).filter(|(a, b)| a.len() == b.len());
        Self(both.map(|(a, b)| a.iter().zip(b).map(|(&a, &b)| if a == b { a } else { Dim::UNKNOWN }).collect()))
    }
}

impl From<Dims> for PartialShape {
    fn from(dims: Dims) -> Self {
        Self(Some(dims))
    }
}

impl From<&[Dim]> for PartialShape {
    fn from(dims: &[Dim]) -> Self {
        Self(Some(Dims::from_slice(dims)))
    }
}

impl<const N: usize> From<[Dim; N]> for PartialShape {
    fn from(dims: [Dim; N]) -> Self {
        dims.as_slice().into()
    }
}

impl From<&[usize]> for PartialShape {
    fn from(shape: &[usize]) -> Self {
        Dim::slice(shape).into()
    }
}

impl fmt::Debug for PartialShape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.dims() {
            Some(dims) => write!(f, "{dims:?}"),
            None => f.write_str("[...]"),
        }
    }
}
