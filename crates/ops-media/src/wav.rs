//! WAV files of 16-bit samples.

use tenrill_graph::prelude::*;
use tenrill_kernels::simd;

pub const OPS: &[OpType] = &[
    op!(
        "DecodeWav",
        "(contents: string) -> (audio: float32, sample_rate: int32) \
     where desired_channels: int = -1; desired_samples: int = -1",
        |node| DecodeWav { samples: desired(node, "desired_samples")?, channels: desired(node, "desired_channels")? }
    ),
    op!("EncodeWav", "(audio: float32, sample_rate: int32) -> (contents: string)", |_| EncodeWav),
];

/// The number of the format whose values are plain integers.
const PCM: usize = 1;

/// A size, or `None` for as many as the file has.
fn desired(node: &Setup, name: &str) -> Result<Option<usize>> {
    if node.get::<i64>(name)? == -1 { Ok(None) } else { node.get(name).map(Some) }
}

struct DecodeWav {
    samples: Option<usize>,
    channels: Option<usize>,
}

impl Op for DecodeWav {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        let shape = [self.samples, self.channels].map(|size| size.map_or(Dim::UNKNOWN, Dim::from));
        Ok(facts![Fact::new(shape), Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        inputs[0].dims::<0>()?;
        let Wav { channels: stored, sample_rate, values } = Wav::parse(inputs[0].item::<ByteString>()?)?;
        let (present, channels) = (values.len() / stored, self.channels.unwrap_or(stored));
        let mut audio = Tensor::allocate(DType::F32, &[self.samples.unwrap_or(present), channels])?;
        let decoded_len = audio.shape()[0].min(present) * channels;
        let (decoded, silence) = audio.values_mut::<f32>()?.split_at_mut(decoded_len);
        let decode = |bytes: [u8; 2]| f32::from(i16::from_le_bytes(bytes)) / 32768.0;
        if channels == stored {
            simd::widened(
                #[inline(always)]
                || decoded.iter_mut().zip(values).for_each(|(to, &bytes)| *to = decode(bytes)),
            );
        } else {
            // The last channel stands in for any that the file lacks.
            for (sample, values) in decoded.chunks_mut(channels.max(1)).zip(values.chunks(stored)) {
                sample.iter_mut().enumerate().for_each(|(channel, to)| *to = decode(values[channel.min(stored - 1)]));
            }
        }
        silence.fill(0.0);
        Ok(outputs![audio, Tensor::scalar(sample_rate)])
    }
}

struct EncodeWav;

impl Op for EncodeWav {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        inputs[0].ranked::<2>()?;
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let ([_, channels], []) = (inputs[0].dims().context(|| "audio")?, inputs[1].dims().context(|| "sample_rate")?);
        let file = encode(inputs[0].values()?, channels, inputs[1].integer()?)?;
        Ok(outputs![Tensor::scalar(ByteString::from_vec(file))])
    }
}

/// The file of values from -1 to 1, with the channels interleaved.
pub fn encode(values: &[f32], channels: usize, sample_rate: i64) -> Result<Vec<u8>> {
    const FORMAT_LEN: usize = 16;
    const HEADER_LEN: usize = 44;
    ensure!(channels > 0 && sample_rate > 0, "a WAV file cannot have {channels} channels at {sample_rate} Hz");
    let (data_len, sample_bytes, rate) = (2 * values.len(), channels.saturating_mul(2), sample_rate as usize);
    let byte_rate = rate.saturating_mul(sample_bytes);
    let mut file = Vec::new();
    file.try_reserve_exact(HEADER_LEN + data_len)?;
    // Each name is followed by fields, given as a value and its size.
    let header: [(&str, &[(usize, usize)]); 3] = [
        ("RIFF", &[(HEADER_LEN - 8 + data_len, 4)]),
        (
            "WAVEfmt ",
            &[(FORMAT_LEN, 4), (PCM, 2), (channels, 2), (rate, 4), (byte_rate, 4), (sample_bytes, 2), (16, 2)],
        ),
        ("data", &[(data_len, 4)]),
    ];
    for (name, fields) in header {
        file.extend(name.bytes());
        for &(value, size) in fields {
            let fits = value >> (8 * size) == 0;
            ensure!(fits, "{data_len} bytes in {channels} channels at {rate} Hz are too much for a WAV file");
            file.extend(&value.to_le_bytes()[..size]);
        }
    }
    file.extend(values.iter().flat_map(|value| ((value * 32768.0).round() as i16).to_le_bytes()));
    Ok(file)
}

struct Wav<'a> {
    channels: usize,
    sample_rate: i32,
    /// Little-endian, with the channels interleaved.
    values: &'a [[u8; 2]],
}

impl<'a> Wav<'a> {
    fn parse(file: &'a [u8]) -> Result<Self> {
        ensure!(file.starts_with(b"RIFF") && file.get(8..12) == Some(b"WAVE"), "this is not a WAV file");
        let (format, data) = (chunk(&file[12..], "fmt ")?, chunk(&file[12..], "data")?);
        ensure!(format.len() >= 16, "the WAV format chunk has {} bytes, and needs 16", format.len());
        let [encoding, channels, sample_rate, byte_rate, sample_bytes, bits] =
            [0..2, 2..4, 4..8, 8..12, 12..14, 14..16].map(|field| little_endian(&format[field]));
        ensure!((encoding, bits) == (PCM, 16), "only 16-bit PCM is supported, got {bits} bits in format {encoding}");
        ensure!(
            channels > 0 && sample_bytes == 2 * channels && byte_rate == sample_bytes * sample_rate,
            "the WAV header contradicts itself: {channels} channels at {sample_rate} Hz, \
             with {sample_bytes} bytes a sample and {byte_rate} a second"
        );
        Ok(Self { channels, sample_rate: sample_rate as i32, values: data.as_chunks().0 })
    }
}

/// The contents of the first chunk with this name.
fn chunk<'a>(mut chunks: &'a [u8], name: &str) -> Result<&'a [u8]> {
    while let Some((header, rest)) = chunks.split_first_chunk::<8>() {
        let len = little_endian(&header[4..]);
        if header.starts_with(name.as_bytes()) {
            let cut = || error!("the WAV chunk {name:?} claims {len} bytes, but only {} follow", rest.len());
            return rest.get(..len).ok_or_else(cut);
        }
        // A chunk of odd length should be followed by a zero, which some writers leave out.
        let padding = usize::from(len % 2 == 1 && rest.get(len) == Some(&0));
        chunks = rest.get(len + padding..).unwrap_or_default();
    }
    bail!("the WAV file has no {name:?} chunk")
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte))
}
