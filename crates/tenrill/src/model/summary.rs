//! Describing a model without running any of it.

use std::collections::BTreeSet;
use std::path::Path;

use tenrill_runtime::saved_model::MetaGraph;
use tenrill_tensor::Result;

use super::Signature;
use super::source::Source;

/// One meta graph of a model.
#[derive(Clone, Debug)]
pub struct Summary {
    pub tags: Vec<String>,
    /// Each signature, with the ops that it needs and that are not supported.
    pub signatures: Vec<(Signature, BTreeSet<String>)>,
    /// The ops that loading needs and that are not supported.
    pub unsupported_to_load: BTreeSet<String>,
    /// The ops that are not supported, whatever needs them.
    pub unsupported: BTreeSet<String>,
}

/// Describes each meta graph at a path that [`Model::load`](crate::Model::load) takes. It reads no variables.
pub fn inspect(path: impl AsRef<Path>) -> Result<Vec<Summary>> {
    Source::read(path.as_ref())?.import_all()?.iter().map(summarize).collect()
}

fn summarize(meta_graph: &MetaGraph) -> Result<Summary> {
    let (signatures, start_nodes) = (Signature::all_of(meta_graph)?, meta_graph.start_nodes()?);
    let graph = meta_graph.graph.read();
    let with_unsupported = |signature: Signature| {
        let unsupported = graph.unsupported_ops(&signature.needed_nodes(&graph, signature.inputs.iter()));
        (signature, unsupported)
    };
    Ok(Summary {
        tags: meta_graph.tags().into(),
        signatures: signatures.into_iter().map(with_unsupported).collect(),
        unsupported_to_load: graph.unsupported_ops(&graph.needed_nodes(start_nodes, &[])),
        unsupported: graph.unsupported_ops(&(0..graph.nodes().len()).collect::<Vec<_>>()),
    })
}
