use tenrill_oracle::prelude::*;

fn chunk(name: &str, contents: &[u8]) -> Vec<u8> {
    [name.as_bytes(), &(contents.len() as u32).to_le_bytes(), contents].concat()
}

fn format(encoding: u16, channels: u16, bits: u16) -> Vec<u8> {
    let sample_bytes = channels * bits / 8;
    let fields = [encoding, channels, 8000, 0, 8000 * sample_bytes, 0, sample_bytes, bits];
    chunk("fmt ", fields.map(u16::to_le_bytes).as_flattened())
}

fn data() -> Vec<u8> {
    let values = (0..58).map(|index: i16| index.wrapping_mul(7919)).chain([i16::MIN, i16::MAX]);
    chunk("data", &values.flat_map(i16::to_le_bytes).collect::<Vec<_>>())
}

fn wav(chunks: &[Vec<u8>]) -> Vec<u8> {
    chunk("RIFF", &[b"WAVE", &chunks.concat()[..]].concat())
}

fn decode(file: &[u8]) -> Case {
    case("DecodeWav").input(string(file)).exact()
}

#[test]
fn wav_files_are_cut_or_padded() {
    for stored in [1, 2, 3] {
        for (channels, samples) in [(-1, -1), (1, 5), (2, 100), (4, -1), (-1, 0)] {
            let file = wav(&[format(1, stored, 16), data()]);
            decode(&file).attr("desired_channels", channels).attr("desired_samples", samples).check();
        }
    }
    decode(&wav(&[chunk("JUNK", &[0; 6]), format(1, 1, 16), chunk("LIST", &[1; 10]), data()])).check();
    decode(&wav(&[format(1, 1, 16), chunk("data", &[])])).check();
}

#[test]
fn bad_wav_files() {
    decode(&wav(&[format(3, 1, 16), data()])).fails();
    decode(&wav(&[format(1, 1, 8), data()])).fails();
    decode(&wav(&[format(1, 0, 16), data()])).fails();
    decode(&wav(&[format(1, 1, 16)])).fails();
    let file = wav(&[format(1, 1, 16), data()]);
    for len in [0, 3, 11, 19, 30, 40, 44, file.len() - 1] {
        decode(&file[..len]).fails();
    }
    decode(&file).attr("desired_samples", -2).fails();
    case("DecodeWav").input(strings(&[1], &[&file])).fails();
}

fn spectrogram(audio: &[usize], window: i64, stride: i64) -> Case {
    case("AudioSpectrogram").input(f32s(audio)).attr("window_size", window).attr("stride", stride)
}

#[test]
fn spectrograms() {
    for squared in [false, true] {
        for (audio, window, stride) in [([4000, 1], 400, 160), ([300, 3], 16, 40), ([9, 2], 2, 1), ([64, 1], 64, 9)] {
            spectrogram(&audio, window, stride).attr("magnitude_squared", squared).check();
        }
    }
    spectrogram(&[10, 1], 16, 4).check();
    spectrogram(&[100, 0], 16, 4).check();
    spectrogram(&[100], 16, 4).fails();
    spectrogram(&[100, 1], 1, 4).fails();
    spectrogram(&[100, 1], 16, 0).fails();
    assert_eq!(spectrogram(&[10, 1], 1 << 40, 4).results()[0].shape(), [1, 0, (1 << 39) + 1]);
}

fn mfcc(spectrogram: &[usize], rate: i32) -> Case {
    case("Mfcc").input(f32s(spectrogram).range(0, 50)).input(rate)
}

#[test]
fn cepstra() {
    mfcc(&[2, 49, 513], 16000).check();
    mfcc(&[1, 3, 257], 8000).check();
    mfcc(&[1, 3, 33], 22050).check();
    mfcc(&[1, 0, 257], 16000).check();
    let wide = mfcc(&[1, 5, 129], 16000).attr("lower_frequency_limit", 0.0).attr("upper_frequency_limit", 7600.0);
    wide.attr("filterbank_channel_count", 20).attr("dct_coefficient_count", 20).check();
    case("Mfcc").input(filled(&[1, 2, 65], 0.0)).input(16000).check();
}

#[test]
fn an_upper_limit_above_every_bin_uses_the_bins_that_there_are() {
    let expected =
        case("Mfcc").input(values(&[1, 1, 9], &[1., 2., 3., 4., 5., 0., 0., 0., 0.])).input(8000).reference();
    case("Mfcc").input(values(&[1, 1, 5], &[1., 2., 3., 4., 5.])).input(4000).expect(expected);
}

#[test]
fn bad_cepstra() {
    mfcc(&[3, 257], 16000).fails();
    mfcc(&[1, 3, 1], 16000).fails();
    mfcc(&[1, 3, 257], 0).fails();
    mfcc(&[1, 3, 257], 16000).attr("dct_coefficient_count", 41).fails();
    mfcc(&[1, 3, 257], 16000).attr("lower_frequency_limit", 5000.0).fails();
    case("Mfcc").input(f32s(&[1, 3, 257])).input([16000]).fails();
}

#[test]
fn wav_files_are_encoded() {
    for shape in [[50, 1], [7, 3], [0, 2]] {
        case("EncodeWav").input(f32s(&shape).range(-1.2, 1.2)).input(16000).check();
    }
    case("EncodeWav").input(f32s(&[4])).input(16000).fails();
    case("EncodeWav").input(f32s(&[4, 0])).input(16000).fails();
    case("EncodeWav").input(f32s(&[4, 1])).input(0).fails();
}
