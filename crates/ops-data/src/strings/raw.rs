//! Reading the bytes of strings as numbers.

use tenrill_graph::prelude::*;

use crate::indices::size_of_scalar;

pub const OPS: &[OpType] = &[
    op!(
        "DecodeRaw",
        "(bytes: string) -> (output: out_type) where out_type: {floats, signed, complex, uint16, uint8, bool}; \
         little_endian: bool = true",
        |node| DecodeRaw::new(node)?
    )
    .no_gradient(),
    op!(
        "DecodePaddedRaw",
        "(input_bytes: string, fixed_length: int32) -> (output: out_type) \
         where out_type: {floats, signed, uint16, uint8}; little_endian: bool = true",
        |node| DecodeRaw::new(node)?
    )
    .no_gradient(),
];

struct DecodeRaw {
    dtype: DType,
    swapped: bool,
}

impl DecodeRaw {
    fn new(node: &Setup) -> Result<Self> {
        let swapped = node.get::<bool>("little_endian")? != cfg!(target_endian = "little");
        Ok(Self { dtype: node.get("out_type")?, swapped })
    }
}

impl Op for DecodeRaw {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let with_values = |dims: &[Dim]| Fact::new(dims.iter().copied().chain([Dim::UNKNOWN]).collect::<Dims>());
        Ok(inputs[0].dims().into_iter().map(with_values).collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (strings, size) = (inputs[0].values::<ByteString>()?, self.dtype.size());
        let fixed_len = inputs.iter().nth(1).map(|len| size_of_scalar("fixed_length", len)).transpose()?;
        ensure!(fixed_len != Some(0), "fixed_length must be positive");
        let len = fixed_len.unwrap_or(strings.first().map_or(0, ByteString::len));
        if let Some(at) = strings.iter().position(|string| fixed_len.is_none() && string.len() != len) {
            bail!(
                "the strings must have one length, but the first has {len} and string {at} has {}",
                strings[at].len()
            );
        }
        ensure!(len.is_multiple_of(size), "{len} bytes are not a whole number of {} values", self.dtype);
        let shape: Shape = inputs[0].shape().iter().copied().chain([len / size]).collect();
        let mut output = Tensor::allocate(self.dtype, &shape)?;
        let bytes = output.bytes_mut()?;
        for (row, string) in bytes.chunks_exact_mut(len.max(1)).zip(strings) {
            let (given, padding) = row.split_at_mut(len.min(string.len()));
            given.copy_from_slice(&string[..given.len()]);
            padding.fill(0);
        }
        if self.swapped {
            let word = if self.dtype.is_complex() { size / 2 } else { size };
            bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        Ok(outputs![output])
    }
}
