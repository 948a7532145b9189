//! Adding one node to a graph, checked against its signature and its shape rule.

use std::collections::btree_map::Entry;

use smallvec::SmallVec;
use tenrill_proto::attr_value::{ListValue, Value};
use tenrill_proto::{AttrValue, NodeDef, OpDef};
use tenrill_tensor::{DType, Error, Result, bail, ensure, error};

use crate::inference::Inference;
use crate::kinds::{Arguments, Kind, Types};
use crate::names::{COLOCATION, COLOCATION_MARK, is_valid_name};
use crate::{AttrMap, Attrs, Graph, Node, NodeId, Output, PortType, implied_attrs};

/// A node for [`Graph::add`], which reports any mistake in it.
pub struct NewNode {
    node: Node,
    arguments: Arguments,
    mistake: Option<Error>,
}

impl NewNode {
    #[inline]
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
        self.arguments.push(Some(inputs.len().try_into().unwrap_or(u32::MAX)));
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
    #[inline]
    pub fn add(&mut self, mut new: NewNode) -> Result<NodeId> {
        let id = self.nodes().len();
        if let Err(error) = self.complete(&mut new) {
            self.shapes.forget_from(id);
            return Err(error.context(format_args!("node {} ({})", new.node.def.name, new.node.def.op)));
        }
        if !is_valid_name(&new.node.def.name) {
            self.misnamed.get_or_insert(id);
        }
        Ok(self.push(new.node))
    }

    /// Checks the node that will be the next, and records its outputs' types and shapes.
    fn complete(&mut self, new: &mut NewNode) -> Result<()> {
        let NewNode { node, arguments, mistake } = new;
        mistake.take().map_or(Ok(()), Err)?;
        ensure!(self.find(&node.def.name).is_none(), "the graph already has a node of that name");
        node.sources().try_for_each(|source| self.node(source).map(drop))?;
        node.drop_repeated_control_inputs();
        let mut input_types = Types::new();
        for &input in &node.inputs {
            let recorded = self.shapes.recorded_type(input);
            input_types.push(recorded.map_or_else(|| self.output_type(input).map_err(|cause| error!("{cause}")), Ok)?);
        }

        let id = self.nodes().len();
        if let Some(kind) = self.kinds.find(&node.def.op, &node.def.attr, arguments, &input_types) {
            node.def.attr.clone_from(&kind.attrs);
            self.infer_next(node, Attrs { signature: kind.signature, given: &node.def.attr }, Some(&*kind.rule))?;
            self.shapes.record_types(id, &kind.output_types);
            return Ok(());
        }

        // Functions can be replaced, and constants and the like are each of their own kind.
        let registered = self.registry().get(&node.def.op).ok().filter(|_| !node.inputs.is_empty());
        let reusable = registered.map(|(_, signature)| (signature, node.def.attr.clone()));
        let signature = self.signature(&node.def.op).map_err(|cause| error!("{cause}"))?;
        if let Some(removal) = &signature.deprecation {
            let version = removal.version;
            ensure!(self.versions.producer < version, Unimplemented, "the op was removed in graph version {version}");
        }
        imply_attrs(&mut node.def.attr, signature, arguments, &input_types)?;
        let attrs = Attrs { signature, given: &node.def.attr };
        let has_placeholders = attrs.validate_template()?;
        let pairs = input_types.iter().zip(attrs.input_types()?);
        pairs.enumerate().try_for_each(|(index, (given, expected))| given.fit(index, expected))?;
        let output_types = attrs.output_types()?;
        if has_placeholders {
            return Ok(());
        }
        let rule = reusable.as_ref().and_then(|_| Inference::new(self).build(&node.def, attrs).ok()?);
        self.infer_next(node, attrs, rule.as_deref())?;
        if self.registry().contains(&node.def.op) {
            self.shapes.record_types(id, &output_types);
        }
        if let Some(((signature, given), rule)) = reusable.zip(rule) {
            let (arguments, attrs) = (arguments.clone(), node.def.attr.clone());
            self.kinds.insert(Kind { signature, given, arguments, input_types, attrs, output_types, rule });
        }
        Ok(())
    }
}

fn imply_attrs(attrs: &mut AttrMap, signature: &OpDef, arguments: &[Option<u32>], types: &[PortType]) -> Result<()> {
    let (expected, given) = (signature.input_arg.len(), arguments.len());
    ensure!(expected == given, "expected {expected} inputs or lists of them, got {given}");
    let mut dtypes = types.iter().map(|port| port.dtype);
    for (argument, &list_len) in signature.input_arg.iter().zip(arguments) {
        let is_list = !(argument.number_attr.is_empty() && argument.type_list_attr.is_empty());
        let kind = if is_list { "a list" } else { "one tensor" };
        ensure!(is_list == list_len.is_some(), "input {} must be {kind}", argument.name);
        let own: SmallVec<[DType; 8]> = dtypes.by_ref().take(list_len.unwrap_or(1) as usize).collect();
        implied_attrs(argument, &own).try_for_each(|(name, value)| set_once(attrs, name, Some(value)))?;
    }
    Ok(())
}
