//! Applying shape rules to a graph as its author wrote it.

use std::sync::Arc;

use smallvec::SmallVec;
use tenrill_kernels::Pool;
use tenrill_proto::attr_value::Value;
use tenrill_proto::{NameAttrList, NodeDef};
use tenrill_tensor::{DType, Result, Tensor, element_count, ensure};

use crate::{
    Attrs, Effect, Fact, Facts, FunctionBody, Graph, Node, NodeId, Op, Output, Outputs, PartialShape, Resources, Setup,
    Standalone,
};

/// Larger constants do not determine shapes, and are not worth decoding.
const MAX_DECODED_LEN: usize = 1024;
/// A computed value stays with its node, so these are smaller still.
const MAX_COMPUTED_LEN: usize = 64;
const MAX_CALL_DEPTH: usize = 16;
/// How many calls one question may look into.
const CALL_BUDGET: usize = 1024;

/// The facts of the nodes that have been inferred, by id.
#[derive(Default)]
pub(crate) struct Known(Vec<Option<Facts>>);

impl Known {
    pub fn fact(&self, output: Output) -> &Fact {
        static UNKNOWN: Fact = Fact::UNKNOWN;
        self.0.get(output.node).and_then(|facts| facts.as_ref()?.get(output.index)).unwrap_or(&UNKNOWN)
    }

    pub fn slot(&mut self, id: NodeId) -> &mut Option<Facts> {
        if self.0.len() <= id {
            self.0.resize_with(id + 1, || None);
        }
        &mut self.0[id]
    }

    pub fn forget_from(&mut self, id: NodeId) {
        self.0.truncate(id);
    }
}

pub(crate) struct Inference<'a> {
    graph: &'a Graph,
    resources: Resources,
    calls_left: usize,
    depth: usize,
}

