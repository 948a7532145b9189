//! Projective transforms of images, which include rotations, shears and shifts.

use num_traits::AsPrimitive;
use tenrill_graph::prelude::*;
use tenrill_kernels::simd;

use super::gradients::height_and_width;
use super::{concrete_shape, shape};

macro_rules! signature {
    ($fill:literal) => {
        concat!(
            "(images: dtype, transforms: float32, output_shape: int32",
            $fill,
            ") -> (transformed_images: dtype) \
             where dtype: {floats, indices, uint8}; interpolation: string; fill_mode: string = 'CONSTANT'"
        )
    };
}

pub const OPS: &[OpType] = &[
    op!("ImageProjectiveTransformV2", signature!(""), |node| Transform::new(node)?).gradient(transformed_back),
    op!("ImageProjectiveTransformV3", signature!(", fill_value: float32"), |node| Transform::new(node)?)
        .gradient(transformed_back),
];

/// TensorFlow's convention, which is the true gradient only for transforms that map the grid of pixels to a grid.
fn transformed_back(b: &Backward) -> Result<Gradients> {
    let matrices = call!("PadV2", b.input(1), [[0, 0], [0, 1]], 1).output()?.reshape([-1, 3, 3])?;
    let cofactors = call!("Cross", matrices.gather([1, 2, 0], 1), matrices.gather([2, 0, 1], 1)).output()?;
    let adjugate = cofactors.transpose([0, 2, 1])?.reshape([-1, 9])?;
    let inverse = adjugate.slice([0, 0], [-1, 8])? / adjugate.slice([0, 8], [-1, 1]);
    let call = b.call("ImageProjectiveTransformV2").input(b.grad()).input(inverse);
    gradients![b => call.input(height_and_width(b.input(0)))]
}

/// How many pixels are located at once, in vectors.
const STRIP: usize = 64;
const CYCLES_PER_VALUE: usize = 8;
/// A position whose neighbours are all outside the image.
const OUTSIDE: f32 = -2.0;

/// What lies beyond the image.
#[derive(Clone, Copy)]
enum Border {
    Constant,
    Nearest,
    Reflect,
    Wrap,
}

impl Border {
    /// Brings positions into an axis of `len` pixels. The arithmetic is TensorFlow's, which wraps by `len - 1`.
    #[inline(always)]
    fn fold(self, positions: &mut [f32; STRIP], len: f32) {
        #[inline(always)]
        fn each(positions: &mut [f32; STRIP], last: f32, fold: impl Fn(f32) -> f32) {
            for x in positions {
                *x = if (0.0..=last).contains(x) { *x } else { fold(*x).min(last).max(0.0) };
            }
        }
        let (last, period) = (len - 1.0, 2.0 * len);
        match self {
            Self::Constant => {}
            Self::Nearest => each(positions, last, |x| x),
            Self::Wrap => each(positions, last, |x| x - len * ((x / last).trunc() - f32::from(x < 0.0))),
            Self::Reflect => each(positions, last, |x| {
                let near = x - period * (x / period).trunc();
                let before = if near < -len { near + period } else { -near - 1.0 };
                let after = if near >= len { period - near - 1.0 } else { near };
                if x < 0.0 { before } else { after }
            }),
        }
    }
}

struct Transform {
    is_bilinear: bool,
    border: Border,
}

/// Where a strip of the output's pixels lie along one axis of the input.
struct Places {
    /// The nearest pixel, or the one before for interpolation. The lowest is [`OUTSIDE`].
    pixels: [i32; STRIP],
    /// Those of that pixel and the next.
    weights: [[f32; STRIP]; 2],
}

impl Transform {
    fn new(node: &Setup) -> Result<Self> {
        let is_bilinear = match node.get("interpolation")? {
            "BILINEAR" => true,
            "NEAREST" => false,
            other => bail!("interpolation must be NEAREST or BILINEAR, not {other:?}"),
        };
        let border = match node.get("fill_mode")? {
            "CONSTANT" => Border::Constant,
            "NEAREST" => Border::Nearest,
            "REFLECT" => Border::Reflect,
            "WRAP" => Border::Wrap,
            other => bail!("fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, not {other:?}"),
        };
        Ok(Self { is_bilinear, border })
    }

    /// Along one axis of `len` pixels, for the strip that starts at column `x` of row `y`.
    fn locate(&self, [a, b, c]: [f32; 3], [g, h]: [f32; 2], [y, x]: [f32; 2], len: usize) -> Places {
        simd::widened(
            #[inline(always)]
            || {
                let (mut positions, mut depths) = ([0.0; STRIP], [0.0; STRIP]);
                for (lane, (position, depth)) in (0..).zip(positions.iter_mut().zip(&mut depths)) {
                    let x = x + lane as f32;
                    *depth = g * x + h * y + 1.0;
                    *position = (a * x + b * y + c) / *depth;
                }
                self.border.fold(&mut positions, len as f32);
                let mut places = Places { pixels: [0; STRIP], weights: [[0.0; STRIP]; 2] };
                for lane in 0..STRIP {
                    let position = if depths[lane] == 0.0 { OUTSIDE } else { positions[lane].max(OUTSIDE) };
                    let position = position.min(len as f32);
                    let pixel = if self.is_bilinear { position.floor() } else { position.round() };
                    places.pixels[lane] = pixel as i32;
                    (places.weights[0][lane], places.weights[1][lane]) = (pixel + 1.0 - position, position - pixel);
                }
                places
            },
        )
    }

