//! Base64, in the alphabet that is safe in URLs.

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::general_purpose::{GeneralPurpose, PAD_INDIFFERENT};
use tenrill_graph::prelude::*;

use super::{map_strings, quoted};

pub const OPS: &[OpType] = &[
    op!("EncodeBase64", "(input: string) -> (output: string) where pad: bool = false", |node| {
        Encode(GeneralPurpose::new(&URL_SAFE, PAD_INDIFFERENT.with_encode_padding(node.get("pad")?)))
    })
    .no_gradient(),
    op!("DecodeBase64", "(input: string) -> (output: string)", |_| {
        Decode(GeneralPurpose::new(&URL_SAFE, PAD_INDIFFERENT.with_decode_allow_trailing_bits(true)))
    })
    .no_gradient(),
];

struct Encode(GeneralPurpose);

impl Op for Encode {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        map_strings(&inputs[0], host.pool(), |bytes| ByteString::from_vec(self.0.encode(bytes).into_bytes()))
    }
}

struct Decode(GeneralPurpose);

impl Op for Decode {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut output = Tensor::allocate(DType::String, inputs[0].shape())?;
        for (bytes, text) in output.values_mut::<ByteString>()?.iter_mut().zip(inputs[0].values::<ByteString>()?) {
            *bytes =
                self.0.decode(text).map_err(|why| error!("{} is not web-safe Base64: {why}", quoted(text)))?.into();
        }
        Ok(outputs![output])
    }
}
