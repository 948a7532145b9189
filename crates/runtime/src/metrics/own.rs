//! What the runtime counts, under TensorFlow's names.
//!
//! Readers see only what happens after they are made. So each counter starts with its first reader, and until then
//! costs one load.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::{Counter, Metric};

pub struct OwnCounter {
    name: &'static str,
    description: &'static str,
    label_names: &'static [&'static str],
    metric: OnceLock<Arc<Metric<Counter>>>,
}

macro_rules! counters {
    ($($counter:ident: $name:literal, $label_names:expr, $description:literal;)*) => {
        $(pub static $counter: OwnCounter =
            OwnCounter { name: $name, description: $description, label_names: &$label_names, metric: OnceLock::new() };)*
        static ALL: &[&OwnCounter] = &[$(&$counter),*];
    };
}

counters! {
    RUNS: "/tensorflow/core/graph_runs", [], "Runs of graphs.";
    EAGER_OPS: "/tenrill/eager/ops", [], "Ops and calls that were executed eagerly.";
    COMPILATIONS: "/tensorflow/core/graph_build_calls", [], "Compilations of graphs.";
    COMPILE_TIME: "/tensorflow/core/graph_build_time_usecs", [], "Microseconds spent compiling graphs.";
    MODEL_READS: "/tensorflow/core/saved_model/read/count", ["write_version"], "SavedModels that were loaded.";
    LOAD_ATTEMPTS: "/tensorflow/cc/saved_model/load_attempt_count", ["model_path", "status"], "Attempts to load.";
    LOAD_TIME: "/tensorflow/cc/saved_model/load_latency", ["model_path"], "Microseconds spent loading.";
}

pub(super) fn start_counting(name: &str) {
    if let Some(own) = ALL.iter().find(|own| own.name == name) {
        own.metric.get_or_init(|| Counter::metric(own.name, own.description, own.label_names));
    }
}

impl OwnCounter {
    #[inline]
    pub fn add(&self, labels: &[&str], amount: i64) {
        if let Some(metric) = self.metric.get() {
            metric.cell(labels).expect("the labels are those in the table").add(amount);
        }
    }

    pub fn add_time_since(&self, labels: &[&str], start: Instant) {
        self.add(labels, start.elapsed().as_micros() as i64);
    }
}
