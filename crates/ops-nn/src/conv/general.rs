//! Convolutions in the dtypes that the tuned kernels do not take.

use tenrill_dense::{Axis, FilterShape, Geometry, Number};
use tenrill_graph::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Transposed,
}

impl Direction {
    /// The position that `position` of the result reads through a tap `offset` into the filter.
    pub(super) fn source(self, axis: &Axis, position: usize, offset: usize) -> Option<usize> {
        match self {
            Self::Forward => Some(axis.source(position, offset)).filter(|&at| at < axis.input),
            Self::Transposed => axis.reader(position, offset),
        }
    }

    /// The sizes of the source and of the result along an axis.
    pub(super) fn sizes(self, input: usize, output: usize) -> (usize, usize) {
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

/// The gradient of a float64 filter, given the convolution's input and its output's gradient.
pub(super) fn filter_gradient(
    pool: Pool,
    geometry: &Geometry,
    shape: &FilterShape,
    [input, gradient]: [&[f64]; 2],
    out: &mut [f64],
) {
    let Geometry { batch, rows, cols } = geometry;
    let (channels, outputs) = (shape.inputs * shape.groups, shape.outputs / shape.groups);
    pool.rows(out, shape.outputs, geometry.output_pixels().saturating_mul(out.len()), &|terms, out| {
        out.fill(0.0);
        for (term, sums) in terms.zip(out.chunks_mut(shape.outputs)) {
            let (tap, channel) = (term / shape.inputs, term % shape.inputs);
            let (down, across) = (tap / shape.width * shape.dilations[0], tap % shape.width * shape.dilations[1]);
            for (image, y) in (0..*batch).flat_map(|image| rows.inside(down).map(move |y| (image, y))) {
                for x in cols.inside(across) {
                    let pixel = (image * rows.input + rows.source(y, down)) * cols.input + cols.source(x, across);
                    let gradient = &gradient[((image * rows.output + y) * cols.output + x) * shape.outputs..];
                    for (group, (sums, gradient)) in sums.chunks_mut(outputs).zip(gradient.chunks(outputs)).enumerate()
                    {
                        let value = input[pixel * channels + group * shape.inputs + channel];
                        sums.iter_mut().zip(gradient).for_each(|(sum, term)| *sum += value * term);
                    }
                }
            }
        }
    });
}
