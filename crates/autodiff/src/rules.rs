//! Finding an op's gradient rule, among the built-in ones and those that programs register.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::RwLock;
use tenrill_graph::array::{Backward, Derivative, Gradients, current_builder};
use tenrill_graph::{AttrMap, Function, Library, Registry};
use tenrill_proto::NameAttrList;
use tenrill_proto::attr_value::Value;
use tenrill_tensor::{Result, bail, ensure, error};

use crate::walk::SharedRule;
use crate::{functional, saved};

/// The attr by which one use of an op chooses a registered rule other than the op's own.
pub const RULE_ATTR: &str = "_gradient_op_type";

static REGISTERED: RwLock<BTreeMap<String, SharedRule<'static>>> = RwLock::new(BTreeMap::new());

/// Registers a rule for the process. It serves the op or function of that name, and calls whose [`RULE_ATTR`] has it.
pub fn register_gradient(
    registry: &Registry,
    name: &str,
    rule: impl Fn(&Backward) -> Result<Gradients> + Send + Sync + 'static,
) -> Result<()> {
    ensure!(!name.is_empty(), "a gradient rule needs a name");
    let is_taken = has_gradient(registry, name);
    match REGISTERED.write().entry(name.into()) {
        Entry::Vacant(entry) if !is_taken => _ = entry.insert(Arc::new(rule)),
        _ => bail!(AlreadyExists, "{name} has a gradient rule already"),
    }
    functional::forget_derived();
    Ok(())
}

/// Registers a function from an op's inputs and its outputs' gradients to the inputs' gradients. Its attrs are set from
/// the op's. With `None`, a gradient through the op is an error.
pub fn register_gradient_function(registry: &Registry, name: &str, function: Option<Function>) -> Result<()> {
    let own = name.to_owned();
    register_gradient(registry, name, move |b| {
        let function = function.as_ref().ok_or_else(|| error!("the rule that is registered for {own} is null"))?;
        let builder = current_builder()?;
        if !builder.functions().get(function.name()).is_ok_and(|known| known.encoded() == function.encoded()) {
            let mut library = Library::default();
            library.add(function, None)?;
            builder.add_functions(library.to_proto())?;
        }
        let names = function.signature()?.attr.iter().map(|attr| &attr.name);
        let attr = names.filter_map(|name| Some((name.clone(), b.value(name)?.clone()))).collect();
        functional::call_gradient(NameAttrList { name: function.name().into(), attr }, b)
    })
}

/// Whether an op has a rule, of any origin.
pub fn has_gradient(registry: &Registry, op: &str) -> bool {
    matches!(built_in(registry, op), Derivative::Rule(_))
        || functional::takes_functions(op)
        || REGISTERED.read().contains_key(op)
}

fn built_in(registry: &Registry, op: &str) -> Derivative {
    registry.get(op).map_or(Derivative::Unknown, |(op, _)| op.derivative)
}

pub fn registered(op: &str, attrs: &AttrMap) -> Option<SharedRule<'static>> {
    let rules = REGISTERED.read();
    if rules.is_empty() {
        return None;
    }
    let chosen = match attrs.get(RULE_ATTR).and_then(|attr| attr.value.as_ref()) {
        Some(Value::S(name)) => str::from_utf8(name).ok(),
        _ => None,
    };
    let called = match attrs.get("f").and_then(|attr| attr.value.as_ref()) {
        Some(Value::Func(function)) if op.ends_with("PartitionedCall") => Some(function.name.as_str()),
        _ => None,
    };
    chosen.into_iter().chain(called).chain([op]).find_map(|name| rules.get(name)).cloned()
}

/// Whether nothing flows through the op, on purpose.
pub fn stops_gradients(registry: &Registry, op: &str, attrs: &AttrMap) -> bool {
    matches!(built_in(registry, op), Derivative::None) && registered(op, attrs).is_none()
}

pub fn apply(registry: &Registry, backward: &Backward) -> Result<Gradients> {
    let op = &backward.signature.name;
    match (registered(op, backward.given), built_in(registry, op)) {
        (Some(rule), _) => rule(backward),
        (None, Derivative::Rule(rule)) => saved::apply(backward)?.map_or_else(|| rule(backward), Ok),
        (None, Derivative::None) => Ok(Gradients::new()),
        (None, Derivative::Unknown) => {
            bail!(NotFound, "no gradient is defined for {op}: register a rule, or put StopGradient after it")
        }
    }
}
