//! Reading counters by name.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tenrill_tensor::{Result, error};

use super::{Counter, Labels, Metric, own};

/// Oldest first. Of two with one name, readers see the older.
static COUNTERS: Mutex<Vec<Weak<Metric<Counter>>>> = Mutex::new(Vec::new());

pub(super) fn register(metric: &Arc<Metric<Counter>>) {
    let mut counters = COUNTERS.lock();
    if counters.len() == counters.capacity() {
        counters.retain(|counter| counter.strong_count() > 0);
    }
    counters.push(Arc::downgrade(metric));
}

fn find(name: &str) -> Option<Arc<Metric<Counter>>> {
    own::start_counting(name);
    COUNTERS.lock().iter().filter_map(Weak::upgrade).find(|metric| metric.name == name)
}

/// Reads how much a counter has grown since the reader was made.
pub struct CounterReader {
    name: String,
    start: BTreeMap<Labels, i64>,
}

impl CounterReader {
    /// The counter need not exist yet.
    pub fn new(name: &str) -> Self {
        let mut start = BTreeMap::new();
        if let Some(metric) = find(name) {
            start.extend(metric.cells.lock().iter().map(|(labels, cell)| (labels.clone(), cell.value())));
        }
        Self { name: name.into(), start }
    }

    pub fn read(&self, labels: &[&str]) -> Result<i64> {
        let metric = find(&self.name).ok_or_else(|| error!(NotFound, "there is no counter named {}", self.name))?;
        let labels = metric.key(labels)?;
        let now = metric.cells.lock().get(&labels).map_or(0, |cell| cell.value());
        Ok(now.wrapping_sub(self.start.get(&labels).copied().unwrap_or(0)))
    }
}
