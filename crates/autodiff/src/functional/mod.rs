//! Gradients of calls, conditionals and loops.
//!
//! Each is split into a [`Pair`] of functions. The forward one takes the op's place, so nothing is computed twice. Both
//! are ordinary functions, which can be split in turn for a higher order.

mod body;
mod branch;
mod pair;
mod recorded;
mod repeat;
mod split;
mod symbolic;

use std::sync::Arc;

use tenrill_graph::array::{Array, Backward, Builder, Call, CallBuilder, Gradient, Gradients, Trace, Tracer};
use tenrill_graph::array::{call, current_builder, enter};
use tenrill_graph::{Attrs, Fact, FunctionSpec, PartialShape, call};
use tenrill_proto::NameAttrList;
use tenrill_tensor::{Code, DType, Result, ensure};

pub use self::body::{Body, Cut};
use self::branch::Branches;
pub use self::pair::{Ask, Pair, zero_gradient};
pub use self::recorded::{apply, forget_derived};
use self::repeat::Loop;
pub use self::symbolic::symbolic_gradient;
use crate::rules;
use crate::walk::SharedRule;

pub type Parameter = (DType, Fact);

pub enum Functional {
    Call(NameAttrList),
    Branches(Branches),
    Loop(Loop),
    /// A `SymbolicGradient`, with the dtypes of its outputs.
    Symbolic(NameAttrList, Vec<DType>),
}

type Reader = fn(Attrs) -> Result<Functional>;

fn reader(op: &str) -> Option<Reader> {
    let reader: Reader = match op {
        "PartitionedCall" | "StatefulPartitionedCall" => |attrs| attrs.get("f").map(Functional::Call),
        "XlaLaunch" | "XlaLaunchV2" => |attrs| attrs.get("function").map(Functional::Call),
        "SymbolicGradient" => |attrs| Ok(Functional::Symbolic(attrs.get("f")?, attrs.get("Tout")?)),
        "If" | "StatelessIf" => |attrs| {
            let functions = vec![attrs.get("then_branch")?, attrs.get("else_branch")?];
            Ok(Functional::Branches(Branches { is_case: false, functions }))
        },
        "Case" | "StatelessCase" => {
            |attrs| Ok(Functional::Branches(Branches { is_case: true, functions: attrs.get("branches")? }))
        }
        "While" | "StatelessWhile" => |attrs| {
            let (cond, body, shapes) = (attrs.get("cond")?, attrs.get("body")?, attrs.get("output_shapes")?);
            Ok(Functional::Loop(Loop { cond, body, shapes }))
        },
        _ => return None,
    };
    Some(reader)
}

pub fn takes_functions(op: &str) -> bool {
    reader(op).is_some()
}

impl Functional {
    /// `None` for an ordinary op, and for one that has a registered rule.
    pub fn of(builder: &dyn Builder, call: &Call) -> Result<Option<Self>> {
        let reader = reader(&call.op);
        if (reader.is_none() && builder.registry().contains(&call.op))
            || rules::registered(&call.op, &call.attrs).is_some()
        {
            return Ok(None);
        }
        let signature = builder.signature(&call.op)?;
        let Some(reader) = reader else {
            return Ok(Some(Self::Call(NameAttrList { name: call.op.to_string(), attr: call.attrs.clone() })));
        };
        let attrs = Attrs { signature: &signature, given: &call.attrs };
        call.validate(&signature).and_then(|()| reader(attrs)).map(Some)
    }

    pub fn functions(&self) -> Vec<&NameAttrList> {
        match self {
            Self::Call(function) | Self::Symbolic(function, _) => vec![function],
            Self::Branches(branches) => branches.functions.iter().collect(),
            Self::Loop(repeat) => vec![&repeat.cond, &repeat.body],
        }
    }

