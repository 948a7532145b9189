//! Runs the steps of a plan.

use std::task::{Context, Poll};

use smallvec::SmallVec;
use tenrill_compiler::Plan;
use tenrill_compiler::plan::{Action, Step};
use tenrill_graph::{Inputs, Outputs};
use tenrill_tensor::{Result, ResultExt, Tensor};

use crate::host::Run;
use crate::scheduler::Wait;
use crate::trace::Tracer;

/// How far a plan has come.
#[derive(Default)]
pub(crate) struct Frame {
    slots: SmallVec<[Option<Tensor>; 4]>,
    position: usize,
    wait: Option<Wait>,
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
                    let mut outputs = match &mut tracer {
                        None => op.run(&mut inputs, run),
                        Some(tracer) => tracer.run(step, &**op, &mut inputs, run),
                    };
                    match &mut outputs {
                        Ok(outputs) => finish(step, slots, outputs),
                        Err(error) => return Poll::Ready(Err(error.clone().context(place()))),
                    }
                    position + 1
                }
                Action::Wait(op) => {
                    let mut wait =
                        self.wait.take().map_or_else(|| Wait::start(&**op, &mut inputs, run), Ok).context(place)?;
                    let Poll::Ready(outputs) = wait.poll(run, context) else {
                        (self.position, self.wait) = (position, Some(wait));
                        return Poll::Pending;
                    };
                    let mut outputs = outputs.context(place)?;
                    tracer.iter_mut().for_each(|tracer| tracer.arrived(step, &outputs));
                    finish(step, slots, &mut outputs);
                    position + 1
                }
                Action::Jump(target) => {
                    moved.extend((0..inputs.len()).map(|index| inputs.take(index)));
                    finish(step, slots, &mut moved);
                    *target
                }
                Action::Branch(selector, targets) => {
                    let chosen = selector.choose(&inputs[0], targets.len()).context(place)?;
                    finish(step, slots, &mut moved);
                    targets[chosen]
                }
                Action::Return => return Poll::Ready(Ok((0..inputs.len()).map(|index| inputs.take(index)).collect())),
            };
        }
    }
}

/// Empties `outputs` into their slots. They stay where the op put them until then, since a tensor is slow to move.
#[inline(always)]
fn finish<const N: usize>(step: &Step, slots: &mut [Option<Tensor>], outputs: &mut SmallVec<[Tensor; N]>) {
    for &slot in &step.releases {
        slots[slot as usize] = None;
    }
    while let Some(output) = outputs.pop() {
        if let Some(&Some(slot)) = step.outputs.get(outputs.len()) {
            slots[slot as usize] = Some(output);
        }
    }
}
