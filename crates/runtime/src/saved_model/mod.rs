//! Loading SavedModels, and the meta graphs in them.

mod meta_graph;
mod unset;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use meta_graph::{MetaGraph, Weights, tensor_names};
use tenrill_proto::{Bytes, from_binary, from_text, meta_graph_tags};
use tenrill_storage::{FileSystem, Kind, Local};
use tenrill_tensor::{Error, Result, ResultExt, bail, error};

use crate::metrics::own;
use crate::{Session, SessionOptions, SharedGraph};

pub const BINARY_FILE: &str = "saved_model.pb";
pub const TEXT_FILE: &str = "saved_model.pbtxt";

/// Imports the meta graph with exactly these tags into the empty `graph`, and gives a session that is ready to run,
/// with the encoded `MetaGraphDef`. `timeout` limits each run that loading makes.
pub fn load(
    folder: &Path,
    tags: &[&str],
    graph: SharedGraph,
    options: &SessionOptions,
    timeout: Option<Duration>,
) -> Result<(Session, Bytes)> {
    let (path, began) = (folder.to_string_lossy(), Instant::now());
    let loaded = SavedModel::read(folder).and_then(|model| {
        let encoded = model.find(tags)?;
        let session = model.import(encoded, graph)?.start(folder, &model.weights(), options, timeout)?;
        Ok((session, encoded.clone()))
    });
    own::LOAD_ATTEMPTS.add(&[&path, if loaded.is_ok() { "success" } else { "fail" }], 1);
    own::LOAD_TIME.add_time_since(&[&path], began);
    loaded
}

/// A SavedModel's file, with its meta graphs still encoded.
pub struct SavedModel {
    folder: PathBuf,
    file: PathBuf,
    pub meta_graphs: Vec<Bytes>,
}

impl SavedModel {
    pub fn read(folder: &Path) -> Result<Self> {
        let [binary, text] = [BINARY_FILE, TEXT_FILE].map(|name| folder.join(name));
        let (model, file): (Result<tenrill_proto::SavedModel>, _) = match (Local.kind(&binary)?, Local.kind(&text)?) {
            (Some(_), _) => (from_binary(Local.read(&binary)?), binary),
            (None, Some(_)) => (from_text(&String::from_utf8_lossy(&Local.read(&text)?)), text),
            _ => match Local.kind(folder)? {
                Some(Kind::Folder) => bail!(NotFound, "{} has no {BINARY_FILE} or {TEXT_FILE}", folder.display()),
                Some(Kind::File) => bail!(NotFound, "{} is a file, but a SavedModel is a folder", folder.display()),
                None => bail!(NotFound, "the SavedModel folder {} does not exist", folder.display()),
            },
        };
        let meta_graphs = model.map_err(|cause| corrupt(&file, cause))?.meta_graphs;
        Ok(Self { folder: folder.into(), file, meta_graphs })
    }

    /// The meta graph with exactly these tags, in any order.
    pub fn find(&self, tags: &[&str]) -> Result<&Bytes> {
        let wanted: BTreeSet<_> = tags.iter().copied().collect();
        self.meta_graphs.iter().find(|encoded| meta_graph_tags(encoded).collect::<BTreeSet<_>>() == wanted).ok_or_else(
            || {
                let present: Vec<Vec<_>> =
                    self.meta_graphs.iter().map(|encoded| meta_graph_tags(encoded).collect()).collect();
                error!(NotFound, "{} has no meta graph with the tags {tags:?}; it has {present:?}", self.file.display())
            },
        )
    }

    /// Imports one of the meta graphs into the empty `graph`.
    pub fn import(&self, encoded: &Bytes, graph: SharedGraph) -> Result<MetaGraph> {
        let def = from_binary(encoded.clone()).map_err(|cause| corrupt(&self.file, cause))?;
        MetaGraph::import(def, graph).context(|| self.file.display())
    }

    pub fn weights(&self) -> Weights {
        Weights::Own(self.folder.join("variables/variables"))
    }
}

fn corrupt(file: &Path, cause: Error) -> Error {
    error!(DataLoss, "{} is cut short or corrupt: {cause}", file.display())
}
