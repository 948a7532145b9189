//! Ops that resize images of shape `[batch, height, width, channels]`.

mod filters;
mod gradients;
mod projective;

use tenrill_graph::prelude::*;
use tenrill_kernels::interpolate::Taps;

pub use self::filters::OPS as FILTER_OPS;
pub use self::gradients::OPS as GRADIENT_OPS;
use self::gradients::resized_back;
pub use self::projective::OPS as PROJECTIVE_OPS;
use crate::resample::Images;
use crate::rows_per_task;

macro_rules! signature {
    ($output:literal) => {
        concat!(
            "(images: T, size: int32) -> (resized_images: ",
            $output,
            ") where T: {floats, signed, uint8, uint16}; align_corners: bool = false; half_pixel_centers: bool = false"
        )
    };
}

pub const OPS: &[OpType] = &[
    op!("ResizeNearestNeighbor", signature!("T"), |node| Resize::new(node, Grid::copy_nearest)?)
        .gradient(|b| resized_back(b, "ResizeNearestNeighborGrad")),
    op!("ResizeBilinear", signature!("float32"), |node| Resize::new(node, |grid, pool, images, shape| {
        grid.interpolate(pool, images, shape, Scale::linear)
    })?)
    .gradient(|b| gradients![b => b.call("ResizeBilinearGrad").input(b.grad()).input(b.input(0))]),
    op!("ResizeBicubic", signature!("float32"), |node| Resize::new(node, |grid, pool, images, shape| {
        grid.interpolate(pool, images, shape, Scale::cubic)
    })?)
    .gradient(|b| {
        let gradient = b.call("ResizeBicubicGrad").input(b.grad()).input(b.input(0).cast(DType::F32)).output()?;
        gradients![b => gradient.cast(b.input(0).dtype())]
    }),
    op!(
        "CropAndResize",
        "(image: T, boxes: float32, box_ind: int32, crop_size: int32) -> (crops: float32) \
         where T: {signed, uint8, uint16, float16, float32, float64}; \
         method: {'bilinear', 'nearest'} = 'bilinear'; extrapolation_value: float = 0.0",
        |node| CropAndResize {
            nearest: node.get::<&str>("method")? == "nearest",
            outside: node.get("extrapolation_value")?
        }
    )
    .gradient(|b| {
        let (image, boxes, indices) = (b.input(0), b.input(1), b.input(2));
        gradients![b =>
            b.call("CropAndResizeGradImage").input(b.grad()).input(boxes).input(indices).input(image.dynamic_shape()),
            call!("CropAndResizeGradBoxes", b.grad(), image, boxes, indices),
        ]
    }),
];

fn shape([batch, height, width, channels]: [Dim; 4], size: Option<&[Dim]>) -> Result<[Dim; 4]> {
    ensure!(height != Dim::ZERO && width != Dim::ZERO, "cannot resize an image of {height:?} by {width:?} pixels");
    match *size.unwrap_or(&[Dim::UNKNOWN; 2]) {
        [height, width] if [height, width].iter().all(|dim| dim.value().is_none_or(|size| size > 0)) => {
            Ok([batch, height, width, channels])
        }
        ref size => bail!("the size must be a positive height and width, got {size:?}"),
    }
}

fn concrete_shape(images: [usize; 4], size: &Tensor) -> Result<[usize; 4]> {
    size.dims::<1>().context(|| "the size")?;
    let size: Dims = size.integers()?.into_iter().map(Dim::new).collect();
    Ok(bytemuck::cast(shape(images.map(Dim::from), Some(&size))?))
}

fn try_collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut collected = Vec::new();
    collected.try_reserve_exact(items.len())?;
    collected.extend(items);
    Ok(collected)
}

type Method = fn(Grid, Pool, &Tensor, [usize; 4]) -> Result<Tensor>;

struct Resize {
    grid: Grid,
    method: Method,
}

