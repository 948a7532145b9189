//! JPEG files.

use std::fmt::Display;

use jpeg_encoder::{ChromaSubsamplingMethod, ColorType, Encoder, PixelDensity, PixelDensityUnit, SamplingFactor};
use tenrill_graph::prelude::*;
use tenrill_tensor::Error;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::{check_size, with_channels};

type Decoder<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

fn invalid(error: impl Display) -> Error {
    error!("the JPEG image is not valid: {}", error.to_string().trim_end())
}

/// A decoder that has read the header, and the height, width and number of components in it.
pub(super) fn open(file: &[u8]) -> Result<(Decoder<'_>, [usize; 3])> {
    let largest = usize::from(u16::MAX);
    let options = DecoderOptions::default().set_strict_mode(false).set_max_width(largest).set_max_height(largest);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(invalid)?;
    let info = decoder.info().ok_or_else(|| invalid("it has no frame"))?;
    Ok((decoder, [info.height.into(), info.width.into(), info.components.into()]))
}

pub(super) struct Decoding {
    scale: Option<JpegScale>,
    accepts_truncated: bool,
}

impl Decoding {
    pub fn of(node: &Setup) -> Result<Self> {
        let method = node.get_or("dct_method", "")?;
        ensure!(
            matches!(method, "" | "INTEGER_FAST" | "INTEGER_ACCURATE"),
            "dct_method is {method:?}, not INTEGER_FAST or INTEGER_ACCURATE"
        );
        let scale = match node.get_or("ratio", 1i64)? {
            1 => None,
            2 => Some(JpegScale::Half),
            4 => Some(JpegScale::Quarter),
            8 => Some(JpegScale::Eighth),
            ratio => bail!("ratio is {ratio}, not 1, 2, 4 or 8"),
        };
        Ok(Self { scale, accepts_truncated: node.get_or("try_recover_truncated", false)? })
    }

    pub fn decode(&self, file: &[u8], channels: Option<usize>) -> Result<Tensor> {
        ensure!(channels != Some(4), "a JPEG file decodes to 1 or 3 channels, not 4");
        let (mut decoder, [height, width, components]) = open(file)?;
        check_size(file, [1, height, width])?;
        let has_luma = decoder.input_colorspace() == Some(ColorSpace::YCbCr);
        let color = if components == 1 || has_luma && channels == Some(1) { ColorSpace::Luma } else { ColorSpace::RGB };
        decoder.set_options(decoder.options().jpeg_set_out_colorspace(color).jpeg_set_scale(self.scale));
        // In this mode the decoder reports a file that ends early, instead of making up the rest.
        decoder.set_incremental_mode(!self.accepts_truncated);
        let (width, height) = decoder.output_dimensions().ok_or_else(|| invalid("it has no size"))?;
        let mut image = Tensor::zeros(DType::U8, &[height, width, color.num_components()])?;
        decoder.decode_into(image.bytes_mut()?).map_err(invalid)?;
        with_channels(image, channels.unwrap_or(color.num_components()))
    }
}

pub(super) struct Encoding {
    /// `None` accepts gray and color.
    channels: Option<usize>,
    progressive: bool,
    optimizes_size: bool,
    sampling: SamplingFactor,
    density: PixelDensity,
    xmp: Vec<u8>,
}

impl Encoding {
    pub fn of(node: &Setup) -> Result<Self> {
        let density = |name| node.get_or(name, 300i64).map(|density| density.clamp(1, u16::MAX.into()) as u16);
        let is_metric = node.get_or("density_unit", "in")? == "cm";
        let unit = if is_metric { PixelDensityUnit::Centimeters } else { PixelDensityUnit::Inches };
        let downsamples = node.get_or("chroma_downsampling", true)?;
        Ok(Self {
            channels: match node.get_or("format", "")? {
                "grayscale" => Some(1),
                "rgb" => Some(3),
                _ => None,
            },
            progressive: node.get_or("progressive", false)?,
            optimizes_size: node.get_or("optimize_size", false)?,
            sampling: if downsamples { SamplingFactor::F_2_2 } else { SamplingFactor::F_1_1 },
            density: PixelDensity { density: (density("x_density")?, density("y_density")?), unit },
            xmp: node.get_or("xmp_metadata", &[][..])?.into(),
        })
    }

    pub fn encode(&self, image: &Tensor, quality: i64) -> Result<Vec<u8>> {
        const XMP_SEGMENT: u8 = 1;
        const XMP_NAMESPACE: &[u8] = b"http://ns.adobe.com/xap/1.0/\0";
        ensure!((0..=100).contains(&quality), "quality is {quality}, not 0 to 100");
        let [height, width, channels] = image.dims()?;
        ensure!(matches!(channels, 1 | 3), "a JPEG image has 1 or 3 channels, not {channels}");
        ensure!(self.channels.is_none_or(|needed| needed == channels), "the format does not have {channels} channels");
        let (Ok(height), Ok(width)) = (height.try_into(), width.try_into()) else {
            bail!("a JPEG image has at most {} pixels a side, not {height} x {width}", u16::MAX)
        };
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, quality as u8);
        encoder.set_density(self.density);
        encoder.set_sampling_factor(self.sampling);
        encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
        encoder.set_progressive(self.progressive);
        encoder.set_optimized_huffman_tables(self.optimizes_size);
        if !self.xmp.is_empty() {
            encoder.add_app_segment(XMP_SEGMENT, [XMP_NAMESPACE, &self.xmp].concat()).map_err(invalid)?;
        }
        let color = if channels == 1 { ColorType::Luma } else { ColorType::Rgb };
        encoder.encode(image.bytes()?, width, height, color).map_err(invalid)?;
        Ok(file)
    }
}
