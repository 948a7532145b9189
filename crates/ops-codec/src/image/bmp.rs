//! Uncompressed BMP files of 8, 24 or 32 bits a pixel. As in TensorFlow, 8 bits are gray, whatever the palette.

use tenrill_graph::prelude::*;

use super::{check_size, with_channels};

pub(super) fn decode(file: &[u8], channels: Option<usize>) -> Result<Tensor> {
    const RUN_LENGTH_CODINGS: [i32; 2] = [1, 2];
    ensure!(channels != Some(1), "a BMP file decodes to 3 or 4 channels, not 1");
    let field = |offset: usize| {
        let bytes = file.get(offset..).and_then(<[u8]>::first_chunk);
        bytes.map(|&bytes| i32::from_le_bytes(bytes)).ok_or_else(|| error!("{} bytes are no BMP header", file.len()))
    };
    let (start, width, signed_height, bits) = (field(10)?, field(18)?, field(22)?, field(28)? & 0xffff);
    ensure!(matches!(bits, 8 | 24 | 32), "a BMP file must have 8, 24 or 32 bits a pixel, not {bits}");
    ensure!(!RUN_LENGTH_CODINGS.contains(&field(30)?), "compressed BMP files are not supported");
    ensure!(start >= 0 && width > 0, "the BMP file claims rows of {width} pixels at offset {start}");
    let (height, width, stored) = (signed_height.unsigned_abs() as usize, width as usize, bits as usize / 8);
    check_size(file, [1, height, width])?;

    let (row_len, data) = (width * stored, file.get(start as usize..).unwrap_or_default());
    let stride = row_len.next_multiple_of(4);
    let needed = (height - 1) * stride + row_len;
    ensure!(data.len() >= needed, "the BMP file has {} bytes of pixels, and needs {needed}", data.len());
    let mut image = Tensor::allocate(DType::U8, &[height, width, stored])?;
    for (y, row) in image.values_mut::<u8>()?.chunks_exact_mut(row_len).enumerate() {
        let stored_y = if signed_height < 0 { y } else { height - 1 - y };
        row.copy_from_slice(&data[stored_y * stride..][..row_len]);
        if stored >= 3 {
            row.chunks_exact_mut(stored).for_each(|pixel| pixel.swap(0, 2));
        }
    }
    with_channels(image, channels.unwrap_or(stored))
}
