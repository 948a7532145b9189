//! Convolutions in the layouts and dtypes that the tuned kernels do not take.

use tenrill_dense::{Axis, FilterShape, Geometry, Number};
use tenrill_graph::prelude::*;
use tenrill_ops_array::transpose;
use tenrill_ops_math::cast;

use crate::Layout;

/// Halves are computed in float32.
pub(super) fn widened(tensor: &Tensor, pool: Pool) -> Result<Tensor> {
    let is_half = matches!(tensor.dtype(), DType::F16 | DType::BF16);
    cast(tensor.clone(), if is_half { DType::F32 } else { tensor.dtype() }, pool)
}

/// Gives `kernel` the images, and a result to fill, widened and with channels last.
pub(super) fn in_kernel_form(
    pool: Pool,
    layout: Layout,
    images: &Tensor,
    shape: [usize; 4],
    kernel: impl FnOnce(&Tensor, &mut Tensor) -> Result<()>,
) -> Result<Tensor> {
    const AXES: [usize; 4] = [0, 1, 2, 3];
    let converted = transpose(&widened(images, pool)?, &layout.to_nhwc(AXES), pool)?;
    let mut out = Tensor::allocate(converted.dtype(), &layout.to_nhwc(shape))?;
    kernel(&converted, &mut out)?;
    cast(transpose(&out, &layout.arrange(AXES), pool)?, images.dtype(), pool)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Transposed,
}

impl Direction {
    /// The position that `position` of the result reads through a tap `offset` into the filter.
    fn source(self, axis: &Axis, position: usize, offset: usize) -> Option<usize> {
        let padding = axis.padding as usize;
        match self {
            Self::Forward => (position * axis.stride + offset).checked_sub(padding).filter(|&at| at < axis.input),
            Self::Transposed => {
                let scaled = (position + padding).checked_sub(offset).filter(|scaled| scaled % axis.stride == 0)?;
                Some(scaled / axis.stride).filter(|&at| at < axis.output)
            }
        }
    }

    /// The sizes of the source and of the result along an axis.
    fn sizes(self, input: usize, output: usize) -> (usize, usize) {
        if self == Self::Forward { (input, output) } else { (output, input) }
    }
}

/// Convolves float64 or int32 images. The filter and the result are not empty.
pub(super) fn convolve(
    pool: Pool,
    direction: Direction,
    geometry: &Geometry,
    shape: &FilterShape,
    images: &Tensor,
    filter: &Tensor,
    out: &mut Tensor,
) -> Result<()> {
    let task = Task { direction, geometry, shape };
    match out.dtype() {
        DType::F64 => task.run::<f64>(pool, images.cells()?, filter.cells()?, out.cells_mut()?),
        // Signed integers wrap as unsigned ones do.
        _ => task.run::<u32>(pool, images.cells()?, filter.cells()?, out.cells_mut()?),
    }
    Ok(())
}

struct Task<'a> {
    direction: Direction,
    geometry: &'a Geometry,
    shape: &'a FilterShape,
}

impl Task<'_> {
    fn run<T: Number>(&self, pool: Pool, images: &[T], filter: &[T], out: &mut [T]) {
        let Self { direction, geometry: Geometry { rows, cols, .. }, shape } = *self;
        let ((source_rows, height), (source_cols, width)) =
            (direction.sizes(rows.input, rows.output), direction.sizes(cols.input, cols.output));
        let (source_channels, channels) = direction.sizes(shape.inputs * shape.groups, shape.outputs);
        let cycles = (out.len() / channels).saturating_mul(filter.len());
        pool.rows(out, channels, cycles, &|pixels, out| {
            out.fill(T::default());
            for (pixel, out) in pixels.zip(out.chunks_mut(channels)) {
                let (image, y, x) = (pixel / width / height, pixel / width % height, pixel % width);
                for (tap, weights) in filter.chunks(shape.inputs * shape.outputs).enumerate() {
                    let y = direction.source(rows, y, tap / shape.width * shape.dilations[0]);
                    if let Some((y, x)) = y.zip(direction.source(cols, x, tap % shape.width * shape.dilations[1])) {
                        let start = ((image * source_rows + y) * source_cols + x) * source_channels;
                        self.add_tap(&images[start..][..source_channels], weights, out);
                    }
                }
            }
        });
    }

    fn add_tap<T: Number>(&self, source: &[T], weights: &[T], out: &mut [T]) {
        let (inputs, outputs) = (self.shape.inputs, self.shape.outputs / self.shape.groups);
        for (input, weights) in weights.chunks(self.shape.outputs).enumerate() {
            for (group, weights) in weights.chunks(outputs).enumerate() {
                let (channel, first) = (group * inputs + input, group * outputs);
                if self.direction == Direction::Forward {
                    let (value, sums) = (source[channel], out[first..].iter_mut());
                    sums.zip(weights).for_each(|(sum, &weight)| *sum = sum.plus_product(value, weight));
                } else {
                    let terms = source[first..].iter().zip(weights);
                    out[channel] = terms.fold(out[channel], |sum, (&value, &weight)| sum.plus_product(value, weight));
                }
            }
        }
    }
}
