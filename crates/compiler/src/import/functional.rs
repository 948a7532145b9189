//! Calls, and the control flow that is written with functions.

use std::sync::Arc;

use smallvec::SmallVec;
use tenrill_autodiff::{merge_twins, symbolic_gradient};
use tenrill_graph::{Attrs, FunctionBody, Graph, Op, PortType};
use tenrill_ops::state::calls::Callee;
use tenrill_ops::state::control::{Control, Selector};
use tenrill_proto::NameAttrList;
use tenrill_tensor::{DType, Result, ResultExt, ensure};

use super::body::{Body, Scope};
use super::liveness::Live;
use super::{Edge, Importer};
use crate::program::{Kind, Loop, Program, Value, Values};
use crate::stage::StagedCall;

/// How deep calls, branches and loops may nest.
const MAX_NESTING: usize = 100;

impl Importer<'_> {
    pub(super) fn deeper<R>(&mut self, import: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        ensure!(self.depth < MAX_NESTING, ResourceExhausted, "calls and control flow nest over {MAX_NESTING} deep");
        self.depth += 1;
        let result = import(self);
        self.depth -= 1;
        result
    }

    pub(super) fn import_functional(
        &mut self,
        control: &Control,
        inputs: Vec<Edge>,
        live: &Live,
        outputs: &[PortType],
        path: &str,
    ) -> Result<Vec<Edge>> {
        let dtypes: Vec<_> = outputs.iter().map(|port| port.dtype).collect();
        let values: Values = inputs.iter().map(|input| input.value).collect();
        let outputs = match control {
            Control::Call(function) => return self.call(function, inputs, live, path, Some(&dtypes)),
            Control::Gradient(of) => {
                let gradient = self.add_gradient(of, &values, &dtypes)?;
                return self.call(&gradient, inputs, live, path, Some(&dtypes));
            }
            Control::Branch(selector, functions) => {
                let values = self.place(live, &values, true);
                self.import_branch(*selector, functions, &values, &dtypes, path)?
            }
            Control::While { cond, body } => {
                let initial = self.place(live, &values, true);
                self.import_while(cond, body, &initial, &dtypes, path)?
            }
            _ => unreachable!("the other kinds take no functions"),
        };
        Ok(outputs.into_iter().map(|value| Edge { value, reference: None, live: live.clone() }).collect())
    }

    /// Adds the function that a `SymbolicGradient` stands for.
    fn add_gradient(&mut self, of: &NameAttrList, inputs: &[Value], dtypes: &[DType]) -> Result<NameAttrList> {
        let derived = self.derived.get_or_insert_with(|| {
            let mut derived = Graph::new(self.graph.registry());
            derived.library = self.graph.library.clone();
            derived
        });
        let inputs: Vec<_> = inputs.iter().map(|&input| self.program.dtype(input)).collect();
        let gradient = symbolic_gradient(derived, of, &inputs, dtypes)?;
        derived.library.extend(gradient.library.to_proto())?;
        Ok(NameAttrList { name: gradient.function.name().into(), ..Default::default() })
    }

    fn import_branch(
        &mut self,
        selector: Selector,
        functions: &[NameAttrList],
        inputs: &[Value],
        dtypes: &[DType],
        path: &str,
    ) -> Result<Values> {
        let blocks: Vec<_> = functions.iter().map(|_| self.program.add_block()).collect();
        let id = self.program.add_node("If", Kind::Branch(selector, blocks.clone()), &inputs[..1], dtypes);
        for (index, (function, block)) in functions.iter().zip(blocks).enumerate() {
            let path = format!("{path}/branch{index}");
            let results =
                self.within(block, |this| this.call_for_results(function, &inputs[1..], &path, Some(dtypes)))?;
            self.program.set_results(block, &results);
        }
        Ok(self.program.node(id).outputs.clone())
    }

    fn import_while(
        &mut self,
        cond: &NameAttrList,
        body: &NameAttrList,
        initial: &[Value],
        dtypes: &[DType],
        path: &str,
    ) -> Result<Values> {
        let (repeat, outputs) = self.add_loop(initial);
        let test = self
            .within(repeat.cond, |this| this.call_for_results(cond, &repeat.carried, &format!("{path}/cond"), None))?;
        ensure!(test.len() == 1, "the condition {} must return one tensor, not {}", cond.name, test.len());
        self.program.set_results(repeat.cond, &test);
        let next = self.within(repeat.body, |this| this.call_for_results(body, &repeat.carried, path, Some(dtypes)))?;
        self.program.set_results(repeat.body, &next);
        Ok(outputs)
    }

    /// Adds a loop with empty blocks, and returns it with its outputs.
    pub(super) fn add_loop(&mut self, initial: &[Value]) -> (Loop, Values) {
        let dtypes: SmallVec<[_; 8]> = initial.iter().map(|&value| self.program.dtype(value)).collect();
        let repeat = self.program.add_loop_blocks(dtypes.iter().copied());
        let id = self.program.add_node("While", Kind::Loop(repeat.clone()), initial, &dtypes);
        (repeat, self.program.node(id).outputs.clone())
    }

    /// Calls a function for the results of the current block.
    fn call_for_results(
        &mut self,
        function: &NameAttrList,
        arguments: &[Value],
        path: &str,
        dtypes: Option<&[DType]>,
    ) -> Result<Values> {
        let arguments = arguments.iter().map(|&value| value.into()).collect();
        let results = self.call(function, arguments, &Live::default(), path, dtypes)?;
        Ok(results.into_iter().map(|edge| self.result(edge)).collect())
    }

    /// Inlines a call, unless it is recursive, or needs stages inside a branch or loop. `dtypes` is what it must return.
    fn call(
        &mut self,
        function: &NameAttrList,
        arguments: Vec<Edge>,
        live: &Live,
        path: &str,
        dtypes: Option<&[DType]>,
    ) -> Result<Vec<Edge>> {
        let needs_stages = self.level.block != Program::ROOT
            && self.stages.concurrent_functions.contains(&function.name)
            && self.graph.library.contains(&function.name);
        if needs_stages || dtypes.is_some() && self.calls.contains(&function.name) {
            let attrs = Attrs { signature: self.graph.signature(&function.name)?, given: &function.attr };
            let declared: Vec<_> = attrs.output_types()?.iter().map(|port| port.dtype).collect();
            let dtypes = dtypes.unwrap_or(&declared);
            ensure!(dtypes == declared, "{} returns {declared:?}, but the caller expects {dtypes:?}", function.name);
            let op: Arc<dyn Op> = match needs_stages {
                true => Arc::new(StagedCall { function: function.clone(), device: self.device }),
                false => Arc::new(Callee { function: function.clone(), dtypes: dtypes.to_vec() }),
            };
            let arguments: Values = arguments.iter().map(|argument| argument.value).collect();
            let results = self.emit("Call", op, &arguments, dtypes, live);
            return Ok(results.into_iter().map(|value| Edge { value, reference: None, live: live.clone() }).collect());
        }
        let body = FunctionBody::new(self.derived.as_ref().unwrap_or(self.graph), function)?;
        self.calls.push(function.name.clone());
        let earlier_waits = self.stages.waits.len();
        let results = self.deeper(|this| this.inline(&body, arguments, live, path, dtypes));
        self.calls.pop();
        if self.stages.waits.len() > earlier_waits + 1 {
            self.stages.concurrent_functions.insert(function.name.clone());
        }
        results.context(|| format!("function {}", function.name))
    }

    fn inline(
        &mut self,
        function: &FunctionBody,
        arguments: Vec<Edge>,
        live: &Live,
        path: &str,
        dtypes: Option<&[DType]>,
    ) -> Result<Vec<Edge>> {
        let FunctionBody { nodes, parameters, results, control_results } = function;
        let nodes = &merge_twins(self.graph, nodes, None)[..];
        ensure!(
            arguments.len() == parameters.len(),
            "expected {} arguments, got {}",
            parameters.len(),
            arguments.len()
        );
        let mut body = Body::new(nodes, format!("{path}/"), parameters.iter().copied().zip(arguments).collect());
        // As in TensorFlow, a stateful node runs whether or not anything depends on it.
        let is_stateful = |&id: &usize| self.graph.signature(&nodes[id].def.op).is_ok_and(|op| op.is_stateful);
        let stateful: Vec<_> = (0..nodes.len()).filter(is_stateful).collect();
        let mut roots: Vec<_> = stateful.into_iter().chain(body.sources(results, control_results)).collect();
        body.find_frames(&roots)?;
        roots.retain(|&id| !body.frames.is_inside(id));
        let mut scope = Scope::new(live.clone(), self.stages.current);
        self.import_nodes(&body, &mut scope, &roots)?;
        self.stage_behind(&scope, &roots);

        let mut edges = Vec::new();
        for (index, &result) in results.iter().enumerate() {
            let port = dtypes.and_then(|dtypes| dtypes.get(index)).map(|&dtype| PortType { dtype, is_ref: false });
            let edge = self.edge(&body, &scope, result, port)?;
            edges.push(self.dereference(edge));
        }
        let returned: Vec<_> = edges.iter().map(|edge| self.program.dtype(edge.value)).collect();
        let expected = dtypes.unwrap_or(&returned);
        ensure!(expected == returned, "it returns {returned:?}, but the caller expects {expected:?}");
        Ok(edges)
    }
}
