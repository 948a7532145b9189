//! The builder that adds nodes to a graph.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tenrill_proto::{FunctionDefLibrary, TensorProto};
use tenrill_tensor::{DType, Result, Tensor, ensure, error};

use super::{Array, Arrays, Attr, Builder, Call, Content, Notes, Trace, constant, current_builder, enter};
use crate::{Attrs, Fact, Function, FunctionSpec, Graph, Library, NewNode, NodeId, Output, PartialShape, Registry};

/// Traces the body of a function, or adds to a graph that exists.
pub struct Tracer {
    id: u64,
    registry: &'static Registry,
    state: Mutex<State>,
}

struct State {
    graph: Graph,
    prefix: String,
    /// For each name that was asked for, how many nodes have it with some suffix.
    name_counts: FxHashMap<String, usize>,
    /// `None` unless a function is being traced.
    body: Option<Body>,
}

#[derive(Default)]
struct Body {
    parameters: Vec<Output>,
    /// Other builders' arrays, in the order of their first use. Holding them keeps their ids apart.
    captures: Vec<Array>,
    captured: FxHashMap<usize, Output>,
    /// Each stateful node waits for the one before it, so effects happen in the order that they were written.
    last_effect: Option<NodeId>,
}

/// An output of a node.
struct Traced {
    tracer: u64,
    output: Output,
    dtype: DType,
    fact: Fact,
    notes: Notes,
}

impl Content for Traced {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> PartialShape {
        self.fact.shape.clone()
    }

    fn tensor(&self) -> Result<Tensor> {
        let unknown = || error!("a traced array has no value: return it from the traced function, and read it there");
        self.fact.constant().cloned().ok_or_else(unknown)
    }

    fn notes(&self) -> &Notes {
        &self.notes
    }

    fn fact(&self) -> Fact {
        self.fact.clone()
    }
}

impl Array {
    /// Whether it is an output of a node, as against a tensor on a device.
    pub fn is_traced(&self) -> bool {
        self.downcast::<Traced>().is_some()
    }
}

/// Whether ops now add nodes, under whatever layers, as against running.
pub fn is_tracing() -> Result<bool> {
    Ok(constant(false)?.is_traced())
}

impl Tracer {
    /// Starts a function, which may call those of `functions`.
    pub fn new(registry: &'static Registry, functions: Library) -> Arc<Self> {
        let mut graph = Graph::new(registry);
        graph.library = functions;
        Self::with_state(graph, "", Some(Body::default()))
    }

    /// Starts a function for the current builder to call.
    pub fn nested() -> Result<Arc<Self>> {
        current_builder().map(|outer| Self::new(outer.registry(), outer.functions()))
    }

    fn with_state(graph: Graph, prefix: &str, body: Option<Body>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, registry) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), graph.registry());
        let state = State { graph, prefix: prefix.into(), name_counts: FxHashMap::default(), body };
        Arc::new(Self { id, registry, state: Mutex::new(state) })
    }

    /// Runs `build` with a current tracer that adds to `graph`, under names that begin with `prefix`. Another
    /// builder's array becomes a constant, and effects are not ordered. If `build` fails, its nodes are removed.
    pub fn extend<T>(graph: &mut Graph, prefix: &str, build: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        /// Gives the graph back, even in a panic.
        struct Loan<'a>(&'a mut Graph, Arc<Tracer>);
        impl Drop for Loan<'_> {
            fn drop(&mut self) {
                std::mem::swap(self.0, &mut self.1.state.lock().graph);
            }
        }
        graph.atomically(|graph| {
            let lent = std::mem::replace(graph, Graph::new(graph.registry()));
            let loan = Loan(graph, Self::with_state(lent, prefix, None));
            let _entered = enter(loan.1.clone());
            build(&loan.1)
        })
    }

    /// Reads the graph. `read` must apply no op to this tracer.
    pub fn with_graph<T>(&self, read: impl FnOnce(&Graph) -> T) -> T {
        read(&self.state.lock().graph)
    }

    /// A new array for a tensor of the graph.
    pub fn array(&self, output: Output) -> Result<Array> {
        let graph = &self.state.lock().graph;
        graph.node(output.node)?;
        Ok(self.wrap(graph, output, graph.output_type(output)?.dtype))
    }

    fn wrap(&self, graph: &Graph, output: Output, dtype: DType) -> Array {
        let traced = Traced { tracer: self.id, output, dtype, fact: graph.fact(output), notes: Notes::default() };
        Array::from_content(Arc::new(traced))
    }

    /// The tensor of the graph that an array stands for. Another builder's array is captured.
    pub fn output(&self, array: &Array) -> Result<Output> {
        self.state.lock().output(self.id, array)
    }

    /// Whether this tracer made the array.
    pub fn owns(&self, array: &Array) -> bool {
        array.downcast::<Traced>().is_some_and(|traced| traced.tracer == self.id)
    }

    /// Adds a parameter to the function. The fact must hold in every call.
    pub fn parameter(&self, name: &str, dtype: DType, fact: Fact) -> Result<Array> {
        let state = &mut *self.state.lock();
        let output = state.placeholder(name, dtype, fact)?;
        state.body()?.parameters.push(output);
        Ok(self.wrap(&state.graph, output, dtype))
    }

    /// The arrays of other builders that have been used so far.
    pub fn captures(&self) -> Vec<Array> {
        self.state.lock().body.as_ref().map_or_else(Vec::new, |body| body.captures.clone())
    }

    /// Makes the function. It takes the parameters and then the captures, which begin with `first_captures`, so that
    /// several functions can take the same ones. `naming` gives its name, and may give those of its results.
    pub fn finish(&self, naming: FunctionSpec, results: &[Array], first_captures: &[Array]) -> Result<Trace> {
        let state = &mut *self.state.lock();
        let outputs = &results.iter().map(|result| state.output(self.id, result)).collect::<Result<Vec<_>>>()?;
        first_captures.iter().try_for_each(|array| state.output(self.id, array).map(drop))?;
        let body = state.body()?;
        let captures = distinct(first_captures.iter().chain(&body.captures));
        let captured = captures.iter().map(|array| body.captured[&array.id()]);
        let inputs = &body.parameters.iter().copied().chain(captured).collect::<Vec<_>>();
        let control_outputs = &Vec::from_iter(body.last_effect);

        let definition = state.graph.to_function(&FunctionSpec { inputs, outputs, control_outputs, ..naming })?;
        let (function, mut library) = (Function::new(&definition), state.graph.library.clone());
        library.add(&function, None)?;
        let library = library.needed_by(function.name())?;
        let shapes = results.iter().map(Array::shape).collect();
        Ok(Trace { function, library, captures, dtypes: results.iter().map(Array::dtype).collect(), shapes })
    }
}

