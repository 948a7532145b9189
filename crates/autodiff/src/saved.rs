//! The `tf.custom_gradient` functions that a SavedModel keeps.
//!
//! Each belongs to an `IdentityN` of some results and then their arguments. It takes a gradient for every one of those,
//! and gives the arguments' gradients.

use tenrill_graph::array::{Backward, Gradient, Gradients, current_builder};
use tenrill_proto::NameAttrList;
use tenrill_tensor::{Result, ensure};

use crate::functional::call_function;

/// `None` if the op has no such function, or that function needs tensors from the forward pass, which were not saved.
pub fn apply(b: &Backward) -> Result<Option<Gradients>> {
    if b.signature.name != "IdentityN" {
        return Ok(None);
    }
    let library = current_builder()?.functions();
    let Some(name) = library.saved_gradient(b.given) else { return Ok(None) };
    let definition = library.definition(name)?;
    let signature = definition.signature.unwrap_or_default();
    if signature.input_arg.len() != b.outputs.len() {
        return Ok(None);
    }
    // An argument with no gradient has no result either, so the results can be matched up only if none is missing.
    let sources = || definition.node_def.iter().flat_map(|node| &node.input).chain(definition.ret.values());
    let used = signature.input_arg.iter().rposition(|parameter| sources().any(|source| *source == parameter.name));
    let results = used.map_or(1, |last| last + 1);
    ensure!(
        results + signature.output_arg.len() == b.inputs.len(),
        Unimplemented,
        "cannot tell which arguments the saved gradient {name} is for: register a rule under its _gradient_op_type"
    );
    let seeds = (0..b.outputs.len()).map(|index| b.grad_of(index)).collect::<Result<Vec<_>>>()?;
    let found = call_function(NameAttrList { name: name.into(), ..Default::default() }, &seeds)?.all()?;
    Ok(Some((0..results).map(|_| None).chain(found.into_iter().map(|one| Some(Gradient::Dense(one)))).collect()))
}
