//! Where the elements of an array lie in a flat buffer.

use smallvec::SmallVec;

/// One axis of a [`Layout`]. Its stride counts elements, and may be zero or negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub len: usize,
    pub stride: isize,
}

/// Element `(i, j, ..)` is at `offset + i * axes[0].stride + j * axes[1].stride + ..`.
///
/// Arithmetic on a layout wraps, since an empty one may have any strides. A copy checks the bounds of the result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub offset: usize,
    pub axes: SmallVec<[Axis; 6]>,
}

impl Layout {
    /// Row-major order.
    #[inline]
    pub fn of(shape: &[usize]) -> Self {
        Self::repeating(shape).packed()
    }

    /// The first element, everywhere.
    #[inline]
    pub fn repeating(shape: &[usize]) -> Self {
        Self { offset: 0, axes: shape.iter().map(|&len| Axis { len, stride: 0 }).collect() }
    }

    /// The same shape in row-major order.
    #[inline]
    pub fn packed(&self) -> Self {
        let (mut axes, mut stride) = (SmallVec::<[Axis; 6]>::from_slice(&self.axes), 1isize);
        for axis in axes.iter_mut().rev() {
            axis.stride = stride;
            stride = stride.wrapping_mul(axis.len as isize);
        }
        Self { offset: 0, axes }
    }

    /// The listed axes, in that order.
    #[inline]
    pub fn permuted(&self, order: &[usize]) -> Self {
        Self { offset: self.offset, axes: order.iter().map(|&axis| self.axes[axis]).collect() }
    }

    /// Keeps `len` positions of an axis, `step` apart, from `begin` on.
    #[inline]
    pub fn slice(&mut self, axis: usize, begin: usize, len: usize, step: isize) {
        let stride = self.axes[axis].stride;
        self.offset = self.offset.wrapping_add_signed(stride.wrapping_mul(begin as isize));
        self.axes[axis] = Axis { len, stride: stride.wrapping_mul(step) };
    }

    /// Keeps `len` neighboring positions of an axis, from `begin` on.
    #[inline]
    pub fn narrowed(&self, axis: usize, begin: usize, len: usize) -> Self {
        let mut narrowed = Self { offset: self.offset, axes: SmallVec::from_slice(&self.axes) };
        narrowed.slice(axis, begin, len, 1);
        narrowed
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.axes.iter().any(|axis| axis.len == 0)
    }

    /// Whether the elements follow one another without a gap.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let mut axes = self.axes.iter().rev().filter(|axis| axis.len != 1);
        axes.try_fold(1, |stride, axis| (axis.stride == stride).then(|| stride.wrapping_mul(axis.len as isize)))
            .is_some()
    }

    /// The position of each element, in row-major order.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        let mut index: SmallVec<[usize; 6]> = SmallVec::from_elem(0, self.axes.len());
        let mut next = (!self.is_empty()).then_some(self.offset);
        std::iter::from_fn(move || {
            let current = next.take()?;
            let mut offset = current;
            for (axis, position) in self.axes.iter().zip(&mut index).rev() {
                if *position + 1 < axis.len {
                    *position += 1;
                    next = Some(offset.wrapping_add_signed(axis.stride));
                    break;
                }
                offset = offset.wrapping_add_signed(-axis.stride.wrapping_mul(std::mem::take(position) as isize));
            }
            Some(current)
        })
    }

    /// Whether every element of a layout that is not empty lies in a buffer of `bytes`.
    #[inline]
    pub(super) fn fits(&self, bytes: usize, element_size: usize) -> bool {
        let end = || {
            let (mut first, mut last) = (self.offset, self.offset);
            for axis in &self.axes {
                let reach = axis.stride.unsigned_abs().checked_mul(axis.len - 1)?;
                if axis.stride < 0 { first = first.checked_sub(reach)? } else { last = last.checked_add(reach)? }
            }
            last.checked_add(1)?.checked_mul(element_size)
        };
        end().is_some_and(|end| end <= bytes)
    }
}