impl Resize {
    fn new(node: &Setup, method: Method) -> Result<Self> {
        Ok(Self { grid: Grid::of(node)?, method })
    }
}

impl Op for Resize {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(shape(inputs[0].ranked()?, inputs[1].elements().as_deref())?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let shape = concrete_shape(inputs[0].dims()?, &inputs[1])?;
        ensure!(shape[3] > 0, "the images have no channels: their shape is {:?}", inputs[0].shape());
        Ok(outputs![(self.method)(self.grid, host.pool(), &inputs[0], shape)?])
    }
}

/// What the input's and the output's pixels are aligned by.
#[derive(Clone, Copy, PartialEq)]
enum Grid {
    TopLeft,
    Corners,
    Centers,
}

impl Grid {
    fn of(node: &Setup) -> Result<Self> {
        match (node.get("align_corners")?, node.get("half_pixel_centers")?) {
            (false, false) => Ok(Self::TopLeft),
            (true, false) => Ok(Self::Corners),
            (false, true) => Ok(Self::Centers),
            (true, true) => bail!("align_corners and half_pixel_centers cannot both be set"),
        }
    }

    fn scale(self, from: usize, to: usize) -> Scale {
        let shrink = usize::from(self == Grid::Corners && to > 1);
        Scale { grid: self, step: (from - shrink) as f32 / (to - shrink) as f32, last: from - 1 }
    }

    fn copy_nearest(self, pool: Pool, images: &Tensor, shape: [usize; 4]) -> Result<Tensor> {
        #[inline(always)]
        fn copy_pixels(source: &[u8], columns: &[usize], pixel: usize, row: &mut [u8]) {
            for (to, column) in row.chunks_exact_mut(pixel).zip(columns) {
                to.copy_from_slice(&source[column * pixel..][..pixel]);
            }
        }
        let ([_, from_height, from_width, _], [_, height, width, channels]) = (images.dims()?, shape);
        let mut output = Tensor::allocate(images.dtype(), &shape)?;
        if output.is_empty() {
            return Ok(output);
        }
        let (down, across) = (self.scale(from_height, height), self.scale(from_width, width));
        let columns = try_collect((0..width).map(|x| across.nearest(x)))?;
        let (source, pixel) = (images.bytes()?, channels * images.dtype().size());
        let (row_len, rows) = (width * pixel, rows_per_task(width * channels));
        pool.chunks(output.bytes_mut()?, rows * row_len, |task, output| {
            let mut previous: Option<(usize, &[u8])> = None;
            for (y, row) in (task * rows..).zip(output.chunks_mut(row_len)) {
                let from = y / height * from_height + down.nearest(y % height);
                let source = &source[from * from_width * pixel..];
                match (previous, pixel) {
                    (Some((same, done)), _) if same == from => row.copy_from_slice(done),
                    // Grey and colour pixels, in bytes or floats, are moved without a call.
                    (_, 1) => copy_pixels(source, &columns, 1, row),
                    (_, 3) => copy_pixels(source, &columns, 3, row),
                    (_, 4) => copy_pixels(source, &columns, 4, row),
                    (_, 12) => copy_pixels(source, &columns, 12, row),
                    _ => copy_pixels(source, &columns, pixel, row),
                }
                previous = Some((from, row));
            }
        });
        Ok(output)
    }

    fn interpolate<const N: usize>(
        self,
        pool: Pool,
        images: &Tensor,
        shape: [usize; 4],
        taps: fn(Scale, usize) -> Taps<N>,
    ) -> Result<Tensor> {
        let ([_, from_height, from_width, _], [_, height, width, channels]) = (images.dims()?, shape);
        if images.shape() == shape && images.dtype() == DType::F32 {
            return Ok(images.clone());
        }
        let mut output = Tensor::allocate(DType::F32, &shape)?;
        if output.is_empty() {
            return Ok(output);
        }
        let (down, across) = (self.scale(from_height, height), self.scale(from_width, width));
        let (images, columns) = (Images::new(images)?, try_collect((0..width).map(|x| taps(across, x)))?);
        // Each task interpolates its first source rows afresh, so tasks are few.
        let rows = rows_per_task(width * channels).max(shape[0] * height / (4 * pool.threads()));
        pool.chunks(output.values_mut()?, rows * width * channels, |task, output| {
            let row_taps = (task * rows..).map(|y| taps(down, y % height).shifted(y / height * from_height));
            images.resample(&columns, &mut row_taps.zip(output.chunks_mut(width * channels)));
        });
        Ok(output)
    }
}

