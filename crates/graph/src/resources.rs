//! State that outlives a run.

use std::any::{Any, TypeId};
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tenrill_tensor::Result;

type Resource = Arc<dyn Any + Send + Sync>;

/// A session's variables, tables and random streams, by type, device, container and name.
#[derive(Default)]
pub struct Resources(Mutex<FxHashMap<(TypeId, [String; 3]), Resource>>);

impl Resources {
    /// The container of what belongs to one node.
    pub(crate) const NODE_STATE: &str = "\0node";

    /// Forgets the [state](crate::Setup::state) of the nodes whose paths `is_gone` picks.
    pub fn forget_state(&self, is_gone: impl Fn(&str) -> bool) {
        self.0.lock().retain(|(_, [_, container, path]), _| container != Self::NODE_STATE || !is_gone(path));
    }

    pub fn get_or_create<T: Any + Send + Sync>(
        &self,
        device: &str,
        container: &str,
        name: &str,
        create: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        use std::collections::hash_map::Entry;
        let resource = match self.0.lock().entry((TypeId::of::<T>(), [device, container, name].map(String::from))) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(Arc::new(create()?)).clone(),
        };
        Ok(resource.downcast().expect("the type is part of the key"))
    }
}
