//! PNG files.

use std::fmt::Display;
use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, DeflateCompression, Encoder, Transformations};
use tenrill_graph::prelude::*;
use tenrill_tensor::Error;

use super::{check_size, map_samples, with_channels};

/// What zlib does by default.
pub(crate) const DEFAULT_LEVEL: u8 = 6;

fn invalid(error: impl Display) -> Error {
    error!("the PNG image is not valid: {error}")
}

/// The image as uint8 or uint16.
pub(super) fn decode(file: &[u8], channels: Option<usize>, dtype: DType) -> Result<Tensor> {
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info().map_err(invalid)?;
    let (height, width, declared) = (header.height as usize, header.width as usize, header.color_type);
    check_size(file, [1, height, width])?;

    let mut reader = decoder.read_info().map_err(invalid)?;
    let (color, depth) = reader.output_color_type();
    let stored = if depth == BitDepth::Sixteen { DType::U16 } else { DType::U8 };
    let mut image = Tensor::zeros(stored, &[height, width, color.samples()])?;
    reader.next_frame(image.bytes_mut()?).map_err(invalid)?;
    if stored == DType::U16 {
        image.values_mut()?.iter_mut().for_each(|sample| *sample = u16::from_be(*sample));
    }
    // One transparent color adds a channel only to a palette.
    let natural = if declared == ColorType::Indexed { color } else { declared };
    let image = with_channels(image, channels.unwrap_or(natural.samples()))?;
    match (stored, dtype) {
        (DType::U16, DType::U8) => map_samples(&image, |sample: u16| (sample >> 8) as u8),
        (DType::U8, DType::U16) => map_samples(&image, |sample: u8| u16::from(sample) * 0x101),
        _ => Ok(image),
    }
}

/// The file of a uint8 or uint16 image, at one of zlib's levels.
pub(crate) fn encode(image: &Tensor, level: u8) -> Result<Vec<u8>> {
    const COLORS: [ColorType; 4] = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
    let [height, width, channels] = image.dims()?;
    ensure!((1..=4).contains(&channels), "a PNG image has 1 to 4 channels, not {channels}");
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width.try_into().map_err(invalid)?, height.try_into().map_err(invalid)?);
    encoder.set_color(COLORS[channels - 1]);
    encoder.set_deflate_compression(match level {
        0 => DeflateCompression::NoCompression,
        _ => DeflateCompression::Level(level),
    });
    let samples = if image.dtype() == DType::U16 {
        encoder.set_depth(BitDepth::Sixteen);
        &map_samples(image, u16::to_be)?
    } else {
        image
    };
    let mut writer = encoder.write_header().map_err(invalid)?;
    writer.write_image_data(samples.bytes()?).and_then(|()| writer.finish()).map_err(invalid)?;
    Ok(file)
}
