//! Kernels by key, with a bound on their number.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::kernel::Kernel;

type Map = FxHashMap<Box<[u8]>, Arc<Kernel>>;

/// A kernel is dropped once it has gone unused while between `RECENT` and twice that many others were used. A hit on a
/// recent one writes nothing.
#[derive(Default)]
pub(crate) struct KernelCache<const RECENT: usize> {
    recent: Map,
    older: Map,
}

impl<const RECENT: usize> KernelCache<RECENT> {
    #[inline]
    pub fn recent(&self, key: &[u8]) -> Option<&Arc<Kernel>> {
        self.recent.get(key)
    }

    pub fn get(&mut self, key: &[u8]) -> Option<Arc<Kernel>> {
        self.recent(key).cloned().or_else(|| self.older.remove(key).inspect(|kernel| self.insert(key, kernel.clone())))
    }

    pub fn insert(&mut self, key: &[u8], kernel: Arc<Kernel>) {
        if self.recent.len() == RECENT {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(key.into(), kernel);
    }

    /// Takes out the kernels that `is_stale` picks.
    pub fn remove(&mut self, is_stale: impl Fn(&Kernel) -> bool) -> Vec<Arc<Kernel>> {
        let maps = [&mut self.recent, &mut self.older];
        maps.into_iter()
            .flat_map(|map| map.extract_if(|_, kernel| is_stale(kernel)))
            .map(|(_, kernel)| kernel)
            .collect()
    }
}
