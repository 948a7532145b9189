//! The op that lays each window of an image out along the channels.

use tenrill_graph::prelude::*;

use crate::pad::pad;
use crate::strided::{Axis, Layout, read};

pub const OPS: &[OpType] = &[op!(
    "ExtractImagePatches",
    "(images: T) -> (patches: T) where ksizes: list(int) >= 4; strides: list(int) >= 4; rates: list(int) >= 4; \
     T: {floats, integers, complex, bool}; padding: {'SAME', 'VALID'}",
    |node| ExtractImagePatches::new(node)?
)
.gradient(patches_gradient)];

/// The patches of an image of its pixels' numbers tell where each element came from.
fn patches_gradient(b: &Backward) -> Result<Gradients> {
    let [batch, height, width, channels] = call!("Unpack", b.input(0).dynamic_shape()).attr("num", 4).outputs()?;
    let (pixels, one) = ((&height * &width)?, constant(1)?);
    let numbers = call!("Range", 1, &pixels + 1, 1).output()?.reshape(Array::stack([&one, &height, &width, &one], 0));
    // The padding becomes -1, which a segment sum drops.
    let sources = (b.call("ExtractImagePatches").input(numbers).output()?.reshape([-1])? - 1)?;
    let taps = b.grad()?.reshape(Array::stack([batch, sources.dynamic_len()?, channels], 0))?;
    let sums = call!("UnsortedSegmentSum", taps.transpose([1, 0, 2]), sources, pixels).output()?;
    gradients![b => sums.transpose([1, 0, 2])?.reshape_like(b.input(0))]
}

/// Each pair is for the height and the width.
struct ExtractImagePatches {
    sizes: [usize; 2],
    strides: [usize; 2],
    rates: [usize; 2],
    same_padding: bool,
}

impl ExtractImagePatches {
    fn new(node: &Setup) -> Result<Self> {
        let spatial = |name: &str| {
            let values: Vec<i64> = node.get(name)?;
            ensure!(values[0] == 1 && values[3] == 1, Unimplemented, "{name} {values:?} must start and end with 1");
            let positive = values[1..3].iter().all(|value| (1..=i32::MAX.into()).contains(value));
            ensure!(positive, OutOfRange, "{name} {values:?} must be positive int32 values");
            Ok::<_, tenrill_tensor::Error>([values[1] as usize, values[2] as usize])
        };
        let same_padding = node.get::<&str>("padding")? == "SAME";
        Ok(Self { sizes: spatial("ksizes")?, strides: spatial("strides")?, rates: spatial("rates")?, same_padding })
    }

    /// How many pixels a window reaches over.
    fn extent(&self, axis: usize) -> usize {
        (self.sizes[axis] - 1) * self.rates[axis] + 1
    }

    fn shape(&self, [batch, height, width, depth]: [Dim; 4]) -> Result<[Dim; 4]> {
        let count = |axis: usize, side: Dim| {
            let (Some(side), stride, extent) = (side.size(), self.strides[axis], self.extent(axis)) else {
                return Ok(Dim::UNKNOWN);
            };
            ensure!(self.same_padding || extent < side + 2 * stride, "a window of {extent} does not fit in {side}");
            let starts = if self.same_padding { side } else { (side + 1).saturating_sub(extent) };
            Ok::<_, tenrill_tensor::Error>(starts.div_ceil(stride).into())
        };
        Ok([batch, count(0, height)?, count(1, width)?, depth * (self.sizes[0] * self.sizes[1]).into()])
    }
}

impl Op for ExtractImagePatches {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(self.shape(inputs[0].ranked()?)?)])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let input = inputs[0].dims::<4>()?;
        let shape = Dim::concrete(&self.shape(input.map(Dim::from))?)?;
        if element_count(&shape)? == 0 {
            return Ok(outputs![Tensor::allocate(inputs[0].dtype(), &shape)?]);
        }
        let border = |axis: usize| {
            let total =
                ((shape[axis + 1] - 1) * self.strides[axis] + self.extent(axis)).saturating_sub(input[axis + 1]);
            [total / 2, total - total / 2]
        };
        let image = pad(&inputs[0], &[[0, 0], border(0), border(1), [0, 0]], None, host.pool())?;
        let whole = Layout::of(image.shape()).axes;
        let along =
            |axis: usize, len, step: usize| Axis { len, stride: whole[axis + 1].stride.wrapping_mul(step as isize) };
        let [rows, columns] = [0, 1].map(|axis| along(axis, shape[axis + 1], self.strides[axis]));
        let [down, across] = [0, 1].map(|axis| along(axis, self.sizes[axis], self.rates[axis]));
        let from = Layout { offset: 0, axes: smallvec![whole[0], rows, columns, down, across, whole[3]] };
        Ok(outputs![read(&image, &from, &shape, host.pool())?])
    }
}