/// Where the output's pixels lie along one axis of the input. The arithmetic is TensorFlow's, in `f32`, since a
/// rounding decides which pixel is nearest.
#[derive(Clone, Copy)]
struct Scale {
    grid: Grid,
    step: f32,
    last: usize,
}

impl Scale {
    fn position(self, index: usize) -> f32 {
        if self.grid == Grid::Centers { (index as f32 + 0.5) * self.step - 0.5 } else { index as f32 * self.step }
    }

    fn nearest(self, index: usize) -> usize {
        let position = match self.grid {
            Grid::TopLeft => self.position(index),
            Grid::Corners => self.position(index).round(),
            Grid::Centers => (index as f32 + 0.5) * self.step,
        };
        (position as usize).min(self.last)
    }

    fn linear(self, index: usize) -> Taps<2> {
        linear(self.position(index), self.last)
    }

    fn cubic(self, index: usize) -> Taps<4> {
        /// TensorFlow reads its weights from a table with this many steps to a pixel.
        const STEPS: f32 = 1024.0;
        let position = self.position(index);
        let fraction = ((position - position.floor()) * STEPS).round_ties_even() / STEPS;
        let a = if self.grid == Grid::Centers { -0.5 } else { -0.75 };
        let near = |x: f32| ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0;
        let far = |x: f32| (((f64::from(x) - 5.0) * f64::from(x) + 8.0) * f64::from(x) - 4.0) as f32 * a;
        let mut weights = [far(1.0 + fraction), near(fraction), near(1.0 - fraction), far(2.0 - fraction)];
        let wanted = [-1, 0, 1, 2].map(|offset| position.floor() as i64 + offset);
        let indices = wanted.map(|index| index.clamp(0, self.last as i64) as usize);
        if self.grid == Grid::Centers {
            // Pixels beyond the edge are left out, where the other grids repeat the edge.
            (0..4).filter(|&tap| wanted[tap] != indices[tap] as i64).for_each(|tap| weights[tap] = 0.0);
            let total: f32 = weights.iter().sum();
            weights = weights.map(|weight| weight / total);
        }
        Taps { indices, weights }
    }
}

fn nearest(position: f32, last: usize) -> Taps<1> {
    Taps { indices: [(position.round() as usize).min(last)], weights: [1.0] }
}

fn linear(position: f32, last: usize) -> Taps<2> {
    // Casts stand in for `floor` and `ceil`, which are calls on the oldest x86 processors.
    let below = position as u32;
    let fraction = (position - below as f32).max(0.0);
    let (below, above) = (below as usize, below as usize + usize::from(fraction > 0.0));
    Taps { indices: [below.min(last), above.min(last)], weights: [1.0 - fraction, fraction] }
}

struct CropAndResize {
    nearest: bool,
    /// The value of what lies outside the image.
    outside: f32,
}

impl CropAndResize {
    fn check_boxes(boxes: &Tensor, owners: &Tensor, batch: usize) -> Result<()> {
        let count = owners.len();
        ensure!(
            (boxes.is_empty() && count == 0) || (boxes.shape() == [count, 4] && owners.rank() == 1),
            "expected boxes of shape [n, 4] and box_ind of shape [n], got {:?} and {:?}",
            boxes.shape(),
            owners.shape()
        );
        if let Some(owner) = owners.values::<i32>()?.iter().find(|&&owner| !(0..batch as i64).contains(&owner.into())) {
            bail!(OutOfRange, "box_ind holds {owner}, which is outside [0, {batch})");
        }
        if let Some(edge) = boxes.values::<f32>()?.iter().find(|edge| !edge.is_finite()) {
            bail!("a box has an edge at {edge}");
        }
        Ok(())
    }