impl<'a> Inference<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self { graph, resources: Resources::default(), calls_left: CALL_BUDGET, depth: 0 }
    }

    /// Infers `root` and what it reads. What cannot be inferred, for whatever reason, is unknown.
    pub fn solve(&mut self, nodes: &[Node], known: &mut Known, root: NodeId) {
        if known.slot(root).is_some() {
            return;
        }
        let mut pending = vec![(root, false)];
        while let Some((id, inputs_are_solved)) = pending.pop() {
            let node = &nodes[id];
            if inputs_are_solved {
                let facts = self.checked_attrs(node).and_then(|attrs| self.infer(node, attrs, None, known));
                let mut facts = facts.unwrap_or_default();
                if self.depth == 0 {
                    self.graph.shapes.add_declared(id, &mut facts);
                }
                *known.slot(id) = Some(facts);
            } else if known.slot(id).is_none() {
                // Round a loop, the node is met again as unknown.
                *known.slot(id) = Some(Facts::new());
                pending.push((id, true));
                pending.extend(node.inputs.iter().map(|input| (input.node, false)));
            }
        }
    }

    pub fn checked_attrs<'n>(&self, node: &'n Node) -> Result<Attrs<'n>>
    where
        'a: 'n,
    {
        let attrs = self.graph.attrs(&node.def)?;
        attrs.validate()?;
        ensure!(attrs.input_types()?.len() == node.inputs.len(), "the count of inputs is wrong");
        Ok(attrs)
    }

    /// The facts of a node whose attrs are valid, and whose inputs are solved. `rule` is its op, if that is built.
    pub fn infer(&mut self, node: &Node, attrs: Attrs, rule: Option<&dyn Op>, known: &Known) -> Result<Facts> {
        let def = &node.def;
        let inputs: SmallVec<[_; 4]> = node.inputs.iter().map(|&input| known.fact(input)).collect();
        match def.op.as_str() {
            "PartitionedCall" | "StatefulPartitionedCall" => return Ok(self.call(&attrs.get("f")?, &inputs)),
            "If" | "StatelessIf" | "Case" | "StatelessCase" | "While" | "StatelessWhile" => {
                return Ok(attrs.get::<Vec<PartialShape>>("output_shapes")?.into_iter().map(Fact::new).collect());
            }
            // It is there to be fed, so its default says nothing.
            "PlaceholderWithDefault" => {
                let shape: PartialShape = attrs.get("shape")?;
                return inputs[0].shape.merge(&shape).map(|_| [Fact::new(shape)].into());
            }
            "Const" => {
                if let Some(Value::Tensor(value)) = attrs.value("value").and_then(|attr| attr.value.as_ref())
                    && let (_, shape) = value.describe()?
                    && !is_within(&shape, MAX_DECODED_LEN)
                {
                    return Ok([Fact::new(&shape[..])].into());
                }
            }
            _ => {}
        }
        // As in TensorFlow, attrs that only a kernel objects to fail the run.
        let Ok(built) = (if rule.is_none() { self.build(def, attrs) } else { Ok(None) }) else {
            return Ok(Facts::new());
        };
        let Some(op) = rule.or(built.as_deref()) else {
            return Ok(self.call(&NameAttrList { name: def.op.clone(), attr: def.attr.clone() }, &inputs));
        };
        let facts = op.infer(&inputs)?;
        let is_foldable = !facts.is_empty()
            && facts.iter().all(|fact| fact.shape.concrete().is_some_and(|shape| is_within(&shape, MAX_COMPUTED_LEN)))
            && is_pure(op, attrs);
        if is_foldable
            && let Some(values) =
                inputs.iter().zip(attrs.input_types()?).map(|(fact, port)| value(fact, port.dtype)).collect()
            && let Some(outputs) = fold(op, values)
        {
            return Ok(outputs.into_iter().map(Fact::of_constant).collect());
        }
        Ok(facts)
    }

    /// `None` if the node calls a function by its name.
    pub fn build(&self, def: &NodeDef, attrs: Attrs) -> Result<Option<Arc<dyn Op>>> {
        let setup = Setup { attrs, name: &def.name, path: &def.name, device: "", resources: &self.resources };
        self.graph.registry().get(&def.op).ok().map(|(op, _)| (op.build)(&setup)).transpose()
    }

    /// A function that is absent or broken says so when it is run.
    fn call(&mut self, function: &NameAttrList, arguments: &[&Fact]) -> Facts {
        if self.depth == MAX_CALL_DEPTH || self.calls_left == 0 {
            return Facts::new();
        }
        self.calls_left -= 1;
        let Ok(body) = FunctionBody::new(self.graph, function) else { return Facts::new() };
        let mut known = Known::default();
        for (parameter, &argument) in body.parameters.iter().zip(arguments) {
            known.slot(parameter.node).get_or_insert_default().push(argument.clone());
        }
        self.depth += 1;
        body.results.iter().for_each(|result| self.solve(&body.nodes, &mut known, result.node));
        self.depth -= 1;
        body.results.iter().map(|&result| known.fact(result).clone()).collect()
    }
}

/// A variable's op has no effect, but its value is a handle and not the tensor that it stands for.
pub(crate) fn is_pure(op: &dyn Op, attrs: Attrs) -> bool {
    op.effect() == Effect::None && !attrs.signature.is_stateful
}

pub(crate) fn fold(op: &dyn Op, inputs: Vec<Tensor>) -> Option<Outputs> {
    op.evaluate(inputs, &Standalone(Pool::SERIAL)).ok()
}

fn is_within(shape: &[usize], limit: usize) -> bool {
    element_count(shape).is_ok_and(|len| len <= limit)
}

/// The tensor that a fact describes in full.
pub(crate) fn value(fact: &Fact, dtype: DType) -> Option<Tensor> {
    match fact.constant() {
        Some(tensor) => (tensor.dtype() == dtype).then(|| tensor.clone()),
        None => Tensor::from_integers(dtype, &fact.shape.concrete()?, &fact.integers()?).ok(),
    }
}
