//! What the tests and a worker say to each other.

use std::io::{self, Read, Write};

use prost::{Message, Oneof};
use tenrill_proto::{Bytes, TensorProto};

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(oneof = "Command", tags = "1, 2, 3")]
    pub command: Option<Command>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Command {
    /// Replaces the worker's session.
    #[prost(message, tag = "1")]
    Open(Open),
    #[prost(message, tag = "2")]
    Run(Run),
    #[prost(bool, tag = "3")]
    ListOps(bool),
}

#[derive(Clone, PartialEq, Message)]
pub struct Open {
    #[prost(bytes = "bytes", tag = "1")]
    pub graph_def: Bytes,
    /// A folder to load with the tag `serve`, in place of the graph.
    #[prost(string, optional, tag = "2")]
    pub saved_model: Option<String>,
    #[prost(bytes = "bytes", tag = "3")]
    pub config: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct Run {
    #[prost(string, repeated, tag = "1")]
    pub feeds: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<TensorProto>,
    #[prost(string, repeated, tag = "3")]
    pub fetches: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub targets: Vec<String>,
    /// Whether to write over the results before deleting them, as their owner may.
    #[prost(bool, tag = "5")]
    pub overwrite_results: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Reply {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(message, repeated, tag = "3")]
    pub tensors: Vec<TensorProto>,
    #[prost(bytes = "bytes", tag = "4")]
    pub op_list: Bytes,
}

pub fn send(stream: &mut impl Write, message: &impl Message) -> io::Result<()> {
    let mut frame = (message.encoded_len() as u64).to_le_bytes().to_vec();
    message.encode(&mut frame)?;
    stream.write_all(&frame)
}

pub fn receive<M: Message + Default>(stream: &mut impl Read) -> io::Result<M> {
    let mut len = [0; 8];
    stream.read_exact(&mut len)?;
    let mut bytes = vec![0; u64::from_le_bytes(len) as usize];
    stream.read_exact(&mut bytes)?;
    Ok(M::decode(Bytes::from(bytes))?)
}
