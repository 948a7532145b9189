//! Strings that hold whole tensors, or compressed bytes.

use tenrill_graph::prelude::*;
use tenrill_proto::{Bytes, Message, TensorProto};
use tenrill_storage::Compression;

use super::{quoted, scalar_string};

pub const OPS: &[OpType] = &[
    op!("SerializeTensor", "(tensor: T) -> (serialized: string) where T: type", |_| Serialize).no_gradient(),
    op!("ParseTensor", "(serialized: string) -> (output: out_type) where out_type: type", |node| {
        Parse(node.get("out_type")?)
    })
    .no_gradient(),
    op!("DecodeCompressed", "(bytes: string) -> (output: string) where compression_type: string = ''", |node| {
        Inflate(Compression::from_name(node.get("compression_type")?)?)
    }),
];

struct Serialize;

impl Op for Serialize {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Tensor::scalar(ByteString::from_vec(TensorProto::from_tensor(&inputs[0])?.encode_to_vec()))])
    }
}

struct Parse(DType);

impl Op for Parse {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let bytes = scalar_string("the serialized tensor", &inputs[0])?;
        let proto = TensorProto::decode(Bytes::copy_from_slice(bytes));
        let proto = proto.map_err(|_| error!("{} is not a serialized tensor", quoted(bytes)))?;
        let (dtype, _) = proto.describe()?;
        ensure!(dtype == self.0, "the tensor is {dtype}, not {}", self.0);
        Ok(outputs![proto.to_tensor()?])
    }
}

struct Inflate(Compression);

impl Op for Inflate {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let inflate = |bytes: &ByteString| self.0.inflate(bytes).map(ByteString::from_vec);
        let strings = inputs[0].values()?.iter().map(inflate).collect::<Result<_>>()?;
        Ok(outputs![Tensor::from_strings(inputs[0].shape(), strings)?])
    }
}
