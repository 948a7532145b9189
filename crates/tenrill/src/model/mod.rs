//! A loaded model.

mod call;
mod outputs;
mod signature;
mod source;
mod state;
mod summary;

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tenrill_graph::{NodeId, Output};
use tenrill_runtime::saved_model::Weights;
use tenrill_runtime::{Request, Session, SessionOptions, StepRecord};
use tenrill_tensor::{Code, DType, Error, Result, Tensor, ensure, error};

use self::call::Calls;
pub use self::outputs::Outputs;
use self::signature::{DEFAULT_NAME, find_tensor, is_required_placeholder};
pub use self::signature::{Signature, TensorSpec};
use self::source::Source;
pub use self::summary::{Summary, inspect};

type Few<T> = SmallVec<[T; 4]>;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which meta graph of a SavedModel to load. By default it is the only one, or else the one tagged `serve`.
    pub tags: Option<Vec<String>>,
    /// The prefix of a checkpoint to restore in place of the model's own.
    pub checkpoint: Option<PathBuf>,
    /// The most threads that one run uses, its caller included; 0 means one for each core.
    pub threads: usize,
}

/// A graph with its variables and tables. Any number of threads may run it at once.
pub struct Model {
    session: Session,
    signatures: Vec<Signature>,
    source: Source,
    calls: Mutex<Calls>,
}

impl Model {
    /// Loads a SavedModel folder, a `GraphDef` file, or a meta graph `PREFIX.meta` with the checkpoint `PREFIX`.
    /// The files may be binary or text.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path.as_ref(), &Options::default())
    }

    pub fn load_with(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let source = Source::read(path.as_ref())?.choose(options.tags.as_deref())?;
        let meta_graph = source.import()?;
        let weights = options.checkpoint.clone().map_or_else(|| source.weights(), Weights::Given);
        let session_options = SessionOptions { threads: options.threads, ..Default::default() };
        let session = meta_graph.start(&source.folder, &weights, &session_options, None)?;
        Ok(Self { session, signatures: Signature::all_of(&meta_graph)?, source, calls: Mutex::default() })
    }

    /// In order of name. A model that declares none has one, from its placeholders to the tensors that nothing reads.
    pub fn signatures(&self) -> &[Signature] {
        &self.signatures
    }

    pub fn signature(&self, name: &str) -> Result<&Signature> {
        self.signatures.iter().find(|signature| signature.name == name).ok_or_else(|| {
            let names = listed(self.signatures.iter().map(|signature| &signature.name));
            error!(NotFound, "there is no signature {name:?}; the signatures are {names}")
        })
    }

    /// The only signature, or else `serving_default`.
    pub fn default_signature(&self) -> Result<&Signature> {
        if let [only] = &self.signatures[..] { Ok(only) } else { self.signature(DEFAULT_NAME) }
    }

    /// A signature between any tensors of the graph. The other placeholders that the outputs need become inputs too.
    pub fn signature_between(&self, inputs: &[&str], outputs: &[&str]) -> Result<Signature> {
        Signature::between(&self.session.graph().read(), inputs, outputs)
    }

    /// Runs the default signature.
    pub fn run<'a>(&self, inputs: impl IntoIterator<Item = (&'a str, Tensor)>) -> Result<Outputs<'_>> {
        self.run_signature(self.default_signature()?, inputs)
    }

    pub fn run_signature<'a, 's>(
        &self,
        signature: &'s Signature,
        inputs: impl IntoIterator<Item = (&'a str, Tensor)>,
    ) -> Result<Outputs<'s>> {
        self.run_traced(signature, &mut inputs.into_iter(), None)
    }

    /// Runs a signature, and records each step of its compiled plan.
    pub fn profile<'a>(
        &self,
        signature: &Signature,
        inputs: impl IntoIterator<Item = (&'a str, Tensor)>,
    ) -> Result<Vec<StepRecord>> {
        let mut steps = Vec::new();
        self.run_traced(signature, &mut inputs.into_iter(), Some(&mut steps))?;
        Ok(steps)
    }

    /// Runs by the graph's own names: gives a tensor for each of `fetches`, and runs `targets` for their effects.
    pub fn run_tensors(&self, feeds: &[(&str, Tensor)], fetches: &[&str], targets: &[&str]) -> Result<Vec<Tensor>> {
        let values: Few<_> = feeds.iter().map(|feed| feed.1.clone()).collect();
        let (feeds, fetches) = (&self.find(feeds.iter().map(|feed| feed.0))?, &self.find(fetches.iter().copied())?);
        let targets: Few<NodeId> = self.find(targets.iter().copied())?.iter().map(|target| target.node).collect();
        Ok(self
            .session
            .run(Request { feeds, values: &values, fetches, targets: &targets, ..Default::default() })?
            .into_vec())
    }

    fn find<'a>(&self, names: impl Iterator<Item = &'a str>) -> Result<Few<Output>> {
        let graph = self.session.graph().read();
        names.map(|name| find_tensor(&graph, name)).collect()
    }

    fn run_traced<'s>(
        &self,
        signature: &'s Signature,
        inputs: &mut dyn Iterator<Item = (&str, Tensor)>,
        trace: Option<&mut Vec<StepRecord>>,
    ) -> Result<Outputs<'s>> {
        let inputs: Few<_> = inputs.collect();
        let mut specs = signature.match_inputs(inputs.iter().map(|(name, value)| (*name, value.dtype())))?;
        let mut values: Few<_> = inputs.into_iter().map(|(_, value)| value).collect();
        // A default is the model's own choice, so it must not pass for a path that the program feeds.
        let mut is_untrusted = false;
        for (spec, default) in signature.defaults_beside(&specs) {
            is_untrusted |= default.dtype() == DType::String;
            specs.push(spec);
            values.push(default.clone());
        }
        ensure!(
            !signature.outputs.is_empty(),
            "signature {} has no outputs; name the tensors to compute",
            signature.name
        );
        let feeds = &self.find(specs.iter().map(|spec| spec.tensor.as_str()))?;
        let fetches = &self.find(signature.outputs.iter().map(|spec| spec.tensor.as_str()))?;
        let request = Request { feeds, values: &values, fetches, is_untrusted, trace, ..Default::default() };
        let tensors = self.session.run(request).map_err(|error| self.blame(error, signature, &specs, &values))?;
        Ok(Outputs { signature, values: tensors })
    }

    /// Points to the input that most likely made a run fail.
    fn blame(&self, error: Error, signature: &Signature, specs: &[&TensorSpec], values: &[Tensor]) -> Error {
        let graph = self.session.graph().read();
        let needed = signature.needed_nodes(&graph, specs.iter().copied());
        let is_missing = |spec: &&TensorSpec| {
            let node = graph.find_output(&spec.tensor).map(|output| output.node);
            node.is_ok_and(|node| needed.contains(&node) && is_required_placeholder(&graph.nodes()[node]))
        };
        if error.code() != Code::InvalidArgument {
            error
        } else if let Some(spec) = signature.inputs.iter().find(is_missing) {
            let names = listed(signature.inputs.iter().map(|input| &input.name));
            error!("input {} ({spec}) is missing; the inputs are {names}", spec.name)
        } else if let Some((spec, value)) = specs.iter().zip(values).find(|(spec, value)| !spec.admits(value.shape())) {
            error.context(format_args!("input {} should be {spec}, but has shape {:?}", spec.name, value.shape()))
        } else {
            error
        }
    }
}

/// Lists the right names, for an error about a wrong one.
fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<_> = names.into_iter().map(String::as_str).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
