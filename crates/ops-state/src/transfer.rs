//! `Send` and `Recv`, which meet at the run's rendezvous.

use tenrill_graph::prelude::*;

macro_rules! with_route {
    ($start:literal, $flags:literal) => {
        concat!(
            $start,
            "; tensor_name: string; send_device: string; send_device_incarnation: int; recv_device: string; \
             client_terminated: bool = false; stateful",
            $flags
        )
    };
}

const SEND: &str = with_route!("(tensor: T) -> () where T: type", "");
const RECEIVE: &str = with_route!("() -> (tensor: tensor_type) where tensor_type: type", "; distributed");

pub const OPS: &[OpType] = &[
    op!("Send", SEND, |node| Sender(key(node)?)),
    op!("_Send", SEND, |node| Sender(key(node)?)),
    op!("_HostSend", SEND, |node| Sender(key(node)?)),
    op!("Recv", RECEIVE, |node| Receiver::waiting(node)?),
    op!("_Recv", RECEIVE, |node| Receiver::waiting(node)?),
    op!("_HostRecv", RECEIVE, |node| Receiver::waiting(node)?),
];

/// The key that TensorFlow's workers know the tensor by, outside any loop.
fn key(node: &Setup) -> Result<Arc<str>> {
    let [from, to, name] = ["send_device", "recv_device", "tensor_name"].map(|name| node.get::<&str>(name));
    Ok(format!("{};{:016x};{};{};0:0", from?, node.get::<i64>("send_device_incarnation")?, to?, name?).into())
}

pub struct Sender(pub Arc<str>);

impl Op for Sender {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        host.rendezvous()?.send(self.0.clone(), inputs.take(0));
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

pub struct Receiver {
    pub key: Arc<str>,
    pub dtype: DType,
}

impl Receiver {
    fn waiting(node: &Setup) -> Result<Waiting> {
        Ok(Waiting::new(Self { key: key(node)?, dtype: node.get("tensor_type")? }))
    }
}

impl WaitingOp for Receiver {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn start(&self, _: &mut Inputs, host: &dyn Host) -> Result<Pending> {
        let (arrival, dtype) = (host.rendezvous()?.receive(self.key.clone()), self.dtype);
        Ok(Box::pin(async move {
            let tensor = arrival.await;
            ensure!(tensor.dtype() == dtype, "expected to receive {dtype}, but {} was sent", tensor.dtype());
            Ok(outputs![tensor])
        }))
    }
}
