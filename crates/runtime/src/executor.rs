//! Runs the steps of a plan.

use std::task::{Context, Poll};

use smallvec::SmallVec;
use tenrill_compiler::Plan;
use tenrill_compiler::plan::{Action, Step};
use tenrill_graph::{Inputs, Outputs, Pending, Waiting};
use tenrill_tensor::{Result, ResultExt, Tensor};

use crate::host::Run;
use crate::trace::Tracer;

/// How far a plan has come.
#[derive(Default)]
pub(crate) struct Frame {
    slots: SmallVec<[Option<Tensor>; 4]>,
    position: usize,
    pending: Option<Pending>,
}

impl Frame {
    #[inline]
    pub fn begin(&mut self, plan: &Plan, arguments: &[Tensor]) {
        self.slots.resize_with(plan.slot_count, || None);
        for (slot, argument) in plan.parameters.iter().zip(arguments) {
            slot.inspect(|&slot| self.slots[slot as usize] = Some(argument.clone()));
        }
    }

    /// Runs steps until the plan returns, or one has to wait.
    pub fn resume(
        &mut self,
        plan: &Plan,
        run: &Run,
        mut tracer: Option<&mut Tracer>,
        context: &mut Context,
    ) -> Poll<Result<Outputs>> {
        let (slots, mut position) = (&mut self.slots[..], self.position);
        let mut moved = SmallVec::<[Tensor; 8]>::new();
        loop {
            run.limits.check()?;
            let step = &plan.steps[position];
            let mut inputs = Inputs::new(&step.operands, &plan.constants, slots);
            let place = || format!("node {} ({})", step.name, step.op_name);
            position = match &step.action {
                Action::Op(op) => {
                    let outputs = match &mut tracer {
                        None => op.run(&mut inputs, run),
                        Some(tracer) => tracer.run(step, &**op, &mut inputs, run),
                    };
                    finish(step, slots, outputs.context(place)?.into_iter());
                    position + 1
                }
                Action::Wait(op) => {
                    let Waiting(op) = op.downcast().expect("only a waiting op is laid out so");
                    let mut pending =
                        self.pending.take().map_or_else(|| op.start(&mut inputs, run), Ok).context(place)?;
                    let Poll::Ready(outputs) = pending.as_mut().poll(context) else {
                        (self.position, self.pending) = (position, Some(pending));
                        return Poll::Pending;
                    };
                    let outputs = outputs.context(place)?;
                    tracer.iter_mut().for_each(|tracer| tracer.arrived(step, &outputs));
                    finish(step, slots, outputs.into_iter());
                    position + 1
                }
                Action::Jump(target) => {
                    moved.extend((0..inputs.len()).map(|index| inputs.take(index)));
                    finish(step, slots, moved.drain(..));
                    *target
                }
                Action::Branch(selector, targets) => {
                    let chosen = selector.choose(&inputs[0], targets.len()).context(place)?;
                    finish(step, slots, std::iter::empty());
                    targets[chosen]
                }
                Action::Return => return Poll::Ready(Ok((0..inputs.len()).map(|index| inputs.take(index)).collect())),
            };
        }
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
