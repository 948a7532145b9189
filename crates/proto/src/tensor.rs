//! Dtypes, shapes and tensors, to and from their messages.

use bytes::Bytes;
use prost::encoding::decode_varint;
use tenrill_tensor::{
    Bool, ByteString, Cell, Complex32, Complex64, DType, Result, Shape, Tensor, bail, element_count, ensure, error,
};

use crate::tensor_shape_proto::Dim;
use crate::{TensorProto, TensorShapeProto};

/// What a reference variable adds to the code of its dtype.
pub const REFERENCE_DTYPE_OFFSET: i32 = 100;

/// The dtype with this code, or the one that it is a reference to.
pub fn dtype(code: i32) -> Result<DType> {
    let base = if code > REFERENCE_DTYPE_OFFSET { code - REFERENCE_DTYPE_OFFSET } else { code };
    DType::from_code(base).ok_or_else(|| error!("{code} is not the code of a dtype"))
}

impl TensorShapeProto {
    /// A shape of known rank, in which -1 is an unknown dimension.
    pub fn from_dims(dims: impl IntoIterator<Item = i64>) -> Self {
        Self { dim: dims.into_iter().map(|size| Dim { size, name: String::new() }).collect(), unknown_rank: false }
    }

    pub fn from_shape(shape: &[usize]) -> Self {
        Self::from_dims(shape.iter().map(|&dim| dim as i64))
    }

    /// The dimensions, unless the rank is unknown.
    pub fn dims(&self) -> Option<impl ExactSizeIterator<Item = i64>> {
        (!self.unknown_rank).then(|| self.dim.iter().map(|dim| dim.size))
    }

    /// The shape, which must be fully known.
    pub fn to_shape(&self) -> Result<Shape> {
        let dims = self.dims().ok_or_else(|| error!("a value cannot have an unknown rank"))?;
        let size = |dim| usize::try_from(dim).map_err(|_| error!("a value cannot have a dimension of {dim}"));
        let shape = dims.map(size).collect::<Result<Shape>>()?;
        element_count(&shape)?;
        Ok(shape)
    }
}

impl TensorProto {
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        let (dtype, shape) = (tensor.dtype(), TensorShapeProto::from_shape(tensor.shape()));
        let mut proto = Self { dtype: dtype.code(), tensor_shape: Some(shape), ..Self::default() };
        match dtype {
            DType::Resource | DType::Variant => bail!(Unimplemented, "a {dtype} tensor cannot be serialized"),
            DType::String => {
                proto.string_val = tensor.values::<ByteString>()?.iter().map(|s| Bytes::copy_from_slice(s)).collect();
            }
            _ => proto.tensor_content = Bytes::copy_from_slice(tensor.bytes()?),
        }
        Ok(proto)
    }

    /// The dtype and shape, without decoding the elements.
    pub fn describe(&self) -> Result<(DType, Shape)> {
        let shape = self.tensor_shape.as_ref().map(TensorShapeProto::to_shape).transpose()?;
        Ok((dtype(self.dtype)?, shape.unwrap_or_default()))
    }

    pub fn to_tensor(&self) -> Result<Tensor> {
        let (dtype, shape) = self.describe()?;
        match dtype {
            DType::Resource | DType::Variant => bail!(Unimplemented, "a serialized {dtype} tensor is not supported"),
            _ if self.tensor_content.is_empty() => self.expand_values(Tensor::allocate(dtype, &shape)?),
            DType::String => split_strings(&self.tensor_content, &shape),
            _ => {
                let len = self.tensor_content.len();
                let fits = element_count(&shape)?.checked_mul(dtype.size()) == Some(len);
                ensure!(fits, "{len} bytes are not the contents of a {dtype} tensor of shape {shape:?}");
                let mut tensor = Tensor::allocate(dtype, &shape)?;
                tensor.bytes_mut()?.copy_from_slice(&self.tensor_content);
                Ok(tensor)
            }
        }
    }

    fn expand_values(&self, tensor: Tensor) -> Result<Tensor> {
        use DType::*;
        match tensor.dtype() {
            F32 => expand(tensor, self.float_val.iter().copied()),
            F64 => expand(tensor, self.double_val.iter().copied()),
            F16 | BF16 => expand(tensor, self.half_val.iter().map(|&bits| bits as u16)),
            I32 | QI32 => expand(tensor, self.int_val.iter().copied()),
            I16 | U16 | QI16 | QU16 => expand(tensor, self.int_val.iter().map(|&value| value as u16)),
            I8 | U8 | QI8 | QU8 | I4 | U4 | I2 | U2 => expand(tensor, self.int_val.iter().map(|&value| value as u8)),
            I64 => expand(tensor, self.int64_val.iter().copied()),
            U32 => expand(tensor, self.uint32_val.iter().copied()),
            U64 => expand(tensor, self.uint64_val.iter().copied()),
            Bool => expand(tensor, self.bool_val.iter().map(|&value| self::Bool::from(value))),
            Complex64 => expand(tensor, self.scomplex_val.chunks_exact(2).map(|z| Complex32::new(z[0], z[1]))),
            Complex128 => expand(tensor, self.dcomplex_val.chunks_exact(2).map(|z| self::Complex64::new(z[0], z[1]))),
            String => expand(tensor, self.string_val.iter().map(|value| ByteString::from_slice(value))),
            _ => expand(tensor, self.float8_val.iter().copied()),
        }
    }
}

/// The last value stands for all the elements that follow it; with no values, they are zero.
fn expand<C: Cell>(mut tensor: Tensor, values: impl ExactSizeIterator<Item = C>) -> Result<Tensor> {
    let cells = tensor.cells_mut::<C>()?;
    let (given, rest) = cells.split_at_mut(values.len().min(cells.len()));
    given.iter_mut().zip(values).for_each(|(cell, value)| *cell = value);
    rest.fill(given.last().cloned().unwrap_or_default());
    Ok(tensor)
}

/// Packed strings are all of the lengths as varints, then all of the bytes.
fn split_strings(mut content: &[u8], shape: &[usize]) -> Result<Tensor> {
    let corrupt = || error!("the contents of a string tensor do not match its shape {shape:?}");
    let lengths = (0..element_count(shape)?).map(|_| decode_varint(&mut content).ok()?.try_into().ok());
    let lengths = lengths.collect::<Option<Vec<usize>>>().ok_or_else(corrupt)?;
    let strings = lengths.into_iter().map(|len| content.split_off(..len).map(ByteString::from_slice));
    let strings = strings.collect::<Option<_>>().filter(|_| content.is_empty()).ok_or_else(corrupt)?;
    Tensor::from_strings(shape, strings)
}
