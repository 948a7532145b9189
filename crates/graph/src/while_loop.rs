//! Building a loop of `Enter`, `Merge`, `Switch`, `NextIteration` and `Exit` from a condition and a body.

use rustc_hash::FxHashSet;
use tenrill_proto::attr_value::Value;
use tenrill_tensor::{DType, Result, ResultExt, ensure, error};

use crate::{Graph, ImportOptions, NewNode, NodeId, Output};

/// The condition or the body of a loop, as a graph of its own.
#[derive(Clone, Copy)]
pub struct LoopPart<'a> {
    pub graph: &'a Graph,
    /// A placeholder for each loop variable.
    pub inputs: &'a [Output],
    pub outputs: &'a [Output],
}

impl Graph {
    /// Adds a loop whose nodes are named `name/...`, or on failure no node. Gives the variables' last values.
    pub fn add_while(&mut self, name: &str, starts: &[Output], cond: LoopPart, body: LoopPart) -> Result<Vec<Output>> {
        let count = starts.len();
        let counts = [cond.inputs.len(), body.inputs.len(), body.outputs.len()];
        ensure!(
            count > 0 && counts == [count; 3] && cond.outputs.len() == 1,
            "loop {name} has wrong counts of tensors"
        );
        self.atomically(|graph| Lowering { graph, name }.lower(starts, cond, body)).context(|| format!("loop {name}"))
    }
}

struct Lowering<'a> {
    graph: &'a mut Graph,
    name: &'a str,
}

impl Lowering<'_> {
    fn lower(&mut self, starts: &[Output], cond: LoopPart, body: LoopPart) -> Result<Vec<Output>> {
        let frame = Value::S(self.name.to_owned().into());
        let enters =
            self.add_each("Enter", starts, |node, start| node.input(start).attr("frame_name", frame.clone()))?;
        let merges = self.add_each("Merge", &enters, |node, enter| node.input_list(&[enter, enter]))?;
        // A variable's shape may change from one turn to the next.
        merges.iter().for_each(|merge| self.graph.shapes.record(merge.node, Default::default()));

        let test = self.copy("cond", cond, &merges)?;
        let (dtype, shape) = (self.graph.output_type(test[0])?.dtype, self.graph.shape(test[0]));
        let is_predicate = dtype == DType::Bool && shape.admits(&[]);
        ensure!(is_predicate, "the condition must be a bool scalar, and is {dtype} of shape {shape:?}");
        let test = self.add_each("LoopCond", &test, NewNode::input)?[0];
        let switches = self.add_each("Switch", &merges, |node, merge| node.input(merge).input(test))?;
        let taken: Vec<_> = switches.iter().map(|&switch| Output { index: 1, ..switch }).collect();
        let results = self.copy("body", body, &taken)?;
        let nexts = self.add_each("NextIteration", &results, NewNode::input)?;
        for (index, (&merge, &next)) in merges.iter().zip(&nexts).enumerate() {
            let (before, after) = (self.graph.output_type(merge)?.dtype, self.graph.output_type(next)?.dtype);
            ensure!(before == after, "variable {index} starts as {before}, and the body makes it {after}");
            self.graph.nodes[merge.node].inputs[1] = next;
        }
        self.add_each("Exit", &switches, NewNode::input)
    }

    /// One node for each tensor: `Enter`, `Enter_1` and so on.
    fn add_each(
        &mut self,
        op: &str,
        tensors: &[Output],
        connect: impl Fn(&mut NewNode, Output) -> &mut NewNode,
    ) -> Result<Vec<Output>> {
        let add = |(index, &tensor)| {
            let number = if index == 0 { String::new() } else { format!("_{index}") };
            let mut node = NewNode::new(op, format!("{}/{op}{number}", self.name));
            connect(&mut node, tensor);
            self.graph.add(node).map(|node| Output { node, index: 0 })
        };
        tensors.iter().enumerate().map(add).collect()
    }

    /// Copies a part with `variables` in place of its placeholders, and gives its outputs.
    fn copy(&mut self, scope: &str, part: LoopPart, variables: &[Output]) -> Result<Vec<Output>> {
        for &tensor in part.inputs.iter().chain(part.outputs) {
            part.graph.check_output(tensor).map_err(|cause| error!("{scope}: {cause}"))?;
        }
        let name = |id: NodeId| part.graph.nodes()[id].def.name.clone();
        let mapped = || part.inputs.iter().zip(variables);
        let options = ImportOptions {
            prefix: format!("{}/{scope}", self.name),
            input_map: mapped().map(|(input, &to)| ((name(input.node), input.index), to)).collect(),
            control_map: mapped().map(|(input, to)| (name(input.node), to.node)).collect(),
            // This puts the nodes that read no variable in the loop's frame.
            control_dependencies: vec![variables[0].node],
            return_outputs: part.outputs.iter().map(|output| (name(output.node), output.index)).collect(),
            ignore_colocation: true,
            ..Default::default()
        };
        let placeholders: FxHashSet<_> = part.inputs.iter().map(|input| name(input.node)).collect();
        let mut graph_def = part.graph.to_graph_def();
        graph_def.node.retain(|node| !placeholders.contains(&node.name));
        for name in graph_def.node.iter().map(|node| format!("{}/{}", options.prefix, node.name)) {
            ensure!(self.graph.find(&name).is_none(), "the graph already has a node named {name}");
        }
        Ok(self.graph.import(graph_def, &options)?.outputs)
    }
}
