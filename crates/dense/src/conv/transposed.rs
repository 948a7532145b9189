//! Transposed convolution: the gradient of a convolution with respect to its input.
//!
//! Outputs that are a whole stride apart meet the same taps. Each such phase is an ordinary convolution, so no
//! multiplication is spent on inserted zeros.

use tenrill_kernels::{Pool, scratch};

use super::{Axis, Filter, FilterShape, Geometry};
use crate::buffer::{Buffer, OutOfMemory};
use crate::epilogue::{Epilogue, Residual};
use crate::matrix::Matrix;
use crate::split;

/// A filter packed for the transpose of a convolution with given strides.
pub struct TransposedFilter {
    shape: FilterShape,
    taps: [Taps; 2],
    /// One filter for each first tap down and across, and then one with no taps.
    phases: Vec<Filter>,
}

/// How the taps of one axis fall into phases.
#[derive(Clone, Copy)]
struct Taps {
    count: usize,
    stride: usize,
    dilation: usize,
    /// Taps this far apart serve the same outputs.
    period: usize,
}

impl Taps {
    fn new(count: usize, stride: usize, dilation: usize) -> Self {
        let (mut divisor, mut rest) = (stride, dilation);
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Self { count, stride, dilation, period: stride / divisor }
    }

    fn phases(&self) -> usize {
        self.period.min(self.count)
    }

    /// The taps of a phase, in the order that an ordinary convolution meets them.
    fn of_phase(self, first: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        (first..self.count).step_by(self.period).rev()
    }

    /// The convolution that gives every `stride`-th input of `forward` from `start`, and its phase if it has taps.
    fn phase_from(&self, forward: &Axis, start: usize) -> (Option<usize>, Axis) {
        let behind = |tap: usize| (start as isize + forward.padding) - (tap * self.dilation) as isize;
        let phase = (0..self.phases()).find(|&tap| behind(tap) % self.stride as isize == 0);
        let last_tap = phase.and_then(|first| self.of_phase(first).next());
        let padding = last_tap.map_or(0, |tap| -behind(tap) / self.stride as isize);
        let output = (forward.input - start).div_ceil(self.stride);
        (phase, Axis { input: forward.output, output, stride: 1, padding })
    }
}

/// The taps of one phase, numbered in row-major order.
fn taps_of_phase(down: Taps, across: Taps, phase: usize) -> impl Iterator<Item = usize> {
    let xs = across.of_phase(phase % across.phases());
    down.of_phase(phase / across.phases()).flat_map(move |y| xs.clone().map(move |x| y * across.count + x))
}

impl TransposedFilter {
    /// `data`, `shape` and `strides` are those of the forward convolution.
    pub fn new(pool: Pool, data: &[f32], shape: FilterShape, strides: [usize; 2]) -> Result<Self, OutOfMemory> {
        shape.assert_describes(data);
        let down = Taps::new(shape.height, strides[0], shape.dilations[0]);
        let across = Taps::new(shape.width, strides[1], shape.dilations[1]);
        let (inputs, outputs) = (shape.group_outputs(), shape.input_channels());
        let dilations = [down, across].map(|taps| taps.period * taps.dilation / taps.stride);
        let phase_shape = |height, width| FilterShape { height, width, inputs, outputs, dilations, ..shape };
        let tap_len = inputs * outputs;
        let mut phases = Vec::new();
        for phase in 0..down.phases() * across.phases() {
            let (ys, xs) = (down.of_phase(phase / across.phases()), across.of_phase(phase % across.phases()));
            let phase_shape = phase_shape(ys.len(), xs.len());
            let mut flipped = Buffer::zeroed(ys.len() * xs.len() * tap_len)?;
            for (tap, out) in taps_of_phase(down, across, phase).zip(flipped.chunks_mut(tap_len.max(1))) {
                for group in 0..shape.groups {
                    Matrix::strided(&data[tap * tap_len + group * inputs..], inputs, shape.inputs, 1, shape.outputs)
                        .copy_to(&mut out[group * shape.inputs..], outputs);
                }
            }
            phases.push(Filter::new(pool, &flipped, phase_shape)?);
        }
        phases.push(Filter::new(pool, &[], phase_shape(0, 0))?);
        Ok(Self { shape, taps: [down, across], phases })
    }

