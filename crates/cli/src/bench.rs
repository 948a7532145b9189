//! `tenrill bench`.

use std::thread;
use std::time::{Duration, Instant};

use tenrill::Result;

use crate::call::Call;
use crate::{samples, text};

/// Each caller keeps no more latencies than this, so that they add little to the memory that is measured.
const MAX_SAMPLES: usize = 1 << 16;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    samples: samples::Arguments,
    /// How many threads call the model at once
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    callers: u16,
}

pub fn execute(arguments: &Arguments) -> Result<String> {
    let (mut call, load) = timed(|| arguments.samples.load())?;
    arguments.samples.complete(&mut call)?;
    let ((), first_run) = timed(|| call.run().map(drop))?;
    let seconds = arguments.samples.seconds;
    measure(&call, seconds / 10)?;
    let (callers, elapsed) = timed(|| measure_together(&call, seconds, arguments.callers))?;

    let runs: usize = callers.iter().map(|caller| caller.runs).sum();
    let mut latencies: Vec<_> = callers.into_iter().flat_map(|caller| caller.latencies).collect();
    latencies.sort_unstable();
    let percentile = |(label, percent): (&str, usize)| {
        format!("{label} {}", text::duration(latencies[(latencies.len() * percent).div_ceil(100).max(1) - 1]))
    };
    let rows = [
        ("inputs", Some(call.describe_inputs()).filter(|inputs| !inputs.is_empty())),
        ("load", Some(text::duration(load))),
        ("first run", Some(text::duration(first_run))),
        ("latency", Some([("min", 0), ("p50", 50), ("p90", 90), ("p99", 99)].map(percentile).join(", "))),
        ("throughput", Some(format!("{} runs/s over {runs} runs", text::rounded(runs as f64 / elapsed.as_secs_f64())))),
        ("peak memory", peak_kibibytes().map(|peak| format!("{} MB", text::rounded(peak * 1024.0 / 1e6)))),
    ];
    Ok(text::table(
        0,
        0,
        &rows.into_iter().filter_map(|(label, value)| Some([label.into(), value?])).collect::<Vec<_>>(),
    ))
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}

struct Measurement {
    runs: usize,
    /// An even sample of all the runs.
    latencies: Vec<Duration>,
}

/// Runs at least once.
fn measure(call: &Call, length: Duration) -> Result<Measurement> {
    let (start, mut runs, mut latencies) = (Instant::now(), 0, Vec::new());
    while runs == 0 || start.elapsed() < length {
        let ((), latency) = timed(|| call.run().map(drop))?;
        runs += 1;
        if latencies.len() < MAX_SAMPLES {
            latencies.push(latency);
        } else if let Some(replaced) = latencies.get_mut(fastrand::usize(..runs)) {
            *replaced = latency;
        }
    }
    Ok(Measurement { runs, latencies })
}

fn measure_together(call: &Call, length: Duration, callers: u16) -> Result<Vec<Measurement>> {
    thread::scope(|scope| {
        let others = (1..callers).map(|_| thread::Builder::new().spawn_scoped(scope, || measure(call, length)));
        let others = others.collect::<Result<Vec<_>, _>>()?;
        let own = measure(call, length);
        others.into_iter().map(|other| other.join().expect("a run does not panic")).chain([own]).collect()
    })
}

/// The most memory that this process has had resident, where the system tells.
fn peak_kibibytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?.parse().ok()
}
