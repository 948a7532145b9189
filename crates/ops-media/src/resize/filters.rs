//! Resizing by filters of any width, which keep detail from aliasing as an image shrinks.

use std::f32::consts::PI;

use tenrill_graph::prelude::*;
use tenrill_kernels::{scratch, simd};

use super::gradients::height_and_width;
use super::{Grid, concrete_shape, shape};
use crate::resample::Images;

pub const OPS: &[OpType] = &[
    op!(
        "ResizeArea",
        "(images: T, size: int32) -> (resized_images: float32) \
         where T: {floats, signed, uint8, uint16}; align_corners: bool = false",
        |node| Filter::Area(if node.get("align_corners")? { Grid::Corners } else { Grid::TopLeft })
    ),
    op!(
        "ScaleAndTranslate",
        "(images: T, size: int32, scale: float32, translation: float32) -> (resized_images: float32) \
         where T: {floats, signed, uint8, uint16}; kernel_type: string = 'lanczos3'; antialias: bool = true",
        |node| Filter::Forward(Kernel::of(node)?)
    )
    .gradient(|b| {
        let call = b.call("ScaleAndTranslateGrad").input(b.grad()).input(b.input(0).cast(DType::F32));
        gradients![b => call.input(b.input(2)).input(b.input(3)).output()?.cast(b.input(0).dtype())]
    }),
    op!(
        "ScaleAndTranslateGrad",
        "(grads: T, original_image: T, scale: float32, translation: float32) -> (output: T) \
         where T: {float32}; kernel_type: string = 'lanczos3'; antialias: bool = true",
        |node| Filter::Backward(Kernel::of(node)?)
    )
    .gradient(|b| {
        let call = b.call("ScaleAndTranslate").input(b.grad()).input(height_and_width(b.input(0)));
        gradients![b => call.input(b.input(2)).input(b.input(3))]
    }),
];

/// A sparse matrix: for each pixel along one axis of the output, the input's pixels and their weights.
struct Weights {
    terms: Vec<(usize, f32)>,
    /// Where each pixel's terms start, and where the last ones end.
    starts: Vec<usize>,
}

impl Weights {
    /// `terms` gives those of one pixel, which are then scaled to sum to one.
    fn new<I>(len: usize, terms: impl Fn(usize) -> I) -> Result<Self>
    where
        I: ExactSizeIterator<Item = (usize, f32)>,
    {
        const NEGLIGIBLE: f32 = 1000.0 * f32::MIN_POSITIVE;
        let mut all = Self { terms: Vec::new(), starts: vec![0] };
        all.starts.try_reserve_exact(len)?;
        for (pixel, terms) in (0..len).map(terms).enumerate() {
            all.terms.try_reserve(terms.len())?;
            all.terms.extend(terms.filter(|&(_, weight)| weight != 0.0));
            let terms = &mut all.terms[all.starts[pixel]..];
            let total: f32 = terms.iter().map(|(_, weight)| weight).sum();
            let scale = if total.abs() < NEGLIGIBLE { 0.0 } else { total.recip() };
            terms.iter_mut().for_each(|(_, weight)| *weight *= scale);
            all.starts.push(all.terms.len());
        }
        Ok(all)
    }

    /// Each pixel is the mean of the stretch that it covers.
    fn of_areas(grid: Grid, from: usize, to: usize) -> Result<Self> {
        let step = grid.scale(from, to).step.max(f32::EPSILON);
        Self::new(to, |pixel| {
            let (start, end) = (pixel as f32 * step, (pixel + 1) as f32 * step);
            let overlap = move |source: usize| end.min(source as f32 + 1.0) - start.max(source as f32);
            (start as usize..end.ceil() as usize).map(move |source| (source.min(from - 1), overlap(source)))
        })
    }

    #[inline(always)]
    fn of(&self, pixel: usize) -> &[(usize, f32)] {
        &self.terms[self.starts[pixel]..self.starts[pixel + 1]]
    }

    fn transposed(&self, len: usize) -> Self {
        let turn = |pixel| self.of(pixel).iter().map(move |&(source, weight)| (source, (pixel, weight)));
        let mut turned: Vec<_> = (0..self.starts.len() - 1).flat_map(turn).collect();
        turned.sort_by_key(|&(source, _)| source);
        let starts = (0..=len).map(|pixel| turned.partition_point(|&(source, _)| source < pixel)).collect();
        Self { terms: turned.into_iter().map(|(_, term)| term).collect(), starts }
    }
}

#[derive(Clone, Copy)]
struct Kernel {
    radius: f32,
    /// Of a distance from 0 up to about the radius.
    weight: fn(f32) -> f32,
    /// Whether it widens as the image shrinks.
    antialias: bool,
}

fn lanczos<const RADIUS: u8>(x: f32) -> f32 {
    let radius = f32::from(RADIUS);
    if x <= 1e-3 { 1.0 } else { radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x) }
}

/// Two cubics, below and above 1, with their highest powers first.
fn cubic(x: f32, near: [f32; 4], far: [f32; 4]) -> f32 {
    let powers = if x < 1.0 { near } else { far };
    if x < 2.0 { powers.into_iter().fold(0.0, |sum, factor| sum * x + factor) } else { 0.0 }
}

