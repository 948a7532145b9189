//! Ops that move blocks of an image's pixels to and from its batch or its channels.

use tenrill_graph::prelude::*;

use crate::operands::{self, below, divide};
use crate::pad::{pad, padded, paddings_of};
use crate::slice::slice;
use crate::strided::{Layout, Rearranges, StridedRead, read, run_by_plan};

const DEPTH: &str = "(input: T) -> (output: T) \
    where T: type; block_size: int >= 2; data_format: {'NHWC', 'NCHW', 'NCHW_VECT_C'} = 'NHWC'";

pub const OPS: &[OpType] = &[
    op!(
        "SpaceToBatchND",
        "(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> (output: T) \
         where T: type; Tblock_shape: {indices} = int32; Tpaddings: {indices} = int32",
        |_| SpaceToBatch
    )
    .gradient(|b| gradients![b => call!("BatchToSpaceND", b.grad(), b.input(1), b.input(2))]),
    op!(
        "BatchToSpaceND",
        "(input: T, block_shape: Tblock_shape, crops: Tcrops) -> (output: T) \
         where T: type; Tblock_shape: {indices} = int32; Tcrops: {indices} = int32",
        |_| BatchToSpace
    )
    .gradient(|b| gradients![b => call!("SpaceToBatchND", b.grad(), b.input(1), b.input(2))]),
    op!(
        "SpaceToBatch",
        "(input: T, paddings: Tpaddings) -> (output: T) \
         where T: type; Tpaddings: {indices} = int32; block_size: int >= 2",
        |node| SquareBlock::new(node, &SpaceToBatch)?
    )
    .gradient(|b| gradients![b => b.call("BatchToSpace").input(b.grad()).input(b.input(1))]),
    op!(
        "BatchToSpace",
        "(input: T, crops: Tidx) -> (output: T) where T: type; block_size: int >= 2; Tidx: {indices} = int32",
        |node| SquareBlock::new(node, &BatchToSpace)?
    )
    .gradient(|b| gradients![b => b.call("SpaceToBatch").input(b.grad()).input(b.input(1))]),
    op!("SpaceToDepth", DEPTH, |node| DepthShuffle::new(node, false)?)
        .gradient(|b| gradients![b => b.call("DepthToSpace").input(b.grad())]),
    op!("DepthToSpace", DEPTH, |node| DepthShuffle::new(node, true)?)
        .gradient(|b| gradients![b => b.call("SpaceToDepth").input(b.grad())]),
];

/// The shape rule of an op between space and batch, given the input, the block, and two margins for each of its axes.
type BatchRule = fn(&[Dim], &[Dim], &[Dim]) -> Result<Dims>;

fn check_block(input: &[Dim], block: &[Dim], margins: &[Dim]) -> Result<()> {
    ensure!(block.len() < input.len(), "block {block:?} has too many axes for shape {input:?}");
    ensure!(!block.iter().any(|&size| below(size, 1)), "block {block:?} must be positive");
    ensure!(
        margins.len() == 2 * block.len() && !margins.iter().any(|&margin| below(margin, 0)),
        "{margins:?} must be two sizes for each axis of block {block:?}"
    );
    Ok(())
}

fn infer_batch(rule: BatchRule, inputs: &[&Fact]) -> Result<Facts> {
    let (Some(input), Some(block)) = (inputs[0].dims(), operands::known(inputs[1], 1)) else {
        return Ok(facts![operands::same_rank(inputs[0])]);
    };
    let margins = operands::known(inputs[2], 2).unwrap_or_else(|| smallvec![Dim::UNKNOWN; 2 * block.len()]);
    Ok(facts![Fact::new(rule(input, &block, &margins)?)])
}

/// The output's shape, the block, and margins for every axis of the input.
fn resolve_batch(rule: BatchRule, inputs: &Inputs) -> Result<(Shape, Shape, crate::pad::Paddings)> {
    let (block, mut margins) = (operands::vector(&inputs[1], "block_shape")?, paddings_of(&inputs[2])?);
    let shape = Dim::concrete(&rule(Dim::slice(inputs[0].shape()), &block, Dim::slice(margins.as_flattened()))?)?;
    margins.insert(0, [0, 0]);
    margins.resize(shape.len(), [0, 0]);
    Ok((shape, Dim::concrete(&block)?, margins))
}

/// Splits an image's axes into `[batch, count 0, block 0, count 1, block 1, .., rest]`, and gives the order of those
/// in the batched form: `[block 0, block 1, .., batch, count 0, count 1, .., rest]`.
fn batched_axes(batch: usize, batched: &[usize], block: &[usize]) -> (SmallVec<[usize; 8]>, SmallVec<[usize; 8]>) {
    let (counts, rest) = batched[1..].split_at(block.len());
    let spatial = counts.iter().zip(block).flat_map(|(&count, &size)| [count, size]);
    let split = [batch].into_iter().chain(spatial).chain([rest.iter().product()]).collect();
    let last = 2 * block.len() + 1;
    (split, (2..last).step_by(2).chain([0]).chain((1..=last).step_by(2)).collect())
}

/// Takes the input, the block and the paddings.
pub struct SpaceToBatch;

