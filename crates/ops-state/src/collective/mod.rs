//! Collectives: ops that several devices run together, each with a part of the input.

mod local;
pub mod operation;

use std::fmt;
use std::time::Duration;

use operation::{Operation, Part, Reduction};
use tenrill_graph::prelude::*;
use tenrill_graph::{DeviceName, Resources};
use tenrill_ops_math::BinaryFn;
use tenrill_tensor::Error;

/// How the members of a collective reach each other.
pub trait Transport: Send + Sync {
    /// Gives this member's result, once the whole group has joined. A failure is one for every member that has.
    fn join(&self, member: &Member, part: Part, pool: Pool) -> Result<Pending>;

    /// Fails the collectives in progress and all later ones.
    fn abort(&self, error: Error);
}

/// What the members of one collective have in common.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instance {
    pub group_key: i64,
    pub instance_key: i64,
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "collective {} of group {}", self.instance_key, self.group_key)
    }
}

pub struct Member {
    pub instance: Instance,
    pub group_size: usize,
    pub device: DeviceName,
    pub timeout: Option<Duration>,
}

/// The transport that all of a session's devices share.
fn transport(resources: &Resources) -> Result<Arc<Box<dyn Transport>>> {
    resources.get_or_create("", "", "", || Ok(Box::new(local::Local::default()) as Box<dyn Transport>))
}

/// Fails the session's collectives with `error`, those in progress and all later ones.
pub fn abort(resources: &Resources, error: Error) -> Result<()> {
    transport(resources).map(|transport| transport.abort(error))
}

/// The first versions have their keys in attrs, and the second in inputs.
macro_rules! signature {
    (attrs $input:literal, $types:literal, $attrs:expr) => {
        concat!(
            "(", $input, ") -> (data: T) where T: ", $types, "; group_size: int; group_key: int; instance_key: int; ",
            $attrs, signature!(@end "")
        )
    };
    (inputs $before:literal, $after:literal, $attrs:expr, $more:expr) => {
        concat!(
            "(", $before, "group_size: int32, group_key: int32, instance_key: int32", $after, ") -> (data: T) where T: ",
            $attrs, signature!(@end $more)
        )
    };
    (ordered $attrs:expr, $more:literal) => {
        signature!(
            inputs "input: T, ", ", ordering_token: Nordering_token * resource", $attrs,
            concat!("; is_stateless: bool = false; Nordering_token: int >= 0 = 0", $more)
        )
    };
    (@end $more:expr) => {
        concat!("; communication_hint: string = 'auto'; timeout_seconds: float = 0", $more, "; stateful; distributed")
    };
    (@reduction) => {
        "merge_op: {'Min', 'Max', 'Mul', 'Add'}; final_op: {'Id', 'Div'}"
    };
}

const REDUCE_V2: &str =
    signature!(ordered concat!("{floats, indices}; ", signature!(@reduction)), "; max_subdivs_per_device: int = -1");

pub const OPS: &[OpType] = &[
    op!(
        "CollectiveReduce",
        signature!(
            attrs "input: T", "{floats, indices}",
            concat!(signature!(@reduction), "; subdiv_offsets: list(int); wait_for: list(int) = []")
        ),
        |node| Collective::waiting(node, Operation::Reduce(reduction(node)?))?
    ),
    op!("CollectiveReduceV2", REDUCE_V2, |node| Collective::waiting(node, Operation::Reduce(reduction(node)?))?),
    op!("CollectiveReduceScatterV2", REDUCE_V2, |node| {
        Collective::waiting(node, Operation::ReduceScatter(reduction(node)?))?
    }),
    op!(
        "CollectiveGather",
        signature!(attrs "input: T", "{indices, float32, float16, float64}", "shape: shape"),
        |node| Collective::waiting(node, Operation::Gather)?
    ),
    op!("CollectiveGatherV2", signature!(ordered "{indices, float32, float16, float64}", ""), |node| {
        Collective::waiting(node, Operation::Gather)?
    }),
    op!("CollectiveAllToAllV2", signature!(ordered "{floats, indices}", ""), |node| {
        Collective::waiting(node, Operation::AllToAll)?
    }),
    op!(
        "CollectiveBcastSend",
        signature!(attrs "input: T", "{indices, bool, float32, float16, float64}", "shape: shape"),
        |node| Collective::waiting(node, Operation::Broadcast)?
    ),
    op!(
        "CollectiveBcastRecv",
        signature!(attrs "", "{indices, bool, float32, float16, float64}", "shape: shape"),
        |node| Collective::waiting(node, Operation::Broadcast)?
    ),
    op!(
        "CollectiveBcastSendV2",
        signature!(inputs "input: T, ", "", "{indices, bool, float32, float16, float64}", ""),
        |node| Collective::waiting(node, Operation::Broadcast)?
    ),
    op!(
        "CollectiveBcastRecvV2",
        signature!(
            inputs "", ", shape: Tshape", "{indices, bool, float32, float16, float64}; Tshape: {indices} = int32", ""
        ),
        |node| Collective::waiting(node, Operation::Broadcast)?
    ),
];

