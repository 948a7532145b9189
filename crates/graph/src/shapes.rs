//! The shapes of a graph's tensors, inferred when someone asks.
//!
//! These are for inspection. They trust what placeholders and files declare, so the compiler does not use them.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tenrill_kernels::Pool;
use tenrill_proto::attr_value::Value;
use tenrill_proto::{NameAttrList, NodeDef, TensorShapeProto};
use tenrill_tensor::{DType, Result, Tensor, element_count};

use crate::{
    Effect, Fact, Facts, FunctionBody, Graph, Node, NodeId, Output, PartialShape, Resources, Setup, Standalone,
};

/// Larger tensors do not determine shapes, and are not worth computing.
const MAX_EVALUATED_LEN: usize = 1024;
const MAX_CALL_DEPTH: usize = 16;
/// How many calls one question may look into.
const CALL_BUDGET: usize = 1024;

type Known = FxHashMap<NodeId, Facts>;

/// What has been inferred so far about one graph. It stays true as the graph grows.
#[derive(Default)]
pub struct Shapes(Known);

impl Shapes {
    /// What cannot be inferred, for whatever reason, is unknown.
    pub fn of(&mut self, graph: &Graph, output: Output) -> PartialShape {
        let mut inference = Inference { graph, resources: Resources::default(), calls_left: CALL_BUDGET, depth: 0 };
        inference.solve(graph.nodes(), &mut self.0, output.node);
        fact(&self.0, output).shape.clone()
    }
}

fn fact(known: &Known, output: Output) -> &Fact {
    static UNKNOWN: Fact = Fact::UNKNOWN;
    known.get(&output.node).and_then(|facts| facts.get(output.index)).unwrap_or(&UNKNOWN)
}

struct Inference<'a> {
    graph: &'a Graph,
    resources: Resources,
    calls_left: usize,
    depth: usize,
}

impl Inference<'_> {
    fn solve(&mut self, nodes: &[Node], known: &mut Known, root: NodeId) {
        let mut pending = vec![(root, false)];
        while let Some((id, inputs_are_solved)) = pending.pop() {
            let node = &nodes[id];
            if inputs_are_solved {
                let inputs: Vec<_> = node.inputs.iter().map(|&input| fact(known, input)).collect();
                let declared = if self.depth == 0 { self.graph.declared_shapes(id) } else { &[] };
                let facts = self.infer(&node.def, &inputs).unwrap_or_default();
                known.insert(id, refine(facts, declared));
            } else if let Entry::Vacant(entry) = known.entry(id) {
                // Round a loop, the node is met again as unknown.
                entry.insert(Facts::new());
                pending.push((id, true));
                pending.extend(node.inputs.iter().map(|input| (input.node, false)));
            }
        }
    }

    fn infer(&mut self, def: &NodeDef, inputs: &[&Fact]) -> Result<Facts> {
        let attrs = self.graph.attrs(def)?;
        match def.op.as_str() {
            "PartitionedCall" | "StatefulPartitionedCall" => return self.call(&attrs.get("f")?, inputs),
            name if !self.graph.registry().contains(name) => {
                return self.call(&NameAttrList { name: name.into(), attr: def.attr.clone() }, inputs);
            }
            "Const" => {
                if let Some(Value::Tensor(value)) = attrs.value("value").and_then(|attr| attr.value.as_ref())
                    && let (_, shape) = value.describe()?
                    && !is_small(&shape)
                {
                    return Ok([Fact::new(&shape[..])].into());
                }
            }
            _ => {}
        }
        attrs.validate()?;
        if attrs.input_types()?.len() != inputs.len() {
            return Ok(Facts::new());
        }
        let setup = Setup { attrs, name: &def.name, path: &def.name, device: "", resources: &self.resources };
        let op = (self.graph.registry().get(&def.op)?.0.build)(&setup)?;
        let facts = op.infer(inputs)?;

        let all_small =
            !facts.is_empty() && facts.iter().all(|fact| fact.shape.concrete().is_some_and(|s| is_small(&s)));
        let typed = inputs.iter().zip(attrs.input_types()?);
        let values: Option<Vec<Tensor>> = typed.map(|(fact, port)| value(fact, port.dtype)).collect();
        // A variable's op has no effect, but its value is a handle and not the tensor that it stands for.
        let foldable = values.filter(|_| all_small && op.effect() == Effect::None && !attrs.signature.is_stateful);
        let folded = foldable.and_then(|values| op.evaluate(values, &Standalone(Pool::SERIAL)).ok());
        Ok(folded.map_or(facts, |outputs| outputs.into_iter().map(Fact::of_constant).collect()))
    }

    fn call(&mut self, function: &NameAttrList, arguments: &[&Fact]) -> Result<Facts> {
        if self.depth == MAX_CALL_DEPTH || self.calls_left == 0 {
            return Ok(Facts::new());
        }
        self.calls_left -= 1;
        let body = FunctionBody::new(self.graph, function)?;
        let mut known = Known::default();
        for (parameter, &argument) in body.parameters.iter().zip(arguments) {
            known.entry(parameter.node).or_default().push(argument.clone());
        }
        self.depth += 1;
        body.results.iter().for_each(|result| self.solve(&body.nodes, &mut known, result.node));
        self.depth -= 1;
        Ok(body.results.iter().map(|&result| fact(&known, result).clone()).collect())
    }
}

fn is_small(shape: &[usize]) -> bool {
    element_count(shape).is_ok_and(|len| len <= MAX_EVALUATED_LEN)
}

fn value(fact: &Fact, dtype: DType) -> Option<Tensor> {
    match fact.constant() {
        Some(tensor) => (tensor.dtype() == dtype).then(|| tensor.clone()),
        None => Tensor::from_integers(dtype, &fact.shape.concrete()?, &fact.integers()?).ok(),
    }
}

/// Adds what a file declares, where that agrees with what was inferred.
fn refine(mut facts: Facts, declared: &[TensorShapeProto]) -> Facts {
    facts.resize(facts.len().max(declared.len()), Fact::UNKNOWN);
    for (fact, declared) in facts.iter_mut().zip(declared) {
        if let Ok(shape) = PartialShape::from_proto(declared).and_then(|declared| fact.shape.merge(&declared)) {
            fact.shape = shape;
        }
    }
    facts
}
