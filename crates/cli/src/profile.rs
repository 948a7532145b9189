//! `tenrill profile`.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;
use tenrill::{Result, StepRecord};
use tenrill_storage::{FileSystem, Local};

use crate::{samples, text};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    samples: samples::Arguments,
    /// List only this many of the slowest steps [default: all, in the order that they run]
    #[arg(long, value_name = "COUNT")]
    top: Option<usize>,
    /// Write the fastest run as a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

pub fn execute(arguments: &Arguments) -> Result<String> {
    let mut call = arguments.samples.load()?;
    arguments.samples.complete(&mut call)?;
    let run = || call.model.profile(&call.signature, call.inputs());
    // The first run compiles.
    run()?;
    let (start, mut runs, mut fastest_run) = (Instant::now(), 1, run()?);
    let mut best = fastest_run.clone();
    while start.elapsed() < arguments.samples.seconds {
        let steps = run()?;
        // Where the data steers a run, only those that went the same way can be compared.
        if steps.iter().map(|step| &step.name).eq(best.iter().map(|step| &step.name)) {
            runs += 1;
            best.iter_mut().zip(&steps).for_each(|(best, step)| best.elapsed = best.elapsed.min(step.elapsed));
            fastest_run = std::cmp::min_by_key(fastest_run, steps, |steps| total(steps));
        }
    }
    if let Some(path) = &arguments.trace {
        Local.write(path, &[trace(&fastest_run).as_bytes()])?;
    }
    let (count, sum, whole) = (best.len(), text::duration(total(&best)), text::duration(total(&fastest_run)));
    let summary = format!("{count} steps take {sum}, each at its best of {runs} runs, and {whole} in the fastest run");
    Ok(format!("{}\n{}\ninputs: {}\n{summary}\n", by_step(&best, arguments.top), by_op(&best), call.describe_inputs()))
}

fn total(steps: &[StepRecord]) -> Duration {
    steps.iter().map(|step| step.elapsed).sum()
}

/// Steps taken together.
struct Group<'a> {
    first: &'a StepRecord,
    calls: usize,
    elapsed: Duration,
    multiply_adds: usize,
}

/// In the order in which each key first appears.
fn group<'a, K: Hash + Eq>(steps: &'a [StepRecord], key: impl Fn(&'a StepRecord) -> K) -> Vec<Group<'a>> {
    let (mut groups, mut positions) = (Vec::new(), HashMap::new());
    for step in steps {
        let position = *positions.entry(key(step)).or_insert_with(|| {
            groups.push(Group { first: step, calls: 0, elapsed: Duration::ZERO, multiply_adds: 0 });
            groups.len() - 1
        });
        let group = &mut groups[position];
        group.calls += 1;
        group.elapsed += step.elapsed;
        group.multiply_adds += step.multiply_adds;
    }
    groups
}

impl Group<'_> {
    fn columns(&self, total: Duration) -> [String; 5] {
        let seconds = self.elapsed.as_secs_f64();
        let rate = (self.multiply_adds > 0 && seconds > 0.0).then(|| 2e-9 * self.multiply_adds as f64 / seconds);
        [
            text::duration(self.elapsed),
            format!("{:.1}%", 100.0 * seconds / total.as_secs_f64().max(f64::MIN_POSITIVE)),
            rate.map(text::rounded).unwrap_or_default(),
            self.calls.to_string(),
            self.first.op.into(),
        ]
    }
}

fn by_step(steps: &[StepRecord], top: Option<usize>) -> String {
    let (mut groups, total) = (group(steps, |step| (&step.name, step.op, &step.outputs)), total(steps));
    if let Some(top) = top {
        groups.sort_by_key(|group| std::cmp::Reverse(group.elapsed));
        groups.truncate(top);
    }
    let rows = groups.iter().map(|group| {
        let [time, share, rate, calls, op] = group.columns(total);
        [time, share, rate, calls, op, outputs(group.first), group.first.name.clone()]
    });
    let heading = ["time", "share", "GFLOP/s", "calls", "op", "outputs", "node"].map(String::from);
    text::table(0, 4, &[heading].into_iter().chain(rows).collect::<Vec<_>>())
}

fn by_op(steps: &[StepRecord]) -> String {
    let (mut groups, total) = (group(steps, |step| step.op), total(steps));
    groups.sort_by_key(|group| std::cmp::Reverse(group.elapsed));
    let heading = ["time", "share", "GFLOP/s", "calls", "op"].map(String::from);
    text::table(0, 4, &[heading].into_iter().chain(groups.iter().map(|group| group.columns(total))).collect::<Vec<_>>())
}

fn outputs(step: &StepRecord) -> String {
    const SHOWN: usize = 2;
    let shown = step.outputs.iter().take(SHOWN).map(|(dtype, shape)| format!("{dtype}{shape:?}"));
    shown.chain((step.outputs.len() > SHOWN).then(|| "...".into())).collect::<Vec<_>>().join(" ")
}

/// The Trace Event Format: one complete event for each step, with times in microseconds.
fn trace(steps: &[StepRecord]) -> String {
    let event = |step: &StepRecord| {
        json!({
            "name": step.op, "ph": "X", "pid": 1, "tid": 1,
            "ts": step.start.as_nanos() as f64 / 1e3, "dur": step.elapsed.as_nanos() as f64 / 1e3,
            "args": { "node": step.name, "outputs": outputs(step), "multiply-adds": step.multiply_adds },
        })
    };
    json!({ "displayTimeUnit": "ns", "traceEvents": steps.iter().map(event).collect::<Vec<_>>() }).to_string()
}
