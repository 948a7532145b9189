//! Making a SavedModel of traced functions.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use tenrill_graph::array::{Array, Trace, Tracer};
use tenrill_graph::{Graph, PartialShape};
use tenrill_ops::state::variable::Variable as State;
use tenrill_proto::meta_graph_def::MetaInfoDef;
use tenrill_proto::saver_def::CheckpointFormatVersion;
use tenrill_proto::tensor_info::Encoding;
use tenrill_proto::{Message, MetaGraphDef, SaverDef, SignatureDef, TensorInfo};
use tenrill_tensor::{ByteString, DType, Result, ResultExt, Tensor, ensure, error};

use super::checkpoint::{self, OBJECT_GRAPH_KEY};
use super::objects::Objects;
use super::{VARIABLES_PREFIX, write_saved_model};
use crate::context::ensure_default;
use crate::structure::Structure;
use crate::{Variable, array, call, ops};

/// The signatures of a SavedModel. Saving writes them with the values that their variables have then.
///
/// ```
/// use tenrill::{DType, Export, Model, Tensor, Variable};
/// # let folder = tempfile::tempdir()?;
///
/// let scale = Variable::new("scale", 2f32)?;
/// let export = Export::new().signature("serving_default", [("x", DType::F32, &[-1])], |[x]| Ok([("y", (x * &scale)?)]))?;
/// export.save(&folder)?;
///
/// let model = Model::load(&folder)?;
/// assert_eq!(model.run([("x", Tensor::vector(&[4f32])?)])?.get("y")?.values::<f32>()?, [8.]);
/// # Ok::<(), tenrill::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Export(BTreeMap<String, Endpoint>);

/// Python passes named arguments and results in the order of their names, so the function has that order.
#[derive(Clone)]
pub(super) struct Endpoint {
    pub trace: Trace,
    pub inputs: BTreeMap<String, (DType, PartialShape)>,
    pub outputs: Vec<String>,
}

fn by_name<'a, T>(what: &str, entries: impl IntoIterator<Item = (&'a str, T)>) -> Result<BTreeMap<String, T>> {
    let mut map = BTreeMap::new();
    for (name, value) in entries {
        ensure!(
            !name.is_empty() && map.insert(name.to_owned(), value).is_none(),
            "each {what} needs a name of its own, unlike {name:?}"
        );
    }
    Ok(map)
}

impl Export {
    pub fn new() -> Self {
        Self::default()
    }

    /// Traces a signature. Each input has a name, a dtype and a shape, with -1 for a size that varies.
    pub fn signature<'a, const N: usize, O: IntoIterator<Item = (&'a str, Array)>>(
        mut self,
        name: &str,
        inputs: [(&str, DType, &[i64]); N],
        mut body: impl FnMut([Array; N]) -> Result<O>,
    ) -> Result<Self> {
        ensure!(!self.0.contains_key(name), AlreadyExists, "there is a signature {name} already");
        let endpoint =
            Endpoint::new(&inputs, &mut |arrays| by_name("output", body(Structure::from_arrays(arrays.into_iter())?)?));
        self.0.insert(name.into(), endpoint.context(|| format!("signature {name}"))?);
        Ok(self)
    }

    /// Writes a SavedModel with the tag `serve`, in one step: the folder is never a mix of two models.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        ensure!(!self.0.is_empty(), FailedPrecondition, "a SavedModel needs a signature");
        let (mut graph, mut writer) = (Graph::new(tenrill_ops::registry()), Writer::default());
        let mut meta_graph = Tracer::extend(&mut graph, "", |tracer| writer.meta_graph(tracer, &self.0))?;
        meta_graph.graph_def = Some(graph.to_graph_def());
        write_saved_model(folder.as_ref(), meta_graph.encode_to_vec().into(), |new| {
            checkpoint::write(&new.join(VARIABLES_PREFIX), &writer.values)
        })
    }
}

