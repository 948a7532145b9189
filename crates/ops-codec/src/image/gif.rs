//! GIF files. As in TensorFlow, each frame is drawn over the one before, on a canvas that fits the largest.

use gif::{DecodeOptions, Decoder, DecodingError};
use tenrill_graph::prelude::*;
use tenrill_tensor::Error;

use super::check_size;

fn invalid(error: DecodingError) -> Error {
    error!("the GIF file is not valid: {error}")
}

fn open(file: &[u8], skips_pixels: bool) -> Result<Decoder<&[u8]>> {
    let mut options = DecodeOptions::new();
    options.skip_frame_decoding(skips_pixels);
    options.read_info(file).map_err(invalid)
}

/// The first `max_frames` frames, as RGB. A damaged animation ends with its last whole frame.
pub(super) fn decode(file: &[u8], max_frames: usize) -> Result<Tensor> {
    let (mut decoder, [mut frames, mut height, mut width]) = (open(file, true)?, [0; 3]);
    while let Ok(Some(frame)) = decoder.next_frame_info() {
        (frames, height, width) = (frames + 1, height.max(frame.height.into()), width.max(frame.width.into()));
    }
    let frames = frames.min(max_frames);
    check_size(file, [frames, height, width])?;

    let mut output = Tensor::zeros(DType::U8, &[frames, height, width, 3])?;
    let (pixels, frame_len) = (output.values_mut::<u8>()?.as_chunks_mut::<3>().0, height * width);
    let (mut decoder, mut colors) = (open(file, false)?, Vec::new());
    for start in (0..frames).map(|frame| frame * frame_len) {
        pixels.copy_within(start.saturating_sub(frame_len)..start, start);
        let Some(frame) = decoder.next_frame_info().map_err(invalid)? else { break };
        let [left, top, frame_width] = [frame.left, frame.top, frame.width].map(usize::from);
        let transparent = frame.transparent;
        colors.resize(decoder.buffer_size(), 0);
        match decoder.read_into_buffer(&mut colors) {
            Err(_) if start > 0 => return output.view(0, &[start / frame_len, height, width, 3]),
            result => result.map_err(invalid)?,
        }
        let palette = decoder.palette().map_err(invalid)?.as_chunks::<3>().0;
        let rows = pixels[start..][..frame_len].chunks_exact_mut(width).skip(top);
        for (row, colors) in rows.zip(colors.chunks_exact(frame_width.max(1))) {
            for (pixel, &color) in row.iter_mut().skip(left).zip(colors).filter(|pair| Some(*pair.1) != transparent) {
                let missing = || error!("the GIF file uses color {color} of a palette of {}", palette.len());
                *pixel = *palette.get(usize::from(color)).ok_or_else(missing)?;
            }
        }
    }
    Ok(output)
}
