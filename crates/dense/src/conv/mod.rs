//! Two-dimensional convolutions of images laid out as batch, row, column, channel.

mod bottleneck;
mod depthwise;
mod direct;
mod filter_gradient;
mod geometry;
mod prologue;
mod transposed;
mod winograd;

use std::sync::OnceLock;

use tenrill_kernels::Pool;

pub use bottleneck::{Bottleneck, Stage};
pub use depthwise::Depthwise;
pub use geometry::{Axis, Geometry};
pub use prologue::Prologue;
pub use transposed::TransposedFilter;

use crate::buffer::{Buffer, OutOfMemory};
use crate::epilogue::{Epilogue, Target};
use crate::matrix::{Matrix, MatrixMut};
use crate::pack::{Format, Weights};

/// A filter is laid out as `[height, width, inputs, outputs]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FilterShape {
    pub height: usize,
    pub width: usize,
    /// The input channels of one group.
    pub inputs: usize,
    /// The output channels of all groups.
    pub outputs: usize,
    pub groups: usize,
    /// The steps between taps, down and across.
    pub dilations: [usize; 2],
}

impl FilterShape {
    /// The terms in the sum for one output.
    fn depth(&self) -> usize {
        self.height * self.width * self.inputs
    }

    /// Whether each output pixel is a matrix product of one input pixel.
    pub fn is_pointwise(&self) -> bool {
        (self.height, self.width, self.groups) == (1, 1, 1)
    }

    /// Whether each group has one input, and too few outputs to fill vectors as a matrix product.
    pub fn is_depthwise(&self) -> bool {
        self.inputs == 1 && self.groups > 1 && self.outputs < 16 * self.groups
    }

    /// A filter of this shape whose groups have one input each.
    pub fn depthwise<'a>(&self, data: &'a [f32]) -> Depthwise<'a> {
        let &Self { height, width, groups: channels, dilations, .. } = self;
        Depthwise { data, height, width, channels, multiplier: self.group_outputs(), dilations }
    }

    fn input_channels(&self) -> usize {
        self.inputs * self.groups
    }

    fn group_outputs(&self) -> usize {
        self.outputs / self.groups
    }

    /// Whether one row of the filter meets one contiguous run of the image.
    fn has_contiguous_rows(&self) -> bool {
        self.width == 1 || (self.groups == 1 && self.dilations[1] == 1)
    }

    fn assert_describes(&self, data: &[f32]) {
        assert!(self.groups > 0 && self.outputs.is_multiple_of(self.groups), "{self:?} has uneven groups");
        assert!(!self.dilations.contains(&0), "{self:?} has a dilation of 0");
        assert_eq!(data.len(), geometry::product([self.height, self.width, self.inputs, self.outputs]));
    }
}

/// A packed convolution filter. Nothing is lost, so it can be the only copy.
pub struct Filter {
    shape: FilterShape,
    format: Format,
    /// One packed matrix for each group.
    data: Buffer,
    /// The filter in Winograd's form, once it has been used so, if that is small.
    transformed: OnceLock<Option<Buffer>>,
}

impl Filter {
    pub fn new(pool: Pool, data: &[f32], shape: FilterShape) -> Result<Self, OutOfMemory> {
        shape.assert_describes(data);
        let (depth, cols) = (shape.depth(), shape.group_outputs());
        let run = if shape.has_contiguous_rows() { shape.width * shape.inputs } else { shape.inputs };
        let format = Format::new(depth, cols, run);
        let mut packed = Buffer::zeroed(format.len().saturating_mul(shape.groups))?;
        for (group, out) in packed.chunks_mut(format.len().max(1)).enumerate() {
            format.pack(pool, Matrix::strided(&data[group * cols..], depth, cols, shape.outputs, 1), out);
        }
        Ok(Self { shape, format, data: packed, transformed: OnceLock::new() })
    }

    pub fn shape(&self) -> FilterShape {
        self.shape
    }

    /// Writes the filter back as it was given.
    pub fn unpack(&self, out: &mut [f32]) {
        self.shape.assert_describes(out);
        for (group, data) in self.data.chunks(self.format.len().max(1)).enumerate() {
            self.format.unpack(data, &mut out[group * self.shape.group_outputs()..], self.shape.outputs);
        }
    }

    /// `out = epilogue(input ∗ filter)`. Panics if the sizes disagree.
    ///
    /// Where Winograd's method is faster it is used. Its error is under 2⁻²⁰ of the largest sum of the magnitudes
    /// of an output's terms in the tile of up to 4×4 outputs, and a NaN or infinity may spread to the whole tile.
    pub fn convolve(&self, pool: Pool, geometry: &Geometry, input: &[f32], out: &mut [f32], epilogue: &Epilogue) {
        let shape = &self.shape;
        geometry.assert_describes(input, shape.input_channels(), out, shape.outputs);
        if out.is_empty() {
            return;
        }
        let target = Target::new(&mut MatrixMut::new(out, geometry.output_pixels(), shape.outputs), epilogue);
        let convolution = Convolution { filter: self, geometry, input };
        match winograd::Method::choose(self, geometry) {
            Some(method) => method.run(pool, &convolution, &target),
            None => direct::run(pool, &convolution, &target),
        }
    }

    fn weights(&self, group: usize) -> Weights<'_> {
        self.format.view(&self.data[group * self.format.len()..])
    }
}

/// The operands of one call, whose sizes agree.
struct Convolution<'a> {
    filter: &'a Filter,
    geometry: &'a Geometry,
    input: &'a [f32],
}