/// Each array once, in order.
pub(super) fn distinct<'a>(arrays: impl Iterator<Item = &'a Array>) -> Vec<Array> {
    let mut seen = rustc_hash::FxHashSet::default();
    arrays.filter(|array| seen.insert(array.id())).cloned().collect()
}

impl State {
    fn body(&mut self) -> Result<&mut Body> {
        self.body.as_mut().ok_or_else(|| error!(FailedPrecondition, "no function is being traced"))
    }

    fn new_node(&mut self, op: &str, name: &str) -> NewNode {
        let wanted = format!("{}{}", self.prefix, name.trim_start_matches('_'));
        let count = self.name_counts.entry(wanted.clone()).or_default();
        loop {
            let name = if *count == 0 { wanted.clone() } else { format!("{wanted}_{count}") };
            *count += 1;
            if self.graph.find(&name).is_none() {
                return NewNode::new(op, name);
            }
        }
    }

    fn placeholder(&mut self, name: &str, dtype: DType, fact: Fact) -> Result<Output> {
        let mut new = self.new_node("Placeholder", name);
        new.attr("dtype", Attr::from(dtype).0).attr("shape", Attr::from(fact.shape.clone()).0);
        self.source(new, fact)
    }

    fn constant(&mut self, tensor: Tensor) -> Result<Output> {
        let mut new = self.new_node("Const", "Const");
        new.attr("dtype", Attr::from(tensor.dtype()).0).attr("value", Attr::from(TensorProto::from_tensor(&tensor)?).0);
        self.source(new, Fact::of_constant(tensor))
    }

    fn source(&mut self, new: NewNode, fact: Fact) -> Result<Output> {
        let node = self.graph.add(new)?;
        self.graph.shapes.record(node, [fact].into());
        Ok(Output { node, index: 0 })
    }

    fn output(&mut self, tracer: u64, array: &Array) -> Result<Output> {
        if let Some(traced) = array.downcast::<Traced>().filter(|traced| traced.tracer == tracer) {
            ensure!(traced.output.node < self.graph.nodes().len(), "an array has outlived its graph");
            return Ok(traced.output);
        }
        let Some(body) = &self.body else { return self.constant(array.tensor()?) };
        if let Some(&output) = body.captured.get(&array.id()) {
            return Ok(output);
        }
        let output = self.placeholder("capture", array.dtype(), array.fact())?;
        let body = self.body()?;
        body.captures.push(array.clone());
        body.captured.insert(array.id(), output);
        Ok(output)
    }
}

impl Builder for Tracer {
    fn apply(&self, call: Call) -> Result<Arrays> {
        let signature = self.signature(&call.op)?;
        call.validate(&signature)?;
        let state = &mut *self.state.lock();
        let inputs = call.inputs.iter().map(|input| state.output(self.id, input)).collect::<Result<Vec<_>>>()?;
        let mut new = state.new_node(&call.op, call.name.as_deref().unwrap_or(&call.op));

        let (attrs, mut rest) = (Attrs { signature: &signature, given: &call.attrs }, &inputs[..]);
        for argument in &signature.input_arg {
            let own;
            (own, rest) = rest.split_at(attrs.argument_len(argument)?);
            let is_list = !argument.number_attr.is_empty() || !argument.type_list_attr.is_empty();
            _ = if is_list { new.input_list(own) } else { new.input(own[0]) };
        }
        let ports = attrs.output_types()?;
        call.attrs.into_iter().for_each(|(name, attr)| _ = new.attr(&name, attr.value));
        new.device(call.device.unwrap_or_default());

        let last_effect = state.body.as_mut().filter(|_| signature.is_stateful).map(|body| &mut body.last_effect);
        if let Some(&&mut Some(previous)) = last_effect.as_ref() {
            new.control_input(previous);
        }
        let node = state.graph.add(new)?;
        last_effect.into_iter().for_each(|last| *last = Some(node));
        Ok(ports
            .iter()
            .enumerate()
            .map(|(index, port)| self.wrap(&state.graph, Output { node, index }, port.dtype))
            .collect())
    }

    fn constant(&self, tensor: Tensor) -> Result<Array> {
        let (state, dtype) = (&mut *self.state.lock(), tensor.dtype());
        state.constant(tensor).map(|output| self.wrap(&state.graph, output, dtype))
    }

    fn registry(&self) -> &'static Registry {
        self.registry
    }

    fn functions(&self) -> Library {
        self.state.lock().graph.library.clone()
    }

    fn add_functions(&self, functions: FunctionDefLibrary) -> Result<()> {
        self.state.lock().graph.library.extend(functions)
    }
}
