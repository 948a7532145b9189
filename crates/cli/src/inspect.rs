//! `tenrill inspect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use tenrill::{Result, Signature, Summary, TensorSpec};

use crate::text;

#[derive(clap::Args)]
pub struct Arguments {
    /// A SavedModel folder, a GraphDef file or a meta graph file
    model: PathBuf,
}

pub fn execute(arguments: &Arguments) -> Result<String> {
    Ok(tenrill::inspect(&arguments.model)?.iter().map(describe).collect::<Vec<_>>().join("\n"))
}

fn describe(summary: &Summary) -> String {
    let mut report =
        if summary.tags.is_empty() { String::new() } else { format!("tags: {}\n\n", summary.tags.join(",")) };
    let mut unneeded = &summary.unsupported - &summary.unsupported_to_load;
    for (signature, unsupported) in &summary.signatures {
        report += &format!("signature {}\n{}", signature.name, tensors(signature));
        report += &ops("  needs ops that are not supported", unsupported);
        report += "\n";
        unneeded = &unneeded - unsupported;
    }
    report += &ops("Loading needs ops that are not supported", &summary.unsupported_to_load);
    report += &ops("Ops that are not supported, but that no signature needs", &unneeded);
    if summary.unsupported.is_empty() {
        report += "Every op is supported.\n";
    }
    report
}

fn tensors(signature: &Signature) -> String {
    let row = |role: &str, spec: &TensorSpec| [role.into(), spec.name.clone(), spec.to_string(), spec.tensor.clone()];
    let inputs = signature.inputs.iter().map(|spec| row("input", spec));
    text::table(2, 0, &inputs.chain(signature.outputs.iter().map(|spec| row("output", spec))).collect::<Vec<_>>())
}

fn ops(heading: &str, names: &BTreeSet<String>) -> String {
    if names.is_empty() { String::new() } else { format!("{heading}: {}\n", Vec::from_iter(names.clone()).join(", ")) }
}
