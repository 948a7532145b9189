//! The division of a result into tiles, and where each operand's part of a tile lies.

use std::ops::Range;

use smallvec::SmallVec;

use super::view::{Axis, View};

/// A tile has one index on the axes before `split_axis`, a run of indices on that one, and all of the rest. So it is
/// contiguous in the result.
#[derive(Clone, Debug)]
pub struct Tiling {
    /// The result's shape, with as few axes as the operands allow, and at least one.
    shape: SmallVec<[usize; 4]>,
    pub(super) operands: SmallVec<[Layout; 3]>,
    split_axis: usize,
    /// Indices of the split axis in a whole tile.
    rows: usize,
    /// Elements for each index of the split axis.
    row_len: usize,
    pub(super) tiles: usize,
    /// How many consecutive elements a folded output makes one of.
    pub folded_len: usize,
}

/// An operand, broadcast to the tiling's shape.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    offset: isize,
    axes: SmallVec<[Axis; 3]>,
    blank: bool,
    /// Whether its elements within a tile are consecutive, but for a border along the split axis.
    contiguous: bool,
    /// Whether they are all the same element, with the same exception.
    uniform: bool,
}

pub(super) struct Tile {
    /// Its elements in the result.
    pub range: Range<usize>,
    /// Its first index on each axis up to the split axis.
    origin: SmallVec<[usize; 4]>,
}

/// An operand's part of a tile.
pub(super) enum Part<'a> {
    Contiguous(usize),
    Uniform(usize),
    Scattered(Window<'a>),
}

#[derive(Clone)]
pub(super) struct Window<'a> {
    pub offset: isize,
    /// The tile's run of the split axis.
    pub rows: Axis,
    pub inner: &'a [Axis],
}

impl Tiling {
    /// Tiles of at most `tile_len` elements, for operands that must broadcast to `shape`. A tile is either
    /// within one run of the last `folded_axes` axes, or holds whole runs.
    pub(super) fn new(shape: &[usize], views: &[View], folded_axes: usize, tile_len: usize) -> Tiling {
        let mut operands: SmallVec<[Layout; 3]> = views.iter().map(Layout::without_axes).collect();
        let mut merged = SmallVec::<[usize; 4]>::new();
        let mut among_folded = false;
        for (from_last, &len) in shape.iter().rev().enumerate().rev().filter(|&(_, &len)| len != 1) {
            let next: SmallVec<[Axis; 3]> = views.iter().map(|view| view.broadcast_axis(from_last, len)).collect();
            let starts_folded = from_last < folded_axes && !std::mem::replace(&mut among_folded, true);
            match merged.last_mut().filter(|_| !starts_folded) {
                Some(outer) if operands.iter().zip(&next).all(|(operand, axis)| operand.can_absorb(axis)) => {
                    *outer *= len;
                    operands.iter_mut().zip(next).for_each(|(operand, axis)| operand.absorb(axis));
                }
                _ => {
                    merged.push(len);
                    operands.iter_mut().zip(next).for_each(|(operand, axis)| operand.axes.push(axis));
                }
            }
        }
        if merged.is_empty() {
            merged.push(1);
            operands.iter_mut().for_each(|operand| operand.axes.push(Axis::new(1, 1)));
        }

        let (mut split_axis, mut row_len) = (merged.len() - 1, 1);
        while split_axis > 0 && (1..=tile_len / 2).contains(&(row_len * merged[split_axis])) {
            row_len *= merged[split_axis];
            split_axis -= 1;
        }
        // Where it can be, a tile is a whole number of vectors.
        let (most, whole) = (tile_len / row_len, 16 >> row_len.trailing_zeros().min(4));
        let rows = if merged[split_axis] <= most { merged[split_axis].max(1) } else { most - most % whole.min(most) };
        operands.iter_mut().for_each(|operand| operand.classify(split_axis));
        let tiles = merged[..split_axis].iter().product::<usize>() * merged[split_axis].div_ceil(rows);
        let folded_len = shape[shape.len() - folded_axes..].iter().product();
        Tiling { folded_len, shape: merged, operands, split_axis, rows, row_len, tiles }
    }

    /// The number of elements in the result.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn tile_len(&self) -> usize {
        self.rows * self.row_len
    }

    #[inline]
    pub(super) fn tile(&self, index: usize) -> Tile {
        let split_len = self.shape[self.split_axis];
        let mut origin = SmallVec::from_elem(0, self.split_axis + 1);
        let mut start = 0;
        if index > 0 {
            let per_line = split_len.div_ceil(self.rows);
            let (mut line, first_row) = (index / per_line, index % per_line * self.rows);
            start = (line * split_len + first_row) * self.row_len;
            origin[self.split_axis] = first_row;
            for axis in (0..self.split_axis).rev() {
                (line, origin[axis]) = (line / self.shape[axis], line % self.shape[axis]);
            }
        }
        let rows = self.rows.min(split_len - origin[self.split_axis]);
        Tile { range: start..start + rows * self.row_len, origin }
    }

    #[inline]
    pub(super) fn part<'a>(&self, operand: &'a Layout, tile: &Tile) -> Part<'a> {
        let (outer, inner) = operand.axes.split_at(self.split_axis + 1);
        let (split, first) = (&outer[self.split_axis], tile.origin[self.split_axis]);
        let mut offset = operand.offset;
        let mut blank = operand.blank;
        for (position, (axis, &index)) in outer.iter().zip(&tile.origin).enumerate() {
            offset = offset.wrapping_add(axis.stride.wrapping_mul(index as isize));
            blank |= position < self.split_axis && !axis.inside.contains(&index);
        }
        let len = self.rows.min(split.len - first);
        let within = |index: usize| if blank { 0 } else { index.saturating_sub(first).min(len) };
        let rows = Axis { len, stride: split.stride, inside: within(split.inside.start)..within(split.inside.end) };
        match rows.has_border() {
            false if operand.contiguous => Part::Contiguous(offset as usize),
            false if operand.uniform => Part::Uniform(offset as usize),
            _ => Part::Scattered(Window { offset, rows, inner }),
        }
    }
}

impl Layout {
    fn without_axes(view: &View) -> Layout {
        let blank = view.blank || view.axes.iter().any(|axis| axis.inside.is_empty());
        Layout { offset: view.offset, axes: SmallVec::new(), blank, contiguous: false, uniform: false }
    }

    fn can_absorb(&self, inner: &Axis) -> bool {
        let follows = |outer: &Axis| outer.stride == inner.stride.wrapping_mul(inner.len as isize);
        !inner.has_border() && self.axes.last().is_some_and(follows)
    }

    fn absorb(&mut self, inner: Axis) {
        if let Some(outer) = self.axes.last_mut() {
            let inside = outer.inside.start * inner.len..outer.inside.end * inner.len;
            *outer = Axis { len: outer.len * inner.len, stride: inner.stride, inside };
        }
    }

    fn classify(&mut self, split_axis: usize) {
        let in_tile = &self.axes[split_axis..];
        if !in_tile[1..].iter().any(Axis::has_border) {
            let next_stride = |stride, axis: &Axis| (axis.stride == stride).then_some(stride * axis.len as isize);
            self.contiguous = in_tile.iter().rev().try_fold(1, next_stride).is_some();
            self.uniform = in_tile.iter().all(|axis| axis.stride == 0);
        }
    }
}
