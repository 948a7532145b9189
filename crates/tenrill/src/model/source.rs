//! Telling what kind of model a path holds, and reading it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenrill_graph::Graph;
use tenrill_proto::{Bytes, GraphDef, MetaGraphDef, decode, from_binary};
use tenrill_runtime::SharedGraph;
use tenrill_runtime::saved_model::{BINARY_FILE, MetaGraph, SavedModel, TEXT_FILE, Weights};
use tenrill_storage::{FileSystem, Kind, Local, path_bytes, path_from_bytes};
use tenrill_tensor::{Result, ResultExt, bail, ensure, error};

const DEFAULT_TAGS: &[&str] = &["serve"];
const META_GRAPH_SUFFIXES: [&str; 2] = [".meta", ".meta.pbtxt"];
/// What a SavedModel may have beside its graph and variables, and keeps when it is saved again.
const COMPANIONS: [&str; 3] = ["assets", "assets.extra", "keras_metadata.pb"];

pub(crate) struct Source {
    /// The folder that the model may read.
    pub folder: PathBuf,
    /// Each one's name and full path, as they were at loading, since the working directory may change.
    pub companions: Vec<(&'static str, PathBuf)>,
    path: PathBuf,
    contents: Contents,
}

enum Contents {
    SavedModel(SavedModel),
    GraphFile(Bytes),
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let kind = Local.kind(path)?.ok_or_else(|| error!(NotFound, "{} does not exist", path.display()))?;
        let folder = if kind == Kind::Folder { path } else { path.parent().unwrap_or(path) };
        let contents = match kind == Kind::Folder || path.ends_with(BINARY_FILE) || path.ends_with(TEXT_FILE) {
            true => Contents::SavedModel(SavedModel::read(folder)?),
            false => Contents::GraphFile(Local.read(path)?),
        };
        let local = path_bytes(folder).strip_prefix(b"file://").map_or(folder, path_from_bytes);
        let find = |name| Some((name, local.join(name).canonicalize().ok()?));
        let companions = COMPANIONS.into_iter().filter_map(find).collect();
        Ok(Self { folder: folder.into(), companions, path: path.into(), contents })
    }

    /// Keeps one meta graph of a SavedModel. Without tags that is the only one, or else the one for serving.
    pub fn choose(mut self, tags: Option<&[String]>) -> Result<Self> {
        match (&mut self.contents, tags) {
            (Contents::SavedModel(model), None) if model.meta_graphs.len() == 1 => {}
            (Contents::SavedModel(model), _) => {
                let tags = tags.map_or(DEFAULT_TAGS.into(), |tags| tags.iter().map(String::as_str).collect::<Vec<_>>());
                model.meta_graphs = vec![model.find(&tags)?.clone()];
            }
            (Contents::GraphFile(_), Some(_)) => {
                bail!("{} is not a SavedModel, so it has no tags", self.path.display())
            }
            (Contents::GraphFile(_), None) => {}
        }
        Ok(self)
    }

    /// The chosen meta graph of a SavedModel.
    pub fn encoded_meta_graph(&self) -> Option<&Bytes> {
        if let Contents::SavedModel(model) = &self.contents { model.meta_graphs.first() } else { None }
    }

    /// Decodes the chosen meta graph again.
    pub fn definition(&self) -> Result<MetaGraphDef> {
        match &self.contents {
            Contents::SavedModel(model) => from_binary(model.meta_graphs[0].clone()),
            Contents::GraphFile(bytes) => self.decode(bytes),
        }
    }

    /// Imports the chosen meta graph.
    pub fn import(&self) -> Result<MetaGraph> {
        match &self.contents {
            Contents::SavedModel(model) => model.import(&model.meta_graphs[0], new_graph()),
            Contents::GraphFile(bytes) => {
                self.decode(bytes).and_then(|def| MetaGraph::import(def, new_graph())).context(|| self.path.display())
            }
        }
    }

    pub fn import_all(&self) -> Result<Vec<MetaGraph>> {
        let Contents::SavedModel(model) = &self.contents else { return Ok(vec![self.import()?]) };
        ensure!(!model.meta_graphs.is_empty(), NotFound, "{} has no meta graph", self.path.display());
        model.meta_graphs.iter().map(|encoded| model.import(encoded, new_graph())).collect()
    }

    /// A meta graph `PREFIX.meta` goes with the checkpoint `PREFIX`.
    pub fn weights(&self) -> Weights {
        match &self.contents {
            Contents::SavedModel(model) => model.weights(),
            Contents::GraphFile(_) => {
                Weights::Own(self.meta_graph_prefix().map_or_else(|| self.path.with_extension(""), Into::into))
            }
        }
    }

    fn meta_graph_prefix(&self) -> Option<&Path> {
        let name = path_bytes(&self.path);
        META_GRAPH_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes())).map(path_from_bytes)
    }

    /// Either message will do under any name; the name says which error to give if it is neither.
    fn decode(&self, bytes: &Bytes) -> Result<MetaGraphDef> {
        let usable = |def: MetaGraphDef| {
            let nodes = def.graph_def.as_ref().map_or(&[][..], |graph_def| &graph_def.node);
            ensure!(!nodes.is_empty() && nodes.iter().all(|node| !node.op.is_empty()), "it holds no graph");
            Ok(def)
        };
        let as_meta_graph = || decode(bytes.clone()).and_then(usable);
        let as_graph =
            || usable(MetaGraphDef { graph_def: Some(decode::<GraphDef>(bytes.clone())?), ..Default::default() });
        match self.meta_graph_prefix() {
            Some(_) => as_meta_graph().or_else(|error| as_graph().map_err(|_| error)),
            None => as_graph().or_else(|error| as_meta_graph().map_err(|_| error)),
        }
    }
}

fn new_graph() -> SharedGraph {
    Arc::new(Graph::new(tenrill_ops::registry()).into())
}
