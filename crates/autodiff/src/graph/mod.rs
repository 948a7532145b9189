//! Gradients of a graph that exists, as `TF_AddGradients` and the bodies of functions need them.

mod frame;
mod reach;
mod twin;

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use tenrill_graph::array::{Array, Backward, Builder, Call, Gradient, Gradients, Tracer, current_builder, enter};
use tenrill_graph::{Graph, Node, NodeId, Output};
use tenrill_tensor::{Result, ResultExt, bail, ensure};

pub use self::reach::{Varying, ancestors};
pub use self::twin::merge_twins;
use self::twin::{Twin, Twins};
use crate::functional::{Ask, Functional};
use crate::walk::{Carriers, SharedRule, Step, seed, walk};

/// Adds the gradient of the sum of `ys` for each of `xs`, or on failure nothing. It is `None` where a path exists but
/// carries no gradient. `dys` is empty, or has the gradient of each of `ys`.
///
/// The new nodes are named `prefix/...`. By default that is `gradients`, with a number if it is taken.
pub fn add_gradients(
    graph: &mut Graph,
    prefix: Option<&str>,
    ys: &[Output],
    xs: &[Output],
    dys: &[Output],
) -> Result<Vec<Option<Output>>> {
    let scope = scope(graph, prefix)?;
    ys.iter().chain(xs).chain(dys).try_for_each(|&tensor| graph.check_output(tensor))?;
    if let Some(inner) = ys.iter().chain(xs).find(|tensor| frame::is_inside(graph.nodes(), tensor.node)) {
        return Err(frame::inside_a_loop(&graph.output_name(*inner)));
    }
    let reached = ancestors(graph.nodes(), ys.iter().map(|y| y.node), false);
    for &x in xs {
        ensure!(reached[x.node], "none of the differentiated tensors depends on {}", graph.output_name(x));
    }
    let dtype = |&tensor: &Output| graph.output_type(tensor).map(|port| port.dtype);
    let carriers = Carriers::of(xs.iter().flat_map(dtype));
    let is_stopped = |y: &Output| graph.nodes()[y.node].def.op == "StopGradient";
    let is_discrete = |y: &Output| dtype(y).is_ok_and(|dtype| !carriers.contains(dtype)) && !is_stopped(y);
    if let Some(y) = ys.first().filter(|_| ys.iter().all(is_discrete)) {
        let (name, op) = (graph.output_name(*y), &graph.nodes()[y.node].def.op);
        bail!(NotFound, "no gradient is defined for {name} ({op}), which is {}", dtype(y)?);
    }
    Extension::run(graph, &format!("{scope}/"), |extension| {
        let dys = dys.iter().map(|&dy| extension.tracer.array(dy).map(Some)).collect::<Result<Vec<_>>>()?;
        let dense = |gradient: Gradient| extension.tracer.output(&gradient.dense()?);
        extension.gradients(ys, &dys, xs)?.into_iter().map(|gradient| gradient.map(dense).transpose()).collect()
    })
}

fn scope(graph: &Graph, prefix: Option<&str>) -> Result<String> {
    let is_under = |node: &Node, scope: &str| {
        node.def.name.strip_prefix(scope).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let is_taken = |scope: &str| graph.nodes().iter().any(|node| is_under(node, scope));
    let Some(prefix) = prefix else {
        let numbered = |number| if number == 0 { "gradients".into() } else { format!("gradients_{number}") };
        return Ok((0..).map(numbered).find(|scope| !is_taken(scope)).unwrap_or_default());
    };
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/>".contains(&byte);
    let is_valid = prefix.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '.') && prefix.bytes().all(is_legal);
    ensure!(is_valid, "{prefix:?} is not a valid prefix for names");
    ensure!(!is_taken(prefix), "the prefix {prefix} is the name of a node, or already has nodes under it");
    Ok(prefix.into())
}

/// A graph while it is differentiated. Rules add their ops to the current builder, which need not be this graph's.
pub struct Extension<'a> {
    pub tracer: &'a Tracer,
    /// The same tracer.
    pub builder: Arc<dyn Builder>,
    twins: Mutex<Twins>,
}