    /// The output's pixels that lie inside an axis of the image, with their positions. The edges are fractions.
    fn inside(start: f32, end: f32, last: usize, count: usize) -> impl Iterator<Item = (usize, f32)> {
        let last = last as f32;
        let (first, step) = match count {
            1 => (0.5 * (start + end) * last, 0.0),
            _ => (start * last, (end - start) * last / (count - 1) as f32),
        };
        (0..count).map(move |index| (index, first + index as f32 * step)).filter(move |(_, x)| (0.0..=last).contains(x))
    }

    fn crop<const N: usize>(
        &self,
        pool: Pool,
        inputs: &Inputs,
        output: &mut Tensor,
        taps: impl Fn(f32, usize) -> Taps<N> + Sync,
    ) -> Result<()> {
        /// Bounds the temporary memory, whatever size is asked for.
        const STRIP_WIDTH: usize = 1024;
        let (images, [_, height, width, channels]) = (Images::new(&inputs[0])?, output.dims()?);
        let (boxes, owners) = (inputs[1].values::<f32>()?.as_chunks().0, inputs[2].values::<i32>()?);
        let (last_row, last_column) = (inputs[0].shape()[1] - 1, images.width - 1);
        let (row_len, crop_len) = (width * channels, height * width * channels);
        let crops = rows_per_task(crop_len);
        pool.chunks(output.values_mut()?, crops * crop_len, |task, output| {
            let mut columns = Vec::new();
            for (index, crop) in (task * crops..).zip(output.chunks_mut(crop_len)) {
                let [top, left, bottom, right] = boxes[index];
                crop.fill(self.outside);
                let mut across = Self::inside(left, right, last_column, width).peekable();
                while let Some(&(x, _)) = across.peek() {
                    let mut down = Self::inside(top, bottom, last_row, height).peekable();
                    let Some(&(y, _)) = down.peek() else { break };
                    columns.clear();
                    columns.extend(across.by_ref().take(STRIP_WIDTH).map(|(_, position)| taps(position, last_column)));
                    let first_row = owners[index] as usize * (last_row + 1);
                    let row_taps = down.map(|(_, position)| taps(position, last_row).shifted(first_row));
                    let covered = x * channels..(x + columns.len()) * channels;
                    let rows = crop.chunks_mut(row_len).skip(y).map(|row| &mut row[covered.clone()]);
                    images.resample(&columns, &mut row_taps.zip(rows));
                }
            }
        });
        Ok(())
    }
}

impl Op for CropAndResize {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let [_, height, width, channels] = inputs[0].ranked()?;
        let count = inputs[1].ranked().map_or(Dim::UNKNOWN, |[count, _]| count);
        let count = if inputs[1].dim(1) == Dim::new(4) { count } else { Dim::UNKNOWN };
        Ok(facts![Fact::new(shape([count, height, width, channels], inputs[3].elements().as_deref())?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let ([batch, height, width, channels], boxes, owners) = (inputs[0].dims()?, &inputs[1], &inputs[2]);
        let shape = concrete_shape([owners.len(), height, width, channels], &inputs[3])?;
        Self::check_boxes(boxes, owners, batch)?;
        let mut output = Tensor::allocate(DType::F32, &shape)?;
        match (output.is_empty(), self.nearest) {
            (true, _) => {}
            (_, true) => self.crop(host.pool(), inputs, &mut output, nearest)?,
            (_, false) => self.crop(host.pool(), inputs, &mut output, linear)?,
        }
        Ok(outputs![output])
    }
}
