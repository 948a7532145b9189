//! Bringing a meta graph to life: assets, variables, then the init op.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tenrill_graph::{ImportOptions, NodeId, Output};
use tenrill_proto::attr_value::Value;
use tenrill_proto::collection_def::Kind as Collection;
use tenrill_proto::tensor_info::Encoding;
use tenrill_proto::{AssetFileDef, Bytes, GraphDef, MetaGraphDef, SignatureDef, TensorInfo, from_binary};
use tenrill_storage::{Confined, FileSystem, Kind, Local, checkpoint, path_bytes};
use tenrill_tensor::{Code, Error, Result, ResultExt, Tensor, bail, ensure, error};

use super::unset::unset_state;
use crate::metrics::own;
use crate::{Request, Session, SessionOptions, SharedGraph};

const INIT_SIGNATURE: &str = "__saved_model_init_op";
const TRAIN_SIGNATURE: &str = "__saved_model_train_op";
/// The older ways to name the init op, in order of precedence.
const INIT_COLLECTIONS: [&str; 2] = ["saved_model_main_op", "legacy_init_op"];
const ASSET_COLLECTION: &str = "saved_model_assets";

/// The prefix of the checkpoint that a model's variables come from.
pub enum Weights {
    /// In the model's folder. It may be absent if nothing needs it.
    Own(PathBuf),
    /// Chosen by the program, so it may be anywhere.
    Given(PathBuf),
}

/// A meta graph whose `GraphDef` has been moved into a graph.
pub struct MetaGraph {
    pub graph: SharedGraph,
    def: MetaGraphDef,
}

impl MetaGraph {
    pub fn import(mut def: MetaGraphDef, graph: SharedGraph) -> Result<Self> {
        let graph_def = def.graph_def.take().unwrap_or_default();
        check_constants(&graph_def)?;
        {
            let mut graph = graph.write();
            ensure!(graph.nodes().is_empty(), "a model can be loaded only into an empty graph");
            graph.import(graph_def, &ImportOptions { ignore_colocation: true, ..Default::default() })?;
        }
        Ok(Self { graph, def })
    }

    pub fn tags(&self) -> &[String] {
        self.def.meta_info_def.as_ref().map_or(&[], |info| &info.tags)
    }

    /// The signatures that are meant to be called.
    pub fn signatures(&self) -> BTreeMap<&str, &SignatureDef> {
        let all = self.def.signature_def.iter().map(|(name, signature)| (name.as_str(), signature));
        all.filter(|(name, _)| ![INIT_SIGNATURE, TRAIN_SIGNATURE].contains(name)).collect()
    }

    /// The nodes that [`start`](Self::start) may run.
    pub fn start_nodes(&self) -> Result<Vec<NodeId>> {
        Ok(self.restore_op()?.map(|(_, node)| node).into_iter().chain(self.init_op()?).collect())
    }

    /// Makes a session that is confined to `folder`, restores its variables and runs its init op.
    pub fn start(
        &self,
        folder: &Path,
        weights: &Weights,
        options: &SessionOptions,
        timeout: Option<Duration>,
    ) -> Result<Session> {
        let mut session = Session::new(self.graph.clone(), options);
        session.confine(Confined::new(Arc::new(Local), folder)?);
        let assets = self.assets(folder)?;
        let run = |target: NodeId, feeds: &[(Output, Tensor)]| {
            let (feeds, values): (Vec<_>, Vec<_>) = feeds.iter().cloned().unzip();
            // The file chose the names of its assets, so they grant nothing.
            let request = Request { feeds: &feeds, values: &values, timeout, is_untrusted: true, ..Default::default() };
            session.run(Request { targets: &[target], ..request }).map(drop)
        };

        let mut missing = None;
        match (self.restore_op()?, weights) {
            (None, Weights::Own(_)) => {}
            (None, Weights::Given(prefix)) => {
                bail!("the model has no saver with which to restore {}", prefix.display())
            }
            (Some((_, restore)), Weights::Own(prefix)) if !exists(prefix)? => missing = Some((restore, prefix)),
            (Some((name, restore)), Weights::Own(prefix)) => {
                let feeds = [&assets[..], &[(name, Tensor::string(path_bytes(prefix)))]].concat();
                run(restore, &feeds).context(|| "restoring the variables")?;
            }
            (Some((name, restore)), Weights::Given(prefix)) => {
                let values = &[Tensor::string(path_bytes(prefix))];
                let request = Request { feeds: &[name], values, targets: &[restore], timeout, ..Default::default() };
                session.run(request).context(|| "restoring the variables")?;
            }
        }
        let initialized = self.init_op()?.map_or(Ok(()), |init| run(init, &assets)).context(|| "running the init op");

        let used = self.used_nodes();
        if let Some((restore, prefix)) = missing {
            let restored = self.graph.read().needed_nodes([restore], &[]);
            let needed = restored.into_iter().filter(|id| used.is_empty() || used.binary_search(id).is_ok());
            if let Some(name) = unset_state(&session, needed, true).first() {
                bail!(NotFound, "{} is missing, and {name} needs it", checkpoint::index_path(prefix).display());
            }
        }
        initialized?;
        if !self.def.object_graph_def.is_empty() {
            session.precondition_advice = advise_on_untracked(&unset_state(&session, used, false));
        }
        own::MODEL_READS.add(&[if self.def.object_graph_def.is_empty() { "1" } else { "2" }], 1);
        Ok(session)
    }

