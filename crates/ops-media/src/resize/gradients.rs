//! The gradients of resizing and cropping: each pixel's gradient goes back to its taps.

use num_traits::Float;
use tenrill_graph::prelude::*;
use tenrill_kernels::interpolate::Taps;
use tenrill_ops_math::cast;

use super::{CropAndResize, Grid, Scale, concrete_shape, linear, nearest, shape, try_collect};

macro_rules! signature {
    ($inputs:literal, $types:literal) => {
        concat!(
            $inputs,
            " -> (output: T) where T: ",
            $types,
            "; align_corners: bool = false; half_pixel_centers: bool = false"
        )
    };
}

pub const OPS: &[OpType] = &[
    op!("ResizeNearestNeighborGrad", signature!("(grads: T, size: int32)", "{floats, uint8, int8, int32}"), |node| {
        ResizeGradient(Grid::of(node)?, Method::Nearest)
    })
    .gradient(|b| resized_back(b, "ResizeNearestNeighbor")),
    op!("ResizeBilinearGrad", signature!("(grads: float32, original_image: T)", "{floats}"), |node| {
        ResizeGradient(Grid::of(node)?, Method::Linear)
    })
    .gradient(|b| resized_back(b, "ResizeBilinear")),
    op!("ResizeBicubicGrad", signature!("(grads: float32, original_image: T)", "{float32, float64}"), |node| {
        ResizeGradient(Grid::of(node)?, Method::Cubic)
    })
    .gradient(|b| resized_back(b, "ResizeBicubic")),
    op!(
        "CropAndResizeGradImage",
        "(grads: float32, boxes: float32, box_ind: int32, image_size: int32) -> (output: T) \
         where T: {float32, float16, float64}; method: {'bilinear', 'nearest'} = 'bilinear'",
        |node| ImageGradient { nearest: node.get::<&str>("method")? == "nearest", dtype: node.get("T")? }
    )
    .gradient(|b| {
        let (crops, boxes, indices, image) = (b.input(0), b.input(1), b.input(2), &b.grad()?);
        gradients![b =>
            b.call("CropAndResize").input(image).input(boxes).input(indices).input(height_and_width(crops)),
            call!("CropAndResizeGradBoxes", crops, image, boxes, indices),
        ]
    }),
    op!(
        "CropAndResizeGradBoxes",
        "(grads: float32, image: T, boxes: float32, box_ind: int32) -> (output: float32) \
         where T: {signed, uint8, uint16, float16, float32, float64}; method: {'bilinear'} = 'bilinear'",
        |_| BoxGradient
    ),
];

pub(super) fn height_and_width(images: &Array) -> Result<Array> {
    images.dynamic_shape()?.slice([1], [2])
}

/// The rule of an op whose adjoint is `op`, to the size of the first input.
pub(super) fn resized_back(b: &Backward, op: &'static str) -> Result<Gradients> {
    gradients![b => b.call(op).input(b.grad()).input(height_and_width(b.input(0)))]
}

/// Adds a pixel's gradient to the pixels of `image` that it was interpolated from.
#[inline]
fn spread<T: Float + From<f32>, const N: usize>(
    gradient: &[T],
    [down, across]: [&Taps<N>; 2],
    width: usize,
    image: &mut [T],
) {
    for (row, row_weight) in down.indices.into_iter().zip(down.weights) {
        for (col, col_weight) in across.indices.into_iter().zip(across.weights) {
            let (weight, sums): (T, _) =
                ((row_weight * col_weight).into(), &mut image[(row * width + col) * gradient.len()..]);
            sums.iter_mut().zip(gradient).for_each(|(sum, &term)| *sum = *sum + term * weight);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Nearest,
    Linear,
    Cubic,
}

/// Takes the gradient of the resized images, and the original ones; or for `Nearest`, only their size.
struct ResizeGradient(Grid, Method);

impl ResizeGradient {
    fn spread<T: Element + Float + From<f32>, const N: usize>(
        &self,
        pool: Pool,
        gradient: &Tensor,
        shape @ [_, from_height, from_width, channels]: [usize; 4],
        taps: fn(Scale, usize) -> Taps<N>,
    ) -> Result<Tensor> {
        let ([_, height, width, _], mut out) = (gradient.dims()?, Tensor::zeros(T::DTYPE, &shape)?);
        if gradient.is_empty() || out.is_empty() {
            return Ok(out);
        }
        let (down, across) = (self.0.scale(from_height, height), self.0.scale(from_width, width));
        let (columns, gradient) = (try_collect((0..width).map(|x| taps(across, x)))?, gradient.values::<T>()?);
        pool.chunks(out.values_mut()?, from_height * from_width * channels, |index, image| {
            for (y, line) in gradient.chunks(width * channels).skip(index * height).take(height).enumerate() {
                let row = taps(down, y);
                line.chunks(channels)
                    .zip(&columns)
                    .for_each(|(pixel, column)| spread(pixel, [&row, column], from_width, image));
            }
        });
        Ok(out)
    }
}

impl Op for ResizeGradient {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(match self.1 {
            Method::Nearest => {
                let [batch, .., channels] = inputs[0].ranked::<4>()?;
                shape([batch, Dim::ONE, Dim::ONE, channels], inputs[1].elements().as_deref())?
            }
            _ => inputs[1].ranked()?,
        })])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (gradient, pool, [batch, .., channels]) = (&inputs[0], host.pool(), inputs[0].dims::<4>()?);
        if self.1 == Method::Nearest {
            let shape = concrete_shape([batch, 1, 1, channels], &inputs[1])?;
            let taps = |scale: Scale, index| Taps { indices: [scale.nearest(index)], weights: [1.0] };
            let sums = match gradient.dtype() {
                DType::F32 => self.spread::<f32, 1>(pool, gradient, shape, taps),
                _ => self.spread::<f64, 1>(pool, &cast(gradient.clone(), DType::F64, pool)?, shape, taps),
            };
            return Ok(outputs![cast(sums?, gradient.dtype(), pool)?]);
        }
        let shape = inputs[1].dims()?;
        ensure!([shape[0], shape[3]] == [batch, channels], "{:?} is not a resizing of {shape:?}", gradient.shape());
        let sums = match self.1 {
            Method::Linear => self.spread::<f32, 2>(pool, gradient, shape, Scale::linear),
            _ => self.spread::<f32, 4>(pool, gradient, shape, Scale::cubic),
        };
        Ok(outputs![cast(sums?, inputs[1].dtype(), pool)?])
    }
}

