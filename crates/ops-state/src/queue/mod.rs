//! Queues of tuples of tensors. An op that finds one full or empty waits, without holding up a thread.

mod layout;
mod state;

use layout::Layout;
use parking_lot::Mutex;
use state::{Rules, State, Wish, wait};
use tenrill_graph::Handle;
use tenrill_graph::prelude::*;

use crate::collection::variant::detached;
use crate::random::words::seeds;

/// Defines both versions of each op: the first has a reference to a string for a handle, and the second a resource.
macro_rules! queue_ops {
    (
        makers { $($maker:literal, $attrs:literal, $order:ident;)* }
        users { $($user:literal, $rest:expr, $stateful:literal, |$node:pat_param| $op:expr;)* }
    ) => {&[
        $(
            op!($maker, queue_ops!(@maker "ref string", $attrs), |node| handle(node, Order::$order)?),
            op!(concat!($maker, "V2"), queue_ops!(@maker "resource", $attrs), |node| handle(node, Order::$order)?),
        )*
        $(
            op!($user, concat!("(handle: ref string", $rest), |$node| $op).no_gradient(),
            op!(concat!($user, "V2"), concat!("(handle: resource", $rest, $stateful), |$node| $op).no_gradient(),
        )*
    ]};
    (@maker $handle:literal, $attrs:literal) => {
        concat!(
            "() -> (handle: ", $handle, ") where component_types: list(type) >= 1; shapes: list(shape) >= 0 = []; ",
            "capacity: int = -1; ", $attrs, "container: string = ''; shared_name: string = ''; stateful"
        )
    };
    (@enqueue) => {
        ", components: ...Tcomponents) -> () where Tcomponents: list(type) >= 1; timeout_ms: int = -1"
    };
    (@dequeue $count:literal) => {
        concat!(
            $count, ") -> (components: ...component_types) where component_types: list(type) >= 1; timeout_ms: int = -1"
        )
    };
}

pub const OPS: &[OpType] = queue_ops! {
    makers {
        "FIFOQueue", "", Fifo;
        "PaddingFIFOQueue", "", PaddedFifo;
        "RandomShuffleQueue", "min_after_dequeue: int = 0; seed: int = 0; seed2: int = 0; ", Shuffled;
    }
    users {
        "QueueEnqueue", queue_ops!(@enqueue), "; stateful", |node| Enqueue::waiting(node, false)?;
        "QueueEnqueueMany", queue_ops!(@enqueue), "; stateful", |node| Enqueue::waiting(node, true)?;
        "QueueDequeue", queue_ops!(@dequeue ""), "; stateful", |node| Dequeue::waiting(node, Amount::One)?;
        "QueueDequeueMany", queue_ops!(@dequeue ", n: int32"), "; stateful",
            |node| Dequeue::waiting(node, Amount::Exactly)?;
        "QueueDequeueUpTo", queue_ops!(@dequeue ", n: int32"), "; stateful",
            |node| Dequeue::waiting(node, Amount::UpTo)?;
        "QueueClose", ") -> () where cancel_pending_enqueues: bool = false", "; stateful",
            |node| Waiting::new(Close { cancels: node.get("cancel_pending_enqueues")? });
        "QueueSize", ") -> (size: int32)", " where stateful", |_| Inspect::Size;
        "QueueIsClosed", ") -> (is_closed: bool)", " where stateful", |_| Inspect::IsClosed;
    }
};

#[derive(PartialEq)]
enum Order {
    Fifo,
    PaddedFifo,
    Shuffled,
}

struct Queue {
    layout: Arc<Layout>,
    rules: Rules,
    state: Arc<Mutex<State>>,
}

fn handle(node: &Setup, order: Order) -> Result<Handle> {
    let layout = Arc::new(Layout::new(node, order == Order::PaddedFifo)?);
    let rules = Rules {
        capacity: node.get::<i64>("capacity")?.try_into().unwrap_or(i32::MAX as usize),
        reserve: node.get_or("min_after_dequeue", 0)?,
        shuffle: (order == Order::Shuffled).then(|| seeds(node)).transpose()?,
    };
    let Rules { capacity, reserve, .. } = rules;
    ensure!(
        order != Order::Shuffled || reserve < capacity,
        "min_after_dequeue {reserve} must be below capacity {capacity}"
    );
    let wanted = layout.clone();
    let handle =
        Handle::new(node, move |_| Queue { layout: layout.clone(), rules, state: Arc::new(State::new(rules).into()) })?;
    if let Handle::Shared(shared) = &handle {
        let queue: &Queue = shared.object()?;
        let (existing, wanted) = ((&queue.layout, queue.rules), (&wanted, rules));
        ensure!(existing == wanted, "the queue exists with {existing:?}, not {wanted:?}");
    }
    Ok(handle)
}