impl Endpoint {
    fn new(
        declared: &[(&str, DType, &[i64])],
        body: &mut dyn FnMut(Vec<Array>) -> Result<BTreeMap<String, Array>>,
    ) -> Result<Self> {
        ensure_default();
        let input = |&(name, dtype, sizes)| Ok((name, (dtype, PartialShape::from_sizes(sizes)?)));
        let inputs = by_name("input", declared.iter().map(input).collect::<Result<Vec<_>>>()?)?;
        let mut outputs = Vec::new();
        let trace = Trace::new("signature", &inputs.values().cloned().collect::<Vec<_>>(), &mut |sorted| {
            let arrays: HashMap<_, _> = inputs.keys().map(String::as_str).zip(sorted).collect();
            let results = body(declared.iter().map(|(name, ..)| arrays[name].clone()).collect())?;
            ensure!(!results.is_empty(), "it has no outputs");
            outputs = results.keys().cloned().collect();
            results.values().map(Array::identity).collect()
        })?;
        Ok(Self { trace, inputs, outputs })
    }
}

/// Builds the two views of a model: the graph, which C runs, and the objects, which Python loads.
#[derive(Default)]
struct Writer {
    objects: Objects,
    /// The node and the object of each capture, by its identity.
    captured: HashMap<usize, (Array, i32)>,
    /// The variables of the graph, and for each its path in the checkpoint and its value.
    variables: Vec<Variable>,
    values: Vec<(String, Tensor)>,
}

impl Writer {
    fn meta_graph(&mut self, tracer: &Tracer, endpoints: &BTreeMap<String, Endpoint>) -> Result<MetaGraphDef> {
        let mut signature_def = BTreeMap::new();
        for (name, endpoint) in endpoints {
            let signature = self.signature(tracer, name, endpoint).context(|| format!("signature {name}"))?;
            signature_def.insert(name.clone(), signature);
        }
        Ok(MetaGraphDef {
            meta_info_def: Some(MetaInfoDef { tags: vec!["serve".into()], ..Default::default() }),
            saver_def: Some(self.saver(tracer)?),
            signature_def,
            object_graph_def: self.objects.encode().into(),
            ..Default::default()
        })
    }

    fn signature(&mut self, tracer: &Tracer, name: &str, endpoint: &Endpoint) -> Result<SignatureDef> {
        let placeholder = |(input, (dtype, shape)): (&String, &(DType, PartialShape))| {
            let node = call("Placeholder").name(node_name(&format!("{name}_{input}")));
            node.attr("dtype", *dtype).attr("shape", shape.clone()).output()
        };
        let inputs = endpoint.inputs.iter().map(placeholder).collect::<Result<Vec<_>>>()?;
        let captured = endpoint.trace.captures.iter().map(|array| self.capture(tracer, array));
        let (captures, objects) = captured.collect::<Result<_>>()?;
        let outputs = Trace { captures, ..endpoint.trace.clone() }.call(&inputs)?;
        self.objects.add_signature(name, endpoint, objects);

        let info = |(name, array): (&String, &Array)| {
            let (encoding, tensor_shape) =
                (Some(Encoding::Name(tensor_name(tracer, array)?)), Some(array.shape().to_proto()));
            Ok((name.clone(), TensorInfo { encoding, dtype: array.dtype().code(), tensor_shape }))
        };
        Ok(SignatureDef {
            inputs: endpoint.inputs.keys().zip(&inputs).map(info).collect::<Result<_>>()?,
            outputs: endpoint.outputs.iter().zip(&outputs).map(info).collect::<Result<_>>()?,
            method_name: "tensorflow/serving/predict".into(),
            ..Default::default()
        })
    }

