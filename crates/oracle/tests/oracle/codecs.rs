use tenrill_oracle::prelude::*;

const ACCURATE: &str = "INTEGER_ACCURATE";

/// Gradients of color, which JPEG keeps well.
fn smooth([height, width, channels]: [usize; 3]) -> Input {
    let sample = |at: usize| (at / channels % width * 3 + at / channels / width * 2 + at % channels * 40) as u8;
    tensor(&[height, width, channels], &(0..height * width * channels).map(sample).collect::<Vec<_>>())
}

fn contents(mut outputs: Vec<Tensor>) -> Vec<u8> {
    outputs.remove(0).item::<ByteString>().unwrap().to_vec()
}

fn decode(op: &str, file: &[u8]) -> Case {
    case(op).input(string(file))
}

fn largest_difference(a: &Tensor, b: &Tensor) -> u8 {
    assert_eq!(a.shape(), b.shape());
    a.values::<u8>().unwrap().iter().zip(b.values().unwrap()).map(|(a, &b)| a.abs_diff(b)).max().unwrap()
}

#[test]
fn jpeg_files_decode_as_in_the_accurate_mode() {
    for (channels, downsampling, progressive) in [(3, true, false), (3, false, true), (1, true, false)] {
        let encode = case("EncodeJpeg").input(random(U8, &[21, 35, channels]).range(0, 255));
        let file =
            contents(encode.attr("chroma_downsampling", downsampling).attr("progressive", progressive).reference());
        let jpeg = |op| decode(op, &file).attr("dct_method", ACCURATE);
        for channels in [0, 1, 3] {
            jpeg("DecodeJpeg").attr("channels", channels).check();
        }
        for ratio in [2, 4, 8] {
            jpeg("DecodeJpeg").attr("ratio", ratio).check();
        }
        // TensorFlow's own crop has no chroma beyond its edges to interpolate.
        let part = case("Slice").input(jpeg("DecodeJpeg").reference().remove(0)).input([3, 5, 0]).input([10, 17, -1]);
        jpeg("DecodeAndCropJpeg").input([3, 5, 10, 17]).expect(part.reference());
        decode("ExtractJpegShape", &file).check();
        decode("DecodeGif", &file).shapes_only().check();
    }
}

#[test]
fn damaged_jpeg_files_and_wrong_requests_are_refused() {
    let file = contents(case("EncodeJpeg").input(random(U8, &[40, 40, 3]).range(0, 255)).reference());
    for len in [0, 3, 100, file.len() * 3 / 4] {
        decode("DecodeJpeg", &file[..len]).fails();
    }
    decode("DecodeJpeg", &file[..file.len() * 3 / 4]).attr("try_recover_truncated", true).shapes_only().check();
    decode("DecodeJpeg", &file).attr("channels", 4).fails();
    decode("DecodeJpeg", &file).attr("ratio", 3).fails();
    decode("DecodeBmp", &file).fails();
    decode("ExtractJpegShape", b"text").fails();
    for window in [[0, 0, 41, 1], [-1, 0, 2, 2], [0, 0, 0, 2]] {
        decode("DecodeAndCropJpeg", &file).input(window).fails();
    }
}

#[test]
fn tensorflow_reads_our_jpeg_files() {
    for (channels, flag) in [(1, "optimize_size"), (3, "progressive"), (3, "optimize_size"), (3, "chroma_downsampling")]
    {
        let image = smooth([19, 30, channels]);
        let encode = case("EncodeJpeg").input(&image).attr(flag, true).attr("xmp_metadata", "<x/>");
        let decoded = decode("DecodeJpeg", &contents(encode.results())).attr("dct_method", ACCURATE).reference();
        assert!(largest_difference(&decoded[0], &image.to_tensor(0)) <= 6);
    }
    let len = |quality: i32| {
        contents(case("EncodeJpegVariableQuality").input(smooth([40, 40, 3])).input(quality).results()).len()
    };
    assert!(len(10) < len(100));
    case("EncodeJpeg").input(smooth([4, 4, 2])).fails();
    case("EncodeJpeg").input(smooth([4, 4, 3])).attr("format", "grayscale").fails();
    case("EncodeJpeg").input(smooth([4, 4, 3])).attr("quality", 101).fails();
}

#[test]
fn png_files_go_both_ways() {
    for (dtype, largest) in [(U8, 255), (U16, 65535)] {
        for stored in 1..=4 {
            let image = random(dtype, &[5, 7, stored]).range(0, largest).to_tensor(1);
            let file =
                contents(case("EncodePng").input(image.clone()).attr("compression", stored as i64 - 2).results());
            assert_eq!(decode("DecodePng", &file).attr("dtype", dtype).check(), [image]);
            for channels in [1, 3, 4] {
                decode("DecodePng", &file).attr("channels", channels).check();
            }
            decode("DecodeImage", &file).attr("dtype", U16).check();
            decode("DecodeImage", &file).attr("dtype", F32).check();
            decode("DecodeJpeg", &file[..file.len() / 2]).fails();
        }
    }
    case("EncodePng").input(random(U8, &[2, 3, 4, 4, 3])).shapes_only().check();
    case("EncodePng").input(random(U8, &[4, 4, 5])).fails();
    case("EncodePng").input(random(U8, &[4, 4])).fails();
}

