//! Ops that may have to wait for another step, run or thread.

use std::pin::Pin;

use tenrill_tensor::Result;

use crate::{Effect, Fact, Facts, Host, Inputs, Op, Outputs};

/// The rest of a step that waits. A run that is cancelled or times out drops it, which must lose nothing.
pub type Pending = Pin<Box<dyn Future<Output = Result<Outputs>> + Send>>;

/// Like [`Op`], for a queue, a `Recv` or a collective.
pub trait WaitingOp: Send + Sync + 'static {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts>;

    fn start(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Pending>;
}

/// A [`WaitingOp`] as an op. While it is pending, a plan goes on with the steps that do not depend on it.
pub struct Waiting(pub Box<dyn WaitingOp>);

impl Waiting {
    pub fn new(op: impl WaitingOp) -> Self {
        Self(Box::new(op))
    }
}

impl Op for Waiting {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        self.0.infer(inputs)
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        host.wait(self.0.start(inputs, host)?)
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
