//! A graph as messages.

use tenrill_proto::{AttrValue, GraphDef, NodeDef};

use crate::{Graph, NodeId, Output};

impl Graph {
    pub fn to_graph_def(&self) -> GraphDef {
        GraphDef {
            node: (0..self.nodes().len()).map(|id| self.to_node_def(id)).collect(),
            versions: Some(self.versions.clone()),
            library: Some(self.library.to_proto()),
            ..Default::default()
        }
    }

    pub fn to_node_def(&self, id: NodeId) -> NodeDef {
        let node = &self.nodes()[id];
        let name = |id: NodeId| &self.nodes()[id].def.name;
        let data = |&input: &Output| if input.index == 0 { name(input.node).clone() } else { self.output_name(input) };
        let mut controls: Vec<_> = node.control_inputs.iter().map(|&id| format!("^{}", name(id))).collect();
        controls.sort();
        let mut def = NodeDef { input: node.inputs.iter().map(data).chain(controls).collect(), ..node.def.clone() };
        def.attr.extend(self.default_attrs(&node.def).map(|(name, value)| (name.to_owned(), value.clone())));
        def
    }

    /// The attrs that a node leaves out, with the values that its signature gives them.
    pub fn default_attrs<'a>(&'a self, def: &'a NodeDef) -> impl Iterator<Item = (&'a str, &'a AttrValue)> {
        let declared = self.signature(&def.op).into_iter().flat_map(|signature| &signature.attr);
        let left_out = declared.filter(|attr| !def.attr.contains_key(&attr.name));
        left_out.filter_map(|attr| Some((attr.name.as_str(), attr.default_value.as_ref()?)))
    }
}
