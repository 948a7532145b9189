//! Calling a loaded model on arrays, so that it can be trained or be part of a function.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use tenrill_eager::Handle;
use tenrill_graph::array::{Arg, Array, Trace};
use tenrill_graph::{Effect, Function, FunctionSpec, Graph, Library, Output, Resources, Setup};
use tenrill_proto::NodeDef;
use tenrill_runtime::Request;
use tenrill_tensor::{DType, Result, ResultExt, bail, ensure};

use super::signature::is_required_placeholder;
use super::{Few, Model, Outputs, Signature};
use crate::array;

/// What has been made for calls.
#[derive(Default)]
pub(super) struct Calls {
    /// One array for each variable or table, since a tape knows a source by its array.
    handles: HashMap<Output, Array>,
    /// By feeds and fetches.
    traces: HashMap<[Few<Output>; 2], Arc<Trace>>,
}

impl Model {
    /// Applies the default signature as an op would be applied: a tape records it, and a trace includes it.
    pub fn call<'a>(&self, inputs: impl IntoIterator<Item = (&'a str, impl Into<Arg>)>) -> Result<Outputs<'_, Array>> {
        self.call_signature(self.default_signature()?, inputs)
    }

    pub fn call_signature<'a, 's>(
        &self,
        signature: &'s Signature,
        inputs: impl IntoIterator<Item = (&'a str, impl Into<Arg>)>,
    ) -> Result<Outputs<'s, Array>> {
        let inputs =
            inputs.into_iter().map(|(name, value)| Ok((name, array(value).context(|| format!("input {name}"))?)));
        self.apply(signature, inputs.collect::<Result<_>>()?)
    }

    fn apply<'s>(&self, signature: &'s Signature, inputs: Few<(&str, Array)>) -> Result<Outputs<'s, Array>> {
        let mut specs = signature.match_inputs(inputs.iter().map(|(name, value)| (*name, value.dtype())))?;
        let mut values: Few<_> = inputs.into_iter().map(|(_, value)| value).collect();
        for (spec, default) in signature.defaults_beside(&specs) {
            specs.push(spec);
            values.push(array(default)?);
        }
        let ends = [specs.into_iter().collect::<Few<_>>(), signature.outputs.iter().collect()];
        let [feeds, fetches] = ends.map(|specs| self.find(specs.iter().map(|spec| spec.tensor.as_str())));
        let ends = [feeds?, fetches?];
        let known = self.calls.lock().traces.get(&ends).cloned();
        let trace = match known {
            Some(trace) => trace,
            None => {
                let trace = self.extract(signature, &ends).context(|| format!("signature {}", signature.name))?;
                self.calls.lock().traces.entry(ends).or_insert(Arc::new(trace)).clone()
            }
        };
        Ok(Outputs { signature, values: trace.call(&values)?.into_iter().collect() })
    }

    /// The session's own variables or tables, as arrays.
    pub(super) fn handles(&self, nodes: &[Output]) -> Result<Vec<Array>> {
        let handles = &mut self.calls.lock().handles;
        let fetches = &nodes.iter().copied().filter(|node| !handles.contains_key(node)).collect::<Vec<_>>();
        if !fetches.is_empty() {
            for (&node, tensor) in fetches.iter().zip(self.session.run(Request { fetches, ..Default::default() })?) {
                handles.insert(node, Handle::new(tensor).into_array());
            }
        }
        Ok(nodes.iter().map(|node| handles[node].clone()).collect())
    }

    /// The part of the graph between feeds and fetches, as a function that captures the resources.
    fn extract(&self, signature: &Signature, [feeds, fetches]: &[Few<Output>; 2]) -> Result<Trace> {
        let graph = self.session.graph().read();
        let roots = fetches.iter().filter(|fetch| !feeds.contains(fetch)).map(|fetch| fetch.node);
        let (mut body, mut resources) = (Vec::new(), Vec::new());
        for node in graph.needed_nodes(roots, feeds) {
            let (output, own) = (Output { node, index: 0 }, &graph.nodes()[node]);
            if is_required_placeholder(own) {
                let input = signature.inputs.iter().find(|input| graph.find_output(&input.tensor) == Ok(output));
                bail!("input {} is missing", input.map_or(&own.def.name, |input| &input.name));
            }
            match graph.output_type(output) {
                Ok(port) if port.is_ref => {
                    bail!(
                        Unimplemented,
                        "{} is a reference variable, which `run` supports but `call` does not",
                        own.def.name
                    )
                }
                Ok(port) if port.dtype == DType::Resource && own.inputs.is_empty() => resources.push(output),
                _ => body.push(node),
            }
        }
        let inputs = &[&feeds[..], &resources].concat();
        let spec = FunctionSpec {
            name: "model",
            append_hash: true,
            body: Some(&body),
            inputs,
            outputs: fetches,
            ..Default::default()
        };
        let (function, mut library) = (Function::new(&graph.to_function(&spec)?), graph.library.clone());
        library.add(&function, None)?;
        let library = library.needed_by(function.name())?;
        refuse_files(&graph, &library)?;
        let dtypes = fetches.iter().map(|&fetch| Ok(graph.output_type(fetch)?.dtype)).collect::<Result<_>>()?;
        let shapes = fetches.iter().map(|&fetch| graph.shape(fetch)).collect();
        drop(graph);

        // Two models often have different functions of one name.
        let mut hasher = DefaultHasher::new();
        library.functions().for_each(|function| function.encoded().hash(&mut hasher));
        let suffix = format!("_{:x}h", hasher.finish());
        let library = library.with_suffix(&suffix)?;
        let function = library.get(&format!("{}{suffix}", function.name()))?.clone();
        Ok(Trace { function, library, captures: self.handles(&resources)?, dtypes, shapes })
    }
}

/// A call runs as the program's own code, outside the session that confines the model. So it may have no op that could
/// take a path: one that has an effect, and an input that is always a string.
fn refuse_files(graph: &Graph, library: &Library) -> Result<()> {
    let resources = &Resources::default();
    let check = |def: &NodeDef| {
        let Ok((op, signature)) = graph.registry().get(&def.op) else { return Ok(()) };
        if signature.input_arg.iter().any(|input| input.r#type == DType::String.code()) {
            let setup = Setup { attrs: graph.attrs(def)?, name: &def.name, path: &def.name, device: "", resources };
            let is_pure = (op.build)(&setup)?.effect() == Effect::None;
            ensure!(is_pure, PermissionDenied, "{} may use files, so the model can be `run` but not called", def.op);
        }
        Ok(())
    };
    library.functions().try_for_each(|function| function.definition()?.node_def.iter().try_for_each(check))
}
