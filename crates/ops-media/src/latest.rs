//! Tables that depend on a run's inputs, which seldom change.

use parking_lot::Mutex;
use tenrill_graph::prelude::*;

/// The value that was made for the latest key.
pub(crate) struct Latest<K, V>(Mutex<Option<(K, Arc<V>)>>);

impl<K, V> Default for Latest<K, V> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<K: PartialEq, V> Latest<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        if let Some((_, value)) = self.0.lock().as_ref().filter(|(latest, _)| *latest == key) {
            return Ok(value.clone());
        }
        let value = Arc::new(make()?);
        *self.0.lock() = Some((key, value.clone()));
        Ok(value)
    }
}
