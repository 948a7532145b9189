//! What the commands that run a model share: which model, which signature, and which inputs.

use std::path::{Path, PathBuf};

use tenrill::{Model, Options, Result, Signature, Tensor};
use tenrill_storage::{FileSystem, Local};
use tenrill_tensor::{ResultExt, error};

use crate::npy;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A SavedModel folder, a GraphDef file, or a meta graph PREFIX.meta beside its checkpoint
    model: PathBuf,
    /// An input, and the .npy file that holds it
    #[arg(short, long = "input", value_name = "NAME=FILE")]
    inputs: Vec<String>,
    /// The signature to run [default: the only one, or serving_default]
    #[arg(short, long, value_name = "NAME")]
    signature: Option<String>,
    /// A tensor of the graph to compute, in place of a signature; inputs then name tensors too
    #[arg(long = "output", value_name = "TENSOR", conflicts_with = "signature")]
    outputs: Vec<String>,
    /// The tags of the meta graph to load [default: the only one, or serve]
    #[arg(long, value_delimiter = ',')]
    tags: Option<Vec<String>>,
    /// A checkpoint to restore in place of the model's own
    #[arg(long, value_name = "PREFIX")]
    checkpoint: Option<PathBuf>,
    /// The most threads that one run uses [default: one for each core]
    #[arg(short, long, value_name = "COUNT")]
    threads: Option<usize>,
}

pub struct Call {
    pub model: Model,
    pub signature: Signature,
    pub inputs: Vec<(String, Tensor)>,
}

impl Arguments {
    pub fn load(&self) -> Result<Call> {
        let tags = self.tags.as_ref().map(|tags| tags.iter().filter(|tag| !tag.is_empty()).cloned().collect());
        let options = Options { tags, checkpoint: self.checkpoint.clone(), threads: self.threads.unwrap_or(0) };
        let model = Model::load_with(&self.model, &options)?;
        let files = self
            .inputs
            .iter()
            .map(|input| input.split_once('=').ok_or_else(|| error!("--input {input} must be NAME=FILE")));
        let files = files.collect::<Result<Vec<_>>>()?;
        let signature = match &self.signature {
            Some(name) => model.signature(name)?.clone(),
            None if self.outputs.is_empty() => model.default_signature()?.clone(),
            None => {
                let (inputs, outputs) = (files.iter().map(|file| file.0), self.outputs.iter().map(String::as_str));
                model.signature_between(&inputs.collect::<Vec<_>>(), &outputs.collect::<Vec<_>>())?
            }
        };
        let read = |(name, file): (&str, &str)| {
            let name = signature.input(name)?.name.clone();
            Ok((name, npy::decode(&Local.read(Path::new(file))?).context(|| file)?))
        };
        let inputs = files.into_iter().map(read).collect::<Result<_>>()?;
        Ok(Call { model, signature, inputs })
    }
}

impl Call {
    pub fn inputs(&self) -> impl Iterator<Item = (&str, Tensor)> {
        self.inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.clone()))
    }

    pub fn run(&self) -> Result<tenrill::Outputs<'_>> {
        self.model.run_signature(&self.signature, self.inputs())
    }

    /// Such as `images float32[1, 28, 28], seed int64[]`.
    pub fn describe_inputs(&self) -> String {
        let described =
            self.inputs.iter().map(|(name, tensor)| format!("{name} {}{:?}", tensor.dtype(), tensor.shape()));
        described.collect::<Vec<_>>().join(", ")
    }
}
