//! Turning input names into edges, and ordering the nodes by them.

use rustc_hash::{FxHashMap, FxHashSet};
use tenrill_proto::NodeDef;
use tenrill_tensor::{Result, ResultExt, bail, ensure};

use super::types::Types;
use super::{ImportOptions, ImportResults, Incoming};
use crate::{Node, NodeId, Output, split_tensor_name};

pub(super) struct Edges<'a> {
    /// Only their edges are set.
    pub nodes: Vec<Node>,
    input_map: FxHashMap<(&'a str, usize), Output>,
    control_map: FxHashMap<&'a str, NodeId>,
    used_mappings: FxHashSet<(&'a str, Option<usize>)>,
}

impl<'a> Edges<'a> {
    pub fn resolve(incoming: &Incoming<'a>, options: &'a ImportOptions) -> Result<Self> {
        let mut edges = Self {
            nodes: Vec::with_capacity(incoming.defs.len()),
            input_map: options.input_map.iter().map(|((name, index), to)| ((name.as_str(), *index), *to)).collect(),
            control_map: options.control_map.iter().map(|(name, to)| (name.as_str(), *to)).collect(),
            used_mappings: FxHashSet::default(),
        };
        for def in incoming.defs {
            let mut node = edges.resolve_node(incoming, def).context(|| format!("node {}", def.name))?;
            // A node that waits for another imported one inherits the extra dependencies from it.
            if !options.control_dependencies.is_empty() && awaited(incoming, def, &node).next().is_none() {
                node.control_inputs.extend(&options.control_dependencies);
            }
            node.drop_repeated_control_inputs();
            edges.nodes.push(node);
        }
        Ok(edges)
    }

    fn resolve_node(&mut self, incoming: &Incoming, def: &'a NodeDef) -> Result<Node> {
        let mut node = Node::default();
        for input in &def.input {
            if let Some(name) = input.strip_prefix('^') {
                let mapped = self.control_map.get(name).copied();
                self.used_mappings.extend(mapped.map(|_| (name, None)));
                node.control_inputs.push(mapped.map_or_else(|| incoming.id(name), Ok)?);
            } else {
                ensure!(node.control_inputs.is_empty(), "input {input} comes after a control input");
                let (name, index) = split_tensor_name(input);
                let mapped = self.input_map.get(&(name, index)).copied();
                self.used_mappings.extend(mapped.map(|_| (name, Some(index))));
                node.inputs.push(mapped.map_or_else(|| incoming.id(name).map(|node| Output { node, index }), Ok)?);
            }
        }
        Ok(node)
    }

    /// Positions, each after those that it waits for. Nodes that are in order stay as they are.
    pub fn dependency_order(&self, incoming: &Incoming) -> Result<Vec<usize>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            New,
            Open,
            Placed,
        }
        let count = self.nodes.len();
        let (mut marks, mut order, mut path) = (vec![Mark::New; count], Vec::with_capacity(count), Vec::new());
        let open = |position: usize| (position, awaited(incoming, &incoming.defs[position], &self.nodes[position]));
        for root in 0..count {
            if marks[root] == Mark::New {
                path.push(open(root));
            }
            while let Some((position, sources)) = path.last_mut() {
                marks[*position] = Mark::Open;
                match sources.find(|&source| marks[source] != Mark::Placed) {
                    Some(source) if marks[source] == Mark::Open => {
                        bail!("node {} depends on itself", incoming.defs[source].name)
                    }
                    Some(source) => path.push(open(source)),
                    None => {
                        marks[*position] = Mark::Placed;
                        order.push(*position);
                        path.pop();
                    }
                }
            }
        }
        Ok(order)
    }

    pub fn results(&self, incoming: &Incoming, types: &Types, options: &ImportOptions) -> Result<ImportResults> {
        let own_output = |name: &str, index| {
            let output = Output { node: incoming.id(name)?, index };
            types.output(output).map(|_| output)
        };
        let returned = |(name, index): &(String, usize)| {
            self.input_map.get(&(name, *index)).copied().map_or_else(|| own_output(name, *index), Ok)
        };
        let tensors = self.input_map.keys().filter(|(name, index)| own_output(name, *index).is_err());
        let nodes = self.control_map.keys().filter(|name| incoming.id(name).is_err());
        let absent = tensors.map(|&(name, index)| (name, Some(index))).chain(nodes.map(|&name| (name, None)));
        let unused = absent.filter(|key| !self.used_mappings.contains(key));
        let mut missing_mappings: Vec<_> = unused.map(|(name, index)| (name.to_owned(), index)).collect();
        missing_mappings.sort();
        Ok(ImportResults {
            outputs: options.return_outputs.iter().map(returned).collect::<Result<_>>()?,
            nodes: options.return_nodes.iter().map(|name| incoming.id(name)).collect::<Result<_>>()?,
            missing_mappings,
        })
    }
}

/// The positions of the imported nodes that must come before this one: all of its sources but a loop's back edge.
fn awaited(incoming: &Incoming, def: &NodeDef, node: &Node) -> impl Iterator<Item = usize> {
    let is_merge = matches!(def.op.as_str(), "Merge" | "RefMerge" | "_XlaMerge");
    let is_forward = move |&source: &usize| {
        !(is_merge && matches!(incoming.defs[source].op.as_str(), "NextIteration" | "RefNextIteration"))
    };
    let data = node.inputs.iter().filter_map(|input| incoming.position(input.node)).filter(is_forward);
    data.chain(node.control_inputs.iter().filter_map(|&id| incoming.position(id)))
}
