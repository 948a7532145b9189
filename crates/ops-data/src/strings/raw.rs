//! Reading the bytes of strings as numbers.

use tenrill_graph::prelude::*;

pub const OPS: &[OpType] = &[op!(
    "DecodeRaw",
    "(bytes: string) -> (output: out_type) where out_type: {floats, signed, complex, uint16, uint8, bool}; \
     little_endian: bool = true",
    |node| DecodeRaw {
        dtype: node.get("out_type")?,
        swapped: node.get::<bool>("little_endian")? != cfg!(target_endian = "little"),
    }
)
.no_gradient()];

struct DecodeRaw {
    dtype: DType,
    swapped: bool,
}

impl Op for DecodeRaw {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let with_values = |dims: &[Dim]| Fact::new(dims.iter().copied().chain([Dim::UNKNOWN]).collect::<Dims>());
        Ok(inputs[0].dims().into_iter().map(with_values).collect())
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let (strings, size) = (inputs[0].values::<ByteString>()?, self.dtype.size());
        let len = strings.first().map_or(0, ByteString::len);
        if let Some(at) = strings.iter().position(|string| string.len() != len) {
            bail!(
                "the strings must have one length, but the first has {len} and string {at} has {}",
                strings[at].len()
            );
        }
        ensure!(len.is_multiple_of(size), "{len} bytes are not a whole number of {} values", self.dtype);
        let shape: Shape = inputs[0].shape().iter().copied().chain([len / size]).collect();
        let mut output = Tensor::allocate(self.dtype, &shape)?;
        let bytes = output.bytes_mut()?;
        bytes.chunks_exact_mut(len.max(1)).zip(strings).for_each(|(row, string)| row.copy_from_slice(string));
        if self.swapped {
            let word = if self.dtype.is_complex() { size / 2 } else { size };
            bytes.chunks_exact_mut(word).for_each(<[u8]>::reverse);
        }
        Ok(outputs![output])
    }
}
