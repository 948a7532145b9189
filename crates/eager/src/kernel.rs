//! An op with its attrs checked and read, ready to run on a CPU.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;
use tenrill_graph::{Attrs, Inputs, Op, Operand, Outputs, PortType, Resources, Setup, Waiting};
use tenrill_ops::state::control::Control;
use tenrill_proto::{NodeDef, OpDef};
use tenrill_runtime::{Callable, Cancellation, Limits, PackedHandle, Session};
use tenrill_tensor::{Code, DType, Error, Result, Tensor, bail, ensure, error};

use crate::context::Engine;
use crate::functions::reached_ops;
use crate::handle::State;
use crate::{DeviceId, Handle};

pub(crate) struct Kernel {
    /// It has only the attrs that its op declares, with their defaults.
    pub node: NodeDef,
    inputs: SmallVec<[DType; 8]>,
    pub outputs: SmallVec<[DType; 8]>,
    body: Body,
    pub may_wait: bool,
}

enum Body {
    Op(Arc<dyn Op>),
    Call(Box<Callable>),
}

impl Kernel {
    pub fn new(session: &Session, signature: &OpDef, mut node: NodeDef) -> Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        ensure_complete(signature, &node)?;
        // State is kept by the node's name, and every kernel has its own.
        node.name = format!("{}_{}", node.op, SERIAL.fetch_add(1, Ordering::Relaxed));
        let attrs = Attrs { signature, given: &node.attr };
        attrs.validate()?;
        let (inputs, outputs) = (dtypes(&attrs.input_types()?)?, dtypes(&attrs.output_types()?)?);
        let op = primitive(session, &node, attrs)?;
        let is_stateful = |name: &String| tenrill_ops::registry().get(name).is_ok_and(|(_, op)| op.is_stateful);
        let may_wait = match &op {
            Some(op) => op.downcast::<Waiting>().is_some(),
            None => reached_ops(session, &node).iter().any(is_stateful),
        };
        let body = match op {
            Some(op) => Body::Op(op),
            None => Body::Call(Callable::new(session, node.clone())?.into()),
        };
        Ok(Self { node, inputs, outputs, body, may_wait })
    }

    #[inline]
    pub fn is_call(&self) -> bool {
        matches!(self.body, Body::Call(_))
    }

    /// Checks what can be known before it runs.
    #[inline]
    pub fn check(&self, inputs: &[Arc<Handle>], capacity: usize) -> Result<()> {
        let (op, count) = (&self.node.op, self.outputs.len());
        if inputs.len() != self.inputs.len() || inputs.iter().zip(&self.inputs).any(|(a, &b)| a.dtype() != b) {
            let expected: Vec<_> = self.inputs.iter().map(|dtype| dtype.name()).collect();
            let given: Vec<_> = inputs.iter().map(|input| input.dtype().name()).collect();
            bail!("{op} takes ({}), but got ({})", expected.join(", "), given.join(", "));
        }
        ensure!(count <= capacity, "{op} has {count} outputs, but there is room for {capacity}");
        Ok(())
    }

    /// An input that nothing else refers to loses its tensor. There may be more outputs than the signature has.
    #[inline]
    pub fn run(
        &self,
        engine: &Engine,
        inputs: &mut [Arc<Handle>],
        is_brief: bool,
        cancellation: Option<&Cancellation>,
    ) -> Result<Outputs> {
        let session = &engine.session;
        let limits = session.limits(None);
        let limits = Limits { cancellation: cancellation.unwrap_or(limits.cancellation), ..limits };
        let op = match &self.body {
            Body::Op(op) => op,
            Body::Call(callable) => return self.call(callable, engine, inputs, limits),
        };
        let _running = if is_brief { session.pool().enter_briefly() } else { session.pool().enter() };
        let host = session.host(limits);
        // Most ops have one or two inputs, which their caller still holds.
        let is_held = |input: &Arc<Handle>| Arc::strong_count(input) > 1;
        if let [first, ..] = &*inputs
            && inputs.len() <= 2
            && inputs.iter().all(is_held)
        {
            let (lent, operands) =
                ([first.local()?, inputs[inputs.len() - 1].local()?], &[0, 1].map(Operand::Constant));
            return op.run(&mut Inputs::lending(&operands[..inputs.len()], &lent, &mut []), &host);
        }
        let mut taken = SmallVec::<[Option<Tensor>; 2]>::new();
        let mut lent = SmallVec::<[&Tensor; 8]>::new();
        let mut operands = SmallVec::<[Operand; 8]>::new();
        for input in inputs {
            if let Some(tensor) = Handle::take_if_last(input) {
                operands.push(Operand::Last(taken.len() as u32));
                taken.push(Some(tensor));
            } else {
                operands.push(Operand::Constant(lent.len() as u32));
                lent.push(input.local()?);
            }
        }
        op.run(&mut Inputs::lending(&operands, &lent, &mut taken), &host)
    }

    /// Names the op in an error of [`run`](Self::run), as a call's errors do already.
    #[cold]
    pub fn explain(&self, error: Error) -> Error {
        if self.is_call() { error } else { error.context(&self.node.op) }
    }

    fn call(&self, callable: &Callable, engine: &Engine, inputs: &[Arc<Handle>], limits: Limits) -> Result<Outputs> {
        let arguments = inputs.iter().map(|input| argument(input)).collect::<Result<SmallVec<[_; 4]>>>()?;
        let mut graphs = engine.collects_graphs.load(Ordering::Relaxed).then(Vec::new);
        let outputs = callable.run(&engine.session, &arguments, limits, graphs.as_mut());
        if let Some(graphs) = graphs {
            engine.record(self, graphs);
        }
        outputs
    }
}

