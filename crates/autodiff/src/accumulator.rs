//! Forward mode: each op's tangents are computed as it is applied.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tenrill_graph::array::{Array, Arrays, Builder, Call, Gradient, Gradients, current_builder, enter};
use tenrill_tensor::{DType, Result, ResultExt, ensure};

use crate::jacobian::watching_nothing;
use crate::label::labels_given;
use crate::layer::{Intercept, Recording};
use crate::mark::{Key, Observer, key, observe};
use crate::sum::Sum;
use crate::walk::{Step, check_fit, is_trainable};
use crate::{Source, functional, rules};

/// Carries tangents along with the arrays that it watches, eagerly or while tracing. A clone is the same accumulator.
///
/// It does not see its own work, but the tapes and accumulators that were started before it do.
#[derive(Clone, Default)]
pub struct Accumulator(Arc<Tangents>);

/// A tangent that could not be computed is an error only for those who ask for it.
#[derive(Default)]
struct Tangents(Mutex<FxHashMap<Key, Result<Array>>>);

impl Accumulator {
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives an array or a variable a tangent, which is added to any that it has.
    pub fn watch(&self, primal: impl Source, tangent: &Array) -> Result<()> {
        let primal = primal.as_array();
        ensure!(is_trainable(primal.dtype()), "an array of {} has no tangent", primal.dtype());
        check_fit(tangent, primal).context(|| "the tangent")?;
        let terms = self.tangent(primal)?.into_iter().chain([tangent.clone()]).map(Gradient::Dense);
        if let Some(sum) = Sum::of(terms)? {
            let (key, sum) = (observe(primal, &self.0), sum.dense());
            let replaced = self.0.0.lock().insert(key, sum);
            drop(replaced);
        }
        Ok(())
    }

    /// `None` if the array does not depend on any that is watched.
    pub fn tangent(&self, primal: impl Source) -> Result<Option<Array>> {
        self.0.get(primal.as_array()).transpose()
    }

    /// How many tangents it holds. Each is freed when its array dies.
    pub fn held_tangents(&self) -> usize {
        self.0.0.lock().len()
    }

    /// Follows this thread's ops until the result is dropped.
    pub fn start(&self) -> Result<Recording> {
        Recording::start(self.0.clone())
    }

    /// Follows the ops of a closure.
    pub fn record<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let _recording = self.start()?;
        body()
    }
}

impl Tangents {
    fn get(&self, primal: &Array) -> Option<Result<Array>> {
        self.0.lock().get(&key(primal)?).cloned()
    }
}

impl Intercept for Tangents {
    fn apply(self: Arc<Self>, below: &Arc<dyn Builder>, call: Call) -> Result<Arrays> {
        let incoming: Vec<_> = call.inputs.iter().map(|input| self.get(input)).collect();
        let moving: Vec<_> = incoming.iter().map(Option::is_some).collect();
        if !moving.contains(&true) || rules::stops_gradients(below.registry(), &call.op, &call.attrs) {
            return below.apply(call);
        }
        let (step, shown) = functional::apply(below, call, &moving)?;
        let _entered = enter(below.clone());
        let incoming: Result<Vec<_>> = incoming.into_iter().map(Option::transpose).collect();
        let outgoing = incoming.and_then(|incoming| push_forward(&step, shown, &incoming, &moving));
        for (index, output) in step.outputs[..shown].iter().enumerate() {
            let tangent = outgoing.as_ref().map(|all| all[index].clone()).map_err(Clone::clone).transpose();
            if let Some(tangent) = tangent.filter(|_| is_trainable(output.dtype()) && self.get(output).is_none()) {
                self.0.lock().insert(observe(output, &self), tangent);
            }
        }
        Ok(step.outputs.into_iter().take(shown).collect())
    }
}

impl Observer for Tangents {
    fn forget(&self, key: Key) {
        let tangent = self.0.lock().remove(&key);
        drop(tangent);
    }
}

/// The tangents of the first `shown` outputs. A rule is linear in the gradients that it is given, so its own gradient
/// in them, at any point, is the op's derivative.
fn push_forward(step: &Step, shown: usize, tangents: &[Option<Array>], moving: &[bool]) -> Result<Vec<Option<Array>>> {
    let stand_in = |(index, output): (usize, &Array)| match output.dtype() {
        dtype if index >= shown || !is_trainable(dtype) => None,
        DType::Variant => Some(output.zeros_like()),
        // An op that hands on handles keeps their order, unless it takes only one.
        DType::Resource => {
            let place = if step.outputs.len() == tangents.len() { index } else { 0 };
            tangents[place].as_ref().map(Array::ones_like)
        }
        _ => Some(output.ones_like()),
    };
    let stand_ins = step.outputs.iter().enumerate().map(stand_in).map(Option::transpose).collect::<Result<Vec<_>>>()?;
    if stand_ins.iter().all(Option::is_none) {
        return Ok(stand_ins);
    }
    let tape = watching_nothing(false);
    stand_ins.iter().flatten().for_each(|stand_in| tape.watch(stand_in));
    let incoming: Gradients = stand_ins.iter().map(|stand_in| stand_in.clone().map(Gradient::Dense)).collect();
    let labels = labels_given();
    let gradients = tape.record(|| step.backward(&*current_builder()?, &incoming, moving))?;
    let (op, is_pure) = (&step.call.op, labels_given() == labels);
    ensure!(is_pure, Unimplemented, "the tangent of {op}: tensor arrays have none, though tensor lists do");

    let (mut targets, mut seeds) = (Vec::new(), Vec::new());
    for (gradient, tangent) in gradients.into_iter().zip(tangents).filter_map(|(g, t)| g.zip(t.clone())) {
        let (target, seed) = match gradient {
            Gradient::Dense(dense) => (dense, tangent),
            Gradient::Slices(slices) => (slices.values, tangent.gather(slices.indices, 0)?),
        };
        targets.push(target);
        seeds.push(Some(seed));
    }
    let outgoing = tape.gradient_with(targets, &seeds, stand_ins.iter().flatten());
    let mut outgoing = outgoing.context(|| format!("the tangent of {op}"))?.into_iter();
    let tangent = |stand_in: &Option<Array>| stand_in.as_ref().and_then(|_| outgoing.next()?).map(|g| g.dense());
    stand_ins.iter().map(tangent).map(Option::transpose).collect()
}
