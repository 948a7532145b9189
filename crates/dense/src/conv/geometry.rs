//! Where a filter lies on its input.

use std::ops::Range;

/// One spatial axis. Tap `t` of output `i` reads input `i * stride + t * dilation - padding`, and zero outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub stride: usize,
    /// Zeros before the input, or if negative, inputs to skip. What follows the input is implied by `output`.
    pub padding: isize,
}

impl Axis {
    /// The input that is `offset` after the first tap of `output`. One before the start wraps to a huge value.
    #[inline(always)]
    pub fn source(&self, output: usize, offset: usize) -> usize {
        output.wrapping_mul(self.stride).wrapping_add(offset).wrapping_sub(self.padding as usize)
    }

    /// The output that reads `input` through the tap at `offset`, if there is one.
    #[inline]
    pub fn reader(&self, input: usize, offset: usize) -> Option<usize> {
        let scaled = input.checked_add_signed(self.padding)?.checked_sub(offset)?;
        Some(scaled / self.stride).filter(|&output| scaled % self.stride == 0 && output < self.output)
    }

    /// The outputs whose tap at `offset` meets no padding.
    #[inline]
    pub fn inside(&self, offset: usize) -> Range<usize> {
        let first_at = |input: usize| {
            let scaled = input.saturating_add_signed(self.padding).saturating_sub(offset);
            scaled.div_ceil(self.stride).min(self.output)
        };
        first_at(0)..first_at(self.input)
    }

    /// The inputs that `outputs` read with a filter that spans `extent`, padding included.
    #[inline(always)]
    pub(super) fn reach(&self, outputs: Range<usize>, extent: usize) -> Range<isize> {
        self.source(outputs.start, 0) as isize..self.source(outputs.end - 1, extent) as isize
    }

    /// The part of `reach` that is not padding.
    #[inline(always)]
    pub(super) fn clip(&self, reach: &Range<isize>) -> Range<usize> {
        let start = (reach.start.max(0) as usize).min(self.input);
        start..(reach.end.max(0) as usize).clamp(start, self.input)
    }

    /// Copies the pixels of `line` in `reach` to `out`, with zeros for padding.
    pub(super) fn copy_padded(&self, line: &[f32], reach: Range<isize>, channels: usize, out: &mut [f32]) {
        let inside = self.clip(&reach);
        let before = (inside.start as isize - reach.start).clamp(0, reach.len() as isize) as usize;
        let (before, rest) = out.split_at_mut(before * channels);
        let (middle, after) = rest.split_at_mut(inside.len() * channels);
        before.fill(0.0);
        middle.copy_from_slice(&line[inside.start * channels..inside.end * channels]);
        after.fill(0.0);
    }

    /// Whether output `i` is at input `i`, and they are equally many.
    pub(super) fn is_identity(&self) -> bool {
        self.input == self.output && self.padding == 0 && (self.stride == 1 || self.output == 1)
    }
}

/// The sizes of a convolution's input and output, apart from their channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub batch: usize,
    pub rows: Axis,
    pub cols: Axis,
}

impl Geometry {
    pub fn input_pixels(&self) -> usize {
        product([self.batch, self.rows.input, self.cols.input])
    }

    pub fn output_pixels(&self) -> usize {
        product([self.batch, self.rows.output, self.cols.output])
    }

    pub(super) fn assert_describes(&self, input: &[f32], inputs: usize, out: &[f32], outputs: usize) {
        assert!(self.rows.stride > 0 && self.cols.stride > 0, "{self:?} has a stride of 0");
        let lengths = (product([self.input_pixels(), inputs]), product([self.output_pixels(), outputs]));
        assert_eq!((input.len(), out.len()), lengths, "{self:?} with {inputs} and {outputs} channels");
    }
}

/// A product that saturates, and so equals no slice's length if it overflows.
#[inline]
pub(super) fn product<const N: usize>(sizes: [usize; N]) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}

/// The inputs from the first tap of a filter to its last.
#[inline]
pub(super) fn extent(taps: usize, dilation: usize) -> usize {
    if taps == 0 { 0 } else { (taps - 1) * dilation + 1 }
}
