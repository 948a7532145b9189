//! Summaries of images and sounds.

use tenrill_graph::prelude::*;
use tenrill_ops_math::cast;
use tenrill_ops_media::wav;
use tenrill_proto::summary::{Audio, Image, Value};

use super::{Shown, tagged};
use crate::image::png;

/// A value for each of the first `max` rows of a batch. They are numbered unless there can be only one.
fn each_row(
    tag: &str,
    kind: &str,
    batch: &Tensor,
    max: usize,
    show: &dyn Fn(Tensor) -> Result<Shown>,
) -> Result<Vec<Value>> {
    let shape = &batch.shape()[1..];
    let value = |index: usize| {
        let tag = if max > 1 { format!("{tag}/{kind}/{index}") } else { format!("{tag}/{kind}") };
        let row = batch.view(index * element_count(shape)?, shape)?;
        Ok(tagged(&tag, show(row)?))
    };
    (0..batch.shape()[0].min(max)).map(value).collect()
}

pub(super) fn images(tag: &str, batch: &Tensor, bad_color: &Tensor, max: usize, pool: Pool) -> Result<Vec<Value>> {
    let [_, height, width, channels @ (1 | 3 | 4)] = batch.dims()? else {
        bail!("images must have 1, 3 or 4 channels, but have shape {:?}", batch.shape())
    };
    each_row(tag, "image", batch, max, &|image| {
        let image =
            if image.dtype() == DType::U8 { image } else { to_bytes(&cast(image, DType::F32, pool)?, bad_color)? };
        let encoded_image_string = png::encode(&image, png::DEFAULT_LEVEL)?.into();
        let [height, width, colorspace] = [height, width, channels].map(|size| size as i32);
        Ok(Shown::Image(Image { height, width, colorspace, encoded_image_string }))
    })
}

/// Stretches an image over the range of a byte. Zero is black, or gray if there are negative values.
fn to_bytes(image: &Tensor, bad_color: &Tensor) -> Result<Tensor> {
    const NEGLIGIBLE: f32 = 1e-6;
    let (channels, bad_color) = (image.shape()[2], bad_color.values::<u8>()?);
    ensure!(bad_color.len() >= channels, "bad_color has {} values for {channels} channels", bad_color.len());
    let pixels = image.values::<f32>()?.chunks_exact(channels);
    let is_finite = |pixel: &&[f32]| pixel.iter().all(|sample| sample.is_finite());
    let samples = pixels.clone().filter(is_finite).flatten();
    let largest = samples.clone().fold(0f32, |largest, sample| largest.max(sample.abs()));
    let (range, offset) = if samples.into_iter().any(|&sample| sample < 0.0) { (127.0, 128.0) } else { (255.0, 0.0) };
    let scale = if largest < NEGLIGIBLE { 0.0 } else { range / largest };
    let mut output = Tensor::allocate(DType::U8, image.shape())?;
    for (bytes, pixel) in output.values_mut::<u8>()?.chunks_exact_mut(channels).zip(pixels) {
        if is_finite(&pixel) {
            bytes.iter_mut().zip(pixel).for_each(|(byte, sample)| *byte = (sample * scale + offset) as u8);
        } else {
            bytes.copy_from_slice(&bad_color[..channels]);
        }
    }
    Ok(output)
}

pub(super) fn clips(tag: &str, batch: &Tensor, sample_rate: f32, max: usize) -> Result<Vec<Value>> {
    let (frames, channels) = match *batch.shape() {
        [_, frames] => (frames, 1),
        [_, frames, channels] => (frames, channels),
        _ => bail!("audio must have rank 2 or 3, but has shape {:?}", batch.shape()),
    };
    ensure!(sample_rate > 0.0, "sample_rate must be positive, not {sample_rate}");
    each_row(tag, "audio", batch, max, &|clip| {
        let audio = Audio {
            sample_rate,
            num_channels: channels as i64,
            length_frames: frames as i64,
            encoded_audio_string: wav::encode(clip.values()?, channels, (sample_rate.round() as i64).max(1))?.into(),
            content_type: "audio/wav".into(),
        };
        Ok(Shown::Audio(audio))
    })
}