impl Kernel {
    fn of(node: &Setup) -> Result<Self> {
        let (radius, weight): (f32, fn(f32) -> f32) = match &node.get::<&str>("kernel_type")?.to_lowercase()[..] {
            "lanczos1" => (1.0, lanczos::<1>),
            "lanczos3" => (3.0, lanczos::<3>),
            "lanczos5" => (5.0, lanczos::<5>),
            "gaussian" => (1.5, |x| if x < 1.5 { (-2.0 * x * x).exp() } else { 0.0 }),
            "box" => (1.0, |x| if x == 0.5 { 0.5 } else { f32::from(x < 0.5) }),
            "triangle" => (1.0, |x| (1.0 - x).max(0.0)),
            "keyscubic" => (2.0, |x| cubic(x, [1.5, -2.5, 0.0, 1.0], [-0.5, 2.5, -4.0, 2.0])),
            "mitchellcubic" => (2.0, |x| cubic(x, [21.0, -36.0, 0.0, 16.0], [-7.0, 36.0, -60.0, 32.0]) / 18.0),
            other => bail!("kernel_type {other:?} names no kernel"),
        };
        Ok(Self { radius, weight, antialias: node.get("antialias")? })
    }

    /// Along the height or the width, by the scale and the translation in the last two inputs.
    fn weights(self, inputs: &Inputs, axis: usize, from: usize, to: usize) -> Result<Weights> {
        let (scale, shift) = (&inputs[2], &inputs[3]);
        ensure!(
            scale.shape() == [2] && shift.shape() == [2],
            "scale and translation must have shape [2], got {:?} and {:?}",
            scale.shape(),
            shift.shape()
        );
        let (scale, shift) = (scale.values::<f32>()?[axis], shift.values::<f32>()?[axis]);
        ensure!(scale > 0.0, "a scale must be positive, not {scale}");
        let step = scale.recip();
        let stretch = if self.antialias { step.max(1.0) } else { 1.0 };
        Weights::new(to, |pixel| {
            let (center, reach) = ((pixel as f32 + 0.5) * step - step * shift, self.radius * stretch);
            let first = ((center - reach - 0.5).ceil() as usize).min(from.saturating_sub(1));
            let end = ((center + reach - 0.5).floor() as usize).saturating_add(1).min(from);
            let sources = if (0.0..=from as f32).contains(&center) { first..end } else { 0..0 };
            let distance = move |source: usize| ((source as f32 + 0.5 - center) * stretch.recip()).abs();
            sources.map(move |source| (source, (self.weight)(distance(source))))
        })
    }
}

enum Filter {
    Area(Grid),
    Forward(Kernel),
    /// Takes the gradient of the result, and the original images.
    Backward(Kernel),
}

impl Op for Filter {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(match self {
            Self::Backward(_) => inputs[1].ranked()?,
            _ => shape(inputs[0].ranked()?, inputs[1].elements().as_deref())?,
        })])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let from = inputs[0].dims::<4>()?;
        let to = if let Self::Backward(_) = self { inputs[1].dims()? } else { concrete_shape(from, &inputs[1])? };
        ensure!([from[0], from[3]] == [to[0], to[3]], "{from:?} is not a resizing of {to:?}");
        ensure!(from[3] > 0, "the images have no channels: their shape is {from:?}");
        let mut output = Tensor::allocate(DType::F32, &to)?;
        if !output.is_empty() {
            let [down, across] = [0, 1].map(|axis| match (self, from[axis + 1], to[axis + 1]) {
                (Self::Area(grid), from, to) => Weights::of_areas(*grid, from, to),
                (Self::Forward(kernel), from, to) => kernel.weights(inputs, axis, from, to),
                (Self::Backward(kernel), from, to) => Ok(kernel.weights(inputs, axis, to, from)?.transposed(to)),
            });
            apply(&inputs[0], [&down?, &across?], &mut output, host.pool())?;
        }
        Ok(outputs![output])
    }
}

/// Channels are summed this many at a time, whether or not a pixel has so many.
const LANES: usize = 4;

/// Blends whole rows into one, and then that row's pixels.
fn apply(images: &Tensor, [down, across]: [&Weights; 2], output: &mut Tensor, pool: Pool) -> Result<()> {
    let ([batch, from_height, from_width, channels], [_, height, width, _]) = (images.dims()?, output.dims()?);
    let (images, len) = (Images::new(images)?, from_width * channels);
    let cycles = batch.saturating_mul(down.terms.len() * len / 4 + height * across.terms.len() * channels);
    pool.rows(output.values_mut::<f32>()?, width * channels, cycles, &|rows, output| {
        scratch::with(2 * len + LANES, |floats| {
            let (converted, blend) = floats.split_at_mut(len);
            simd::widened(
                #[inline(always)]
                || {
                    for (row, output) in rows.zip(output.chunks_exact_mut(width * channels)) {
                        blend.fill(0.0);
                        for &(source, weight) in down.of(row % height) {
                            let source = images.row(row / height * from_height + source, &(0..from_width), converted);
                            blend.iter_mut().zip(source).for_each(|(sum, value)| *sum += value * weight);
                        }
                        blend_pixels(blend, across, channels, output);
                    }
                },
            );
        });
    });
    Ok(())
}

/// `row` has [`LANES`] floats to spare at its end.
#[inline(always)]
fn blend_pixels(row: &[f32], across: &Weights, channels: usize, output: &mut [f32]) {
    for column in 0..across.starts.len() - 1 {
        for first in (0..channels).step_by(LANES) {
            let mut sums = [0.0; LANES];
            for &(source, weight) in across.of(column) {
                let values = &row[source * channels + first..][..LANES];
                sums = std::array::from_fn(|lane| sums[lane] + values[lane] * weight);
            }
            // Lanes that spill into the next pixel are overwritten when its turn comes.
            let rest = &mut output[column * channels + first..];
            match rest.first_chunk_mut() {
                Some(lanes) => *lanes = sums,
                None => rest.copy_from_slice(&sums[..rest.len()]),
            }
        }
    }
}
