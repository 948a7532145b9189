//! Counters, gauges and samplers, for programs and for the runtime's own work.

mod cells;
pub(crate) mod own;
mod reader;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use cells::{Buckets, Counter, Gauge, Sampler};
pub use own::EAGER_OPS;
use parking_lot::Mutex;
pub use reader::CounterReader;
use tenrill_tensor::{Result, ensure};

type Labels = Vec<String>;

/// A cell for each combination of its labels' values.
pub struct Metric<Cell> {
    pub name: String,
    pub description: String,
    pub label_names: Vec<String>,
    new_cell: Box<dyn Fn() -> Cell + Send + Sync>,
    cells: Mutex<BTreeMap<Labels, Arc<Cell>>>,
}

impl<Cell> Metric<Cell> {
    fn new(
        name: &str,
        description: &str,
        label_names: &[&str],
        new_cell: impl Fn() -> Cell + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (name, description, label_names) = (name.into(), description.into(), owned(label_names));
        Arc::new(Self { name, description, label_names, new_cell: Box::new(new_cell), cells: Mutex::default() })
    }

    /// The same labels always give the same cell.
    pub fn cell(&self, labels: &[&str]) -> Result<Arc<Cell>> {
        Ok(self.cells.lock().entry(self.key(labels)?).or_insert_with(|| Arc::new((self.new_cell)())).clone())
    }

    fn key(&self, labels: &[&str]) -> Result<Labels> {
        let Self { name, label_names, .. } = self;
        ensure!(labels.len() == label_names.len(), "{name} has the labels {label_names:?}, and was given {labels:?}");
        Ok(owned(labels))
    }
}

fn owned(labels: &[&str]) -> Labels {
    labels.iter().map(|&label| label.into()).collect()
}