    /// The tensor that takes the checkpoint's prefix, and the node that restores from it.
    fn restore_op(&self) -> Result<Option<(Output, NodeId)>> {
        let Some(saver) = self.def.saver_def.as_ref().filter(|saver| !saver.restore_op_name.is_empty()) else {
            return Ok(None);
        };
        let find = |name| self.graph.read().find_output(name).context(|| "the saver");
        Ok(Some((find(&saver.filename_tensor_name)?, find(&saver.restore_op_name)?.node)))
    }

    fn init_op(&self) -> Result<Option<NodeId>> {
        let name = if let Some(signature) = self.def.signature_def.get(INIT_SIGNATURE) {
            let name = signature.outputs.get(INIT_SIGNATURE).and_then(|info| tensor_names(info).pop());
            name.ok_or_else(|| error!(FailedPrecondition, "signature {INIT_SIGNATURE} names no op"))?.1
        } else if let Some(key) = INIT_COLLECTIONS.into_iter().find(|&key| self.def.collection_def.contains_key(key)) {
            match self.collection(key) {
                Some(Collection::NodeList(nodes)) if nodes.value.len() == 1 => &nodes.value[0],
                _ => bail!(FailedPrecondition, "collection {key} must name exactly one op"),
            }
        } else {
            return Ok(None);
        };
        Ok(Some(self.graph.read().find_output(name).context(|| "the init op")?.node))
    }

    /// Each tensor that stands for an asset, with the asset's path.
    fn assets(&self, folder: &Path) -> Result<Vec<(Output, Tensor)>> {
        let assets: Vec<AssetFileDef> = match self.collection(ASSET_COLLECTION) {
            Some(Collection::AnyList(list)) if self.def.asset_file_def.is_empty() => {
                list.value.iter().map(|any| from_binary(Bytes::copy_from_slice(&any.value))).collect::<Result<_>>()?
            }
            _ => self.def.asset_file_def.clone(),
        };
        let mut feeds = BTreeMap::new();
        for AssetFileDef { tensor_info, filename } in &assets {
            let name = tensor_info.as_ref().and_then(|info| tensor_names(info).pop()).unwrap_or_default().1;
            let tensor = self.graph.read().find_output(name).context(|| format!("asset {filename}"))?;
            let path = folder.join("assets").join(filename.trim_start_matches('/'));
            feeds.insert(tensor, Tensor::string(path_bytes(&path)));
        }
        Ok(feeds.into_iter().collect())
    }

    fn collection(&self, key: &str) -> Option<&Collection> {
        self.def.collection_def.get(key)?.kind.as_ref()
    }

    /// The nodes that the outputs of the signatures depend on.
    fn used_nodes(&self) -> Vec<NodeId> {
        let graph = self.graph.read();
        let outputs = self.signatures().into_values().flat_map(|signature| signature.outputs.values());
        let outputs = outputs.flat_map(tensor_names).filter_map(|(_, name)| graph.find_output(name).ok());
        graph.needed_nodes(outputs.map(|output| output.node), &[])
    }
}

/// The tensors behind an input or output of a signature. The parts of a sparse or ragged one each get a suffix.
pub fn tensor_names(info: &TensorInfo) -> Vec<(String, &str)> {
    match &info.encoding {
        None => Vec::new(),
        Some(Encoding::Name(name)) => vec![(String::new(), name)],
        Some(Encoding::CooSparse(sparse)) => vec![
            (".indices".into(), &sparse.indices_tensor_name),
            (".values".into(), &sparse.values_tensor_name),
            (".dense_shape".into(), &sparse.dense_shape_tensor_name),
        ],
        Some(Encoding::CompositeTensor(composite)) => {
            let parts = composite.components.iter().flat_map(tensor_names).enumerate();
            parts.map(|(index, (_, name))| (format!(".{index}"), name)).collect()
        }
    }
}

/// Whether there is a V2 or a V1 checkpoint at `prefix`.
fn exists(prefix: &Path) -> Result<bool> {
    Ok(Local.kind(&checkpoint::index_path(prefix))?.is_some() || Local.kind(prefix)? == Some(Kind::File))
}

fn check_constants(graph_def: &GraphDef) -> Result<()> {
    for node in graph_def.node.iter().filter(|node| node.op == "Const") {
        let checked = match node.attr.get("value").and_then(|attr| attr.value.as_ref()) {
            Some(Value::Tensor(value)) => value.describe().map(drop),
            _ => Err(error!("it has no value")),
        };
        checked
            .map_err(|cause| Error::new(Code::FailedPrecondition, cause))
            .context(|| format!("constant {}", node.name))?;
    }
    Ok(())
}

/// `tf.saved_model.save` stores copies of a Keras 3 model's variables, and not those that its signatures read.
fn advise_on_untracked(names: &[String]) -> Option<String> {
    const SHOWN: usize = 8;
    let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    (!names.is_empty()).then(|| {
        format!(
            "The checkpoint does not restore {}{more}. That happens when tf.saved_model.save writes a Keras 3 model: \
             write it with model.export(path) instead",
            names[..names.len().min(SHOWN)].join(", ")
        )
    })
}
