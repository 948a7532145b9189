//! The op that outlines boxes on images.

use tenrill_graph::prelude::*;
use tenrill_ops_math::cast;

pub const OPS: &[OpType] = &[
    op!(
        "DrawBoundingBoxes",
        "(images: T, boxes: float32) -> (output: T) where T: {float32, float16} = float32",
        |_| DrawBoxes
    )
    .no_gradient(),
    op!(
        "DrawBoundingBoxesV2",
        "(images: T, boxes: float32, colors: float32) -> (output: T) where T: {float32, float16} = float32",
        |_| DrawBoxes
    ),
];

/// The colors of boxes in turn, unless some are given.
const PALETTE: [[f32; 4]; 10] = [
    [1.0, 1.0, 0.0, 1.0],
    [0.0, 0.0, 1.0, 1.0],
    [1.0, 0.0, 0.0, 1.0],
    [0.0, 1.0, 0.0, 1.0],
    [0.5, 0.0, 0.5, 1.0],
    [0.5, 0.5, 0.0, 1.0],
    [0.5, 0.0, 0.0, 1.0],
    [0.0, 0.0, 0.5, 1.0],
    [0.0, 1.0, 1.0, 1.0],
    [1.0, 0.0, 1.0, 1.0],
];

struct DrawBoxes;

/// A matrix with a row for each color.
fn palette(given: Option<&Tensor>, channels: usize) -> Result<Tensor> {
    if let Some(colors) = given {
        let [count, len] = colors.dims().context(|| "colors")?;
        ensure!(len >= channels, "the colors have {len} channels, and the images {channels}");
        if count > 0 {
            return Ok(colors.clone());
        }
    }
    if channels == 1 { Tensor::new(&[1, 1], &[1f32]) } else { Tensor::new(&[PALETTE.len(), 4], PALETTE.as_flattened()) }
}

/// Visits the pixels of a box's outline that lie in the image. The edges are fractions of its sides.
fn outline(edges: [f32; 4], [height, width]: [usize; 2], mut visit: impl FnMut(usize)) {
    let (height, width) = (height as i64, width as i64);
    let [top, bottom] = [edges[0], edges[2]].map(|edge| (edge * (height - 1) as f32) as i64);
    let [left, right] = [edges[1], edges[3]].map(|edge| (edge * (width - 1) as f32) as i64);
    if top > bottom || left > right {
        return;
    }
    for row in [top, bottom].into_iter().filter(|row| (0..height).contains(row)) {
        (left.max(0)..=right.min(width - 1)).for_each(|column| visit((row * width + column) as usize));
    }
    for column in [left, right].into_iter().filter(|column| (0..width).contains(column)) {
        (top.max(0)..=bottom.min(height - 1)).for_each(|row| visit((row * width + column) as usize));
    }
}

impl Op for DrawBoxes {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let [batch, height, width, channels @ (1 | 3 | 4)] = inputs[0].dims()? else {
            bail!("images must have 1, 3 or 4 channels, but have shape {:?}", inputs[0].shape())
        };
        let given @ [_, count, _] = inputs[1].dims().context(|| "boxes")?;
        ensure!(given == [batch, count, 4], "expected boxes of shape [{batch}, n, 4], got {given:?}");
        let given_colors = (inputs.len() > 2).then(|| &inputs[2]);
        let colors = cast(palette(given_colors, channels)?, inputs[0].dtype(), host.pool())?;
        let (mut images, size) = (inputs.take(0), colors.dtype().size());
        let (colors, pixel) = (colors.bytes()?.chunks_exact(colors.shape()[1] * size), channels * size);
        let boxes = inputs[1].values::<f32>()?.as_chunks().0.chunks_exact(count.max(1));
        for (image, boxes) in images.bytes_mut()?.chunks_exact_mut((height * width * pixel).max(1)).zip(boxes) {
            for (&edges, color) in boxes.iter().zip(colors.clone().cycle()) {
                outline(edges, [height, width], |at| image[at * pixel..][..pixel].copy_from_slice(&color[..pixel]));
            }
        }
        Ok(outputs![images])
    }
}
