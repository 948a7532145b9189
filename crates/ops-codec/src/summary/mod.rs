//! Summaries for TensorBoard. These ops give them as strings, and those of [`writer`] put them in a file.

mod histogram;
mod media;
pub(crate) mod writer;

use std::collections::HashSet;

use tenrill_graph::prelude::*;
use tenrill_ops_math::cast;
use tenrill_proto::summary::Value;
use tenrill_proto::summary::value::Value as Shown;
use tenrill_proto::{Message, Summary, SummaryMetadata, TensorProto};

use crate::scalar_string;

pub const OPS: &[OpType] = &[
    op!("ScalarSummary", "(tags: string, values: T) -> (summary: string) where T: {floats, integers}", |_| {
        Content::Scalars
    })
    .no_gradient(),
    op!(
        "HistogramSummary",
        "(tag: string, values: T) -> (summary: string) where T: {floats, integers} = float32",
        |_| Content::Histogram
    )
    .no_gradient(),
    op!(
        "ImageSummary",
        "(tag: string, tensor: T) -> (summary: string) where max_images: int >= 1 = 3; \
         T: {uint8, float32, float16, float64} = float32; bad_color: tensor = uint8[255, 0, 0, 255]",
        |node| Content::Images { max: node.get("max_images")?, bad_color: Some(node.get("bad_color")?) }
    )
    .no_gradient(),
    op!(
        "AudioSummaryV2",
        "(tag: string, tensor: float32, sample_rate: float32) -> (summary: string) where max_outputs: int >= 1 = 3",
        |node| Content::Audio { max: node.get("max_outputs")? }
    )
    .no_gradient(),
    op!(
        "TensorSummary",
        "(tensor: T) -> (summary: string) \
         where T: type; description: string = ''; labels: list(string) = []; display_name: string = ''",
        |node| Content::Untagged { node_name: node.name.into() }
    )
    .no_gradient(),
    op!(
        "TensorSummaryV2",
        "(tag: string, tensor: T, serialized_summary_metadata: string) -> (summary: string) where T: type",
        |_| Content::Tensor
    )
    .no_gradient(),
    op!("MergeSummary", "(inputs: N * string) -> (summary: string) where N: int >= 1", |_| Content::Merged)
        .no_gradient(),
];

/// What a summary shows, and so which operands it is made of.
enum Content {
    /// Tags, and a number for each.
    Scalars,
    /// A tag and numbers.
    Histogram,
    /// A tag, a batch of images, and the color of pixels that are not finite, unless that is given here.
    Images { max: usize, bad_color: Option<Tensor> },
    /// A tag, a batch of clips, and their sample rate.
    Audio { max: usize },
    /// A tag, a tensor and metadata.
    Tensor,
    /// A tensor.
    Untagged { node_name: String },
    /// Summaries, whose tags must differ.
    Merged,
    /// Summaries.
    Joined,
}

impl Content {
    fn summarize(&self, operands: &[&Tensor], pool: Pool) -> Result<Summary> {
        let tag = || text(scalar_string("the tag", operands[0])?);
        let value = match self {
            Self::Scalars => scalars(operands[0], &cast(operands[1].clone(), DType::F32, pool)?)?,
            Self::Histogram => {
                let (tag, numbers) = (tag()?, cast(operands[1].clone(), DType::F64, pool)?);
                vec![tagged(
                    tag,
                    Shown::Histo(histogram::of(numbers.values()?).context(|| format!("histogram {tag}"))?),
                )]
            }
            Self::Images { max, bad_color } => {
                media::images(tag()?, operands[1], bad_color.as_ref().unwrap_or_else(|| operands[2]), *max, pool)?
            }
            Self::Audio { max } => media::clips(tag()?, operands[1], *operands[2].item()?, *max)?,
            Self::Tensor => {
                let metadata = SummaryMetadata::decode(scalar_string("the metadata", operands[2])?);
                let metadata = Some(metadata.map_err(|why| error!("the metadata is not valid: {why}"))?);
                vec![Value { metadata, ..tagged(tag()?, Shown::Tensor(TensorProto::from_tensor(operands[1])?)) }]
            }
            Self::Untagged { node_name } => {
                let tensor = Shown::Tensor(TensorProto::from_tensor(operands[0])?);
                vec![Value { node_name: node_name.clone(), ..tagged("", tensor) }]
            }
            Self::Merged => with_distinct_tags(join(operands)?)?,
            Self::Joined => join(operands)?,
        };
        Ok(Summary { value })
    }
}

fn text(tag: &[u8]) -> Result<&str> {
    str::from_utf8(tag).map_err(|_| error!("the tag \"{}\" is not UTF-8", tag.escape_ascii()))
}

fn tagged(tag: &str, shown: Shown) -> Value {
    Value { tag: tag.into(), value: Some(shown), ..Value::default() }
}

fn scalars(tags: &Tensor, numbers: &Tensor) -> Result<Vec<Value>> {
    ensure!(tags.shape() == numbers.shape(), "tags of shape {:?} cannot name {:?}", tags.shape(), numbers.shape());
    let value = |(tag, &number): (&ByteString, &f32)| Ok(tagged(text(tag)?, Shown::SimpleValue(number)));
    tags.values()?.iter().zip(numbers.values()?).map(value).collect()
}

fn join(summaries: &[&Tensor]) -> Result<Vec<Value>> {
    let mut joined = Summary::default();
    for tensor in summaries {
        for encoded in tensor.values::<ByteString>()? {
            joined.merge(&encoded[..]).map_err(|why| error!("an input is not a summary: {why}"))?;
        }
    }
    Ok(joined.value)
}

fn with_distinct_tags(values: Vec<Value>) -> Result<Vec<Value>> {
    let mut seen = HashSet::new();
    if let Some(repeat) = values.iter().find(|value| !value.tag.is_empty() && !seen.insert(&value.tag[..])) {
        bail!("two summaries have the tag {:?}", repeat.tag);
    }
    Ok(values)
}

impl Op for Content {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let summary = self.summarize(&inputs.iter().collect::<Vec<_>>(), host.pool())?;
        Ok(outputs![Tensor::scalar(ByteString::from_vec(summary.encode_to_vec()))])
    }
}
