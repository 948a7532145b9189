//! The ops that only the importer makes.

use tenrill_graph::DeviceName;
use tenrill_graph::prelude::*;
use tenrill_ops::state::control::Selector;
use tenrill_tensor::Error;

fn boolean(value: bool) -> Tensor {
    Tensor::scalar(Bool::from(value))
}

fn truth(predicate: &Tensor) -> Result<bool> {
    ensure!(predicate.rank() == 0, "a predicate must be a scalar, but has shape {:?}", predicate.shape());
    Ok(predicate.item::<Bool>()?.get())
}

pub fn known_truth(predicate: &Fact) -> Option<bool> {
    truth(predicate.constant()?).ok()
}

/// Whether each predicate has its wanted value.
pub struct Conjunction(pub Vec<bool>);

impl Op for Conjunction {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let is_false = inputs.iter().zip(&self.0).any(|(input, &wanted)| known_truth(input) == Some(!wanted));
        Ok(facts![if is_false { Fact::of_constant(boolean(false)) } else { Fact::scalar() }])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let mut holds = true;
        for (input, &wanted) in inputs.iter().zip(&self.0) {
            holds &= truth(input)? == wanted;
        }
        Ok(outputs![boolean(holds)])
    }
}

/// For each of this many branches, whether the index chooses it.
pub struct IsChosen(pub usize);

impl Op for IsChosen {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar(); self.0])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let chosen = Selector::Index.choose(&inputs[0], self.0)?;
        Ok((0..self.0).map(|branch| boolean(branch == chosen)).collect())
    }
}

/// `Merge`. Takes pairs of a predicate and a tensor; gives the first live tensor, its index, and whether there is one.
pub struct FirstLive;

impl Op for FirstLive {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        let candidates = inputs.chunks(2).filter(|pair| known_truth(pair[0]) != Some(false));
        Ok(match candidates.map(|pair| pair[1].clone()).reduce(|merged, fact| merged.either(&fact)) {
            Some(merged) => facts![merged, Fact::scalar(), Fact::scalar()],
            None => facts![Fact::UNKNOWN, Fact::scalar(), Fact::of_constant(boolean(false))],
        })
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let live = inputs.iter().step_by(2).position(|predicate| truth(predicate) == Ok(true));
        let index = live.unwrap_or(0);
        Ok(outputs![inputs.take(2 * index + 1), Tensor::scalar(index as i32), boolean(live.is_some())])
    }
}

/// Gives its first input, if the second says that it was computed.
pub struct RequireLive;

impl Op for RequireLive {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        ensure!(truth(&inputs[1])?, "the tensor has no value, since it is on a branch that was not taken");
        Ok(outputs![inputs.take(0)])
    }

    fn only_reshapes(&self, inputs: &[&Fact]) -> bool {
        known_truth(inputs[1]) == Some(true)
    }
}

/// Stands for an op that is not supported, which is an error only if it comes to run.
pub struct Fail(pub Error);

impl Op for Fail {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Err(self.0.clone())
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

/// Keeps its input from being pruned.
pub struct Keep;

impl Op for Keep {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(outputs![])
    }

    fn effect(&self) -> Effect {
        Effect::Writes
    }
}

/// A resource that stands for another on each device.
pub struct PackedHandle(pub Vec<(DeviceName, Tensor)>);

/// This device's part of a packed handle. Any other handle stays as it is.
pub struct Component(pub DeviceName);

impl Op for Component {
    fn infer(&self, inputs: &[&Fact]) -> Result<Facts> {
        Ok(facts![inputs[0].like()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let Ok(PackedHandle(parts)) = inputs[0].object() else { return Ok(outputs![inputs.take(0)]) };
        let part = parts.iter().find(|(device, _)| *device == self.0);
        Ok(outputs![part.ok_or_else(|| error!("the packed handle has nothing on {}", self.0))?.1.clone()])
    }
}