impl SpaceToBatch {
    fn shape(input: &[Dim], block: &[Dim], paddings: &[Dim]) -> Result<Dims> {
        check_block(input, block, paddings)?;
        let mut shape = Dims::from_slice(input);
        shape[0] = input[0] * Dim::product(block);
        for (axis, size) in padded(&input[1..=block.len()], paddings)?.into_iter().enumerate() {
            shape[axis + 1] = divide(size, block[axis], "a padded axis")?;
        }
        Ok(shape)
    }
}

impl Op for SpaceToBatch {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        infer_batch(Self::shape, inputs)
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (shape, block, paddings) = resolve_batch(Self::shape, inputs)?;
        let image = pad(&inputs[0], &paddings, None, host.pool())?;
        element_count(&shape)?;
        let (split, order) = batched_axes(image.shape()[0], &shape, &block);
        Ok(outputs![read(&image, &Layout::of(&split).permuted(&order), &shape, host.pool())?])
    }
}

/// Takes the input, the block and the crops.
pub struct BatchToSpace;

impl BatchToSpace {
    fn shape(input: &[Dim], block: &[Dim], crops: &[Dim]) -> Result<Dims> {
        check_block(input, block, crops)?;
        let mut shape = Dims::from_slice(input);
        shape[0] = divide(input[0], Dim::product(block), "the batch")?;
        for ((dim, &size), crop) in shape[1..].iter_mut().zip(block).zip(crops.chunks_exact(2)) {
            *dim = *dim * size - crop[0] - crop[1];
            ensure!(!below(*dim, 0), "crops {crops:?} are too large for shape {input:?} and block {block:?}");
        }
        Ok(shape)
    }
}

impl Op for BatchToSpace {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        infer_batch(Self::shape, inputs)
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let (shape, block, crops) = resolve_batch(Self::shape, inputs)?;
        let (split, order) = batched_axes(shape[0], inputs[0].shape(), &block);
        let batched = Layout::of(&order.iter().map(|&axis| split[axis]).collect::<SmallVec<[_; 8]>>());
        let mut from = batched.clone();
        order.iter().zip(batched.axes).for_each(|(&place, axis)| from.axes[place] = axis);
        let whole: Shape = shape.iter().zip(&crops).map(|(len, [before, after])| before + len + after).collect();
        let image = read(&inputs[0], &from, &whole, host.pool())?;
        let begin: Shape = crops.iter().map(|[before, _]| *before).collect();
        Ok(outputs![slice(&image, &begin, &shape, host.pool())?])
    }
}

/// The first version of an op between space and batch, which takes images and has its block as an attr.
struct SquareBlock {
    general: &'static dyn Op,
    block: Tensor,
}

impl SquareBlock {
    fn new(node: &Setup, general: &'static dyn Op) -> Result<Self> {
        Ok(Self { general, block: Tensor::vector(&[node.get::<i64>("block_size")?; 2])? })
    }
}

impl Op for SquareBlock {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.general.infer(&[&Fact::new(inputs[0].ranked::<4>()?), &Fact::of_constant(self.block.clone()), inputs[1]])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        inputs[0].dims::<4>()?;
        self.general.evaluate([inputs.take(0), self.block.clone(), inputs.take(1)], host)
    }
}

/// Moves square blocks of pixels into the channels, or back.
pub struct DepthShuffle {
    pub to_space: bool,
    pub block: usize,
    pub channels_first: bool,
}

impl DepthShuffle {
    fn new(node: &Setup, to_space: bool) -> Result<Self> {
        let format: &str = node.get("data_format")?;
        ensure!(format != "NCHW_VECT_C", "data_format {format} is not supported");
        Ok(Self { to_space, block: node.get("block_size")?, channels_first: format == "NCHW" })
    }

    fn shape(&self, input: [Dim; 4]) -> Result<[Dim; 4]> {
        let (mut shape, block) = (input, Dim::from(self.block));
        let (channels, spatial) = if self.channels_first { (1, [2, 3]) } else { (3, [1, 2]) };
        for axis in spatial {
            shape[axis] = if self.to_space { input[axis] * block } else { divide(input[axis], block, "a side")? };
        }
        shape[channels] = match self.to_space {
            true => divide(input[channels], block * block, "the depth")?,
            false => input[channels] * block * block,
        };
        Ok(shape)
    }
}

impl Rearranges for DepthShuffle {
    fn plan(&self, input: &[usize], _: &[&Tensor]) -> Result<StridedRead> {
        let shape = Dim::concrete(&self.shape(Fact::new(input).ranked()?)?)?;
        let block = self.block;
        let (split, order) = match (self.to_space, self.channels_first) {
            (true, false) => ([input[0], input[1], input[2], block, block, shape[3]], [0, 1, 3, 2, 4, 5]),
            (false, false) => ([input[0], shape[1], block, shape[2], block, input[3]], [0, 1, 3, 2, 4, 5]),
            (true, true) => ([input[0], block, block, shape[1], input[2], input[3]], [0, 3, 4, 1, 5, 2]),
            (false, true) => ([input[0], input[1], shape[2], block, shape[3], block], [0, 3, 5, 1, 2, 4]),
        };
        Ok(StridedRead { from: Layout::of(&split).permuted(&order), shape })
    }
}

impl Op for DepthShuffle {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::new(self.shape(inputs[0].ranked()?)?)])
    }

    run_by_plan!();
}
