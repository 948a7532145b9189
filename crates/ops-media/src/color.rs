//! Ops on the colors of images whose last axis is the channels.

use num_traits::{AsPrimitive, Float};
use tenrill_graph::prelude::*;
use tenrill_kernels::simd;
use tenrill_ops_math::{cast, sum};

const CONVERSION: &str = "(images: T) -> (output: T) where T: {floats} = float32";

macro_rules! adjustment {
    ($amount:literal) => {
        concat!("(images: T, ", $amount, ": float32) -> (output: T) where T: {float16, float32} = float32")
    };
}

pub const OPS: &[OpType] = &[
    op!("RGBToHSV", CONVERSION, |_| Recolor::ToHsv).gradient(hsv_gradient),
    op!("HSVToRGB", CONVERSION, |_| Recolor::ToRgb).no_gradient(),
    op!("AdjustHue", adjustment!("delta"), |_| Recolor::Hue),
    op!("AdjustSaturation", adjustment!("scale"), |_| Recolor::Saturation),
    op!("AdjustContrastv2", adjustment!("contrast_factor"), |_| Recolor::Contrast).gradient(contrast_gradient),
];

fn contrast_gradient(b: &Backward) -> Result<Gradients> {
    let (images, gradient) = (b.input(0), b.grad()?);
    let (factor, mean) = (b.input(1).cast(images.dtype())?, |x: &Array| x.mean_keepdim([-3, -2]));
    gradients![b =>
        (&gradient * &factor)? + ((1 - &factor)? * mean(&gradient)),
        (gradient.cast(DType::F32)? * (images - mean(images))?.cast(DType::F32))?.sum_all(),
    ]
}

/// Of channels that tie, the first counts as the largest and the last as the smallest.
fn hsv_gradient(b: &Backward) -> Result<Gradients> {
    let (rgb, gradient) = (b.input(0), b.grad()?);
    let [by_hue, by_saturation, by_value] = call!("Split", -1, gradient).attr("num_split", 3).outputs()?;
    let channel = |index: Result<Array>| call!("OneHot", index, 3, constant_of(rgb.dtype(), 1), 0).output();
    let largest = channel(rgb.argmax(-1))?;
    let smallest = channel(2 - call!("ArgMin", rgb.gather([2, 1, 0], -1), -1).output()?)?;
    let pick = |weights: &Array| (rgb * weights)?.sum_keepdim(-1);
    let over = |x: Result<Array>, y: &Array| call!("DivNoNan", x, y).output();

    // The saturation is `range / value`, and the hue is `tilt / range / 6` and a constant.
    let range_slope = (&largest - &smallest)?;
    let tilt_slope = (largest.gather([2, 0, 1], -1)? - largest.gather([1, 2, 0], -1))?;
    let (value, range, tilt) = (pick(&largest)?, pick(&range_slope)?, pick(&tilt_slope)?);
    let hue = over(tilt_slope - over(tilt * &range_slope, &range), &(&range * 6)?)?;
    let saturation = over(&range_slope - over(range * &largest, &value), &value.relu()?)?;
    gradients![b => ((hue * by_hue)? + saturation * by_saturation)? + largest * by_value]
}

const CYCLES_PER_VALUE: usize = 2;

#[derive(Clone, Copy)]
enum Recolor {
    ToHsv,
    ToRgb,
    Hue,
    Saturation,
    Contrast,
}

impl Recolor {
    fn pixels<T>(self, images: &Tensor, amount: f32, pool: Pool) -> Result<Tensor>
    where
        T: Element + Float,
        f32: AsPrimitive<T>,
    {
        let of = |number: f32| -> T { number.as_() };
        match self {
            Self::ToHsv => each_pixel(images, pool, |rgb| {
                let (value, range) = value_and_range::<T>(rgb);
                [sextant(rgb) / of(6.0), if value > T::zero() { range / value } else { T::zero() }, value]
            }),
            Self::ToRgb => each_pixel(images, pool, |[hue, saturation, value]: [T; 3]| {
                pure_color(hue * of(6.0), value, saturation * value)
            }),
            Self::Hue => each_pixel(images, pool, |rgb| {
                let ((value, range), turns) = (value_and_range::<T>(rgb), sextant(rgb) / of(6.0) + of(amount));
                pure_color((turns - turns.floor()) * of(6.0), value, range)
            }),
            _ => each_pixel(images, pool, |rgb @ [red, green, blue]: [T; 3]| {
                let (value, range) = value_and_range(rgb);
                let stretch = larger(smaller(of(amount), value / range), T::zero());
                let stretch = if range > T::zero() { stretch } else { T::zero() };
                let moved = |channel: T| value - (value - channel) * stretch;
                [moved(red), moved(green), moved(blue)]
            }),
        }
    }
}

