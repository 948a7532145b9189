//! Ops on variables. A reference variable is passed as a handle too, so both kinds share them.

use tenrill_graph::prelude::*;
use tenrill_ops_array::gather::{Gather, GatherNd, gather};
use tenrill_ops_array::indices::BadIndices;
use tenrill_ops_array::shape::Measure;
use tenrill_ops_array::ungather::{picked_rows, ungather};

use crate::collection::variant::detached;
use crate::variable::Variable;

const REFERENCE: &str = "() -> (ref: ref dtype) where shape: shape; dtype: type; container: string = ''; \
                         shared_name: string = ''; stateful";
const READ: &str = "(resource: resource) -> (value: dtype) where dtype: type; stateful";

pub const OPS: &[OpType] = &[
    op!("Variable", REFERENCE, |node| Handle::new(node)?).no_gradient(),
    op!("VariableV2", REFERENCE, |node| Handle::new(node)?).no_gradient(),
    op!(
        "VarHandleOp",
        "() -> (resource: resource) where container: string = ''; shared_name: string = ''; debug_name: string = ''; \
         dtype: type; shape: shape; allowed_devices: list(string) = []; stateful",
        |node| Handle::new(node)?
    )
    .no_gradient(),
    op!("ReadVariableOp", READ, |node| ReadVariable::new(node.get("dtype")?))
        .gradient(|b| gradients![b => b.passed(0)]),
    op!(
        "ResourceGather",
        "(resource: resource, indices: Tindices) -> (output: dtype) where batch_dims: int = 0; \
         validate_indices: bool = true; dtype: type; Tindices: {indices}; stateful",
        |node| {
            let then: Arc<dyn Op> = match node.get("batch_dims")? {
                0 => Arc::new(Gather { batch_dims: 0 }),
                batch_dims => Arc::new(GatherPerBatch(batch_dims)),
            };
            ReadVariable { dtype: Some(node.get("dtype")?), shape: None, then: Some(then) }
        }
    )
    .gradient(gathered_gradient),
    op!(
        "ResourceGatherNd",
        "(resource: resource, indices: Tindices) -> (output: dtype) where dtype: type; Tindices: {indices}; stateful",
        |node| ReadVariable {
            dtype: Some(node.get("dtype")?),
            shape: None,
            then: Some(Arc::new(GatherNd(BadIndices::Fail)))
        }
    )
    .gradient(gathered_slices_gradient),
    op!(
        "VariableShape",
        "(input: resource) -> (output: out_type) where out_type: {indices} = int32; stateful",
        |node| ReadVariable { dtype: None, shape: None, then: Some(Arc::new(Measure::Shape(node.get("out_type")?))) }
    )
    .no_gradient(),
    op!("VarIsInitializedOp", "(resource: resource) -> (is_initialized: bool) where stateful", |_| IsInitialized)
        .no_gradient(),
    op!(
        "IsVariableInitialized",
        "(ref: ref dtype) -> (is_initialized: bool) where dtype: type; allows_uninitialized_input",
        |_| IsInitialized
    )
    .no_gradient(),
    op!(
        "AssignVariableOp",
        "(resource: resource, value: dtype) -> () where dtype: type; validate_shape: bool = false; stateful",
        |node| Write { change: Change::Set { keeps_shape: node.get("validate_shape")? }, is_ref: false }
    ),
    op!(
        "Assign",
        "(ref: ref T, value: T) -> (output_ref: ref T) where T: type; validate_shape: bool = true; \
         use_locking: bool = true; allows_uninitialized_input",
        |node| Write { change: Change::Set { keeps_shape: node.get("validate_shape")? }, is_ref: true }
    )
    .no_gradient(),
    op!("DestroyResourceOp", "(resource: resource) -> () where ignore_lookup_error: bool = true; stateful", |node| {
        Write { change: Change::Unset { must_exist: !node.get::<bool>("ignore_lookup_error")? }, is_ref: false }
    }),
    // Reads here never copy, so there is nothing to turn off.
    op!("DisableCopyOnRead", "(resource: resource) -> () where stateful", |_| tenrill_ops_array::identity::Identity),
];

struct Handle {
    /// `None` makes a new variable on each run.
    handle: Option<Tensor>,
    fact: Fact,
    declared: PartialShape,
    debug_name: String,
}

impl Handle {
    fn new(node: &Setup) -> Result<Self> {
        let declared: PartialShape = node.get("shape")?;
        let is_ref = node.signature.output_arg[0].is_ref;
        // The first version of the op wrote an unknown shape as a scalar's.
        let is_vague = node.signature.name == "Variable" && declared.dims().is_some_and(<[Dim]>::is_empty);
        let declared = if is_vague { PartialShape::UNKNOWN } else { declared };
        let is_named = node.get::<&str>("shared_name")? != tenrill_graph::Handle::ANONYMOUS;
        let variable = is_named.then(|| node.shared(|name| Ok(Variable::new(name, declared.clone())))).transpose()?;
        let fact = if is_ref { Fact::new(declared.clone()) } else { Fact::holding(declared.clone()) };
        let handle = variable.map(|variable| Tensor::from_object(DType::Resource, variable));
        Ok(Self { handle, fact, declared, debug_name: node.get_or("debug_name", "")?.into() })
    }
}

