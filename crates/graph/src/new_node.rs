//! Adding one node to a graph, checked against its signature and its shape rule.

use std::collections::btree_map::Entry;

use smallvec::SmallVec;
use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::{AttrValue, NodeDef};
use tenrill_tensor::{DType, Error, Result, bail, ensure, error};

use crate::names::{COLOCATION, COLOCATION_MARK, is_valid_name};
use crate::{AttrMap, Attrs, Facts, Graph, Node, NodeId, Output, PortType, implied_attrs};

/// A node for [`Graph::add`], which reports any mistake in it.
pub struct NewNode {
    node: Node,
    /// For each argument given so far, its length if it is a list.
    arguments: SmallVec<[Option<usize>; 4]>,
    mistake: Option<Error>,
}

impl NewNode {
    pub fn new(op: impl Into<String>, name: impl Into<String>) -> Self {
        let def = NodeDef { op: op.into(), name: name.into(), ..Default::default() };
        Self { node: Node { def, ..Default::default() }, arguments: SmallVec::new(), mistake: None }
    }

    /// Gives the next argument, which is one tensor.
    pub fn input(&mut self, input: Output) -> &mut Self {
        self.node.inputs.push(input);
        self.arguments.push(None);
        self
    }

    /// Gives the next argument, which is a list.
    pub fn input_list(&mut self, inputs: &[Output]) -> &mut Self {
        self.node.inputs.extend(inputs);
        self.arguments.push(Some(inputs.len()));
        self
    }

    pub fn control_input(&mut self, source: NodeId) -> &mut Self {
        self.node.control_inputs.push(source);
        self
    }

    pub fn device(&mut self, device: impl Into<String>) -> &mut Self {
        self.node.def.device = device.into();
        self
    }

    /// An attr may be set again, or implied by the inputs, only to the same value. Colocation may be replaced.
    pub fn attr(&mut self, name: &str, value: impl Into<Option<Value>>) -> &mut Self {
        if name == COLOCATION {
            self.node.def.attr.remove(name);
        }
        if let Err(error) = set_once(&mut self.node.def.attr, name, value.into()) {
            self.refuse(error);
        }
        self
    }

    pub fn colocate_with(&mut self, name: &str) -> &mut Self {
        let mut groups = match self.node.def.attr.remove(COLOCATION).and_then(|attr| attr.value) {
            Some(Value::List(groups)) => groups,
            _ => Box::<ListValue>::default(),
        };
        groups.s.push(format!("{COLOCATION_MARK}{name}").into());
        groups.s.sort();
        groups.s.dedup();
        self.attr(COLOCATION, Value::List(groups))
    }

    /// Makes adding the node fail, with the first such error.
    pub fn refuse(&mut self, error: Error) {
        self.mistake.get_or_insert(error);
    }
}

fn set_once(attrs: &mut AttrMap, name: &str, value: Option<Value>) -> Result<()> {
    match attrs.entry(name.into()) {
        Entry::Vacant(entry) => _ = entry.insert(AttrValue { value }),
        Entry::Occupied(entry) => match (&entry.get().value, &value) {
            (old, new) if old == new => {}
            (Some(Value::Type(old)), Some(Value::Type(new))) => {
                let [old, new] = [old, new].map(|&code| DType::from_code(code).map_or("an invalid type", DType::name));
                bail!("attr {name} cannot be both {old} and {new}")
            }
            (Some(Value::I(old)), Some(Value::I(new))) => bail!("attr {name} cannot be both {old} and {new}"),
            _ => bail!("attr {name} is given two different values"),
        },
    }
    Ok(())
}

impl Graph {
    /// Adds a node with the attrs that its inputs imply, or on failure nothing.
    pub fn add(&mut self, mut new: NewNode) -> Result<NodeId> {
        let facts = self.complete(&mut new);
        let def = &new.node.def;
        let facts = facts.map_err(|error| error.context(format_args!("node {} ({})", def.name, def.op)))?;
        let is_valid = is_valid_name(&def.name);
        let id = self.push(new.node);
        if !is_valid {
            self.misnamed.get_or_insert(id);
        }
        self.shapes.record(id, facts);
        Ok(id)
    }

    fn complete(&self, new: &mut NewNode) -> Result<Facts> {
        let NewNode { node, arguments, mistake } = new;
        mistake.take().map_or(Ok(()), Err)?;
        let signature = self.signature(&node.def.op).map_err(|cause| error!("{cause}"))?;
        ensure!(self.find(&node.def.name).is_none(), "the graph already has a node of that name");
        if let Some(removal) = &signature.deprecation {
            let version = removal.version;
            ensure!(self.versions.producer < version, Unimplemented, "the op was removed in graph version {version}");
        }
        node.sources().try_for_each(|source| self.node(source).map(drop))?;
        node.drop_repeated_control_inputs();

        let (expected, given) = (signature.input_arg.len(), arguments.len());
        ensure!(expected == given, "expected {expected} inputs or lists of them, got {given}");
        let mut types = SmallVec::<[PortType; 8]>::new();
        for &input in &node.inputs {
            types.push(self.output_type(input).map_err(|cause| error!("{cause}"))?);
        }
        let dtypes: SmallVec<[DType; 8]> = types.iter().map(|port| port.dtype).collect();
        let mut rest = &dtypes[..];
        for (argument, &list_len) in signature.input_arg.iter().zip(&*arguments) {
            let is_list = !(argument.number_attr.is_empty() && argument.type_list_attr.is_empty());
            let kind = if is_list { "a list" } else { "one tensor" };
            ensure!(is_list == list_len.is_some(), "input {} must be {kind}", argument.name);
            let own;
            (own, rest) = rest.split_at(list_len.unwrap_or(1));
            for (name, value) in implied_attrs(argument, own) {
                set_once(&mut node.def.attr, name, Some(value))?;
            }
        }

        let attrs = Attrs { signature, given: &node.def.attr };
        let has_placeholders = attrs.validate_template()?;
        let expected = attrs.input_types()?;
        types.iter().zip(expected).enumerate().try_for_each(|(index, (given, expected))| given.fit(index, expected))?;
        if has_placeholders { attrs.output_types().map(|_| Facts::new()) } else { self.infer_new(node, attrs) }
    }
}
