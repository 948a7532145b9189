//! Image files. An image is a tensor of rows, columns and channels: gray or red, green and blue, then maybe alpha.

mod bmp;
pub(crate) mod decode;
pub(crate) mod encode;
mod gif;
mod jpeg;
pub(crate) mod png;

use tenrill_graph::prelude::*;

/// No file may have more pixels, in all of its frames. This is TensorFlow's limit too.
const MAX_PIXELS: usize = 1 << 29;
/// Any file may have this many.
const FREE_PIXELS: usize = 1 << 24;
/// Twice what the best compression of a still image reaches, which is a blank PNG of one bit a pixel.
const MAX_PIXELS_PER_BYTE: usize = 1 << 14;

/// Refuses a size that a file cannot fill, before anything is allocated for it.
fn check_size(file: &[u8], [frames, height, width]: [usize; 3]) -> Result<()> {
    let pixels = frames.saturating_mul(height).saturating_mul(width);
    let limit = file.len().saturating_mul(MAX_PIXELS_PER_BYTE).clamp(FREE_PIXELS, MAX_PIXELS);
    ensure!(
        (1..=limit).contains(&pixels),
        "an image file of {} bytes must have 1 to {limit} pixels, but claims {frames} x {height} x {width}",
        file.len()
    );
    Ok(())
}

/// The image with another number of channels. Alpha that is added is opaque.
fn with_channels(image: Tensor, channels: usize) -> Result<Tensor> {
    let [height, width, stored] = image.dims()?;
    if channels == stored {
        return Ok(image);
    }
    let mut output = Tensor::allocate(image.dtype(), &[height, width, channels])?;
    for_dtype!(image.dtype(), T in [u8, u16] => {
        // The weights and the rounding are those of libpng.
        let rounding = if size_of::<T>() == 2 { 1 << 14 } else { 0 };
        let luma = |rgb: &[T]| {
            let weighted = [9797, 19234, 3737].iter().zip(rgb).map(|(weight, &value)| weight * u32::from(value));
            ((weighted.sum::<u32>() + rounding) >> 15) as T
        };
        let pixels = output.values_mut::<T>()?.chunks_exact_mut(channels);
        for (to, from) in pixels.zip(image.values::<T>()?.chunks_exact(stored)) {
            match (stored >= 3, channels >= 3) {
                (true, true) => to[..3].copy_from_slice(&from[..3]),
                (true, false) => to[0] = luma(from),
                (false, true) => to[..3].fill(from[0]),
                (false, false) => to[0] = from[0],
            }
            if channels.is_multiple_of(2) {
                to[channels - 1] = if stored.is_multiple_of(2) { from[stored - 1] } else { T::MAX };
            }
        }
        Ok(())
    })?;
    Ok(output)
}

/// A tensor of `convert` applied to each sample.
fn map_samples<A: Element + Copy, B: Element>(image: &Tensor, convert: impl Fn(A) -> B) -> Result<Tensor> {
    let mut output = Tensor::allocate(B::DTYPE, image.shape())?;
    output.values_mut()?.iter_mut().zip(image.values()?).for_each(|(to, &from)| *to = convert(from));
    Ok(output)
}
