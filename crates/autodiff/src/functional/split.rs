//! Splitting one function. The walk goes over its body, and its rules add their ops to another function, whose captures
//! are then what the first must save.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tenrill_graph::array::{Array, Arrays, Builder, Call, Gradient, Trace, Tracer, constant_of, enter};
use tenrill_graph::{Fact, Function, FunctionSpec, Graph, Output, call};
use tenrill_tensor::{DType, Result, ResultExt, ensure};

use super::body::Body;
use super::pair::{Ask, Form, Kept, Pair, chosen};
use super::{for_saving, stand_in};
use crate::graph::{Extension, Varying};
use crate::layer::{Intercept, Recording};

const MAX_NESTING: usize = 50;

/// `filled` says which inputs get a dense gradient, even if it is zero.
pub fn split(name: &str, body: Body, ask: &Ask, filled: &[bool]) -> Result<Pair> {
    let _nesting = Nesting::enter(name)?;
    split_body(body, ask, filled).context(|| format!("function {name}"))
}

fn split_body(mut body: Body, ask: &Ask, filled: &[bool]) -> Result<Pair> {
    let (expected, count) = (ask.seeded.len(), body.results.len());
    ensure!(expected == count, "it has {count} results, but the caller expects {expected}");
    let xs: Vec<_> = chosen(&ask.needed).map(|index| body.parameters[index]).collect();
    let varying = Varying::new(&body.graph, &xs);
    let (mut seeded, mut passed) = (Vec::new(), Vec::new());
    for (&result, &is_asked) in body.results.iter().zip(&ask.seeded) {
        let is_handle = body.dtype(result)? == DType::Resource;
        seeded.push(is_asked && !is_handle && varying.contains(&body.graph, result));
        passed.push(if is_handle { body.parameter_behind(result) } else { None });
    }
    let ys: Vec<_> = chosen(&seeded).map(|index| body.results[index]).collect();
    let (parameters, has_dead_tensors) = (body.parameters.clone(), has_conditionals(&body.graph));

    let (mut backward, forms, captured) = Extension::run(&mut body.graph, "saved/", |forward| {
        let tracer = Tracer::nested()?;
        let _entered = enter(tracer.clone());
        let parameter_count = parameters.len();
        let saver =
            Saver { forward: forward.builder.clone(), parameter_count, has_dead_tensors, known: Mutex::default() };
        let _recording = Recording::start(Arc::new(saver))?;
        let seed = |&y: &Output| {
            let y = forward.tracer.array(y)?;
            tracer.parameter("gradient", y.dtype(), Fact::new(y.shape())).map(Some)
        };
        let mut found = forward.gradients(&ys, &ys.iter().map(seed).collect::<Result<Vec<_>>>()?, &xs)?.into_iter();
        let (mut forms, mut results) = (Vec::new(), Vec::new());
        for (index, &parameter) in parameters.iter().enumerate() {
            let mut gradient = if ask.needed[index] { found.next().flatten() } else { None };
            if filled.get(index) == Some(&true) {
                let dense = gradient.map_or_else(|| forward.tracer.array(parameter)?.zeros_like(), |some| some.dense());
                gradient = Some(Gradient::Dense(dense?));
            }
            forms.push(Form::of(gradient.as_ref()));
            forms[index].put(gradient, &mut results)?;
        }
        let naming = FunctionSpec { name: "backward", append_hash: true, ..Default::default() };
        let backward: Trace = tracer.finish(naming, &results, &[])?;
        let captured = backward.captures.iter().map(|capture| forward.tracer.output(capture));
        let captured = captured.collect::<Result<Vec<_>>>()?;
        Ok((backward, forms, captured))
    })?;
    backward.captures.clear();
    if has_dead_tensors {
        drop_control_edges(&mut backward)?;
    }

    let mut places: FxHashMap<_, _> = body.results.iter().copied().zip(0..).collect();
    let mut saved = Vec::new();
    let keep = |tensor: Output| match body.parameter_behind(tensor) {
        Some(index) => Kept::Input(index),
        None => Kept::Output(*places.entry(tensor).or_insert_with(|| {
            saved.push(tensor);
            count + saved.len() - 1
        })),
    };
    let kept = captured.into_iter().map(keep).collect();
    Ok(Pair { forward: body.into_trace("forward", &saved)?, backward, seeded, kept, forms, passed })
}