impl Extension<'_> {
    pub fn run<T>(graph: &mut Graph, prefix: &str, build: impl FnOnce(&Extension) -> Result<T>) -> Result<T> {
        let twins = Twins::of(graph).into();
        let (result, twins) = Tracer::extend(graph, prefix, |tracer| {
            let extension = Extension { tracer, builder: current_builder()?, twins };
            Ok((build(&extension)?, extension.twins.into_inner()))
        })?;
        twins.write(graph).map(|()| result)
    }

    pub fn gradients(&self, ys: &[Output], dys: &[Option<Array>], xs: &[Output]) -> Result<Vec<Option<Gradient>>> {
        let order = self.between(xs, ys)?;
        // The walk knows a tensor by its array, so each has one.
        let mut known = FxHashMap::<Output, Array>::default();
        let mut arrays = |outputs: &[Output]| -> Result<Vec<Array>> {
            let array = |&output: &Output| {
                let output = self.twins.lock().latest(output);
                if let Some(array) = known.get(&output) {
                    return Ok(array.clone());
                }
                self.tracer.array(output).inspect(|array| _ = known.insert(output, array.clone()))
            };
            outputs.iter().map(array).collect()
        };
        let mut steps = Vec::with_capacity(order.len());
        for id in order {
            let (Node { def, inputs, .. }, count) = self.tracer.with_graph(|graph| -> Result<_> {
                let node = &graph.nodes()[id];
                let count = graph.attrs(&node.def).and_then(|attrs| attrs.output_types());
                Ok((node.clone(), count.context(|| format!("node {}", node.def.name))?.len()))
            })?;
            let (device, name) = (Some(def.device).filter(|device| !device.is_empty()), Some(def.name));
            let call = Call { op: def.op.into(), inputs: arrays(&inputs)?.into(), attrs: def.attr, device, name };
            let outputs = arrays(&(0..count).map(|index| Output { node: id, index }).collect::<Vec<_>>())?.into();
            steps.push(Step { rule: self.functional_rule(id, &call)?, call, outputs });
        }
        let (targets, sources) = (seed(arrays(ys)?, dys)?, arrays(xs)?);
        walk(steps, &targets, &sources)
    }

    /// The nodes on the ways from `xs` to `ys`, each after those that it reads. A frame on the way becomes a `While`.
    fn between(&self, xs: &[Output], ys: &[Output]) -> Result<Vec<NodeId>> {
        let varying = self.tracer.with_graph(|graph| Varying::through(graph, &self.twins.lock(), xs));
        let (mut order, mut seen, mut placed) = (Vec::new(), FxHashSet::default(), FxHashSet::default());
        let mut pending: Vec<_> = ys.iter().map(|&y| (y, false)).collect();
        while let Some((output, is_ready)) = pending.pop() {
            let id = self.twins.lock().latest(output).node;
            if is_ready {
                placed.insert(id);
                order.push(id);
                continue;
            }
            if placed.contains(&id) || !varying.reaches(id) {
                continue;
            }
            let (op, name, inputs) = self.tracer.with_graph(|graph| {
                let Node { def, inputs, .. } = &graph.nodes()[id];
                (def.op.clone(), def.name.clone(), inputs.clone())
            });
            match op.trim_start_matches("Ref") {
                "Exit" => {
                    let twin = self.in_graph(|| frame::to_while(self.tracer, id))?;
                    self.twins.lock().add(twin);
                    pending.push((output, false));
                }
                "Enter" | "NextIteration" => return Err(frame::inside_a_loop(&name)),
                _ => {
                    ensure!(seen.insert(id), "node {name} depends on itself");
                    pending.push((output, true));
                    pending.extend(inputs.into_iter().map(|input| (input, false)));
                }
            }
        }
        Ok(order)
    }

    pub fn in_graph<T>(&self, build: impl FnOnce() -> T) -> T {
        let _entered = enter(self.builder.clone());
        build()
    }

    fn functional_rule(&self, id: NodeId, call: &Call) -> Result<Option<SharedRule<'_>>> {
        let Some(functional) = self.in_graph(|| Functional::of(&*self.builder, call))? else { return Ok(None) };
        let original = Call { name: None, ..call.clone() };
        let derived = move |b: &Backward| self.through_functions(id, &functional, &original, b);
        Ok(Some(Arc::new(derived)))
    }

    /// By now it is known which outputs have gradients, so only what those need is kept.
    fn through_functions(&self, id: NodeId, functional: &Functional, call: &Call, b: &Backward) -> Result<Gradients> {
        if let Some(declared) = functional.declared_rule(&*self.builder) {
            return declared(b);
        }
        let ask = Ask::new(b.inputs, b.needed, b.output_gradients.iter().map(Option::is_some).collect());
        let pair = self.in_graph(|| functional.split(&ask))?;
        let mut outputs = b.outputs.to_vec();
        if pair.saves() {
            let all = self.in_graph(|| pair.forward_like(call))?;
            let node = self.tracer.output(&all[0])?.node;
            outputs.extend_from_slice(&all[outputs.len()..]);
            let waits = self.tracer.with_graph(|graph| graph.nodes()[id].control_inputs.clone());
            let waits = [waits, self.twins.lock().waits_of(id)].concat();
            self.twins.lock().add(Twin { node, originals: vec![id], waits });
        }
        pair.gradients(&Backward { outputs: &outputs, ..*b })
    }
}
