//! Changing what a graph already has. Sessions that have run keep the old graph: see [`View`](crate::View).

use tenrill_proto::{AttrValue, Bytes};
use tenrill_tensor::{Result, ResultExt, ensure, error};

use crate::{Function, Graph, Node, NodeId, Output};

impl Graph {
    fn edit(&mut self, id: NodeId) -> Result<&mut Node> {
        self.views.keep_node(id, self.node(id)?);
        Ok(&mut self.nodes[id])
    }

    /// For a change that may alter the node's outputs.
    fn edit_results(&mut self, id: NodeId) -> Result<&mut Node> {
        self.shapes.forget_from(id.min(self.first_rewired));
        self.edit(id)
    }

    /// A loop's back edge is left out, or each new loop would have all of the earlier ones inferred again.
    fn note_edge(&mut self, source: Output, reader: NodeId) {
        if source.node > reader && !self.nodes[reader].def.op.ends_with("Merge") {
            self.first_rewired = self.first_rewired.min(reader);
        }
    }

    /// Makes a node read another tensor, of a shape that agrees. The dtype is checked by the runs that need the node.
    pub fn set_input(&mut self, id: NodeId, index: usize, source: Output) -> Result<()> {
        let Node { def, inputs, .. } = self.node(id)?;
        let outside = || error!(OutOfRange, "node {} has {} inputs, so no input {index}", def.name, inputs.len());
        let old = *inputs.get(index).ok_or_else(outside)?;
        self.check_output(source)?;
        self.shape(old).merge(&self.shape(source)).context(|| format!("input {index} of node {}", def.name))?;
        self.edit_results(id)?.inputs[index] = source;
        self.note_edge(source, id);
        Ok(())
    }

    /// Gives a `While` one more input, which its attr `T` must already allow for.
    pub fn add_loop_input(&mut self, id: NodeId, source: Output) -> Result<()> {
        let Node { def, inputs, .. } = self.node(id)?;
        ensure!(matches!(def.op.as_str(), "While" | "StatelessWhile"), Internal, "node {} is not a While", def.name);
        self.check_output(source)?;
        let room = self.attrs(def)?.input_types()?.len();
        ensure!(inputs.len() < room, OutOfRange, "attr T of node {} allows for only {room} inputs", def.name);
        self.edit_results(id)?.inputs.push(source);
        self.note_edge(source, id);
        Ok(())
    }

    /// `None` removes the attr. It is checked by the runs that need the node.
    pub fn set_attr(&mut self, id: NodeId, name: &str, value: Option<AttrValue>) -> Result<()> {
        let attrs = &mut if name.starts_with('_') { self.edit(id) } else { self.edit_results(id) }?.def.attr;
        match value {
            Some(value) => attrs.insert(name.into(), value),
            None => attrs.remove(name),
        };
        Ok(())
    }

    pub fn add_control_input(&mut self, id: NodeId, source: NodeId) -> Result<()> {
        self.node(source)?;
        if !self.node(id)?.control_inputs.contains(&source) {
            self.edit(id)?.control_inputs.push(source);
        }
        Ok(())
    }

    pub fn clear_control_inputs(&mut self, id: NodeId) -> Result<()> {
        self.edit(id).map(|node| node.control_inputs.clear())
    }

    pub fn set_device(&mut self, id: NodeId, device: String) -> Result<()> {
        self.edit(id).map(|node| node.def.device = device)
    }

    /// Takes an encoded `FullTypeDef`.
    pub fn set_full_type(&mut self, id: NodeId, full_type: Bytes) -> Result<()> {
        self.edit(id).map(|node| node.def.experimental_type = full_type)
    }

    /// Like [`Library::add`](crate::Library::add), but the names of ops are refused.
    pub fn add_function(&mut self, function: &Function, gradient: Option<&Function>) -> Result<()> {
        for name in gradient.into_iter().chain([function]).map(Function::name) {
            ensure!(!self.registry().contains(name), "a function cannot be named {name}, as an op is");
        }
        self.library.add(function, gradient)
    }

    pub fn remove_function(&mut self, name: &str) -> Result<()> {
        self.library.remove(name).map(|function| self.views.keep_function(&function))
    }
}
