//! Ops that make image files.

use tenrill_graph::prelude::*;

use super::{jpeg, png};

pub const OPS: &[OpType] = &[
    op!(
        "EncodeJpeg",
        "(image: uint8) -> (contents: string) where format: {'', 'grayscale', 'rgb'} = ''; quality: int = 95; \
         progressive: bool = false; optimize_size: bool = false; chroma_downsampling: bool = true; \
         density_unit: {'in', 'cm'} = 'in'; x_density: int = 300; y_density: int = 300; xmp_metadata: string = ''",
        |node| EncodeJpeg { encoding: jpeg::Encoding::of(node)?, quality: Some(node.get("quality")?) }
    ),
    op!("EncodeJpegVariableQuality", "(images: uint8, quality: int32) -> (contents: string)", |node| EncodeJpeg {
        encoding: jpeg::Encoding::of(node)?,
        quality: None
    }),
    op!(
        "EncodePng",
        "(image: T) -> (contents: string) where compression: int = -1; T: {uint8, uint16} = uint8",
        |node| match node.get::<i64>("compression")? {
            -1 => EncodePng { level: png::DEFAULT_LEVEL },
            level @ 0..=9 => EncodePng { level: level as u8 },
            level => bail!("compression is {level}, not -1 to 9"),
        }
    ),
];

struct EncodeJpeg {
    encoding: jpeg::Encoding,
    /// `None` if it is the second input.
    quality: Option<i64>,
}

impl Op for EncodeJpeg {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].ranked::<3>()?;
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let quality = self.quality.map_or_else(|| inputs[1].integer(), Ok)?;
        Ok(outputs![Tensor::scalar(ByteString::from_vec(self.encoding.encode(&inputs[0], quality)?))])
    }
}

/// Makes a file of each image in a batch of any rank.
struct EncodePng {
    level: u8,
}

fn batch_rank(images: &[Dim]) -> Result<usize> {
    images.len().checked_sub(3).ok_or_else(|| error!("expected rank 3 or more, got shape {images:?}"))
}

impl Op for EncodePng {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].dims().into_iter().map(|dims| Ok(Fact::new(&dims[..batch_rank(dims)?]))).collect()
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let images = &inputs[0];
        let (batch, shape) = images.shape().split_at(batch_rank(Dim::slice(images.shape()))?);
        let len = element_count(shape)?;
        ensure!(len > 0, "an image of shape {shape:?} is empty");
        let mut files = Tensor::allocate(DType::String, batch)?;
        for (index, file) in files.values_mut::<ByteString>()?.iter_mut().enumerate() {
            *file = png::encode(&images.view(index * len, shape)?, self.level)?.into();
        }
        Ok(outputs![files])
    }
}