/// The gradient of some crops, checked against their boxes and images.
struct Crops<'a> {
    gradient: &'a [f32],
    size: [usize; 2],
    boxes: &'a [[f32; 4]],
    owners: &'a [i32],
    images: [usize; 4],
}

impl<'a> Crops<'a> {
    fn new(gradient: &'a Tensor, boxes: &'a Tensor, owners: &'a Tensor, images: [usize; 4]) -> Result<Self> {
        let (crops @ [count, height, width, channels], [batch, rows, cols, _]) = (gradient.dims()?, images);
        ensure!(
            count == owners.len() && channels == images[3] && ![height, width, rows, cols].contains(&0),
            "{crops:?} cannot be {} crops of {images:?}",
            owners.len()
        );
        CropAndResize::check_boxes(boxes, owners, batch)?;
        let (boxes, owners) = (boxes.values::<f32>()?.as_chunks().0, owners.values()?);
        Ok(Self { gradient: gradient.values()?, size: [height, width], boxes, owners, images })
    }

    /// Visits each pixel of a crop that lies inside its image, with its row and column in both, and its gradient.
    fn pixels(&self, crop: usize, mut visit: impl FnMut([usize; 2], [f32; 2], &[f32])) {
        let ([top, left, bottom, right], [height, width], [_, rows, cols, channels]) =
            (self.boxes[crop], self.size, self.images);
        for (y, down) in CropAndResize::inside(top, bottom, rows - 1, height) {
            for (x, across) in CropAndResize::inside(left, right, cols - 1, width) {
                visit(
                    [y, x],
                    [down, across],
                    &self.gradient[((crop * height + y) * width + x) * channels..][..channels],
                );
            }
        }
    }
}

struct ImageGradient {
    nearest: bool,
    dtype: DType,
}

impl Op for ImageGradient {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(inputs[3].as_shape()?.merge(&PartialShape::of_rank(4))?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        ensure!(inputs[3].shape() == [4], "image_size must have 4 values, got {:?}", inputs[3]);
        let shape = Dim::concrete(&inputs[3].integers()?.into_iter().map(Dim::new).collect::<Dims>())?;
        let shape @ [_, rows, cols, channels] = std::array::from_fn(|axis| shape[axis]);
        let (crops, mut out) =
            (Crops::new(&inputs[0], &inputs[1], &inputs[2], shape)?, Tensor::zeros(DType::F32, &shape)?);
        let images = out.values_mut::<f32>()?;
        for (crop, &owner) in crops.owners.iter().enumerate() {
            let image = &mut images[owner as usize * rows * cols * channels..];
            crops.pixels(crop, |_, [y, x], gradient| match self.nearest {
                true => spread(gradient, [&nearest(y, rows - 1), &nearest(x, cols - 1)], cols, image),
                false => spread(gradient, [&linear(y, rows - 1), &linear(x, cols - 1)], cols, image),
            });
        }
        Ok(outputs![cast(out, self.dtype, host.pool())?])
    }
}

struct BoxGradient;

impl Op for BoxGradient {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new([inputs[0].ranked::<4>()?[0], 4.into()])])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let shape @ [_, rows, cols, channels] = inputs[1].dims()?;
        let (crops, images) =
            (Crops::new(&inputs[0], &inputs[2], &inputs[3], shape)?, cast(inputs[1].clone(), DType::F32, host.pool())?);
        let (images, mut out) = (images.values::<f32>()?, Tensor::zeros(DType::F32, &[crops.owners.len(), 4])?);
        host.pool().chunks(out.values_mut::<f32>()?, 4, |crop, edges| {
            let first_row = crops.owners[crop] as usize * rows;
            crops.pixels(crop, |place, [y, x], gradient| {
                let (down, across) = (linear(y, rows - 1), linear(x, cols - 1));
                let [[a, b], [c, d]] = down.indices.map(|row| {
                    across.indices.map(|col| {
                        let pixel = &images[((first_row + row) * cols + col) * channels..];
                        pixel.iter().zip(gradient).map(|(value, term)| value * term).sum::<f32>()
                    })
                });
                let slopes = [
                    across.weights[0] * (c - a) + across.weights[1] * (d - b),
                    down.weights[0] * (b - a) + down.weights[1] * (d - c),
                ];
                for axis in 0..2 {
                    let (last, count) = ((shape[axis + 1] - 1) as f32, crops.size[axis]);
                    let fraction = if count == 1 { 0.5 } else { place[axis] as f32 / (count - 1) as f32 };
                    edges[axis] += slopes[axis] * last * (1.0 - fraction);
                    edges[axis + 2] += slopes[axis] * last * fraction;
                }
            });
        });
        Ok(outputs![out])
    }
}
