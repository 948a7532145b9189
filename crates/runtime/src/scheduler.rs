//! Takes turns among the stages of a run, on the caller's thread.

use std::task::{Context, Poll, Waker};

use tenrill_compiler::{Plan, Stage};
use tenrill_graph::Outputs;
use tenrill_tensor::{Result, Tensor};

use crate::StepRecord;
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
