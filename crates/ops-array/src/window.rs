//! The part of a tensor that a slice or a split takes.

use tenrill_graph::prelude::*;

use crate::strided::{Layout, StridedRead, read_fact};

/// `len` positions of one axis, `step` apart, from `begin` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub begin: Dim,
    pub len: Dim,
    pub step: Dim,
}

impl Span {
    #[inline]
    pub fn new(begin: impl Into<Dim>, len: impl Into<Dim>) -> Self {
        Self { begin: begin.into(), len: len.into(), step: Dim::ONE }
    }

    /// Whether this is all of an axis, in order.
    pub fn covers(&self, dim: Dim) -> bool {
        self.begin == Dim::ZERO && self.len.same(dim) && (self.step == Dim::ONE || dim == Dim::ONE)
    }

    /// `(begin, len, step)`, if all are known.
    #[inline]
    pub fn concrete(&self) -> Option<(usize, usize, isize)> {
        Some((self.begin.size()?, self.len.size()?, self.step.value()? as isize))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// One for each axis of the input. It is known to be in range only where that axis's size is known.
    pub spans: SmallVec<[Span; 5]>,
    /// The lengths of the spans, with axes of size 1 added or dropped.
    pub shape: Dims,
}

impl Window {
    pub fn new(spans: SmallVec<[Span; 5]>) -> Self {
        Self { shape: spans.iter().map(|span| span.len).collect(), spans }
    }

    /// One span of one axis, and all of the others.
    pub fn along(input: &[Dim], axis: usize, span: Span) -> Self {
        let spans = input.iter().enumerate().map(|(index, &dim)| if index == axis { span } else { Span::new(0, dim) });
        Self::new(spans.collect())
    }

    /// Whether this is all of the input, in order.
    pub fn covers(&self, input: &[Dim]) -> bool {
        self.spans.iter().zip(input).all(|(span, &dim)| span.covers(dim))
    }

    #[inline]
    fn layout(&self, input: &[usize]) -> Option<Layout> {
        let mut layout = Layout::of(input);
        for (axis, span) in self.spans.iter().enumerate() {
            let (begin, len, step) = span.concrete()?;
            layout.slice(axis, begin, len, step);
        }
        Some(layout)
    }

    #[inline]
    pub(crate) fn plan(&self, input: &[usize]) -> Result<StridedRead> {
        let from = self.layout(input).ok_or_else(|| error!("a slice of {input:?} is out of range"))?;
        Ok(StridedRead { from, shape: Dim::concrete(&self.shape)? })
    }

    pub(crate) fn fact(&self, input: &Fact) -> Fact {
        read_fact(input, self.shape.clone(), |shape| self.layout(shape))
    }
}