fn png_of_two_bits(color: png::ColorType, transparency: &[u8], side: u32) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, side, side);
    encoder.set_color(color);
    encoder.set_depth(png::BitDepth::Two);
    if color == png::ColorType::Indexed {
        encoder.set_palette((0..12).map(|value| value * 20).collect::<Vec<u8>>());
    }
    if !transparency.is_empty() {
        encoder.set_trns(transparency);
    }
    let mut writer = encoder.write_header().unwrap();
    match side {
        4 => writer.write_image_data(&[0x1b, 0xe4, 0x00, 0x9c]).unwrap(),
        _ => writer.write_chunk(png::chunk::IDAT, &[0x78, 0x9c]).unwrap(),
    }
    drop(writer);
    file
}

#[test]
fn png_palettes_and_transparency() {
    use png::ColorType::{Grayscale, Indexed};
    for (color, transparency) in [(Indexed, &[][..]), (Indexed, &[0, 100]), (Grayscale, &[]), (Grayscale, &[0, 1])] {
        for channels in [0, 1, 3] {
            decode("DecodePng", &png_of_two_bits(color, transparency, 4)).attr("channels", channels).check();
        }
    }
}

/// Each frame is its left, top, width and height.
fn gif_of(frames: &[[u16; 4]]) -> Vec<u8> {
    let mut encoder =
        gif::Encoder::new(Vec::new(), 6, 5, &(0..12).map(|value| value * 20).collect::<Vec<u8>>()).unwrap();
    for (index, &[left, top, width, height]) in (0..).zip(frames) {
        let buffer = (0..u32::from(width) * u32::from(height)).take(30).map(|at| (at + index) as u8 % 4).collect();
        let mut frame = gif::Frame { left, top, width, height, buffer, transparent: Some(2), ..Default::default() };
        frame.make_lzw_pre_encoded();
        encoder.write_lzw_pre_encoded_frame(&frame).unwrap();
    }
    encoder.into_inner().unwrap()
}

#[test]
fn gif_frames_are_drawn_over_each_other() {
    let (still, moving) = (gif_of(&[[0, 0, 6, 5]]), gif_of(&[[0, 0, 6, 5], [2, 1, 3, 2], [0, 0, 6, 5]]));
    for file in [&still, &moving] {
        decode("DecodeGif", file).check();
        decode("DecodeImage", file).attr("dtype", U16).check();
        decode("DecodeImage", file).attr("expand_animations", false).attr("dtype", F32).check();
        decode("DecodeImage", file).attr("channels", 1).fails();
        decode("DecodeGif", &file[..file.len() - 8]).agrees();
    }
    decode("DecodePng", &still).check();
    decode("DecodePng", &moving).fails();
}

fn bmp_of(width: i32, height: i32, bits: i32) -> Vec<u8> {
    let header = [0, 0, 54, 40, width, height, bits << 16 | 1, 0, 0, 0, 0, 0, 0].map(i32::to_le_bytes);
    let len = ((width * bits / 8 + 3) / 4 * 4 * height.abs()).min(200);
    b"BM".iter().chain(header.as_flattened()).copied().chain((0..len).map(|at| at as u8)).collect()
}

#[test]
fn bmp_files() {
    for (height, bits) in [(3, 24), (-3, 32), (2, 8)] {
        let file = bmp_of(5, height, bits);
        for channels in [0, 3, 4] {
            decode("DecodeBmp", &file).attr("channels", channels).check();
        }
        decode("DecodeImage", &file).check();
        decode("DecodePng", &file).fails();
        decode("DecodeBmp", &file[..60]).fails();
        decode("DecodeBmp", &file[..20]).fails();
    }
    decode("DecodeBmp", &bmp_of(5, 3, 16)).fails();
}

#[test]
fn a_tiny_file_cannot_claim_a_huge_image() {
    const SIDE: u16 = 20000;
    let mut jpeg = contents(case("EncodeJpeg").input(smooth([8, 8, 3])).results());
    let frame = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    jpeg[frame + 5..][..4].copy_from_slice([SIDE.to_be_bytes(); 2].as_flattened());
    let png = png_of_two_bits(png::ColorType::Grayscale, &[], SIDE.into());
    for file in [jpeg, png, gif_of(&[[0, 0, SIDE, SIDE]]), bmp_of(SIDE.into(), SIDE.into(), 8)] {
        let message = decode("DecodeImage", &file).expect_code(Code::InvalidArgument);
        assert!(message.contains("claims 1 x 20000 x 20000"), "{message}");
    }
}