impl Op for Recolor {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (shape, dtype, pool) = (inputs[0].shape(), inputs[0].dtype(), host.pool());
        let mut amount = 0.0;
        if let Some(given) = inputs.iter().nth(1) {
            ensure!(shape.len() >= 3, "images must have a height, a width and channels, but have shape {shape:?}");
            ensure!(given.rank() == 0, "the adjustment must be a scalar, but has shape {:?}", given.shape());
            amount = *given.item()?;
        }
        match (self, shape) {
            (Self::Contrast, _) | (_, [.., 3]) => {}
            (Self::ToHsv | Self::ToRgb, [_, ..]) => bail!(FailedPrecondition, "shape {shape:?} must end in 3 channels"),
            _ => bail!("shape {shape:?} must end in 3 channels"),
        }
        let images = cast(inputs[0].clone(), if dtype == DType::F64 { dtype } else { DType::F32 }, pool)?;
        let result = match self {
            Self::Contrast => contrast(&images, amount, pool),
            _ => for_dtype!(images.dtype(), T in [f32, f64] => self.pixels::<T>(&images, amount, pool)),
        };
        Ok(outputs![cast(result?, dtype, pool)?])
    }
}

/// Moves each channel of each image away from its mean.
fn contrast(images: &Tensor, factor: f32, pool: Pool) -> Result<Tensor> {
    let mut output = Tensor::allocate(DType::F32, images.shape())?;
    let (&[.., height, width, channels], 1..) = (images.shape(), images.len()) else { return Ok(output) };
    // Whole rows are summed first, since a few channels would leave most of a vector idle.
    let sums = sum(sum(images.clone(), &[-3], pool)?, &[-2], pool)?;
    let (sums, values, row_len) = (sums.values::<f32>()?, images.values::<f32>()?, width * channels);
    pool.rows(output.values_mut::<f32>()?, row_len, values.len(), &|rows, output| {
        let mut means = Vec::new();
        for (row, output) in rows.zip(output.chunks_exact_mut(row_len)) {
            if means.is_empty() || row % height == 0 {
                let sums = sums[row / height * channels..][..channels].iter();
                means = sums.map(|sum| sum / (height * width) as f32).collect::<Vec<_>>().repeat(width);
            }
            for ((to, value), mean) in output.iter_mut().zip(&values[row * row_len..]).zip(&means) {
                *to = (value - mean) * factor + mean;
            }
        }
    });
    Ok(output)
}

fn each_pixel<T: Element + Copy>(
    images: &Tensor,
    pool: Pool,
    recolor: impl Fn([T; 3]) -> [T; 3] + Sync,
) -> Result<Tensor> {
    let (mut output, pixels) = (Tensor::allocate(T::DTYPE, images.shape())?, images.values::<T>()?.as_chunks().0);
    pool.rows(output.values_mut::<T>()?.as_chunks_mut().0, 1, images.len() * CYCLES_PER_VALUE, &|range, output| {
        simd::widened(
            #[inline(always)]
            || output.iter_mut().zip(&pixels[range]).for_each(|(to, &pixel)| *to = recolor(pixel)),
        );
    });
    Ok(output)
}

#[inline(always)]
fn larger<T: Float>(a: T, b: T) -> T {
    if a < b { b } else { a }
}

#[inline(always)]
fn smaller<T: Float>(a: T, b: T) -> T {
    if b < a { b } else { a }
}

/// The largest channel, and how far it is above the smallest.
#[inline(always)]
fn value_and_range<T: Float>([red, green, blue]: [T; 3]) -> (T, T) {
    let value = larger(larger(red, green), blue);
    (value, value - smaller(smaller(red, green), blue))
}

/// The hue, from 0 to 6. That of gray is 0.
#[inline(always)]
fn sextant<T: Float>(rgb @ [red, green, blue]: [T; 3]) -> T {
    let ((value, range), two) = (value_and_range(rgb), T::one() + T::one());
    let (tilt, center) = if green == value { (blue - red, two) } else { (red - green, two + two) };
    let (tilt, center) = if red == value { (green - blue, T::zero()) } else { (tilt, center) };
    let hue = if range > T::zero() { center + tilt / range } else { T::zero() };
    if hue < T::zero() { hue + two + two + two } else { hue }
}

/// The inverse of [`sextant`] and [`value_and_range`].
#[inline(always)]
fn pure_color<T: Float>(sextant: T, value: T, range: T) -> [T; 3] {
    let (one, two) = (T::one(), T::one() + T::one());
    let channel = |lack: T| value - range * smaller(larger(lack, T::zero()), one);
    let from = |center: T| (sextant - center).abs();
    [channel(two - from(two + one)), channel(from(two) - one), channel(from(two + two) - one)]
}
