//! The ops that make tables.

use std::any::Any;

use parking_lot::Mutex;
use tenrill_graph::Handle;
use tenrill_graph::prelude::*;

use super::dense::{DenseTable, Settings};
use super::state::{Layout, Table};

fn named<T: Any + Send + Sync>(node: &Setup, create: impl FnOnce(&str) -> Result<T>) -> Result<Arc<T>> {
    let path = if node.get("use_node_name_sharing")? { node.name } else { node.path };
    Setup { path, ..*node }.shared(create)
}

pub(super) fn shared(node: &Setup, mutable: bool) -> Result<Handle> {
    let layout = Layout::new(node, mutable)?;
    let table = named(node, |name| Table::new(name, layout.clone()))?;
    ensure!(table.layout == layout, "the table exists with {:?}, not {layout:?}", table.layout);
    Ok(Handle::Shared(Tensor::from_object(DType::Resource, table)))
}

type Create = dyn Fn(&Inputs) -> Result<Arc<dyn Any + Send + Sync>> + Send + Sync;

/// Makes a table when it runs.
pub(super) struct NewTable {
    create: Box<Create>,
    /// Where a table with a name is kept.
    kept: Option<Arc<Kept>>,
}

struct Kept(Mutex<Option<Tensor>>);

impl NewTable {
    pub fn anonymous(node: &Setup, mutable: bool) -> Result<Self> {
        let (name, layout) = (node.name.to_string(), Layout::new(node, mutable)?);
        Ok(Self { create: Box::new(move |_| Ok(Arc::new(Table::new(&name, layout.clone())?))), kept: None })
    }

    pub fn dense(node: &Setup) -> Result<Self> {
        let settings = Settings::new(node)?;
        Ok(Self { create: Box::new(move |inputs| Ok(Arc::new(DenseTable::new(&settings, inputs)?))), kept: None })
    }

    pub fn once(self, node: &Setup) -> Result<Self> {
        Ok(Self { kept: Some(named(node, |_| Ok(Kept(Mutex::default())))?), ..self })
    }
}

impl Op for NewTable {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(facts![Fact::scalar()])
    }

    fn run(&self, inputs: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        let create = || (self.create)(inputs).map(|table| Tensor::from_object(DType::Resource, table));
        let Some(kept) = &self.kept else { return Ok(outputs![create()?]) };
        let mut kept = kept.0.lock();
        let handle = kept.take().map_or_else(create, Ok)?;
        Ok(outputs![kept.insert(handle).clone()])
    }

    fn effect(&self) -> Effect {
        Effect::Reads
    }
}
