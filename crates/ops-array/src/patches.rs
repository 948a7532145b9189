//! The ops that lay each window of an image or a volume out along the channels.

use tenrill_graph::prelude::*;

use crate::pad::{Paddings, pad};
use crate::strided::{Axis, Layout, read};

pub const OPS: &[OpType] = &[
    op!(
        "ExtractImagePatches",
        "(images: T) -> (patches: T) where ksizes: list(int) >= 4; strides: list(int) >= 4; rates: list(int) >= 4; \
         T: {floats, integers, complex, bool}; padding: {'SAME', 'VALID'}",
        |node| ExtractPatches::new(node, 2)?
    )
    .gradient(|b| patches_gradient(b, 2)),
    op!(
        "ExtractVolumePatches",
        "(input: T) -> (patches: T) \
         where ksizes: list(int) >= 5; strides: list(int) >= 5; T: {floats, integers}; padding: {'SAME', 'VALID'}",
        |node| ExtractPatches::new(node, 3)?
    )
    .gradient(|b| patches_gradient(b, 3)),
];

/// The patches of an image of its pixels' numbers tell where each element came from.
fn patches_gradient(b: &Backward, axes: usize) -> Result<Gradients> {
    let sides = b.input(0).dynamic_shape()?.slice([1], [axes])?;
    let pixels = sides.prod(0)?;
    let numbers = call!("Range", 1, &pixels + 1, 1).output()?.reshape(call!("PadV2", sides, [[1, 1]], 1));
    let patches = call!(b.signature.name.clone(), numbers).attrs_of(b.attrs).output()?;
    // The padding becomes -1, which a segment sum drops.
    let sources = (patches.reshape([-1])? - 1)?;
    let sizes = [b.input(0).dynamic_dim(0), sources.dynamic_len(), b.input(0).dynamic_dim(-1)];
    let taps = b.grad()?.reshape(Array::stack(sizes, 0))?;
    let sums = call!("UnsortedSegmentSum", taps.transpose([1, 0, 2]), sources, pixels).output()?;
    gradients![b => sums.transpose([1, 0, 2])?.reshape_like(b.input(0))]
}

/// Each list has a number for each spatial axis.
struct ExtractPatches {
    sizes: Shape,
    strides: Shape,
    rates: Shape,
    same_padding: bool,
}

impl ExtractPatches {
    fn new(node: &Setup, axes: usize) -> Result<Self> {
        let spatial = |name: &str| -> Result<Shape> {
            let values: Vec<i64> = node.get_or(name, vec![1; axes + 2])?;
            let are_ends_one = values[0] == 1 && values[axes + 1] == 1;
            ensure!(are_ends_one, Unimplemented, "{name} {values:?} must start and end with 1");
            let positive = values[1..=axes].iter().all(|value| (1..=i32::MAX.into()).contains(value));
            ensure!(positive, OutOfRange, "{name} {values:?} must be positive int32 values");
            Ok(values[1..=axes].iter().map(|&value| value as usize).collect())
        };
        let same_padding = node.get::<&str>("padding")? == "SAME";
        Ok(Self { sizes: spatial("ksizes")?, strides: spatial("strides")?, rates: spatial("rates")?, same_padding })
    }

    /// How many pixels a window reaches over.
    fn extent(&self, axis: usize) -> usize {
        (self.sizes[axis] - 1) * self.rates[axis] + 1
    }

    fn shape(&self, input: &[Dim]) -> Result<Dims> {
        let (axes, mut shape) = (self.sizes.len(), Dims::from_slice(input));
        ensure!(input.len() == axes + 2, "expected rank {}, got shape {input:?}", axes + 2);
        let count = |axis: usize, side: usize| -> Result<Dim> {
            let (stride, extent) = (self.strides[axis], self.extent(axis));
            ensure!(self.same_padding || extent < side + 2 * stride, "a window of {extent} does not fit in {side}");
            let starts = if self.same_padding { side } else { (side + 1).saturating_sub(extent) };
            Ok(starts.div_ceil(stride).into())
        };
        for (axis, side) in shape[1..=axes].iter_mut().enumerate() {
            *side = side.size().map_or(Ok(Dim::UNKNOWN), |side| count(axis, side))?;
        }
        shape[axes + 1] = input[axes + 1] * Dim::product(Dim::slice(&self.sizes));
        Ok(shape)
    }
}

impl Op for ExtractPatches {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let unknown = vec![Dim::UNKNOWN; self.sizes.len() + 2];
        Ok(facts![Fact::new(self.shape(inputs[0].dims().unwrap_or(&unknown))?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (input, axes) = (inputs[0].shape(), 0..self.sizes.len());
        let shape = Dim::concrete(&self.shape(Dim::slice(input))?)?;
        if element_count(&shape)? == 0 {
            return Ok(outputs![Tensor::allocate(inputs[0].dtype(), &shape)?]);
        }
        let border = |axis: usize| {
            let total =
                ((shape[axis + 1] - 1) * self.strides[axis] + self.extent(axis)).saturating_sub(input[axis + 1]);
            [total / 2, total - total / 2]
        };
        let borders: Paddings = [[0, 0]].into_iter().chain(axes.clone().map(border)).chain([[0, 0]]).collect();
        let image = pad(&inputs[0], &borders, None, host.pool())?;
        let whole = Layout::of(image.shape()).axes;
        let along =
            |axis: usize, len, step: usize| Axis { len, stride: whole[axis + 1].stride.wrapping_mul(step as isize) };
        let windows = axes.clone().map(|axis| along(axis, shape[axis + 1], self.strides[axis]));
        let taps = axes.clone().map(|axis| along(axis, self.sizes[axis], self.rates[axis]));
        let axes = [whole[0]].into_iter().chain(windows).chain(taps).chain([whole[axes.end + 1]]).collect();
        Ok(outputs![read(&image, &Layout { offset: 0, axes }, &shape, host.pool())?])
    }
}
