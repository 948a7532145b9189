//! The backward walk. Tapes, graphs and functions all describe what happened as steps, and get their gradients here.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tenrill_graph::Attrs;
use tenrill_graph::array::{Array, Arrays, Backward, Builder, Call, Gradient, Gradients, current_builder};
use tenrill_tensor::{DType, Result, ResultExt, ensure};

use crate::label::Label;
use crate::rules;
use crate::sum::Sum;

pub type SharedRule<'a> = Arc<dyn Fn(&Backward) -> Result<Gradients> + Send + Sync + 'a>;

/// An op that was applied.
#[derive(Clone)]
pub struct Step<'a> {
    pub call: Call,
    pub outputs: Arrays,
    /// Takes the place of the op's own rule.
    pub rule: Option<SharedRule<'a>>,
}

/// What is differentiated, with its own gradient. That is ones unless it is given.
pub type Target = (Array, Option<Array>);

pub fn is_trainable(dtype: DType) -> bool {
    dtype.is_float() || dtype.is_complex() || matches!(dtype, DType::Resource | DType::Variant)
}

/// The dtypes that gradients flow through: the trainable ones, and any other that a source has.
pub struct Carriers(SmallVec<[DType; 2]>);

impl Carriers {
    pub fn of(sources: impl Iterator<Item = DType>) -> Self {
        Self(sources.filter(|&dtype| !is_trainable(dtype)).collect())
    }

    pub fn contains(&self, dtype: DType) -> bool {
        is_trainable(dtype) || self.0.contains(&dtype)
    }
}

/// The gradient of each source, or `None` if nothing flows to it. Each step comes after those that it reads, and is
/// dropped as soon as the walk has passed it.
pub fn walk(mut steps: Vec<Step>, targets: &[Target], sources: &[Array]) -> Result<Vec<Option<Gradient>>> {
    let (builder, _label) = (current_builder()?, Label::enter());
    let wanted: FxHashSet<_> = sources.iter().map(Array::id).collect();
    let (mut varying, carriers) = (wanted.clone(), Carriers::of(sources.iter().map(Array::dtype)));
    steps.retain(|step| {
        let varies = step.call.inputs.iter().any(|input| varying.contains(&input.id()));
        if varies {
            varying.extend(step.outputs.iter().filter(|output| carriers.contains(output.dtype())).map(Array::id));
        }
        varies
    });

    let mut sums = FxHashMap::<usize, Sum>::default();
    for (target, given) in targets.iter().filter(|(target, _)| varying.contains(&target.id())) {
        let seed = given.clone().map_or_else(|| target.ones_like(), Ok)?;
        sums.entry(target.id()).or_default().add(Gradient::Dense(seed))?;
    }
    while let Some(step) = steps.pop() {
        let total = |output: &Array| match wanted.contains(&output.id()) {
            true => sums.get_mut(&output.id()).map_or(Ok(None), Sum::total),
            false => sums.remove(&output.id()).map_or(Ok(None), |mut sum| sum.total()),
        };
        let incoming = step.outputs.iter().map(total).collect::<Result<Gradients>>()?;
        if incoming.iter().all(Option::is_none) {
            continue;
        }
        let needed: SmallVec<[_; 8]> = step.call.inputs.iter().map(|input| varying.contains(&input.id())).collect();
        for (input, gradient) in step.call.inputs.iter().zip(step.backward(&*builder, &incoming, &needed)?) {
            gradient.map_or(Ok(()), |gradient| sums.entry(input.id()).or_default().add(gradient))?;
        }
    }
    sources.iter().map(|source| sums.get_mut(&source.id()).map_or(Ok(None), Sum::total)).collect()
}

impl Step<'_> {
    /// Applies the rule. Only the inputs that are `needed` get gradients.
    pub fn backward(&self, builder: &dyn Builder, incoming: &[Option<Gradient>], needed: &[bool]) -> Result<Gradients> {
        let Call { op, inputs, attrs, name, .. } = &self.call;
        let apply = || {
            let signature = builder.signature(op)?;
            let attrs = Attrs { signature: &signature, given: attrs };
            let backward = Backward { attrs, inputs, outputs: &self.outputs, output_gradients: incoming, needed };
            let mut gradients = match &self.rule {
                Some(rule) => rule(&backward),
                None => rules::apply(builder.registry(), &backward),
            }?;
            let count = gradients.len();
            ensure!(count <= inputs.len(), "the rule gave {count} gradients for {} inputs", inputs.len());
            for (index, gradient) in gradients.iter_mut().enumerate() {
                gradient.take_if(|_| !needed[index]);
                if let Some(Gradient::Dense(gradient)) = gradient {
                    check_fit(gradient, &inputs[index]).context(|| format!("input {index}"))?;
                }
            }
            Ok(gradients)
        };
        let gradients: Result<_> = apply();
        gradients.context(|| match name {
            Some(name) => format!("the gradient of {name} ({op})"),
            None => format!("the gradient of {op}"),
        })
    }
}

/// Checks that a gradient or a tangent is like its array. That of a variable is like the value behind the handle.
pub fn check_fit(derivative: &Array, array: &Array) -> Result<()> {
    let (given, dtype) = ((derivative.dtype(), derivative.shape()), array.dtype());
    if dtype == DType::Resource {
        let held = array.fact().held();
        ensure!(held.merge(&given.1).is_ok(), "expected shape {held:?}, got {:?}", given.1);
        return Ok(());
    }
    let shape = array.shape();
    let fits = dtype == given.0 && shape.merge(&given.1).is_ok();
    ensure!(fits, "expected {dtype} {shape:?}, got {} {:?}", given.0, given.1);
    Ok(())
}

/// Pairs each target with its own gradient. `given` is empty, or has an entry for each target.
pub fn seed(targets: Vec<Array>, given: &[Option<Array>]) -> Result<Vec<Target>> {
    let (expected, count) = (targets.len(), given.len());
    ensure!(count == 0 || count == expected, "got {count} output gradients for {expected} targets");
    let pair = |(index, target): (usize, Array)| {
        let given = given.get(index).cloned().flatten();
        let fit = given.as_ref().map_or(Ok(()), |given| check_fit(given, &target));
        fit.context(|| format!("output gradient {index}")).map(|()| (target, given))
    };
    targets.into_iter().enumerate().map(pair).collect()
}
