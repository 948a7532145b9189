//! Where an operand's elements lie in its buffer.

use std::ops::Range;

use smallvec::SmallVec;

/// A strided window on a buffer, perhaps with a border of zeros: any chain of slices and pads of a tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// Of index zero on every axis. It is outside the buffer if that index is in the border.
    pub(super) offset: isize,
    pub(super) axes: SmallVec<[Axis; 5]>,
    /// Whether a removed axis was indexed in its border, which leaves only zeros.
    pub(super) blank: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Axis {
    pub len: usize,
    pub stride: isize,
    /// The indices that are not in the border.
    pub inside: Range<usize>,
}

impl Axis {
    pub fn new(len: usize, stride: isize) -> Axis {
        Axis { len, stride, inside: 0..len }
    }

    pub fn has_border(&self) -> bool {
        self.inside.len() < self.len
    }
}

impl View {
    /// All of a row-major tensor.
    pub fn dense(shape: &[usize]) -> View {
        let mut axes: SmallVec<[Axis; 5]> = shape.iter().map(|&len| Axis::new(len, 0)).collect();
        let mut stride = 1;
        for axis in axes.iter_mut().rev() {
            axis.stride = stride;
            stride *= axis.len as isize;
        }
        View { offset: 0, axes, blank: false }
    }

    /// A scalar zero, which reads nothing.
    pub fn zero() -> View {
        View { blank: true, ..View::dense(&[]) }
    }

    pub fn shape(&self) -> SmallVec<[usize; 5]> {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    /// Keeps `len` indices of an axis: `start`, `start + step`, and so on.
    pub fn slice(&mut self, axis: usize, start: usize, len: usize, step: isize) {
        let axis = &mut self.axes[axis];
        let step = if len > 1 { step } else { 1 };
        // How many of the kept indices come before the walk crosses `edge`.
        let before = |edge: usize| {
            let distance = if step > 0 { edge.saturating_sub(start) } else { (start + 1).saturating_sub(edge) };
            distance.div_ceil(step.unsigned_abs()).min(len)
        };
        let (first, second) = (before(axis.inside.start), before(axis.inside.end));
        self.offset = self.offset.wrapping_add(axis.stride.wrapping_mul(start as isize));
        *axis = Axis { len, stride: axis.stride.wrapping_mul(step), inside: first.min(second)..first.max(second) };
    }

    /// Adds zeros at both ends of an axis.
    pub fn pad(&mut self, axis: usize, before: usize, after: usize) {
        let axis = &mut self.axes[axis];
        self.offset = self.offset.wrapping_sub(axis.stride.wrapping_mul(before as isize));
        axis.len += before + after;
        axis.inside = axis.inside.start + before..axis.inside.end + before;
    }

    /// Adds or removes axes of length 1 to arrive at `shape`. `None` if more than that differs.
    pub fn with_unit_axes(mut self, shape: &[usize]) -> Option<View> {
        self.blank |= self.axes.iter().any(|axis| axis.inside.is_empty());
        let mut longer = self.axes.iter().filter(|axis| axis.len != 1).cloned();
        let axis = |&len| if len == 1 { Some(Axis::new(1, 0)) } else { longer.next().filter(|axis| axis.len == len) };
        let axes = shape.iter().map(axis).collect::<Option<_>>()?;
        longer.next().is_none().then_some(View { axes, offset: self.offset, blank: self.blank })
    }

    /// The axis that lines up with one of length `len`, counted from the last, when this view is broadcast.
    pub(super) fn broadcast_axis(&self, from_last: usize, len: usize) -> Axis {
        match self.axes.iter().nth_back(from_last) {
            Some(axis) if axis.len == len => axis.clone(),
            axis => {
                assert!(axis.is_none_or(|axis| axis.len == 1), "{:?} does not broadcast to {len}", self.shape());
                Axis::new(len, 0)
            }
        }
    }
}