    fn fill<T>(&self, inputs: &Inputs, outside: f32, output: &mut Tensor, pool: Pool) -> Result<()>
    where
        T: Element + AsPrimitive<f32>,
        f32: AsPrimitive<T>,
    {
        let ([_, from_height, from_width, channels], [_, height, width, _]) = (inputs[0].dims()?, output.dims()?);
        let (images, transforms) = (inputs[0].values::<T>()?, inputs[1].values::<f32>()?.as_chunks::<8>().0);
        let (outside, cycles): (Vec<T>, _) = (vec![outside.as_(); channels], output.len() * CYCLES_PER_VALUE);
        pool.rows(output.values_mut::<T>()?, width * channels, cycles, &|rows, output| {
            for (row, output) in rows.zip(output.chunks_exact_mut(width * channels)) {
                let [a, b, c, d, e, f, g, h] = transforms[row / height % transforms.len()];
                let image = &images[row / height * from_height * from_width * channels..];
                let source = Source { image, height: from_height, width: from_width, outside: &outside };
                for (column, strip) in (0..).step_by(STRIP).zip(output.chunks_mut(STRIP * channels)) {
                    let start = [(row % height) as f32, column as f32];
                    let down = self.locate([d, e, f], [g, h], start, from_height);
                    let places = [&down, &self.locate([a, b, c], [g, h], start, from_width)];
                    // Colour pixels get a loop of their own, unrolled.
                    match channels {
                        3 => source.sample(self.is_bilinear, places, 3, strip),
                        _ => source.sample(self.is_bilinear, places, channels, strip),
                    }
                }
            }
        });
        Ok(())
    }
}

struct Source<'a, T> {
    image: &'a [T],
    height: usize,
    width: usize,
    /// The pixel that stands for all those beyond the image.
    outside: &'a [T],
}

impl<T: AsPrimitive<f32>> Source<'_, T>
where
    f32: AsPrimitive<T>,
{
    #[inline(always)]
    fn pixel(&self, y: usize, x: usize, channels: usize) -> &[T] {
        let is_inside = y < self.height && x < self.width;
        &(if is_inside { &self.image[(y * self.width + x) * channels..] } else { self.outside })[..channels]
    }

    #[inline(always)]
    fn sample(&self, is_bilinear: bool, [down, across]: [&Places; 2], channels: usize, strip: &mut [T]) {
        for (lane, output) in (0..STRIP).zip(strip.chunks_exact_mut(channels)) {
            let (y, x) = (down.pixels[lane] as usize, across.pixels[lane] as usize);
            let first = self.pixel(y, x, channels);
            if !is_bilinear {
                output.copy_from_slice(first);
                continue;
            }
            let (below, right) = (y.wrapping_add(1), x.wrapping_add(1));
            let upper = [first, self.pixel(y, right, channels)];
            let lower = [self.pixel(below, x, channels), self.pixel(below, right, channels)];
            let mix = |places: &Places, a: f32, b: f32| places.weights[0][lane] * a + places.weights[1][lane] * b;
            for (channel, output) in output.iter_mut().enumerate() {
                let along = |[a, b]: [&[T]; 2]| mix(across, a[channel].as_(), b[channel].as_());
                *output = mix(down, along(upper), along(lower)).as_();
            }
        }
    }
}

impl Op for Transform {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let [batch, .., channels] = inputs[0].ranked::<4>()?;
        Ok(facts![Fact::new(shape([batch, Dim::ONE, Dim::ONE, channels], inputs[2].elements().as_deref())?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let ([batch, .., channels], dtype, transforms) = (inputs[0].dims::<4>()?, inputs[0].dtype(), inputs[1].shape());
        ensure!(
            transforms == [1, 8] || transforms == [batch, 8],
            "expected transforms of shape [1, 8] or [{batch}, 8], got {transforms:?}"
        );
        let scalar = |value: &Tensor| value.dims::<0>().and_then(|_| value.item().copied()).context(|| "fill_value");
        let outside = inputs.iter().nth(3).map_or(Ok(0.0), scalar)?;
        let mut output = Tensor::allocate(dtype, &concrete_shape([batch, 1, 1, channels], &inputs[2])?)?;
        if !output.is_empty() {
            for_dtype!(dtype, T in [f32, u8, f16, bf16, f64, i32, i64] => {
                self.fill::<T>(inputs, outside, &mut output, host.pool())
            })?;
        }
        Ok(outputs![output])
    }
}
