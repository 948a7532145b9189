//! Ops that read image files. Most accept other formats than the one in their name, which programs rely on.

use tenrill_graph::prelude::*;
use tenrill_ops_array::slice;

use super::{bmp, gif, jpeg, map_samples, png};
use crate::scalar_string;

macro_rules! jpeg {
    ($arguments:literal) => {
        concat!(
            $arguments,
            " -> (image: uint8) where channels: int = 0; ratio: int = 1; fancy_upscaling: bool = true; \
             try_recover_truncated: bool = false; acceptable_fraction: float = 1; dct_method: string = ''"
        )
    };
}

pub const OPS: &[OpType] = &[
    op!("DecodeJpeg", jpeg!("(contents: string)"), |node| Decode::new(node, COMPRESSED, Frames::Only)?),
    op!("DecodeAndCropJpeg", jpeg!("(contents: string, crop_window: int32)"), |node| {
        Decode::new(node, &[Format::Jpeg], Frames::Only)?
    }),
    op!(
        "DecodePng",
        "(contents: string) -> (image: dtype) where channels: int = 0; dtype: {uint8, uint16} = uint8",
        |node| Decode::new(node, COMPRESSED, Frames::Only)?
    ),
    op!("DecodeGif", "(contents: string) -> (image: uint8)", |node| {
        Decode { channels: Some(3), ..Decode::new(node, COMPRESSED, Frames::All)? }
    }),
    op!("DecodeBmp", "(contents: string) -> (image: uint8) where channels: int = 0", |node| {
        Decode::new(node, &[Format::Bmp], Frames::Only)?
    }),
    op!(
        "DecodeImage",
        "(contents: string) -> (image: dtype) \
         where channels: int = 0; dtype: {uint8, uint16, float32} = uint8; expand_animations: bool = true",
        |node| Decode::new(node, ANY, if node.get("expand_animations")? { Frames::AllOfGif } else { Frames::First })?
    ),
    op!(
        "ExtractJpegShape",
        "(contents: string) -> (image_shape: output_type) where output_type: {indices} = int32",
        |node| JpegShape(node.get("output_type")?)
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Jpeg,
    Png,
    Gif,
    Bmp,
}

const COMPRESSED: &[Format] = &[Format::Jpeg, Format::Png, Format::Gif];
const ANY: &[Format] = &[Format::Jpeg, Format::Png, Format::Gif, Format::Bmp];

impl Format {
    fn magic(self) -> &'static [u8] {
        match self {
            Self::Jpeg => b"\xff\xd8\xff",
            Self::Png => b"\x89PNG\r\n\x1a\n",
            Self::Gif => b"GIF8",
            Self::Bmp => b"BM",
        }
    }
}

/// Which frames an op gives. Several have an axis of their own.
#[derive(Clone, Copy, PartialEq)]
enum Frames {
    /// An animation is an error.
    Only,
    First,
    All,
    /// Other formats have no axis of frames.
    AllOfGif,
}

/// Takes a file, and maybe the top, left, height and width of the part to keep.
struct Decode {
    formats: &'static [Format],
    frames: Frames,
    /// `None` keeps those of the file.
    channels: Option<usize>,
    dtype: DType,
    jpeg: jpeg::Decoding,
}

impl Decode {
    fn new(node: &Setup, formats: &'static [Format], frames: Frames) -> Result<Self> {
        let channels = node.get_or("channels", 0usize)?;
        ensure!(matches!(channels, 0 | 1 | 3 | 4), "channels is {channels}, not 0, 1, 3 or 4");
        let (channels, dtype) = ((channels > 0).then_some(channels), node.get_or("dtype", DType::U8)?);
        Ok(Self { formats, frames, channels, dtype, jpeg: jpeg::Decoding::of(node)? })
    }

    fn gif(&self, file: &[u8]) -> Result<Tensor> {
        ensure!(self.channels.is_none_or(|channels| channels == 3), "a GIF file decodes to 3 channels only");
        let frames = gif::decode(file, if self.frames == Frames::First { 1 } else { usize::MAX })?;
        match (self.frames, frames.shape()) {
            (Frames::All | Frames::AllOfGif, _) => Ok(frames),
            (_, [1, shape @ ..]) => frames.view(0, shape),
            (_, shape) => bail!("the GIF file has {} frames: use DecodeGif or DecodeImage", shape[0]),
        }
    }

    fn decode(&self, file: &[u8]) -> Result<Tensor> {
        let Some(format) = self.formats.iter().find(|format| file.starts_with(format.magic())) else {
            let start = file[..file.len().min(16)].escape_ascii();
            bail!("expected a file in one of the formats {:?}, but it starts with \"{start}\"", self.formats)
        };
        let image = match format {
            Format::Jpeg => self.jpeg.decode(file, self.channels),
            Format::Png => {
                png::decode(file, self.channels, if self.dtype == DType::U8 { DType::U8 } else { DType::U16 })
            }
            Format::Gif => self.gif(file),
            Format::Bmp => bmp::decode(file, self.channels),
        }?;
        match (image.dtype(), self.dtype) {
            (DType::U8, DType::U16) => map_samples(&image, |sample: u8| u16::from(sample) << 8),
            (DType::U8, DType::F32) => map_samples(&image, |sample: u8| f32::from(sample) * (1.0 / 255.0)),
            (DType::U16, DType::F32) => map_samples(&image, |sample: u16| f32::from(sample) * (1.0 / 65535.0)),
            _ => Ok(image),
        }
    }
}

fn crop(image: &Tensor, window: &Tensor, pool: Pool) -> Result<Tensor> {
    ensure!(window.shape() == [4], "crop_window must have shape [4], not {:?}", window.shape());
    let &[top @ (0..), left @ (0..), height @ (1..), width @ (1..)] = window.values::<i32>()? else {
        bail!("crop_window {window} is empty, or starts outside the image")
    };
    let size = [height as usize, width as usize, image.shape()[2]];
    slice(image, &[top as usize, left as usize, 0], &size, pool).context(|| "crop_window")
}

impl Op for Decode {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].ranked::<0>()?;
        let channels = self.channels.map_or(Dim::UNKNOWN, Dim::from);
        let [height, width] = match inputs.get(1).and_then(|window| window.integers()).as_deref() {
            Some(&[_, _, height @ (1..), width @ (1..)]) => [height, width].map(Dim::new),
            _ => [Dim::UNKNOWN; 2],
        };
        Ok(facts![match self.frames {
            Frames::Only | Frames::First => Fact::new([height, width, channels]),
            Frames::All => Fact::new([Dim::UNKNOWN, height, width, channels]),
            Frames::AllOfGif => Fact::UNKNOWN,
        }])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let image = self.decode(scalar_string("contents", &inputs[0])?)?;
        Ok(outputs![match (inputs.iter().nth(1), self.frames, image.shape()) {
            (Some(window), ..) => crop(&image, window, host.pool())?,
            (_, Frames::All, &[height, width, channels]) => image.reshape(&[1, height, width, channels])?,
            _ => image,
        }])
    }
}

struct JpegShape(DType);

impl Op for JpegShape {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].ranked::<0>()?;
        Ok(facts![Fact::new([Dim::new(3)])])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (_, shape) = jpeg::open(scalar_string("contents", &inputs[0])?)?;
        Ok(outputs![Tensor::from_integers(self.0, &[3], &shape.map(|size| size as i64))?])
    }
}
