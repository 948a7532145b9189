use std::collections::HashMap;

use tenrill_oracle::Library;
use tenrill_proto::OpDef;
use tenrill_proto::attr_value::Value;

/// Drops the prose and the full types, and sorts the allowed values, which are sets.
fn essentials(mut op: OpDef) -> OpDef {
    (op.summary, op.description) = Default::default();
    op.deprecation.iter_mut().for_each(|deprecation| deprecation.explanation.clear());
    for argument in op.input_arg.iter_mut().chain(&mut op.output_arg) {
        (argument.description, argument.experimental_full_type) = Default::default();
    }
    for attr in &mut op.attr {
        attr.description.clear();
        if let Some(Value::List(allowed)) = attr.allowed_values.as_mut().and_then(|set| set.value.as_mut()) {
            allowed.r#type.sort();
            allowed.r#type.dedup();
            allowed.s.sort();
        }
    }
    op
}

#[test]
fn every_signature_is_tensorflows() {
    let theirs = Library::tensorflow().op_list().op.into_iter().map(|op| (op.name.clone(), essentials(op)));
    let theirs: HashMap<_, _> = theirs.collect();
    let ours = Library::tenrill().op_list().op;
    assert_eq!(ours.len(), tenrill_ops::registry().names().count());
    let complaint = |ours: OpDef| {
        let Some(theirs) = theirs.get(&ours.name) else { return Some(format!("TensorFlow has no {}", ours.name)) };
        match ours.attr.iter().zip(&theirs.attr).find(|(ours, theirs)| ours != theirs) {
            Some((attr, expected)) => Some(format!("{} has {attr:?}\n  and not {expected:?}", ours.name)),
            None => (ours != *theirs).then(|| format!("{ours:?}\n  is not {theirs:?}")),
        }
    };
    let complaints: Vec<_> = ours.into_iter().map(essentials).filter_map(complaint).collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}