    pub fn shape(&self) -> FilterShape {
        self.shape
    }

    /// Writes the filter back as it was given.
    pub fn unpack(&self, out: &mut [f32]) -> Result<(), OutOfMemory> {
        let ([down, across], shape) = (self.taps, &self.shape);
        shape.assert_describes(out);
        let (inputs, outputs) = (shape.group_outputs(), shape.input_channels());
        for (phase, filter) in self.phases[..self.phases.len() - 1].iter().enumerate() {
            let mut flipped = Buffer::zeroed(filter.shape.depth() * outputs)?;
            filter.unpack(&mut flipped);
            for (tap, flipped) in taps_of_phase(down, across, phase).zip(flipped.chunks((inputs * outputs).max(1))) {
                for group in 0..shape.groups {
                    Matrix::strided(&flipped[group * shape.inputs..], shape.inputs, inputs, 1, outputs)
                        .copy_to(&mut out[(tap * outputs + group) * inputs..], shape.outputs);
                }
            }
        }
        Ok(())
    }

    /// Maps the output of the convolution that `forward` describes back to its input. Panics if the sizes
    /// disagree, or if the epilogue has a residual.
    pub fn convolve(&self, pool: Pool, forward: &Geometry, input: &[f32], out: &mut [f32], epilogue: &Epilogue) {
        let channels = self.shape.input_channels();
        let [down, across] = self.taps;
        forward.assert_describes(out, channels, input, self.shape.outputs);
        assert_eq!([forward.rows.stride, forward.cols.stride], [down.stride, across.stride]);
        assert!(matches!(epilogue.residual, Residual::None), "a transposed convolution takes no residual");
        if out.is_empty() {
            return;
        }
        for y in 0..down.stride.min(forward.rows.input) {
            let (phase_y, rows) = down.phase_from(&forward.rows, y);
            for x in 0..across.stride.min(forward.cols.input) {
                let (phase_x, cols) = across.phase_from(&forward.cols, x);
                let phase = phase_y.zip(phase_x).map_or(self.phases.len() - 1, |(y, x)| y * across.phases() + x);
                let geometry = Geometry { batch: forward.batch, rows, cols };
                if down.stride == 1 && across.stride == 1 {
                    return self.phases[phase].convolve(pool, &geometry, input, out, epilogue);
                }
                scratch::with(geometry.output_pixels() * channels, |dense| {
                    self.phases[phase].convolve(pool, &geometry, input, dense, epilogue);
                    interleave(pool, forward, &geometry, (y, x), dense, out);
                });
            }
        }
    }
}

/// Spreads the pixels of one phase over the output, from `(y, x)` on.
fn interleave(
    pool: Pool,
    forward: &Geometry,
    phase: &Geometry,
    (y, x): (usize, usize),
    dense: &[f32],
    out: &mut [f32],
) {
    const WORK_PER_FLOAT: usize = 16;
    let channels = dense.len() / phase.output_pixels();
    let (line_len, lines) = (forward.cols.input * channels, forward.batch * forward.rows.input);
    let lines_per_task = lines.div_ceil(split::tasks_for(pool, dense.len() * WORK_PER_FLOAT));
    pool.chunks(out, lines_per_task * line_len, |task, out| {
        for (line, out) in (task * lines_per_task..).zip(out.chunks_mut(line_len)) {
            let (image, row) = (line / forward.rows.input, line % forward.rows.input);
            if row % forward.rows.stride == y {
                let first = (image * phase.rows.output + row / forward.rows.stride) * phase.cols.output;
                Matrix::new(&dense[first * channels..], phase.cols.output, channels)
                    .copy_to(&mut out[x * channels..], forward.cols.stride * channels);
            }
        }
    });
}
