//! What a run of a graph can come to need, for inspection.

use std::collections::BTreeSet;

use tenrill_proto::attr_value::Value;
use tenrill_proto::{NameAttrList, NodeDef};

use crate::{FunctionBody, Graph, Node, NodeId, Output};

impl Graph {
    /// The nodes that `roots` depend on, themselves included, in order. What only a fed tensor needs is left out.
    pub fn needed_nodes(&self, roots: impl IntoIterator<Item = NodeId>, feeds: &[Output]) -> Vec<NodeId> {
        needed(self.nodes(), roots.into_iter().collect(), feeds)
    }

    /// The ops that are not supported, in these nodes and the functions that they call.
    pub fn unsupported_ops(&self, nodes: &[NodeId]) -> BTreeSet<String> {
        let (mut unsupported, mut visited, mut pending) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        let mut visit = |def: &NodeDef, pending: &mut Vec<NameAttrList>| {
            if !self.registry().contains(&def.op) && !def.op.is_empty() {
                match self.library.contains(&def.op) {
                    true => pending.push(NameAttrList { name: def.op.clone(), attr: def.attr.clone() }),
                    false => _ = unsupported.insert(def.op.clone()),
                }
            }
            pending.extend(function_attrs(def).cloned());
        };
        nodes.iter().for_each(|&id| visit(&self.nodes()[id].def, &mut pending));
        while let Some(function) = pending.pop() {
            // A function that is broken says so when it is run.
            if visited.insert(function.name.clone())
                && let Ok(body) = FunctionBody::new(self, &function)
            {
                let roots = body.results.iter().map(|result| result.node).chain(body.control_results).collect();
                needed(&body.nodes, roots, &[]).into_iter().for_each(|id| visit(&body.nodes[id].def, &mut pending));
            }
        }
        unsupported
    }
}

fn needed(nodes: &[Node], mut pending: Vec<NodeId>, feeds: &[Output]) -> Vec<NodeId> {
    let mut is_needed = vec![false; nodes.len()];
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut is_needed[id], true) {
            pending.extend(nodes[id].inputs.iter().filter(|input| !feeds.contains(input)).map(|input| input.node));
            pending.extend(&nodes[id].control_inputs);
        }
    }
    (0..nodes.len()).filter(|&id| is_needed[id]).collect()
}

/// The functions that a node runs. Private attrs only describe it.
fn function_attrs(def: &NodeDef) -> impl Iterator<Item = &NameAttrList> {
    def.attr.iter().filter(|(name, _)| !name.starts_with('_')).flat_map(|(_, attr)| match &attr.value {
        Some(Value::Func(function)) => std::slice::from_ref(&**function),
        Some(Value::List(list)) => &list.func[..],
        _ => &[],
    })
}