impl Op for Handle {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        // A new variable has no value to check the declared shape against.
        Ok(facts![if self.handle.is_some() { self.fact.clone() } else { Fact::scalar() }])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let anonymous =
            || Tensor::from_object(DType::Resource, Arc::new(Variable::new(&self.debug_name, self.declared.clone())));
        Ok(outputs![self.handle.clone().unwrap_or_else(anonymous)])
    }

    fn effect(&self) -> Effect {
        if self.handle.is_some() { Effect::None } else { Effect::Reads }
    }
}

/// Reads a variable, and may then apply an op to it and the other inputs.
#[derive(Clone)]
pub struct ReadVariable {
    /// `None` accepts any.
    pub dtype: Option<DType>,
    /// The shape that the plan was compiled for, if it counts on one.
    pub shape: Option<Shape>,
    pub then: Option<Arc<dyn Op>>,
}

impl ReadVariable {
    pub fn new(dtype: DType) -> Self {
        Self { dtype: Some(dtype), shape: None, then: None }
    }
}

impl Op for ReadVariable {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let value = Fact::new(self.shape.as_deref().map_or_else(|| inputs[0].held(), PartialShape::from));
        match &self.then {
            Some(op) => op.infer(&[&[&value], &inputs[1..]].concat()),
            None => Ok(facts![value]),
        }
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let variable: &Variable = inputs[0].object()?;
        let value = variable.read(self.dtype)?;
        if let Some(shape) = self.shape.as_deref().filter(|&shape| shape != value.shape()) {
            bail!(
                Aborted,
                "variable {} changed its shape from {shape:?} to {:?} during the run",
                variable.name(),
                value.shape()
            );
        }
        match &self.then {
            Some(op) => op.evaluate([value].into_iter().chain(inputs.iter().skip(1).cloned()), host),
            None => Ok(outputs![value]),
        }
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

/// A gather along the first axis after this many batch axes.
struct GatherPerBatch(i64);

impl Op for GatherPerBatch {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Gather { batch_dims: self.0 }.infer(&[inputs[0], inputs[1], &Fact::of_constant(Tensor::scalar(self.0))])
    }

    fn run(&self, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        ensure!(self.0 >= 0, "batch_dims is {}, but must not be negative", self.0);
        Ok(outputs![gather(&inputs[0], &inputs[1], self.0, self.0, host.pool())?])
    }
}

fn gathered_gradient(b: &Backward) -> Result<Gradients> {
    // Only its shape is used.
    let value = b.call("ReadVariableOp").input(b.input(0)).output()?;
    match b.get::<usize>("batch_dims")? {
        0 => gradients![b => picked_rows(&value, b.input(1), &b.grad()?)],
        axis => gradients![b => ungather(&value, b.input(1), &constant(axis)?, &constant(axis)?, &b.grad()?)],
    }
}

fn gathered_slices_gradient(b: &Backward) -> Result<Gradients> {
    let shape = call!("VariableShape", b.input(0)).attr("out_type", b.input(1).dtype());
    gradients![b => call!("ScatterNd", b.input(1), b.grad(), shape)]
}

struct IsInitialized;

impl Op for IsInitialized {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![Tensor::scalar(Bool::from(inputs[0].object().is_ok_and(Variable::is_initialized)))])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}

/// Sets a variable to its second input, or without one, unsets it.
pub struct Write {
    change: Change,
    is_ref: bool,
}

#[derive(Clone, Copy)]
enum Change {
    Set { keeps_shape: bool },
    Unset { must_exist: bool },
}

impl Write {
    fn apply(&self, variable: &Variable, stored: &mut Option<Tensor>, value: Option<Tensor>) -> Result<()> {
        match (self.change, value) {
            (Change::Set { keeps_shape }, Some(value)) => {
                let shape = match stored {
                    Some(_) => variable.expect(stored.as_ref(), Some(value.dtype()))?.shape().into(),
                    None if self.is_ref => {
                        variable.declared_shape().concrete().map_or(PartialShape::UNKNOWN, |shape| shape[..].into())
                    }
                    None => PartialShape::UNKNOWN,
                };
                ensure!(
                    !keeps_shape || shape.admits(value.shape()),
                    "cannot assign {:?} to a variable of shape {shape:?}",
                    value.shape()
                );
                // The value may be a feed, whose memory its owner can change after the run.
                *stored = Some(detached(value)?);
            }
            (change, _) => {
                let must_exist = matches!(change, Change::Unset { must_exist: true });
                ensure!(stored.take().is_some() || !must_exist, NotFound, "the variable does not exist");
            }
        }
        Ok(())
    }
}

impl Op for Write {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(if self.is_ref { facts![inputs[1].like()] } else { facts![] })
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let value = (inputs.len() > 1).then(|| inputs.take(1));
        if matches!(self.change, Change::Unset { .. }) && inputs[0].object::<Variable>().is_err() {
            let emptied = crate::table::reset(&inputs[0]).or_else(|| crate::queue::reset(&inputs[0]));
            let other = || Err(error!(Unimplemented, "only a variable, a queue or a hash table can be destroyed"));
            return emptied.unwrap_or_else(other).map(|()| outputs![]);
        }
        let variable: &Variable = inputs[0].object()?;
        variable.update(|stored| self.apply(variable, stored, value))?;
        Ok(if self.is_ref { outputs![inputs.take(0)] } else { outputs![] })
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}
