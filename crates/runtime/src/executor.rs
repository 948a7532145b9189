//! Runs the steps of a plan.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use tenrill_compiler::Plan;
use tenrill_compiler::plan::{Action, Step};
use tenrill_graph::{Host, Inputs, Op, Outputs};
use tenrill_tensor::{DType, Result, ResultExt, Shape, Tensor, ensure};

/// What one step of a traced run did.
#[derive(Clone, Debug)]
pub struct StepRecord {
    pub name: String,
    pub op: &'static str,
    /// Since the run began.
    pub start: Duration,
    pub elapsed: Duration,
    pub multiply_adds: usize,
    pub outputs: Vec<(DType, Shape)>,
}

/// What ends a run early.
#[derive(Clone, Copy)]
pub(crate) struct Limits<'a> {
    pub is_closed: &'a AtomicBool,
    pub deadline: Option<Instant>,
}

impl Limits<'_> {
    #[inline]
    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_closed.load(Ordering::Relaxed), Cancelled, "the session is closed");
        ensure!(self.deadline.is_none_or(|deadline| Instant::now() < deadline), DeadlineExceeded, "the run timed out");
        Ok(())
    }
}

pub(crate) fn execute(
    plan: &Plan,
    arguments: &[Tensor],
    host: &dyn Host,
    limits: Limits,
    trace: Option<&mut Vec<StepRecord>>,
) -> Result<Outputs> {
    let mut slots: Vec<Option<Tensor>> = vec![None; plan.slot_count];
    for (slot, argument) in plan.parameters.iter().zip(arguments) {
        slot.inspect(|&slot| slots[slot as usize] = Some(argument.clone()));
    }
    let mut tracer = trace.map(|records| Tracer { records, began: Instant::now() });
    let mut moved = SmallVec::<[Tensor; 8]>::new();
    let mut position = 0;
    loop {
        limits.check()?;
        let step = &plan.steps[position];
        let mut inputs = Inputs::new(&step.operands, &plan.constants, &mut slots);
        let place = || format!("node {} ({})", step.name, step.op_name);
        position = match &step.action {
            Action::Op(op) => {
                let outputs = match &mut tracer {
                    None => op.run(&mut inputs, host),
                    Some(tracer) => tracer.run(step, &**op, &mut inputs, host),
                };
                finish(step, &mut slots, outputs.context(place)?.into_iter());
                position + 1
            }
            Action::Jump(target) => {
                moved.extend((0..inputs.len()).map(|index| inputs.take(index)));
                finish(step, &mut slots, moved.drain(..));
                *target
            }
            Action::Branch(selector, targets) => {
                let chosen = selector.choose(&inputs[0], targets.len()).context(place)?;
                finish(step, &mut slots, std::iter::empty());
                targets[chosen]
            }
            Action::Return => return Ok((0..inputs.len()).map(|index| inputs.take(index)).collect()),
        };
    }
}

#[inline]
fn finish(step: &Step, slots: &mut [Option<Tensor>], outputs: impl Iterator<Item = Tensor>) {
    for &slot in &step.releases {
        slots[slot as usize] = None;
    }
    for (slot, output) in step.outputs.iter().zip(outputs) {
        if let Some(slot) = slot {
            slots[*slot as usize] = Some(output);
        }
    }
}

struct Tracer<'a> {
    records: &'a mut Vec<StepRecord>,
    began: Instant,
}

impl Tracer<'_> {
    #[cold]
    fn run(&mut self, step: &Step, op: &dyn Op, inputs: &mut Inputs, host: &dyn Host) -> Result<Outputs> {
        let multiply_adds = op.multiply_adds(inputs);
        let start = self.began.elapsed();
        let outputs = op.run(inputs, host)?;
        self.records.push(StepRecord {
            elapsed: self.began.elapsed() - start,
            name: step.name.to_string(),
            op: step.op_name,
            start,
            multiply_adds,
            outputs: outputs.iter().map(|output| (output.dtype(), output.shape().into())).collect(),
        });
        Ok(outputs)
    }
}
