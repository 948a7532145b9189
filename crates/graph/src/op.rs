//! What an op implements, and what it is given.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;
use tenrill_kernels::Pool;
use tenrill_proto::NameAttrList;
use tenrill_storage::FileSystem;
use tenrill_tensor::{Result, Tensor, error};

use crate::{Fact, Facts, Inputs, Operand, Packer, Pending, Rendezvous};

pub type Outputs = SmallVec<[Tensor; 1]>;

/// An op with its attrs read. The compiler recognizes ops by their Rust type, so versions of one op share a type.
pub trait Op: Any + Send + Sync {
    /// The shape rule. Outputs left out are unknown. An error means that every run would fail.
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts>;

    /// The kernel. It checks the shapes and values that it is given, whether or not `infer` has seen them.
    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs>;

    fn effect(&self) -> Effect {
        Effect::None
    }

    /// Whether it may run functions through the host. Those can write to variables that are not among its inputs.
    fn calls_functions(&self) -> bool {
        false
    }

    /// Whether, on inputs like these, the only output is the first input's elements, in their order.
    fn only_reshapes(&self, _inputs: &[&Fact]) -> bool {
        false
    }

    /// A quicker op for inputs like these, with the same results: weights packed, constant operands read.
    fn prepare(&self, _inputs: &[&Fact], _packer: &mut dyn Packer) -> Result<Option<Prepared>> {
        Ok(None)
    }

    /// The multiply-adds of a run, for profiles.
    fn multiply_adds(&self, _inputs: &Inputs) -> usize {
        0
    }
}

impl dyn Op {
    pub fn downcast<T: Op>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    /// Runs the op outside a plan.
    pub fn evaluate(&self, inputs: impl IntoIterator<Item = Tensor>, host: &dyn Host) -> Result<Outputs> {
        let mut values: SmallVec<[_; 4]> = inputs.into_iter().map(Some).collect();
        let operands: SmallVec<[_; 4]> = (0..values.len() as u32).map(Operand::Last).collect();
        self.run(&mut Inputs::new(&operands, &[], &mut values), host)
    }
}

/// What an op does beyond computing outputs from inputs. Ops with an effect are never folded, merged or reordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    None,
    /// Its outputs depend on state, or are new each time. It is dropped if they are unused.
    Reads,
    /// It changes state, or exists to raise an error.
    Writes,
}

/// The result of [`Op::prepare`].
pub struct Prepared {
    pub op: Arc<dyn Op>,
    /// Which of the original inputs the new op takes.
    pub inputs: Vec<usize>,
}

impl Prepared {
    pub fn new(op: impl Op, inputs: impl IntoIterator<Item = usize>) -> Self {
        Self { op: Arc::new(op), inputs: inputs.into_iter().collect() }
    }
}

/// What a running op needs from the layers above it.
pub trait Host {
    fn pool(&self) -> Pool;

    /// The files that this run may touch.
    fn files(&self) -> Result<&dyn FileSystem> {
        Err(error!(FailedPrecondition, "files can be used only in a session"))
    }

    /// Runs a function that could not be inlined.
    fn call(&self, function: &NameAttrList, _arguments: &[Tensor]) -> Result<Outputs> {
        Err(error!(FailedPrecondition, "function {} can be called only in a session", function.name))
    }

    /// Runs a function on several lists of arguments at once. Gives nothing if the order of its calls could matter.
    fn call_together(&self, _function: &NameAttrList, _calls: &[&[Tensor]]) -> Option<Vec<Result<Outputs>>> {
        None
    }

    /// Fails if the run is cancelled or has timed out. It is for an op that may go on without end.
    fn check_limits(&self) -> Result<()> {
        Ok(())
    }

    /// Where this run's `Send` and `Recv` ops meet.
    fn rendezvous(&self) -> Result<&Rendezvous> {
        Err(error!(FailedPrecondition, "tensors can be sent only in a session"))
    }

    /// Blocks until `pending` is done, or the run is cancelled or times out.
    fn wait(&self, _pending: Pending) -> Result<Outputs> {
        Err(error!(FailedPrecondition, "an op can wait only in a session"))
    }
}

/// The host of ops without effects, as in constant folding.
pub struct Standalone(pub Pool);

impl Host for Standalone {
    fn pool(&self) -> Pool {
        self.0
    }
}
