//! Traced functions, and the conditionals and loops that are made of them.

use std::sync::Arc;

use tenrill_proto::NameAttrList;
use tenrill_tensor::{Bool, DType, Result, ensure};

use super::tracer::distinct;
use super::{Array, Arrays, Tracer, call, current_builder, enter, is_tracing};
use crate::{Fact, Function, FunctionSpec, Library, PartialShape};

/// A function, with what it takes to call it.
#[derive(Clone)]
pub struct Trace {
    pub function: Function,
    /// The function, and those that it calls.
    pub library: Library,
    /// Its last arguments.
    pub captures: Vec<Array>,
    /// Those of its results.
    pub dtypes: Vec<DType>,
    pub shapes: Vec<PartialShape>,
}

/// What is traced: a closure from parameters to results.
pub type Traceable<'a> = &'a mut dyn FnMut(Vec<Array>) -> Result<Vec<Array>>;

impl Trace {
    /// Traces `body` for the current builder. The function's name is `name` with a hash of its definition.
    pub fn new(name: &str, parameters: &[(DType, PartialShape)], body: Traceable) -> Result<Self> {
        Draft::new(parameters, body)?.finish(name, &[])
    }

    /// Adds the function to the current builder, and gives the attr that names it.
    pub fn register(&self) -> Result<NameAttrList> {
        let builder = current_builder()?;
        // The name has a hash of the definition.
        if !builder.functions().contains(self.function.name()) {
            builder.add_functions(self.library.to_proto())?;
        }
        Ok(NameAttrList { name: self.function.name().into(), ..Default::default() })
    }

    pub fn is_stateful(&self) -> bool {
        self.function.signature().is_ok_and(|signature| signature.is_stateful)
    }

    pub fn call(&self, arguments: &[Array]) -> Result<Arrays> {
        let op = if self.is_stateful() { "StatefulPartitionedCall" } else { "PartitionedCall" };
        let inputs = arguments.iter().chain(&self.captures);
        call(op).inputs(inputs).attr("f", self.register()?).attr("Tout", &self.dtypes[..]).all()
    }
}

/// A body that has been traced, and whose captures are yet to be laid out.
struct Draft {
    tracer: Arc<Tracer>,
    results: Vec<Array>,
}

impl Draft {
    fn new(parameters: &[(DType, PartialShape)], body: Traceable) -> Result<Self> {
        let tracer = Tracer::nested()?;
        let parameter =
            |(dtype, shape): &(DType, PartialShape)| tracer.parameter("input", *dtype, Fact::new(shape.clone()));
        let parameters = parameters.iter().map(parameter).collect::<Result<_>>()?;
        let _entered = enter(tracer.clone());
        let results = body(parameters)?;
        results.iter().try_for_each(|result| tracer.output(result).map(drop))?;
        Ok(Self { tracer, results })
    }

    fn captures_with(&self, other: &Self) -> Vec<Array> {
        distinct(self.tracer.captures().iter().chain(&other.tracer.captures()))
    }

    fn finish(&self, name: &str, captures: &[Array]) -> Result<Trace> {
        self.tracer.finish(FunctionSpec { name, append_hash: true, ..Default::default() }, &self.results, captures)
    }
}

fn describe(arrays: &[Array]) -> Vec<(DType, PartialShape)> {
    arrays.iter().map(|array| (array.dtype(), array.shape())).collect()
}

fn same_dtypes(what: &str, first: &[Array], second: &[Array]) -> Result<()> {
    let [first, second] =
        [first, second].map(|arrays| arrays.iter().map(|array| array.dtype().name()).collect::<Vec<_>>());
    ensure!(first == second, "{what} differ: ({}) and ({})", first.join(", "), second.join(", "));
    Ok(())
}

fn check_condition(condition: &Array) -> Result<()> {
    let (dtype, shape) = (condition.dtype(), condition.shape());
    ensure!(dtype == DType::Bool && shape.admits(&[]), "a condition must be a bool scalar, but is {dtype} {shape:?}");
    Ok(())
}

/// The results of one of two branches, which take no parameters. A condition that is known runs only that one.
pub fn cond(condition: &Array, if_true: Traceable, if_false: Traceable) -> Result<Vec<Array>> {
    check_condition(condition)?;
    if let Some(known) = condition.fact().constant() {
        return if known.item::<Bool>()?.get() { if_true(Vec::new()) } else { if_false(Vec::new()) };
    }
    let (yes, no) = (Draft::new(&[], if_true)?, Draft::new(&[], if_false)?);
    same_dtypes("the results of the two branches", &yes.results, &no.results)?;
    let captures = yes.captures_with(&no);
    let (yes, no) = (yes.finish("if_true", &captures)?, no.finish("if_false", &captures)?);
    let shapes: Vec<_> = yes.shapes.iter().zip(&no.shapes).map(|(a, b)| a.either(b)).collect();
    let op = if yes.is_stateful() || no.is_stateful() { "If" } else { "StatelessIf" };
    let choice = call(op).input(condition).inputs(captures).attr("Tout", &yes.dtypes[..]).attr("output_shapes", shapes);
    Ok(choice.attr("then_branch", yes.register()?).attr("else_branch", no.register()?).all()?.into_vec())
}

/// Replaces `state` with the results of `body`, for as long as `condition` gives one true scalar.
pub fn while_loop(mut state: Vec<Array>, condition: Traceable, body: Traceable) -> Result<Vec<Array>> {
    let mut test = |state| {
        let results = condition(state)?;
        ensure!(results.len() == 1, "a loop's condition must give one array, not {}", results.len());
        check_condition(&results[0]).map(|()| results)
    };
    if !is_tracing()? {
        while test(state.clone())?[0].to_scalar::<Bool>()?.get() {
            let next = body(state.clone())?;
            same_dtypes("a loop's state and its body's results", &state, &next)?;
            state = next;
        }
        return Ok(state);
    }

    // The body is traced again until it keeps the shapes that it is given. Each round forgets a size or a rank.
    let mut carried = describe(&state);
    let mut step = loop {
        let step = Draft::new(&carried, body)?;
        same_dtypes("a loop's state and its body's results", &state, &step.results)?;
        let relaxed =
            carried.iter().zip(&step.results).map(|((dtype, shape), next)| (*dtype, shape.either(&next.shape())));
        let relaxed: Vec<_> = relaxed.collect();
        if relaxed == std::mem::replace(&mut carried, relaxed.clone()) {
            break step;
        }
    };
    let test = Draft::new(&carried, &mut test)?;
    // What the two capture goes round the loop unchanged.
    let captures = step.captures_with(&test);
    step.results.extend(captures.iter().cloned());
    let (test, step) = (test.finish("while_condition", &captures)?, step.finish("while_body", &captures)?);
    let shapes: Vec<_> = carried.into_iter().map(|(_, shape)| shape).chain(captures.iter().map(Array::shape)).collect();
    let op = if test.is_stateful() || step.is_stateful() { "While" } else { "StatelessWhile" };
    let repeat = call(op).inputs(state.iter().chain(&captures)).attr("output_shapes", shapes);
    let outputs = repeat.attr("cond", test.register()?).attr("body", step.register()?).all()?;
    Ok(outputs.into_iter().take(state.len()).collect())
}