    /// The rule of a call whose function has a gradient function.
    pub fn declared_rule(&self, builder: &dyn Builder) -> Option<SharedRule<'static>> {
        let Self::Call(function) = self else { return None };
        let name = builder.functions().gradient(&function.name)?.into();
        let gradient = NameAttrList { name, attr: function.attr.clone() };
        Some(Arc::new(move |b: &Backward| call_gradient(gradient.clone(), b)))
    }

    /// The functions are those of the current builder.
    pub fn split(&self, ask: &Ask) -> Result<Pair> {
        // The shapes of one call need not suit a branch that it does not take.
        let may_be_shapes = |split: &Result<Pair>| {
            split.as_ref().is_err_and(|error| error.code() == Code::InvalidArgument) && self.has_branches(ask)
        };
        let mut split = self.split_exactly(ask);
        for vague in [ask.with_ranks(), ask.with_no_shapes()] {
            if vague != *ask && may_be_shapes(&split) {
                split = self.split_exactly(&vague);
            }
        }
        split
    }

    fn has_branches(&self, ask: &Ask) -> bool {
        match self {
            Self::Branches(_) => true,
            Self::Symbolic(..) => false,
            Self::Call(body) | Self::Loop(Loop { body, .. }) => {
                Body::load(body, &ask.inputs).is_ok_and(|body| split::has_conditionals(&body.graph))
            }
        }
    }

    fn split_exactly(&self, ask: &Ask) -> Result<Pair> {
        match self {
            Self::Call(function) => split::split(&function.name, Body::load(function, &ask.inputs)?, ask, &[]),
            Self::Branches(branches) => branches.split(ask),
            Self::Loop(repeat) => repeat.split(ask),
            Self::Symbolic(function, dtypes) => {
                let _entered = enter(Tracer::nested()?);
                Self::Call(symbolic::expand(function, &ask.inputs, dtypes)?.register()?).split(ask)
            }
        }
    }
}

/// Applies a function from an op's inputs and its outputs' gradients to the inputs' gradients.
pub fn call_gradient(function: NameAttrList, b: &Backward) -> Result<Gradients> {
    let seeds = (0..b.outputs.len()).map(|index| b.grad_of(index));
    let arguments = b.inputs.iter().cloned().map(Ok).chain(seeds).collect::<Result<Vec<_>>>()?;
    let name = function.name.clone();
    let results = call_function(function, &arguments)?.all()?;
    let (expected, count) = (b.inputs.len(), results.len());
    ensure!(expected == count, "{name} gives {count} gradients for {expected} inputs");
    Ok(results.into_iter().map(|result| Some(Gradient::Dense(result))).collect())
}

fn trace(name: &str, parameters: &[Parameter], body: impl FnOnce(Vec<Array>) -> Result<Vec<Array>>) -> Result<Trace> {
    let tracer = Tracer::nested()?;
    let parameters = parameters.iter().map(|(dtype, fact)| tracer.parameter("input", *dtype, fact.clone()));
    let (parameters, _entered) = (parameters.collect::<Result<_>>()?, enter(tracer.clone()));
    tracer.finish(FunctionSpec { name, append_hash: true, ..Default::default() }, &body(parameters)?, &[])
}

/// Starts a call of one of the current builder's functions.
pub fn call_function(function: NameAttrList, arguments: &[Array]) -> Result<CallBuilder> {
    let signature = current_builder()?.signature(&function.name)?;
    let ports = Attrs { signature: &signature, given: &function.attr }.output_types()?;
    let dtypes: Vec<_> = ports.iter().map(|port| port.dtype).collect();
    let op = if signature.is_stateful { "StatefulPartitionedCall" } else { "PartitionedCall" };
    Ok(call(op).inputs(arguments).attr("f", function).attr("Tout", dtypes))
}

/// Rules use a saved handle only for its variable's shape, so it has no gradient.
fn for_saving(array: Array) -> Result<Array> {
    if array.dtype() == DType::Resource { array.stop_gradient() } else { Ok(array) }
}

fn empty_list(dtype: DType) -> Result<Array> {
    call!("EmptyTensorList", -1, -1).attr("element_dtype", dtype).output()
}

/// What takes the place of a value that was not computed. It has the value's rank, and as few elements as can be.
fn stand_in(dtype: DType, shape: &PartialShape) -> Result<Array> {
    if dtype == DType::Variant {
        return empty_list(DType::F32);
    }
    let shape = shape.dims().map_or(PartialShape::UNKNOWN, |dims| PartialShape::of_rank(dims.len()));
    call("FakeParam").attr("dtype", dtype).attr("shape", shape).output()
}
