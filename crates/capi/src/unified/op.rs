//! `TF_AbstractOp`.

use std::ffi::c_int;
use std::sync::Arc;

use tenrill_graph::Attrs;
use tenrill_graph::array::{Array, Arrays, Builder, Call, CallBuilder, call, current_builder};
use tenrill_tensor::{Result, bail, ensure, error};

use super::Context;
use super::output_list::OutputList;
use crate::boundary::{Text, array, guard, required};
use crate::status::Status;
use crate::tape::recorded;

struct Op {
    context: Context,
    /// Its type, and the call so far.
    started: Option<(String, CallBuilder)>,
    is_named: bool,
}

impl Op {
    /// While tracing, an op needs its type, then its name, and then the rest.
    fn ready(&mut self, step: &str) -> Result<&mut (String, CallBuilder)> {
        let has_name = self.is_named || matches!(self.context, Context::Eager(_));
        let started = self.started.as_mut().filter(|_| has_name);
        started
            .ok_or_else(|| error!(FailedPrecondition, "an op needs its type, and in a trace its name, before {step}"))
    }

    fn execute(&mut self, inputs: Vec<Array>, capacity: Option<usize>) -> Result<Arrays> {
        let (op, started) = self.ready("it is executed")?.clone();
        match &self.context {
            Context::Eager(_) => {
                ensure!(!inputs.iter().any(Array::is_traced), "{op} runs eagerly, but an input is traced");
                let capacity = capacity.ok_or_else(|| error!("call TF_OutputListSetNumOutputs before an eager op"))?;
                apply(self.context.builder(), &op, started, inputs, capacity)
            }
            Context::Tracing(tracing) => {
                if let Some(index) = inputs.iter().position(|input| !tracing.tracer.owns(input)) {
                    bail!("input {index} of {op} was not traced in {}, and a function cannot capture it", tracing.name);
                }
                let outputs = apply(self.context.builder(), &op, started, inputs, capacity.unwrap_or(usize::MAX))?;
                (self.started, self.is_named) = (None, false);
                Ok(outputs)
            }
        }
    }
}

/// The inputs come in one array, so the first argument that is a list takes those that the others leave.
fn apply(
    builder: Arc<dyn Builder>,
    op: &str,
    mut started: CallBuilder,
    inputs: Vec<Array>,
    capacity: usize,
) -> Result<Arrays> {
    let signature = builder.signature(op)?;
    let (expected, given) = (signature.input_arg.len(), inputs.len());
    let list = signature.input_arg.iter().position(|input| input.number_attr.len() + input.type_list_attr.len() > 0);
    ensure!(
        given == expected || (list.is_some() && given + 1 >= expected),
        "{op} takes {expected} inputs, not {given}"
    );
    let mut inputs = inputs.into_iter();
    for argument in 0..expected {
        started = started.inputs(inputs.by_ref().take(if list == Some(argument) { given + 1 - expected } else { 1 }));
    }
    let call: Call = started.finish(&*builder)?;
    let count = Attrs { signature: &signature, given: &call.attrs }.output_types()?.len();
    ensure!(count <= capacity, "{op} has {count} outputs, but the list is for {capacity}");
    recorded(builder, || current_builder()?.apply(call))
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewAbstractOp(context: Option<&Context>) -> Option<Box<Op>> {
    Some(Op { context: context?.clone(), started: None, is_named: false }.into())
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteAbstractOp(_: Option<Box<Op>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_AbstractOpSetOpType(op: Option<&mut Op>, kind: Text, status: Option<&mut Status>) {
    guard(status, || {
        let (op, kind) = (required(op)?, kind.get().into_owned());
        ensure!(!op.is_named, FailedPrecondition, "an op's type cannot change once it has a name");
        if let Context::Eager(context) = &op.context {
            context.signature(&kind)?;
        }
        op.started = Some((kind.clone(), call(kind)));
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_AbstractOpSetOpName(op: Option<&mut Op>, name: Text, status: Option<&mut Status>) {
    guard(status, || {
        let op = required(op)?;
        let Context::Tracing(tracing) = &op.context else { bail!("an eager op has no name") };
        ensure!(!op.is_named, FailedPrecondition, "the op has a name already");
        let (kind, started) =
            op.started.take().ok_or_else(|| error!(FailedPrecondition, "an op needs its type before its name"))?;
        (op.started, op.is_named) = (Some((kind, started.name(tracing.node_name(&name.get())))), true);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_AbstractOpSetAttrType(op: Option<&mut Op>, name: Text, dtype: c_int, status: Option<&mut Status>) {
    guard(status, || {
        let ((_, started), dtype) = (required(op)?.ready("an attr")?, tenrill_proto::dtype(dtype)?);
        *started = std::mem::take(started).attr(&name.get(), dtype);
        Ok(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_ExecuteOperation(
    op: Option<&mut Op>,
    count: c_int,
    inputs: *const Option<&Array>,
    outputs: Option<&mut OutputList>,
    status: Option<&mut Status>,
) {
    guard(status, || {
        // SAFETY: the caller's array.
        let inputs = unsafe { array(inputs, count) }?.iter().map(|&input| required(input).cloned());
        let outputs = required(outputs)?;
        let results = required(op)?.execute(inputs.collect::<Result<_>>()?, outputs.capacity)?;
        outputs.fill(results);
        Ok(())
    });
}
