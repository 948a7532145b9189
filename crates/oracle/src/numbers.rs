//! Tensors of any numeric dtype, to and from float64.

use tenrill_tensor::{Bool, ByteString, Cell, Complex32, Complex64, DType, Tensor, bf16, f16};

/// The integer dtype that a quantized one is stored as.
pub(crate) fn stored_as(dtype: DType) -> DType {
    match dtype {
        DType::QI8 => DType::I8,
        DType::QU8 => DType::U8,
        DType::QI16 => DType::I16,
        DType::QU16 => DType::U16,
        DType::QI32 => DType::I32,
        other => other,
    }
}

/// The elements of a numeric or boolean tensor. A complex one gives two numbers.
pub fn to_f64s(tensor: &Tensor) -> Vec<f64> {
    fn read<C: Cell, const N: usize>(tensor: &Tensor, convert: fn(C) -> [f64; N]) -> Vec<f64> {
        tensor.cells::<C>().expect("the dtype was matched").iter().cloned().flat_map(convert).collect()
    }
    match stored_as(tensor.dtype()) {
        DType::F16 => read(tensor, |x: f16| [x.into()]),
        DType::BF16 => read(tensor, |x: bf16| [x.into()]),
        DType::F32 => read(tensor, |x: f32| [x.into()]),
        DType::F64 => read(tensor, |x: f64| [x]),
        DType::Complex64 => read(tensor, |z: Complex32| [z.re.into(), z.im.into()]),
        DType::Complex128 => read(tensor, |z: Complex64| [z.re, z.im]),
        DType::I8 => read(tensor, |x: i8| [x.into()]),
        DType::I16 => read(tensor, |x: i16| [x.into()]),
        DType::I32 => read(tensor, |x: i32| [x.into()]),
        DType::I64 => read(tensor, |x: i64| [x as f64]),
        DType::U8 | DType::Bool => read(tensor, |x: u8| [x.into()]),
        DType::U16 => read(tensor, |x: u16| [x.into()]),
        DType::U32 => read(tensor, |x: u32| [x.into()]),
        DType::U64 => read(tensor, |x: u64| [x as f64]),
        other => panic!("a {other} tensor has no numbers"),
    }
}

/// Fills a tensor with a number for each position. Integers saturate, and strings are the numbers as text.
pub(crate) fn from_f64s(dtype: DType, shape: &[usize], next: &mut dyn FnMut(usize) -> Complex64) -> Tensor {
    fn fill<C: Cell>(tensor: &mut Tensor, mut next: impl FnMut(usize) -> C) {
        let cells = tensor.cells_mut::<C>().expect("the dtype was matched");
        cells.iter_mut().enumerate().for_each(|(index, cell)| *cell = next(index));
    }
    let mut result = Tensor::allocate(dtype, shape).expect("the shape is valid");
    let tensor = &mut result;
    match stored_as(dtype) {
        DType::F16 => fill(tensor, |i| f16::from_f64(next(i).re)),
        DType::BF16 => fill(tensor, |i| bf16::from_f64(next(i).re)),
        DType::F32 => fill(tensor, |i| next(i).re as f32),
        DType::F64 => fill(tensor, |i| next(i).re),
        DType::Complex64 => fill(tensor, |i| narrow(next(i))),
        DType::Complex128 => fill(tensor, next),
        DType::I8 => fill(tensor, |i| next(i).re as i8),
        DType::I16 => fill(tensor, |i| next(i).re as i16),
        DType::I32 => fill(tensor, |i| next(i).re as i32),
        DType::I64 => fill(tensor, |i| next(i).re as i64),
        DType::U8 => fill(tensor, |i| next(i).re as u8),
        DType::U16 => fill(tensor, |i| next(i).re as u16),
        DType::U32 => fill(tensor, |i| next(i).re as u32),
        DType::U64 => fill(tensor, |i| next(i).re as u64),
        DType::Bool => fill(tensor, |i| Bool::from(next(i).re != 0.0)),
        DType::String => fill(tensor, |i| ByteString::from_slice(next(i).re.to_string().as_bytes())),
        other => panic!("a {other} tensor cannot be made from numbers"),
    }
    result
}

fn narrow(z: Complex64) -> Complex32 {
    Complex32::new(z.re as f32, z.im as f32)
}