/// The group's size, its key, and the instance's key.
const KEYS: [&str; 3] = ["group_size", "group_key", "instance_key"];

fn reduction(node: &Setup) -> Result<Reduction> {
    let merge = match node.get("merge_op")? {
        "Min" => BinaryFn::Minimum,
        "Max" => BinaryFn::Maximum,
        "Mul" => BinaryFn::Mul,
        _ => BinaryFn::Add,
    };
    Ok(Reduction { merge, averages: node.get::<&str>("final_op")? == "Div" })
}

struct Collective {
    operation: Operation,
    dtype: DType,
    /// Without one it receives a broadcast, of the shape in its attr or its last input.
    has_input: bool,
    declared: PartialShape,
    /// The [`KEYS`], unless they are inputs.
    keys: Option<Integers>,
    device: DeviceName,
    timeout: Option<Duration>,
    transport: Arc<Box<dyn Transport>>,
}

impl Collective {
    fn waiting(node: &Setup, operation: Operation) -> Result<Waiting> {
        let seconds: f32 = node.get("timeout_seconds")?;
        Ok(Waiting::new(Self {
            operation,
            dtype: node.get("T")?,
            has_input: node.signature.input_arg.first().is_some_and(|first| first.name == "input"),
            declared: node.get_or("shape", PartialShape::UNKNOWN)?,
            keys: node.value(KEYS[0]).map(|_| KEYS.iter().map(|key| node.get(key)).collect()).transpose()?,
            device: node.device.parse()?,
            timeout: Duration::try_from_secs_f32(seconds).ok().filter(|_| seconds > 0.0),
            transport: transport(node.resources)?,
        }))
    }

    fn member(&self, inputs: &Inputs) -> Result<Member> {
        let key = |index: usize| match &self.keys {
            Some(keys) => Ok(keys[index]),
            None => inputs[usize::from(self.has_input) + index].integer().context(|| KEYS[index]),
        };
        let (size, instance) = (key(0)?, Instance { group_key: key(1)?, instance_key: key(2)? });
        ensure!(size > 0, "group_size must be positive, but is {size}");
        Ok(Member { instance, group_size: size as usize, device: self.device.clone(), timeout: self.timeout })
    }

    fn part(&self, inputs: &mut Inputs) -> Result<Part> {
        let input = self.has_input.then(|| inputs.take(0));
        let shape = match (&input, &self.keys) {
            (Some(input), _) => input.shape().into(),
            (None, Some(_)) => {
                self.declared.concrete().ok_or_else(|| error!("shape {:?} must be known", self.declared))?
            }
            (None, None) => Dim::concrete(&inputs[KEYS.len()].integers()?.into_iter().map(Dim::new).collect::<Dims>())?,
        };
        Ok(Part { operation: self.operation, dtype: self.dtype, shape, input })
    }
}

impl WaitingOp for Collective {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        if !self.has_input {
            let shape = inputs.get(KEYS.len()).map_or(Ok(self.declared.clone()), |shape| shape.as_shape())?;
            return Ok(facts![Fact::new(shape)]);
        }
        let size = self.keys.as_ref().map_or_else(|| inputs[1].integer(), |keys| Some(keys[0]));
        let size = size.filter(|&size| size > 0).map_or(Dim::UNKNOWN, Dim::new);
        let mut shape = inputs[0].shape.clone();
        match (self.operation, shape.0.as_mut().and_then(|dims| dims.first_mut())) {
            (Operation::Gather, Some(rows)) => *rows = *rows * size,
            (Operation::ReduceScatter(_), Some(rows)) => *rows = rows.combine(size, i64::checked_div),
            _ => {}
        }
        Ok(facts![Fact::new(shape)])
    }

    fn start(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Pending> {
        self.transport.join(&self.member(inputs)?, self.part(inputs)?, host.pool())
    }
}
