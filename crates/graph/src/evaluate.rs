//! The values of tensors that depend on no feed and no state.

use rustc_hash::{FxHashMap, FxHashSet};
use tenrill_tensor::{Result, Tensor};

use crate::inference::{Inference, fold, is_pure, value};
use crate::{Graph, NodeId, Output, Outputs};

impl Graph {
    /// `None` if the tensor is not a constant, or cannot be computed.
    pub fn evaluate(&self, output: Output) -> Result<Option<Tensor>> {
        self.check_output(output)?;
        let mut evaluation = Evaluation { graph: self, computed: FxHashMap::default() };
        Ok(evaluation.compute(output))
    }
}

struct Evaluation<'a> {
    graph: &'a Graph,
    computed: FxHashMap<NodeId, Outputs>,
}

impl Evaluation<'_> {
    /// Shapes can give a value, such as that of `Shape`, whose input has none.
    fn known(&self, output: Output) -> Option<Tensor> {
        match self.computed.get(&output.node) {
            Some(outputs) => outputs.get(output.index).cloned(),
            None => value(&self.graph.fact(output), self.graph.output_type(output).ok()?.dtype),
        }
    }

    fn compute(&mut self, output: Output) -> Option<Tensor> {
        let (mut pending, mut opened) = (vec![(output, false)], FxHashSet::default());
        while let Some((output @ Output { node, .. }, inputs_are_known)) = pending.pop() {
            if inputs_are_known {
                self.computed.insert(node, self.run(node)?);
            } else if self.known(output).is_none() {
                // Meeting a node again before it is computed means a cycle.
                opened.insert(node).then_some(())?;
                pending.push((output, true));
                pending.extend(self.graph.nodes()[node].inputs.iter().map(|&input| (input, false)));
            }
        }
        self.known(output)
    }

    fn run(&self, id: NodeId) -> Option<Outputs> {
        let (node, inference) = (&self.graph.nodes()[id], Inference::new(self.graph));
        let attrs = inference.checked_attrs(node).ok().filter(|_| node.def.op != "PlaceholderWithDefault")?;
        let op = inference.build(&node.def, attrs).ok()?.filter(|op| is_pure(&**op, attrs))?;
        let inputs = node.inputs.iter().zip(attrs.input_types().ok()?);
        let inputs = inputs.map(|(&input, port)| self.known(input).filter(|value| value.dtype() == port.dtype));
        fold(&*op, inputs.collect::<Option<_>>()?)
    }
}
