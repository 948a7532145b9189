//! Takes turns among the stages of a run, on the caller's thread.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tenrill_compiler::{Plan, Stage, StagedCall};
use tenrill_graph::{Inputs, Op, Outputs, Pending, Rendezvous, Waiting};
use tenrill_tensor::{Result, Tensor};

use crate::StepRecord;
use crate::cache::Stages;
use crate::executor::Frame;
use crate::host::Run;
use crate::trace::Tracer;

#[inline]
pub(crate) fn execute(
    stages: &[Stage<Plan>],
    arguments: &[Tensor],
    run: &Run,
    trace: Option<&mut Vec<StepRecord>>,
) -> Result<Outputs> {
    let mut tracer = trace.map(|records| Tracer::new(records, stages[0].device));
    if let [Stage { work: plan, .. }] = stages {
        let (_running, mut frame) = (run.session.pool.enter(), Frame::default());
        frame.begin(plan, arguments);
        match frame.resume(plan, run, tracer.as_mut(), &mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outputs) => outputs,
            Poll::Pending => unreachable!("a step that waits has a stage of its own"),
        }
    } else {
        let mut progress = Progress::new(stages, arguments);
        run.limits.block_on(|context| progress.advance(stages, run, tracer.as_mut(), context))
    }
}

/// A step that has begun, and may not be done.
pub(crate) enum Wait {
    Op(Pending),
    Call(Box<(Arc<Stages>, Progress, Rendezvous)>),
}

impl Wait {
    pub fn start(op: &dyn Op, inputs: &mut Inputs, run: &Run) -> Result<Self> {
        if let Some(Waiting(op)) = op.downcast() {
            return op.start(inputs, run).map(Self::Op);
        }
        let StagedCall { function, device } = op.downcast().expect("only these two are laid out as waits");
        let arguments: Vec<_> = inputs.iter().cloned().collect();
        let stages = run.session.function(function, *device)?.plans.plan(run.session, &arguments)?;
        let progress = Progress::new(&stages, &arguments);
        Ok(Self::Call(Box::new((stages, progress, Rendezvous::default()))))
    }

    pub fn poll(&mut self, run: &Run, context: &mut Context) -> Poll<Result<Outputs>> {
        match self {
            Self::Op(pending) => pending.as_mut().poll(context),
            Self::Call(call) => {
                let (stages, progress, rendezvous) = &mut **call;
                progress.advance(stages, &run.deeper()?.meeting_at(rendezvous), None, context)
            }
        }
    }
}

/// How far each stage has come.
pub(crate) struct Progress {
    /// `None` when the stage is done.
    frames: Vec<Option<Frame>>,
    unfinished: Vec<usize>,
}

impl Progress {
    pub fn new(stages: &[Stage<Plan>], arguments: &[Tensor]) -> Self {
        let begin = |stage: &Stage<Plan>| {
            let mut frame = Frame::default();
            frame.begin(&stage.work, arguments);
            Some(frame)
        };
        Self { frames: stages.iter().map(begin).collect(), unfinished: (0..stages.len()).collect() }
    }

    /// Runs each stage as far as it can go. Ready when the last one is done.
    pub fn advance(
        &mut self,
        stages: &[Stage<Plan>],
        run: &Run,
        mut tracer: Option<&mut Tracer>,
        context: &mut Context,
    ) -> Poll<Result<Outputs>> {
        // A run that sleeps leaves its share of the cores to others.
        let _running = run.session.pool.enter();
        let mut results = Outputs::new();
        for &index in &self.unfinished {
            let Stage { work: plan, device, after } = &stages[index];
            let may_run = after.iter().rev().all(|&earlier| self.frames[earlier].is_none());
            let Some(frame) = self.frames[index].as_mut().filter(|_| may_run) else { continue };
            tracer.iter_mut().for_each(|tracer| tracer.device = *device);
            if let Poll::Ready(outputs) = frame.resume(plan, run, tracer.as_deref_mut(), context)? {
                (results, self.frames[index]) = (outputs, None);
            }
        }
        self.unfinished.retain(|&index| self.frames[index].is_some());
        if self.unfinished.is_empty() { Poll::Ready(Ok(results)) } else { Poll::Pending }
    }
}
