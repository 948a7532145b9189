//! Twins: nodes that do the work of others, and also give what a gradient needs of it.
//!
//! A call or a loop that is already in a graph gives no intermediate values, and it cannot be changed, since sessions
//! may have run it. To run it again would repeat its effects and draw other random numbers. So a twin is added, and in a
//! run that needs the twin, the originals only hand on its first outputs.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use tenrill_graph::array::Attr;
use tenrill_graph::{AttrMap, Graph, Node, NodeId, Output};
use tenrill_proto::NodeDef;
use tenrill_proto::attr_value::Value;
use tenrill_tensor::{DType, Result};

use super::reach::ancestors;

/// The twin's own name, which shows any prefix that an import has added, and then the names of its originals.
const ORIGINALS: &str = "_twin_of";

pub struct Twin {
    pub node: NodeId,
    /// One node, or the `Exit`s of one frame.
    pub originals: Vec<NodeId>,
    /// The control inputs that it takes over.
    pub waits: Vec<NodeId>,
}

#[derive(Default)]
pub struct Twins {
    /// Where the outputs of each original begin among its twin's.
    places: FxHashMap<NodeId, Output>,
    added: Vec<Twin>,
}

impl Twins {
    pub fn of(graph: &Graph) -> Self {
        Self { places: places(graph.nodes()).into_iter().collect(), added: Vec::new() }
    }

    pub fn add(&mut self, twin: Twin) {
        let places = twin.originals.iter().enumerate().map(|(index, &id)| (id, Output { node: twin.node, index }));
        self.places.extend(places);
        self.added.push(twin);
    }

    /// The same tensor, of the node that has no twin. A twin comes after its originals, so this ends.
    pub fn latest(&self, mut tensor: Output) -> Output {
        while let Some(place) = self.places.get(&tensor.node) {
            tensor = Output { node: place.node, index: place.index + tensor.index };
        }
        tensor
    }

    /// The control inputs that a new twin is yet to be given.
    pub fn waits_of(&self, id: NodeId) -> Vec<NodeId> {
        self.added.iter().find(|twin| twin.node == id).map_or_else(Vec::new, |twin| twin.waits.clone())
    }

    /// Marks the twins that were added.
    pub fn write(self, graph: &mut Graph) -> Result<()> {
        for Twin { node, originals, waits } in self.added {
            let names: Attr = [node].iter().chain(&originals).map(|&id| graph.nodes()[id].def.name.as_str()).collect();
            graph.set_attr(node, ORIGINALS, Some(names.into()))?;
            waits.into_iter().try_for_each(|source| graph.add_control_input(node, source))?;
        }
        Ok(())
    }
}

/// Each original with its place in a twin, the last twin first.
fn places(nodes: &[Node]) -> Vec<(NodeId, Output)> {
    let (mut places, mut by_name) = (Vec::new(), None::<FxHashMap<&str, NodeId>>);
    for (node, Node { def, .. }) in nodes.iter().enumerate().rev() {
        let Some(Value::List(list)) = def.attr.get(ORIGINALS).and_then(|attr| attr.value.as_ref()) else { continue };
        let mut names = list.s.iter().map(|name| String::from_utf8_lossy(name));
        let Some(prefix) = names.next().and_then(|own| def.name.strip_suffix(&*own)) else { continue };
        let by_name = by_name.get_or_insert_with(|| nodes.iter().map(|node| node.def.name.as_str()).zip(0..).collect());
        for (index, name) in names.enumerate() {
            let original = by_name.get(&*format!("{prefix}{name}")).filter(|&&original| original < node);
            places.extend(original.map(|&original| (original, Output { node, index })));
        }
    }
    places
}

/// The nodes as they run: the originals of each twin that `roots` need, or of every twin, hand on its outputs.
pub fn merge_twins<'a>(graph: &Graph, nodes: &'a [Node], roots: Option<&[NodeId]>) -> Cow<'a, [Node]> {
    let (places, mut merged) = (places(nodes), Cow::Borrowed(nodes));
    if places.is_empty() {
        return merged;
    }
    let mut runs = roots.map_or_else(|| vec![true; nodes.len()], |roots| ancestors(nodes, roots.to_vec(), true));
    for (original, place) in places {
        let def = &nodes[original].def;
        let ports = graph.attrs(def).and_then(|attrs| attrs.output_types());
        let (Ok(ports), true) = (ports, runs[place.node]) else { continue };
        runs[original] = true;
        let dtypes: Vec<DType> = ports.iter().map(|port| port.dtype).collect();
        let inputs = (0..dtypes.len()).map(|index| Output { index: place.index + index, ..place }).collect();
        let attr = AttrMap::from([("T".into(), Attr::from(dtypes).into())]);
        let def = NodeDef { name: def.name.clone(), op: "IdentityN".into(), attr, ..Default::default() };
        let merged = merged.to_mut();
        merged[original] = Node { def, inputs, control_inputs: Vec::new() };
        merged[place.node].def.attr.remove(ORIGINALS);
    }
    merged
}