/// The code is TensorFlow's: it misses an attr first where it chooses a kernel, then where it counts the arguments.
fn ensure_complete(signature: &OpDef, node: &NodeDef) -> Result<()> {
    let missing: Vec<_> = signature.attr.iter().filter(|attr| !node.attr.contains_key(&attr.name)).collect();
    let names: Vec<_> = missing.iter().map(|attr| &attr.name).collect();
    let chooses_kernel = missing.iter().any(|attr| attr.r#type == "type" && attr.allowed_values.is_some());
    let arguments = signature.input_arg.iter().chain(&signature.output_arg);
    let mut needed = arguments.flat_map(|it| [&it.type_attr, &it.number_attr, &it.type_list_attr]);
    let is_needed = !chooses_kernel && needed.any(|name| names.contains(&name));
    let code = if is_needed { Code::NotFound } else { Code::InvalidArgument };
    let error = || Error::new(code, format_args!("the attrs {names:?} are not set, and no input implies them"));
    if missing.is_empty() { Ok(()) } else { Err(error()) }
}

fn dtypes(ports: &[PortType]) -> Result<SmallVec<[DType; 8]>> {
    let dtype = |port: &PortType| match port.is_ref {
        true => Err(error!(Unimplemented, "reference variables exist only in graphs: use a resource variable")),
        false => Ok(port.dtype),
    };
    ports.iter().map(dtype).collect()
}

/// The op, unless it is one that has to be compiled.
fn primitive(session: &Session, node: &NodeDef, attrs: Attrs) -> Result<Option<Arc<dyn Op>>> {
    let Ok((op_type, _)) = tenrill_ops::registry().get(&node.op) else { return Ok(None) };
    // A random stream, or a table or queue with no name, ends with its kernel. Variables with no name are all one.
    let is_variable = node.op == "VarHandleOp";
    let is_private = match attrs.get::<&[u8]>("shared_name") {
        Ok(name) => name.is_empty() && !is_variable,
        Err(_) => attrs.value("seed").is_some(),
    };
    let own = Resources::default();
    let resources = if is_private { &own } else { session.resources() };
    let path = if is_variable { "" } else { &node.name };
    let op = (op_type.build)(&Setup { attrs, name: &node.op, path, device: &node.device, resources })?;
    Ok(op.downcast::<Control>().is_none().then_some(op))
}

/// In a function, each node takes the part of a packed resource that is on its own device.
fn argument(input: &Handle) -> Result<Tensor> {
    let State::Packed(parts) = &input.state else { return input.local().cloned() };
    let part = |part: &Arc<Handle>| Ok((DeviceId::name(part.home).clone(), part.local()?.clone()));
    let packed = PackedHandle(parts.iter().map(part).collect::<Result<_>>()?);
    Ok(Tensor::from_object(DType::Resource, Arc::new(packed)))
}
