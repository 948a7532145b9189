//! A loaded model's variables, and saving it with the values that they have now.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tenrill_graph::{Graph, NodeId, Output};
use tenrill_proto::collection_def::Kind as Collection;
use tenrill_proto::saved_object::Kind;
use tenrill_proto::{MetaGraphDef, NameAttrList, SavedObjectGraph, VariableDef, from_binary};
use tenrill_storage::{FileSystem, Local, path_bytes};
use tenrill_tensor::{Result, ResultExt, Tensor, error};

use super::Model;
use crate::Variable;
use crate::save::{VARIABLES_PREFIX, write_saved_model};

impl Model {
    /// The resource variables that the signatures use. Assigning to one changes the model.
    pub fn variables(&self) -> Result<Vec<Variable>> {
        self.variables_among(|_| true)
    }

    /// Those of the [`variables`](Self::variables) that the model's author meant to be trained.
    pub fn trainable_variables(&self) -> Result<Vec<Variable>> {
        let trainable = trainable_nodes(&self.session.graph().read(), &self.source.definition()?)?;
        let variables = self.variables_among(|node| trainable.contains(&node))?;
        Ok(variables.into_iter().filter(|variable| variable.dtype().is_float()).collect())
    }

    fn variables_among(&self, is_wanted: impl Fn(NodeId) -> bool) -> Result<Vec<Variable>> {
        let graph = self.session.graph().read();
        let used = self.signatures.iter().flat_map(|signature| signature.needed_nodes(&graph, signature.inputs.iter()));
        let nodes: BTreeSet<_> =
            used.filter(|&node| graph.nodes()[node].def.op == "VarHandleOp" && is_wanted(node)).collect();
        let describe = |&node: &NodeId| {
            let def = &graph.nodes()[node].def;
            let attrs = graph.attrs(def)?;
            Ok((def.name.clone(), attrs.get("dtype")?, attrs.get("shape")?))
        };
        let described = nodes.iter().map(describe).collect::<Result<Vec<_>>>()?;
        drop(graph);
        let handles = self.handles(&nodes.into_iter().map(|node| Output { node, index: 0 }).collect::<Vec<_>>())?;
        let variables = described.into_iter().zip(handles);
        Ok(variables.map(|((name, dtype, shape), handle)| Variable::from_handle(&name, handle, dtype, shape)).collect())
    }

    /// Writes the SavedModel that was loaded, with its state as it is now. The folder may be the one that it came from,
    /// and is never a mix of two models.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let unsupported = || error!(Unimplemented, "only a model that was loaded from a SavedModel can be saved again");
        let encoded = self.source.encoded_meta_graph().ok_or_else(unsupported)?;
        let saver = self.source.definition()?.saver_def.filter(|saver| !saver.save_tensor_name.is_empty());
        write_saved_model(folder.as_ref(), encoded.clone(), |new| {
            for (name, path) in &self.source.companions {
                copy(path, &new.join(name)).context(|| format!("copying the model's {name}"))?;
            }
            let Some(saver) = saver else { return Ok(()) };
            let prefix = Tensor::string(path_bytes(&new.join(VARIABLES_PREFIX)));
            let saved = self.run_tensors(&[(&saver.filename_tensor_name, prefix)], &[&saver.save_tensor_name], &[]);
            saved.map(drop).context(|| "saving the variables")
        })
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        return Local.write(to, &[&Local.read(from)?]);
    }
    for entry in fs::read_dir(from).context(|| from.display())? {
        let name = entry?.file_name();
        copy(&from.join(&name), &to.join(name))?;
    }
    Ok(())
}

/// TensorFlow 1 lists them in a collection. TensorFlow 2 marks its objects, which are the last inputs of each call.
fn trainable_nodes(graph: &Graph, def: &MetaGraphDef) -> Result<BTreeSet<NodeId>> {
    let mut nodes = BTreeSet::new();
    if let Some(Collection::BytesList(list)) =
        def.collection_def.get("trainable_variables").and_then(|list| list.kind.as_ref())
    {
        for encoded in &list.value {
            nodes.insert(graph.find_output(&from_binary::<VariableDef>(encoded.clone())?.variable_name)?.node);
        }
    }
    let objects: SavedObjectGraph = from_binary(def.object_graph_def.clone())?;
    let is_trainable = |object: i32| {
        let kind = objects.nodes.get(object as usize).and_then(|object| object.kind.as_ref());
        matches!(kind, Some(Kind::Variable(variable)) if variable.trainable)
    };
    for node in graph.nodes() {
        let called = graph.attrs(&node.def).and_then(|attrs| attrs.get::<NameAttrList>("f"));
        if let Some(function) = called.ok().and_then(|called| objects.concrete_functions.get(&called.name)) {
            let bound = node.inputs.iter().rev().zip(function.bound_inputs.iter().rev());
            nodes.extend(bound.filter(|(_, object)| is_trainable(**object)).map(|(input, _)| input.node));
        }
    }
    Ok(nodes)
}
