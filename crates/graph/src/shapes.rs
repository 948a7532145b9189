//! The shapes of a graph's tensors, inferred as a node is added or, for an imported one, when someone asks.
//!
//! These are for inspection. They trust what placeholders and files declare, so the compiler does not use them.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tenrill_proto::handle_data::ShapeAndType;
use tenrill_proto::{HandleData, TensorShapeProto};
use tenrill_tensor::{Code, DType, Result, ensure};

use crate::inference::{Inference, Known};
use crate::kinds::Types;
use crate::{Attrs, Fact, Facts, Graph, Node, NodeId, Op, Output, PartialShape, PortType};

#[derive(Default)]
pub(crate) struct Shapes {
    /// The output shapes that files and programs claim.
    declared: FxHashMap<NodeId, Vec<TensorShapeProto>>,
    /// What programs claim is behind handles.
    handles: FxHashMap<Output, HandleData>,
    known: Mutex<Known>,
    /// The output types of the nodes that were built, which is quicker than reading their attrs.
    types: Vec<Types>,
    /// Every node before this one is known.
    settled: NodeId,
}

impl Clone for Shapes {
    fn clone(&self) -> Self {
        Self { declared: self.declared.clone(), handles: self.handles.clone(), ..Self::default() }
    }
}

impl Shapes {
    pub fn declare(&mut self, id: NodeId, shapes: Vec<TensorShapeProto>) {
        if !shapes.is_empty() {
            self.declared.insert(id, shapes);
        }
    }

    pub fn record(&mut self, id: NodeId, facts: Facts) {
        *self.known.get_mut().slot(id) = Some(facts);
    }

    pub fn record_types(&mut self, id: NodeId, types: &[PortType]) {
        self.types.resize(id, Types::new());
        self.types.push(Types::from_slice(types));
    }

    pub fn recorded_type(&self, output: Output) -> Option<PortType> {
        self.types.get(output.node)?.get(output.index).copied()
    }

    /// This node and the later ones are inferred again when someone asks.
    pub fn forget_from(&mut self, id: NodeId) {
        self.known.get_mut().forget_from(id);
        self.types.truncate(id);
        self.settled = self.settled.min(id);
    }

    /// Forgets all about a node that is removed.
    pub fn remove(&mut self, id: NodeId) {
        self.declared.remove(&id);
        self.forget_from(id);
    }

    /// Adds what is declared, where that agrees with what was inferred.
    pub fn add_declared(&self, node: NodeId, facts: &mut Facts) {
        let Some(declared) = self.declared.get(&node) else { return };
        facts.resize(facts.len().max(declared.len()), Fact::UNKNOWN);
        for (index, (fact, declared)) in facts.iter_mut().zip(declared).enumerate() {
            if let Some([held]) = self.handles.get(&Output { node, index }).map(|data| &data.shape_and_type[..]) {
                let shape = held.shape.as_ref().and_then(|shape| PartialShape::from_proto(shape).ok());
                *fact = Fact::holding(shape.unwrap_or_default());
            }
            if let Ok(shape) = PartialShape::from_proto(declared).and_then(|declared| fact.shape.merge(&declared)) {
                fact.shape = shape;
            }
        }
    }
}

impl Graph {
    /// What cannot be inferred, for whatever reason, is unknown.
    pub fn shape(&self, output: Output) -> PartialShape {
        self.fact(output).shape
    }

    pub fn fact(&self, output: Output) -> Fact {
        let mut known = self.shapes.known.lock();
        Inference::new(self).solve(self.nodes(), &mut known, output.node);
        known.fact(output).clone()
    }

    /// Infers the node that will be the next. What Tenrill cannot do fails only the runs that need it.
    pub(crate) fn infer_next(&self, node: &Node, attrs: Attrs, rule: Option<&dyn Op>) -> Result<()> {
        let (mut known, mut inference) = (self.shapes.known.lock(), Inference::new(self));
        node.inputs.iter().for_each(|input| inference.solve(self.nodes(), &mut known, input.node));
        match inference.infer(node, attrs, rule, &known) {
            Ok(facts) => *known.slot(self.nodes().len()) = Some(facts),
            Err(cause) => ensure!(!matches!(cause.code(), Code::InvalidArgument | Code::OutOfRange), "{cause}"),
        }
        Ok(())
    }

    /// Adds to what is known of a shape. The nodes that read the tensor already keep their shapes.
    pub fn refine_shape(&mut self, output: Output, shape: &PartialShape) -> Result<()> {
        self.output_type(output)?;
        let nodes = self.nodes().len();
        for id in self.shapes.settled..nodes {
            Inference::new(self).solve(self.nodes(), &mut self.shapes.known.lock(), id);
        }
        self.shapes.settled = nodes;
        let merged = self.shape(output).merge(shape).map_err(|cause| cause.context(self.output_name(output)))?;

        let declared = self.shapes.declared.entry(output.node).or_default();
        declared.resize(declared.len().max(output.index + 1), PartialShape::UNKNOWN.to_proto());
        declared[output.index] = merged.to_proto();
        let mut facts = self.shapes.known.get_mut().slot(output.node).take().unwrap_or_default();
        self.shapes.add_declared(output.node, &mut facts);
        self.shapes.record(output.node, facts);
        Ok(())
    }

    /// Declares the dtypes and shapes behind a resource or variant tensor.
    pub fn set_handle_data(&mut self, output: Output, data: HandleData) -> Result<()> {
        self.check_output(output)?;
        let mut shapes = data.shape_and_type.iter().filter_map(|held| held.shape.as_ref());
        shapes.try_for_each(|shape| PartialShape::from_proto(shape).map(drop))?;
        self.shapes.handles.insert(output, data);
        self.refine_shape(output, &PartialShape::UNKNOWN)
    }

    /// What is known of the tensors behind a resource or variant tensor.
    pub fn handle_data(&self, output: Output) -> Option<HandleData> {
        let mut source = output;
        // Ops that pass a handle on take it first. The count ends a cycle.
        for _ in self.nodes() {
            self.output_type(source).ok().filter(|port| matches!(port.dtype, DType::Resource | DType::Variant))?;
            if let Some(declared) = self.shapes.handles.get(&source) {
                return Some(HandleData { is_set: true, ..declared.clone() });
            }
            let node = &self.nodes()[source.node];
            let attrs = self.attrs(&node.def).ok()?;
            let dtype: Result<DType> = attrs.get(if node.def.op == "VarHandleOp" { "dtype" } else { "element_dtype" });
            if let Ok(dtype) = dtype {
                let shape = Some(self.fact(output).held().to_proto());
                let held = ShapeAndType { shape, dtype: dtype.code(), ..Default::default() };
                return Some(HandleData { is_set: true, shape_and_type: vec![held] });
            }
            let passes_on = matches!(node.def.op.as_str(), "Identity" | "Enter" | "Exit" | "Switch" | "StopGradient");
            source = *node.inputs.first().filter(|_| passes_on)?;
        }
        None
    }
}