    fn capture(&mut self, tracer: &Tracer, array: &Array) -> Result<(Array, i32)> {
        let tensor = array.tensor()?;
        let state = match tensor.dtype() {
            DType::Resource | DType::Variant => Some(tensor.object::<State>().map_err(|_| {
                error!(
                    Unimplemented,
                    "it uses a table or another {} that is no variable, which cannot be exported",
                    tensor.dtype()
                )
            })?),
            _ => None,
        };
        let identity = state.map_or(array.id(), |state| std::ptr::from_ref(state).addr());
        if let Some(known) = self.captured.get(&identity) {
            return Ok(known.clone());
        }
        let added = match state {
            Some(state) => self.add_variable(tracer, state)?,
            None => {
                let constant = crate::array(&tensor)?;
                let object = self.objects.add_constant(node_of(tracer, &constant)?);
                (constant, object)
            }
        };
        self.captured.insert(identity, added.clone());
        Ok(added)
    }

    fn add_variable(&mut self, tracer: &Tracer, state: &State) -> Result<(Array, i32)> {
        let (name, value, shape) = (node_name(state.name()), state.read(None)?, state.declared_shape());
        let dtype = value.dtype();
        // The node's own name, which is unique, then names the variable.
        let handle = call("VarHandleOp").name(name).attr("dtype", dtype).attr("shape", shape.clone()).output()?;
        let (object, path) = self.objects.add_variable(node_of(tracer, &handle)?, dtype, shape);
        self.variables.push(Variable::from_handle(state.name(), handle.clone(), dtype, shape.clone()));
        self.values.push((path, value));
        Ok((handle, object))
    }

    fn saver(&self, tracer: &Tracer) -> Result<SaverDef> {
        let paths = || self.values.iter().map(|(path, _)| path.as_str());
        let keys = paths().map(checkpoint::key).chain([OBJECT_GRAPH_KEY.into()]);
        let keys = Tensor::vector(&keys.map(|key| ByteString::from_vec(key.into())).collect::<Vec<_>>())?;
        let slices = Tensor::zeros(DType::String, keys.shape())?;

        let filename = call("Placeholder").name("saver_filename").attr("dtype", DType::String);
        let filename = filename.attr("shape", PartialShape::of_rank(0)).output()?;
        let step = |name, body: &dyn Fn(&Array) -> Result<()>| {
            let parameters = [(filename.dtype(), filename.shape())];
            let trace =
                Trace::new(name, &parameters, &mut |prefix| body(&prefix[0]).and(Ok(vec![prefix[0].identity()?])))?;
            trace.call(std::slice::from_ref(&filename)).map(|mut outputs| outputs.remove(0))
        };
        let saved = step("save", &|prefix| {
            let objects = array(checkpoint::object_graph(paths()));
            ops::save_v2(prefix, &keys, &slices, self.variables.iter().map(Variable::read).chain([objects]))
        })?;
        let restored = step("restore", &|prefix| {
            let dtypes: Vec<_> = self.variables.iter().map(Variable::dtype).chain([DType::String]).collect();
            let values = ops::restore_v2(prefix, &keys, &slices, &dtypes)?;
            let assign = |(variable, value): (&Variable, _)| ops::assign_variable_op(variable.handle(), value);
            self.variables.iter().zip(values).try_for_each(assign)
        })?;
        Ok(SaverDef {
            filename_tensor_name: tensor_name(tracer, &filename)?,
            save_tensor_name: tensor_name(tracer, &saved)?,
            restore_op_name: node_of(tracer, &restored)?,
            version: CheckpointFormatVersion::V2.into(),
            ..Default::default()
        })
    }
}

fn tensor_name(tracer: &Tracer, array: &Array) -> Result<String> {
    tracer.output(array).map(|output| tracer.with_graph(|graph| graph.output_name(output)))
}

fn node_of(tracer: &Tracer, array: &Array) -> Result<String> {
    tracer.output(array).map(|output| tracer.with_graph(|graph| graph.nodes()[output.node].def.name.clone()))
}

/// The nearest name that a node may have.
fn node_name(name: &str) -> String {
    let name = name.trim_matches(|letter: char| !letter.is_ascii_alphanumeric());
    if name.is_empty() {
        "unnamed".into()
    } else {
        name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '/', "_")
    }
}
