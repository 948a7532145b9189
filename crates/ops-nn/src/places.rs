//! The inputs under each place of a window, for ops that go through them one by one.

use std::ops::Range;

use tenrill_dense::Axis;
use tenrill_graph::prelude::*;

/// A window on volumes whose channels are last. An image is a volume of one plane.
#[derive(Clone, Copy)]
pub(crate) struct Places {
    pub axes: [Axis; 3],
    pub taps: [usize; 3],
    pub dilations: [usize; 3],
    pub channels: usize,
}

/// A number that windows are searched and summed in.
pub(crate) trait Real: Element + Copy + PartialOrd {
    /// Integers wrap.
    fn plus(self, other: Self) -> Self;
}

macro_rules! reals {
    ($($type:ty: $plus:expr),*) => {$(
        impl Real for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    )*};
}

reals!(f32: |a, b| a + b, f64: |a, b| a + b, i32: i32::wrapping_add, i64: i64::wrapping_add);

/// What is largest in one channel of one place.
#[derive(Clone, Copy)]
pub(crate) struct Winner<T> {
    pub value: T,
    /// Its position in the whole input.
    pub input: usize,
    /// Its position in the filter.
    pub tap: usize,
}

impl Places {
    /// The elements of one input volume, and of one output volume.
    pub fn lengths(&self) -> [usize; 2] {
        let len = |size: fn(&Axis) -> usize| self.axes.iter().map(size).product::<usize>() * self.channels;
        [len(|axis| axis.input), len(|axis| axis.output)]
    }

    /// For each tap of an output pixel that meets no padding, where it starts in a filter and in the input volume.
    #[inline]
    pub fn under(&self, pixel: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        let &Self { axes: [planes, rows, cols], taps, dilations, channels } = self;
        let along = move |index: usize, axis: Axis, output: usize| {
            let (first, dilation) = (axis.source(output, 0) as isize, dilations[index]);
            let tap_at = |input: usize| input.saturating_add_signed(-first).div_ceil(dilation).min(taps[index]);
            (tap_at(0)..tap_at(axis.input)).map(move |tap| (tap, axis.source(output, tap * dilation)))
        };
        let (line, x) = (pixel / cols.output, pixel % cols.output);
        let (down, across) = (along(1, rows, line % rows.output), along(2, cols, x));
        let lines = along(0, planes, line / rows.output).flat_map(move |(tap, plane)| {
            down.clone().map(move |(row, y)| (tap * taps[1] + row, plane * rows.input + y))
        });
        lines.flat_map(move |(tap, line)| {
            across.clone().map(move |(col, x)| ((tap * taps[2] + col) * channels, (line * cols.input + x) * channels))
        })
    }

    /// Zeros `out`, which is shaped like the input, and visits each output pixel of the batch. `visit` gets the
    /// pixel's number in its volume, its range in the whole output, and that volume's start in `out` and part of it.
    pub fn spread<T: Real>(
        &self,
        pool: Pool,
        out: &mut [T],
        visit: impl Fn(usize, Range<usize>, usize, &mut [T]) + Sync,
    ) {
        let [input_len, output_len] = self.lengths();
        pool.rows(out, input_len, out.len(), &|volumes, out| {
            for (volume, out) in volumes.zip(out.chunks_mut(input_len)) {
                out.fill(T::default());
                for pixel in 0..output_len / self.channels {
                    let start = volume * output_len + pixel * self.channels;
                    visit(pixel, start..start + self.channels, volume * input_len, out);
                }
            }
        });
    }

    /// For each of `len` outputs, the first of its largest inputs, each plus its tap of `filter` if there is one.
    /// A window that meets only padding has none.
    pub fn winners<T: Real>(
        &self,
        pool: Pool,
        input: &[T],
        filter: Option<&[T]>,
        len: usize,
    ) -> Result<Vec<Option<Winner<T>>>> {
        let ([input_len, output_len], mut winners) = (self.lengths(), Vec::new());
        winners.try_reserve_exact(len)?;
        winners.resize(len, None);
        pool.rows(&mut winners, self.channels, 4 * (len + input.len()), &|pixels, winners| {
            let per_volume = output_len / self.channels;
            for (pixel, winners) in pixels.zip(winners.chunks_mut(self.channels)) {
                for (tap, start) in self.under(pixel % per_volume) {
                    for (channel, winner) in winners.iter_mut().enumerate() {
                        let (at, tap) = (pixel / per_volume * input_len + start + channel, tap + channel);
                        let value = filter.map_or(input[at], |filter| input[at].plus(filter[tap]));
                        if winner.is_none_or(|best: Winner<T>| value > best.value) {
                            *winner = Some(Winner { value, input: at, tap });
                        }
                    }
                }
            }
        });
        Ok(winners)
    }
}

/// Zeros of this shape, with each of `terms` added at its position if it has one.
pub(crate) fn scatter<T: Real>(
    shape: &[usize],
    positions: impl Iterator<Item = Option<usize>>,
    terms: &[T],
) -> Result<Tensor> {
    let mut out = Tensor::zeros(T::DTYPE, shape)?;
    let sums = out.values_mut::<T>()?;
    for (position, &term) in positions.zip(terms) {
        position.inspect(|&at| sums[at] = sums[at].plus(term));
    }
    Ok(out)
}

/// A tensor of these elements, which fill its shape.
pub(crate) fn collect<T: Element>(shape: &[usize], elements: impl Iterator<Item = T>) -> Result<Tensor> {
    let mut out = Tensor::allocate(T::DTYPE, shape)?;
    out.values_mut()?.iter_mut().zip(elements).for_each(|(slot, element)| *slot = element);
    Ok(out)
}