/// A trace chains its stateful nodes, so one on a branch that is not taken would stop all the later ones. Rules order
/// what must be ordered by data.
fn drop_control_edges(trace: &mut Trace) -> Result<()> {
    let mut definition = trace.library.remove(trace.function.name())?.definition()?;
    definition.node_def.iter_mut().for_each(|node| node.input.retain(|input| !input.starts_with('^')));
    trace.function = Function::new(&definition);
    trace.library.add(&trace.function, None)
}

/// Whether a `Switch` is not a loop's.
pub fn has_conditionals(graph: &Graph) -> bool {
    let op = |id: usize| graph.nodes()[id].def.op.as_str();
    let switches = graph.nodes().iter().filter(|node| node.def.op.contains("Switch"));
    switches.filter_map(|switch| switch.inputs.get(1)).any(|predicate| op(predicate.node) != "LoopCond")
}

/// Sees the ops of the backward function, and has as little saved for them as it can.
struct Saver {
    forward: Arc<dyn Builder>,
    parameter_count: usize,
    has_dead_tensors: bool,
    /// By id, each forward array that has been used, and what stands for it.
    known: Mutex<FxHashMap<usize, [Array; 2]>>,
}

impl Saver {
    fn is_forward(&self, array: &Array) -> bool {
        self.forward.downcast::<Tracer>().is_some_and(|tracer| tracer.owns(array))
    }

    fn is_parameter(&self, array: &Array) -> bool {
        let output = self.forward.downcast::<Tracer>().and_then(|tracer| tracer.output(array).ok());
        output.is_some_and(|output| output.node < self.parameter_count)
    }

    fn carry(&self, below: &Arc<dyn Builder>, array: &Array) -> Result<Array> {
        if let Some(constant) = array.fact().constant() {
            return below.constant(constant.clone());
        }
        if !self.has_dead_tensors || self.is_parameter(array) {
            return Ok(array.clone());
        }
        // A function cannot return a tensor of a branch that was not taken, so it dies again on the other side.
        let [value, source] = {
            let _entered = enter(self.forward.clone());
            let saved = for_saving(array.clone())?;
            call!("Merge").inputs([saved, stand_in(array.dtype(), &array.shape())?]).outputs()?
        };
        let _entered = enter(below.clone());
        call!("Switch", value, source.eq(0)).outputs().map(|[_, taken]| taken)
    }
}

impl Intercept for Saver {
    fn apply(self: Arc<Self>, below: &Arc<dyn Builder>, mut call: Call) -> Result<Arrays> {
        if let [input] = &call.inputs[..]
            && self.is_forward(input)
        {
            let dtype = input.dtype();
            match &*call.op {
                "Shape" | "Size" | "Rank" | "TensorListLength" | "TensorListElementShape" => {
                    return self.forward.apply(call);
                }
                "ZerosLike" if !self.has_dead_tensors && (dtype.is_float() || dtype.is_complex()) => {
                    return call!("Fill", input.dynamic_shape(), constant_of(dtype, 0)).all();
                }
                _ => {}
            }
        }
        for input in call.inputs.iter_mut().filter(|input| self.is_forward(input)) {
            let known = self.known.lock().get(&input.id()).map(|[_, carried]| carried.clone());
            let carried = known.map_or_else(|| self.carry(below, input), Ok)?;
            self.known.lock().insert(input.id(), [input.clone(), carried.clone()]);
            *input = carried;
        }
        below.apply(call)
    }
}

thread_local! {
    /// The functions being split, outermost first.
    static SPLITTING: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

struct Nesting;

impl Nesting {
    fn enter(name: &str) -> Result<Self> {
        SPLITTING.with_borrow_mut(|names| {
            let is_new = names.iter().all(|outer| outer != name);
            ensure!(is_new, Unimplemented, "function {name} calls itself, so it needs a gradient function of its own");
            ensure!(names.len() < MAX_NESTING, ResourceExhausted, "functions nest over {MAX_NESTING} deep");
            names.push(name.into());
            Ok(Self)
        })
    }
}

impl Drop for Nesting {
    fn drop(&mut self) {
        SPLITTING.with_borrow_mut(Vec::pop);
    }
}
