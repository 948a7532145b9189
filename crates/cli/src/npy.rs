//! NumPy's `.npy` files. npyz handles the header; the elements are copied whole.

use npyz::{Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};
use tenrill::{ByteString, DType, Result, Tensor, bf16};
use tenrill_tensor::{bail, element_count, ensure, error, for_cell};

/// NumPy's type characters; the size completes each. A dtype is read as the first that fits.
const TYPE_CHARS: [(TypeChar, &[DType]); 5] = {
    use DType::*;
    [
        (TypeChar::Bool, &[Bool]),
        (TypeChar::Float, &[F16, F32, F64]),
        (TypeChar::Complex, &[Complex64, Complex128]),
        (TypeChar::Int, &[I8, I16, I32, I64, QI8, QI16, QI32]),
        (TypeChar::Uint, &[U8, U16, U32, U64, QU8, QU16]),
    ]
};

pub fn decode(mut bytes: &[u8]) -> Result<Tensor> {
    let header = NpyHeader::from_reader(&mut bytes).map_err(|cause| error!("not a valid .npy file: {cause}"))?;
    ensure!(!header.uses_pickled_array(), "it holds Python objects; save strings with .astype('U') or .astype('S')");
    let npyz::DType::Plain(item) = header.dtype() else { bail!("structured arrays are not supported") };
    let shape: Vec<_> = header.shape().iter().map(|&dim| dim as usize).collect();
    let (count, item_len) = (element_count(&shape)?, item.num_bytes().unwrap_or(usize::MAX));
    let complete = count.checked_mul(item_len) == Some(bytes.len());
    ensure!(complete, "its {} bytes of data do not match shape {shape:?} and type {item}", bytes.len());

    let tensor = match item.type_char() {
        TypeChar::ByteStr | TypeChar::UnicodeStr => decode_strings(bytes, &item, item_len, &shape)?,
        _ => decode_numbers(bytes, &item, item_len, &shape)?,
    };
    if header.order() == Order::C { Ok(tensor) } else { from_column_major(&tensor) }
}

fn decode_numbers(bytes: &[u8], item: &TypeStr, item_len: usize, shape: &[usize]) -> Result<Tensor> {
    let mut dtypes = TYPE_CHARS.iter().filter(|(char, _)| *char == item.type_char()).flat_map(|(_, dtypes)| *dtypes);
    let dtype = *dtypes.find(|dtype| dtype.size() == item_len).ok_or_else(|| error!("type {item} is not supported"))?;
    let mut tensor = Tensor::allocate(dtype, shape)?;
    tensor.bytes_mut()?.copy_from_slice(bytes);
    if item.endianness() == Endianness::Big {
        let number_len = if dtype.is_complex() { item_len / 2 } else { item_len };
        tensor.bytes_mut()?.chunks_mut(number_len).for_each(<[u8]>::reverse);
    }
    Ok(tensor)
}

/// Each string is padded with zeros to the same length. Unicode ones are UTF-32, and become UTF-8.
fn decode_strings(bytes: &[u8], item: &TypeStr, item_len: usize, shape: &[usize]) -> Result<Tensor> {
    let code_point = if item.endianness() == Endianness::Big { u32::from_be_bytes } else { u32::from_le_bytes };
    let mut tensor = Tensor::allocate(DType::String, shape)?;
    for (string, padded) in tensor.values_mut::<ByteString>()?.iter_mut().zip(bytes.chunks(item_len.max(1))) {
        *string = match item.type_char() {
            TypeChar::ByteStr => padded.into(),
            _ => {
                let text: Option<String> =
                    padded.as_chunks().0.iter().map(|&unit| char::from_u32(code_point(unit))).collect();
                text.ok_or_else(|| error!("a string is not valid Unicode"))?.into_bytes().into()
            }
        };
        string.truncate(string.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    }
    Ok(tensor)
}

/// `stored` has the right shape, but its first axis varies fastest.
fn from_column_major(stored: &Tensor) -> Result<Tensor> {
    let shape = stored.shape();
    let source = |mut position: usize| {
        shape.iter().rev().fold(0, |source, &dim| {
            let index = position % dim;
            position /= dim;
            source * dim + index
        })
    };
    let mut tensor = Tensor::allocate(stored.dtype(), shape)?;
    for_cell!(stored.dtype(), C => {
        let cells = stored.cells::<C>()?;
        tensor.cells_mut::<C>()?.iter_mut().enumerate().for_each(|(position, cell)| cell.clone_from(&cells[source(position)]));
    });
    Ok(tensor)
}

pub fn encode(tensor: &Tensor) -> Result<Vec<u8>> {
    match tensor.dtype() {
        // NumPy has no such type, and float32 holds it exactly.
        DType::BF16 => {
            let values: Vec<_> = tensor.values::<bf16>()?.iter().map(|value| value.to_f32()).collect();
            encode(&Tensor::new(tensor.shape(), &values)?)
        }
        DType::String => {
            let strings = tensor.values::<ByteString>()?;
            let width = strings.iter().map(|string| string.len()).fold(1, usize::max);
            let mut file = header(TypeChar::ByteStr, width, tensor.shape())?;
            file.try_reserve(width.saturating_mul(strings.len()))?;
            for string in strings {
                file.extend(string.iter().chain(std::iter::repeat(&0)).take(width));
            }
            Ok(file)
        }
        dtype => {
            let found = TYPE_CHARS.iter().find(|(_, dtypes)| dtypes.contains(&dtype));
            let (type_char, _) = found.ok_or_else(|| error!("a .npy file cannot hold {dtype}"))?;
            Ok([&header(*type_char, dtype.size(), tensor.shape())?, tensor.bytes()?].concat())
        }
    }
}

fn header(type_char: TypeChar, item_len: usize, shape: &[usize]) -> Result<Vec<u8>> {
    let order = if item_len == 1 || type_char == TypeChar::ByteStr { '|' } else { '<' };
    let item =
        format!("{order}{}{item_len}", type_char.to_str()).parse().map_err(|cause| error!(Internal, "{cause}"))?;
    let shape: Vec<_> = shape.iter().map(|&dim| dim as u64).collect();
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(item)).shape(&shape);
    Ok(options.writer(Vec::new()).write_header_only()?)
}
