//! What is known about a tensor before a run.

use smallvec::SmallVec;
use tenrill_tensor::{Integers, MAX_RANK, Result, Tensor, ensure, error};

use crate::{Dim, Dims, PartialShape};

/// A fact must hold whenever the tensor is computed without error, since the compiler rewrites by it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fact {
    pub shape: PartialShape,
    content: Content,
}

pub type Facts = SmallVec<[Fact; 1]>;

#[derive(Clone, Debug, Default, PartialEq)]
enum Content {
    #[default]
    Unknown,
    Constant(Tensor),
    Elements(Dims),
    Holds(PartialShape),
}

impl Fact {
    pub const UNKNOWN: Self = Self { shape: PartialShape::UNKNOWN, content: Content::Unknown };

    pub fn new(shape: impl Into<PartialShape>) -> Self {
        Self { shape: shape.into(), content: Content::Unknown }
    }

    pub fn scalar() -> Self {
        Self::new(Dims::new())
    }

    pub fn of_rank(rank: usize) -> Self {
        Self::new(PartialShape::of_rank(rank))
    }

    pub fn of_constant(tensor: Tensor) -> Self {
        Self { shape: tensor.shape().into(), content: Content::Constant(tensor) }
    }

    /// A small integer tensor, such as a shape, with its partly known elements in row-major order.
    pub fn of_elements(shape: impl Into<PartialShape>, elements: Dims) -> Self {
        let shape = shape.into();
        let complete = shape.dims().is_some_and(|dims| Dim::product(dims) == elements.len().into());
        let tracked = complete && elements.len() <= MAX_RANK;
        Self { shape, content: if tracked { Content::Elements(elements) } else { Content::Unknown } }
    }

    /// A scalar handle to a variable, list or array whose tensors have this shape.
    pub fn holding(shape: PartialShape) -> Self {
        Self { content: Content::Holds(shape), ..Self::scalar() }
    }

    /// The same shape with other values.
    pub fn like(&self) -> Self {
        Self::new(self.shape.clone())
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: impl Into<PartialShape>) -> Self {
        match self.elements() {
            Some(elements) => Self::of_elements(shape, elements),
            None => Self::new(shape),
        }
    }

    pub fn dims(&self) -> Option<&[Dim]> {
        self.shape.dims()
    }

    pub fn rank(&self) -> Option<usize> {
        self.dims().map(<[Dim]>::len)
    }

    /// One dimension, counted from the end if negative; unknown if there is none.
    pub fn dim(&self, axis: isize) -> Dim {
        let dims = self.dims().unwrap_or_default();
        let index = if axis < 0 { dims.len().wrapping_add_signed(axis) } else { axis as usize };
        dims.get(index).copied().unwrap_or(Dim::UNKNOWN)
    }

    /// The dimensions of a tensor that must have rank `N`.
    pub fn ranked<const N: usize>(&self) -> Result<[Dim; N]> {
        let Some(dims) = self.dims() else { return Ok([Dim::UNKNOWN; N]) };
        dims.try_into().map_err(|_| error!("expected rank {N}, got shape {dims:?}"))
    }

    pub fn constant(&self) -> Option<&Tensor> {
        match &self.content {
            Content::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The elements of a small integer tensor of known size, each known or not.
    pub fn elements(&self) -> Option<Dims> {
        let len = Dim::product(self.dims()?).size().filter(|&len| len <= 2 * MAX_RANK)?;
        match &self.content {
            Content::Constant(tensor) => Some(tensor.integers().ok()?.into_iter().map(Dim::new).collect()),
            Content::Elements(elements) => Some(elements.clone()),
            _ => None,
        }
        .or_else(|| (len == 0).then(Dims::new))
    }

    /// The elements of an integer tensor, if all are known.
    pub fn integers(&self) -> Option<Integers> {
        match self.constant() {
            Some(tensor) => tensor.integers().ok(),
            None => self.elements()?.iter().map(|element| element.value()).collect(),
        }
    }

    pub fn integer(&self) -> Option<i64> {
        self.integers().filter(|integers| integers.len() == 1).map(|integers| integers[0])
    }

    /// The shape that this vector of sizes describes, as for `Fill`.
    pub fn as_shape(&self) -> Result<PartialShape> {
        ensure!(self.rank() <= Some(1), "a shape must be a vector, but has shape {:?}", self.shape);
        let Some(sizes) = self.elements() else {
            let rank = self.dims().and_then(|dims| Dim::product(dims).size());
            return Ok(rank.map_or(PartialShape::UNKNOWN, PartialShape::of_rank));
        };
        ensure!(sizes.iter().all(|size| size.value().is_none_or(|size| size >= 0)), "{sizes:?} is not a valid shape");
        Ok(sizes.into())
    }

    /// The shape of the tensors behind this handle.
    pub fn held(&self) -> PartialShape {
        match &self.content {
            Content::Holds(shape) => shape.clone(),
            _ => PartialShape::UNKNOWN,
        }
    }

    /// All that is known of a tensor that either fact may describe.
    pub fn either(&self, other: &Self) -> Self {
        let content = match (&self.content, &other.content) {
            (Content::Holds(a), Content::Holds(b)) => Content::Holds(a.either(b)),
            (a, b) if a == b => a.clone(),
            _ => Content::Unknown,
        };
        Self { shape: self.shape.either(&other.shape), content }
    }
}