fn refuse_timeout(node: &Setup) -> Result<()> {
    ensure!(node.get::<i64>("timeout_ms")? == -1, "timeout_ms is not supported: give the run a timeout");
    Ok(())
}

fn done(outputs: Outputs) -> Pending {
    Box::pin(std::future::ready(Ok(outputs)))
}

struct Enqueue {
    is_batch: bool,
}

impl Enqueue {
    fn waiting(node: &Setup, is_batch: bool) -> Result<Waiting> {
        refuse_timeout(node).map(|()| Waiting::new(Self { is_batch }))
    }
}

impl WaitingOp for Enqueue {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn start(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Pending> {
        // A component may be a feed, whose memory its owner can change after the run.
        let tensors = (1..inputs.len()).map(|index| detached(inputs.take(index))).collect::<Result<_>>()?;
        let queue: &Queue = inputs[0].object()?;
        let tuples = if self.is_batch { queue.layout.rows(tensors) } else { queue.layout.one(tensors) }?;
        Ok(match tuples.len() {
            0 => done(outputs![]),
            _ => wait(&queue.state, Wish::Enqueue(tuples), |_| Ok(outputs![])),
        })
    }
}

#[derive(PartialEq)]
enum Amount {
    One,
    Exactly,
    /// Fewer only once the queue is closed.
    UpTo,
}

struct Dequeue {
    amount: Amount,
    dtypes: Vec<DType>,
}

impl Dequeue {
    fn waiting(node: &Setup, amount: Amount) -> Result<Waiting> {
        refuse_timeout(node)?;
        Ok(Waiting::new(Self { amount, dtypes: node.get("component_types")? }))
    }
}

impl WaitingOp for Dequeue {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let Some(Ok(queue)) = inputs[0].constant().map(Tensor::object::<Queue>) else { return Ok(facts![]) };
        queue.layout.check_dtypes(self.dtypes.iter().copied())?;
        Ok(queue.layout.facts(match self.amount {
            Amount::One => None,
            Amount::Exactly => Some(inputs[1].integer().filter(|&count| count >= 0).map_or(Dim::UNKNOWN, Dim::new)),
            Amount::UpTo => Some(Dim::UNKNOWN),
        }))
    }

    fn start(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Pending> {
        let Queue { layout, state, .. } = inputs[0].object()?;
        layout.check_dtypes(self.dtypes.iter().copied())?;
        if self.amount == Amount::One {
            return Ok(wait(state, Wish::Dequeue { count: 1, accepts_fewer: false }, |taken| Ok(taken[0].clone())));
        }
        layout.check_batchable()?;
        let (layout, pool, count) = (layout.clone(), host.pool(), inputs[1].integer().context(|| "n")?);
        let count = usize::try_from(count).map_err(|_| error!("cannot dequeue {count} elements"))?;
        let wish = Wish::Dequeue { count, accepts_fewer: self.amount == Amount::UpTo };
        Ok(match count {
            0 => done(layout.batch(&[], pool)?),
            _ => wait(state, wish, move |taken| layout.batch(taken, pool)),
        })
    }
}

struct Close {
    cancels: bool,
}

impl WaitingOp for Close {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn start(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Pending> {
        let Queue { state, .. } = inputs[0].object()?;
        if self.cancels {
            state.lock().close_now();
            return Ok(done(outputs![]));
        }
        Ok(wait(state, Wish::Close, |_| Ok(outputs![])))
    }
}

enum Inspect {
    Size,
    IsClosed,
}

impl Op for Inspect {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let state = inputs[0].object::<Queue>()?.state.lock();
        Ok(outputs![match self {
            Self::Size => Tensor::from_integers(DType::I32, &[], &[state.len() as i64])?,
            Self::IsClosed => Tensor::scalar(Bool::from(state.is_closed())),
        }])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

/// Empties the queue behind a handle, if it is one.
pub(crate) fn reset(handle: &Tensor) -> Option<Result<()>> {
    handle.object::<Queue>().ok()?.state.lock().reset();
    Some(Ok(()))
}
