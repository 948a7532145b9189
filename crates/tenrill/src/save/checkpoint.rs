//! Checkpoints in the form that `tf.train.Checkpoint` has.

use std::path::Path;

use tenrill_graph::prelude::Pool;
use tenrill_proto::trackable_object_graph::TrackableObject;
use tenrill_proto::trackable_object_graph::trackable_object::{ObjectReference, SerializedTensor};
use tenrill_proto::{Message, TrackableObjectGraph};
use tenrill_storage::Local;
use tenrill_storage::checkpoint::{self, Part};
use tenrill_tensor::{DType, Result, Tensor, ensure};

use crate::Variable;

pub(super) const OBJECT_GRAPH_KEY: &str = "_CHECKPOINTABLE_OBJECT_GRAPH";
const ATTRIBUTE: &str = "VARIABLE_VALUE";

/// Writes `PREFIX.index` and its data, in one step. A variable named `a/b` is the attribute `b` of the attribute `a`.
pub fn save_checkpoint<'a>(prefix: impl AsRef<Path>, variables: impl IntoIterator<Item = &'a Variable>) -> Result<()> {
    let entry = |variable: &Variable| Ok((variable.name().to_owned(), variable.read()?.tensor()?));
    write(prefix.as_ref(), &variables.into_iter().map(entry).collect::<Result<Vec<_>>>()?)
}

/// Gives each variable the value that a checkpoint has under its name, or on failure changes none of them.
pub fn restore_checkpoint<'a>(
    prefix: impl AsRef<Path>,
    variables: impl IntoIterator<Item = &'a Variable>,
) -> Result<()> {
    let read = |keys: &[(String, DType)]| {
        let parts: Vec<_> = keys.iter().map(|(key, dtype)| (whole(key), *dtype)).collect();
        checkpoint::read(&Local, prefix.as_ref(), &parts, Pool::new(0))
    };
    // TensorFlow 1 has no objects, and uses the names themselves.
    let has_objects = read(&[(OBJECT_GRAPH_KEY.into(), DType::String)]).is_ok();
    let key_of = |name: &str| if has_objects { key(name) } else { name.into() };
    let variables: Vec<_> = variables.into_iter().collect();
    let values =
        read(&variables.iter().map(|variable| (key_of(variable.name()), variable.dtype())).collect::<Vec<_>>())?;
    for (variable, value) in variables.iter().zip(&values) {
        variable.check("its value in the checkpoint", value.dtype(), &value.shape().into())?;
    }
    variables.iter().zip(values).try_for_each(|(variable, value)| variable.assign(value))
}

fn whole(key: &str) -> Part<'_> {
    Part { name: key.as_bytes(), slice: None }
}

/// Where a checkpoint keeps the variable at the end of a path of attributes.
pub(super) fn key(path: &str) -> String {
    format!("{}/.ATTRIBUTES/{ATTRIBUTE}", path.replace('.', ".."))
}

pub(super) fn write(prefix: &Path, values: &[(String, Tensor)]) -> Result<()> {
    let objects = object_graph(values.iter().map(|(path, _)| path.as_str()))?;
    let keys: Vec<_> = values.iter().map(|(path, _)| key(path)).collect();
    let parts = keys.iter().zip(values).map(|(key, (_, value))| (whole(key), value));
    checkpoint::replace(prefix, &parts.chain([(whole(OBJECT_GRAPH_KEY), &objects)]).collect::<Vec<_>>())
}

/// The encoded tree of objects that has a variable at the end of each path.
pub(super) fn object_graph<'a>(paths: impl Iterator<Item = &'a str>) -> Result<Tensor> {
    let mut nodes = vec![TrackableObject::default()];
    let mut ids = std::collections::HashMap::new();
    for path in paths {
        let mut id = 0;
        for name in path.split('/') {
            ensure!(!name.is_empty(), "{path:?} is no name for a variable in a checkpoint");
            id = *ids.entry((id, name)).or_insert_with(|| {
                let child = nodes.len();
                nodes[id].children.push(ObjectReference { node_id: child as i32, local_name: name.into() });
                nodes.push(TrackableObject::default());
                child
            });
        }
        ensure!(nodes[id].attributes.is_empty(), "two variables are named {path}");
        let tensor = SerializedTensor { name: ATTRIBUTE.into(), full_name: path.into(), checkpoint_key: key(path) };
        nodes[id].attributes.push(tensor);
    }
    Ok(Tensor::string(TrackableObjectGraph { nodes }.encode_to_vec()))
}
