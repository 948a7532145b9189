//! Importing one node.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenrill_graph::{Attrs, Effect, NodeId, Op, Output, PortType, Setup, Waiting};
use tenrill_ops::array::identity::{Constant, Identity};
use tenrill_ops::state::control::Control;
use tenrill_ops::state::variable_ops::ReadVariable;
use tenrill_proto::{Message, NameAttrList, NodeDef};
use tenrill_tensor::{DType, Error, Result, bail, ensure, error};

use super::body::{Body, Imported, Scope};
use super::liveness::Live;
use super::ops::{Component, Fail, Keep};
use super::{Edge, Importer};
use crate::program::{Kind, Value, Values};

/// An op and its types.
pub(super) struct Built {
    op_name: &'static str,
    op: Arc<dyn Op>,
    inputs: SmallVec<[PortType; 8]>,
    pub outputs: SmallVec<[PortType; 8]>,
}

/// Stateless ops by name and attrs. Equal nodes share one, which is how duplicates are found later.
pub(super) type BuiltOps = FxHashMap<Vec<u8>, Rc<Built>>;

impl Importer<'_> {
    pub(super) fn import_node(&mut self, body: &Body, scope: &Scope, id: NodeId, path: &str) -> Result<Imported> {
        let node = &body.nodes[id];
        let mut live = scope.live_after(&node.control_inputs);
        if self.graph.signature(&node.def.op).is_err() {
            self.stage_after(body, scope, &[id], false);
            return Ok(self.import_unknown(body, scope, id, live));
        }
        let built = self.build(&node.def, path)?;
        let waits = built.op.downcast::<Waiting>().is_some();
        let has_blocks = matches!(built.op.downcast(), Some(Control::Branch(..) | Control::While { .. }));
        self.stages.are_needed |= waits;
        self.stages.waits.extend(waits.then_some(self.device));
        self.stage_after(body, scope, &[id], waits || has_blocks);
        let mut inputs = self.inputs(body, scope, id, &built)?;
        match built.op.downcast::<Control>() {
            Some(Control::Merge) => return Ok(self.merge(inputs, &built.inputs)),
            Some(Control::Trigger) => return Ok(Imported { live: scope.live.clone(), ..Imported::default() }),
            _ => inputs.iter().for_each(|input| live.add_all(&input.live)),
        }
        // A reference variable is read when its consumer runs, and an identity is no consumer.
        let passes_references = matches!(node.def.op.as_str(), "Identity" | "IdentityN");
        for (input, port) in inputs.iter_mut().zip(&built.inputs) {
            input.live = live.clone();
            if !port.is_ref && !passes_references {
                *input = self.dereference(input.clone());
            }
        }
        let outputs = match built.op.downcast::<Control>() {
            Some(Control::Switch) => self.switch(&inputs[0], inputs[1].value),
            Some(&Control::SwitchN(sides)) => self.switch_by_index(&inputs[0], inputs[1].value, sides),
            Some(Control::FrameEdge) if body.op(id) == "NextIteration" => inputs,
            Some(Control::FrameEdge) => bail!("it belongs to a loop, and cannot be used from outside it"),
            Some(control) => self.import_functional(control, inputs, &live, &built.outputs, path)?,
            None if built.op.downcast::<Identity>().is_some() => inputs,
            None => self.import_op(&built, &inputs, &live),
        };
        Ok(Imported { outputs, live, ..Imported::default() })
    }

    fn import_op(&mut self, built: &Built, inputs: &[Edge], live: &Live) -> Vec<Edge> {
        let values = match built.op.downcast::<Constant>() {
            Some(Constant(tensor)) => Values::from_slice(&[self.program.add_constant(tensor.clone())]),
            None => {
                let held = |port: &PortType| if port.is_ref { DType::Resource } else { port.dtype };
                let dtypes: SmallVec<[_; 4]> = built.outputs.iter().map(held).collect();
                let values: Values = inputs.iter().map(|input| self.on_this_device(input)).collect();
                self.emit(built.op_name, built.op.clone(), &values, &dtypes, live)
            }
        };
        let updated = inputs.first().filter(|input| input.reference.is_some());
        let edge = |(value, port): (Value, &PortType)| match updated {
            // An op that updates a reference variable returns that same variable.
            Some(variable) if port.is_ref => variable.clone(),
            _ => Edge { value, reference: port.is_ref.then_some(port.dtype), live: live.clone() },
        };
        values.into_iter().zip(&built.outputs).map(edge).collect()
    }

    fn on_this_device(&mut self, input: &Edge) -> Value {
        if !self.may_have_packed_handles || self.program.dtype(input.value) != DType::Resource {
            return input.value;
        }
        let component = Arc::new(Component(self.devices[self.device].clone()));
        self.emit("PackedHandle", component, &[input.value], &[DType::Resource], &input.live)[0]
    }

    fn import_unknown(&mut self, body: &Body, scope: &Scope, id: NodeId, mut live: Live) -> Imported {
        let node = &body.nodes[id];
        for input in &node.inputs {
            let known = body.given.get(input).or_else(|| scope.get(&input.node)?.outputs.get(input.index));
            live.add_all(known.map_or(&Live::default(), |edge| &edge.live));
        }
        self.place(&live, &[], true);
        let failure = self.program.add_node("unknown op", Kind::Op(Arc::new(Fail(unknown_op(&node.def.op)))), &[], &[]);
        Imported { outputs: Vec::new(), live, failure: Some(failure), ..Imported::default() }
    }

    pub(super) fn build(&mut self, def: &NodeDef, path: &str) -> Result<Rc<Built>> {
        let attrs = self.graph.attrs(def)?;
        // A `TensorSummary` includes the name of its node.
        let key = (!attrs.signature.is_stateful && !matches!(def.op.as_str(), "Const" | "TensorSummary"))
            .then(|| identity(def, attrs));
        if let Some(built) = key.as_ref().and_then(|key| self.built.get(key)) {
            return Ok(built.clone());
        }
        attrs.validate()?;
        let device = &if attrs.signature.is_stateful { self.devices[self.device].to_string() } else { String::new() };
        let (op_name, op): (_, Arc<dyn Op>) = match self.graph.registry().get(&def.op) {
            Ok((op, _)) => {
                (op.name, (op.build)(&Setup { attrs, name: &def.name, path, device, resources: self.resources })?)
            }
            Err(_) => ("Call", Arc::new(Control::Call(NameAttrList { name: def.op.clone(), attr: def.attr.clone() }))),
        };
        let built = Rc::new(Built { op_name, op, inputs: attrs.input_types()?, outputs: attrs.output_types()? });
        self.built.extend(key.map(|key| (key, built.clone())));
        Ok(built)
    }

    /// A node's inputs, checked against its signature.
    pub(super) fn inputs(&mut self, body: &Body, scope: &Scope, id: NodeId, built: &Built) -> Result<Vec<Edge>> {
        let sources = &body.nodes[id].inputs;
        ensure!(sources.len() == built.inputs.len(), "expected {} inputs, got {}", built.inputs.len(), sources.len());
        let mut edges = Vec::with_capacity(sources.len());
        for (index, (&source, port)) in sources.iter().zip(&built.inputs).enumerate() {
            let edge = self.edge(body, scope, source, Some(*port))?;
            let dtype = edge.reference.unwrap_or(self.program.dtype(edge.value));
            ensure!(dtype == port.dtype, "input {index} must be {}, but is {dtype}", port.dtype);
            ensure!(edge.reference.is_some() || !port.is_ref, "input {index} must be a reference variable");
            edges.push(edge);
        }
        Ok(edges)
    }

    /// The imported form of a tensor. An unknown op's output has whichever type is `expected`.
    pub(super) fn edge(
        &mut self,
        body: &Body,
        scope: &Scope,
        output: Output,
        expected: Option<PortType>,
    ) -> Result<Edge> {
        if let Some(edge) = body.given.get(&output) {
            return Ok(edge.clone());
        }
        let missing = || error!("node {} has no output {}", body.path(output.node), output.index);
        let imported = scope.get(&output.node).ok_or_else(missing)?;
        let Some(failure) = imported.failure else {
            return imported.outputs.get(output.index).cloned().ok_or_else(missing);
        };
        let port = expected.unwrap_or(PortType { dtype: DType::F32, is_ref: false });
        let value = self.program.add_output(failure, if port.is_ref { DType::Resource } else { port.dtype });
        Ok(Edge { value, reference: port.is_ref.then_some(port.dtype), live: imported.live.clone() })
    }

    pub(super) fn dereference(&mut self, edge: Edge) -> Edge {
        let Some(dtype) = edge.reference else { return edge };
        let value =
            self.emit("ReadVariableOp", Arc::new(ReadVariable::new(dtype)), &[edge.value], &[dtype], &edge.live)[0];
        Edge { value, reference: None, live: edge.live }
    }

    /// Has a tensor computed although nothing uses it.
    pub(super) fn keep(&mut self, edge: &Edge) {
        self.emit("target", Arc::new(Keep), &[edge.value], &[], &edge.live);
    }

    pub(super) fn emit(
        &mut self,
        op_name: &'static str,
        op: Arc<dyn Op>,
        inputs: &[Value],
        dtypes: &[DType],
        live: &Live,
    ) -> Values {
        let inputs = self.place(live, inputs, op.effect() != Effect::None);
        let id = self.program.add_node(op_name, Kind::Op(op), &inputs, dtypes);
        self.program.node(id).outputs.clone()
    }
}

fn identity(def: &NodeDef, attrs: Attrs) -> Vec<u8> {
    let mut key = [def.op.as_bytes(), b"\0"].concat();
    for attr in &attrs.signature.attr {
        key.extend(attrs.value(&attr.name).map_or(vec![0xff], Message::encode_length_delimited_to_vec));
    }
    key
}

fn unknown_op(op: &str) -> Error {
    let advice = match op {
        "XlaCallModule" => ": it holds a StableHLO program, so export the model with the TensorFlow back end instead",
        _ => "",
    };
    error!(NotFound, "op {op} is not supported{advice}")
}
