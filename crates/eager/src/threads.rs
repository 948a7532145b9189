//! What each thread has to itself in a context: its executor, its policy, and kernels that it finds without a lock.

use std::cell::{Cell, Ref, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tenrill_proto::{Message, NodeDef};
use tenrill_tensor::{Result, ResultExt};

use crate::cache::KernelCache;
use crate::executor::Background;
use crate::kernel::Kernel;
use crate::{Context, DeviceId, Executor, Operation, PlacementPolicy};

/// A longer key holds a tensor, as that of a `Const` does, and is unlikely to come again.
const MAX_KEY_LEN: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Thread {
    /// A thread inherits this struct from one that has ended, but must not inherit its settings.
    owner: Cell<u64>,
    executor: RefCell<Executor>,
    policy: Cell<Option<PlacementPolicy>>,
    kernels: RefCell<KernelCache<1024>>,
    /// The context's epoch when the kernels were found.
    epoch: Cell<u64>,
}

#[inline]
fn this_thread() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
    NUMBER.with(|number| {
        if number.get() == 0 {
            number.set(COUNT.fetch_add(1, Ordering::Relaxed) + 1);
        }
        number.get()
    })
}

impl Context {
    #[inline]
    pub(crate) fn thread(&self) -> &Thread {
        let thread = self.threads.get_or_default();
        if thread.owner.get() != this_thread() {
            self.adopt(thread);
        }
        thread
    }

    #[cold]
    fn adopt(&self, thread: &Thread) {
        let _ended = self.thread_executors.lock().remove(&thread.owner.replace(this_thread()));
        thread.executor.replace(self.default_executor.clone());
        thread.policy.set(None);
    }

    /// The executor of this thread's ops.
    pub fn executor(&self) -> Executor {
        self.thread().executor.borrow().clone()
    }

    pub fn set_executor_for_thread(&self, executor: Executor) {
        self.thread().executor.replace(executor.clone());
        let _previous = self.thread_executors.lock().insert(this_thread(), executor);
    }

    /// The policy for this thread's ops.
    pub fn policy(&self) -> PlacementPolicy {
        self.thread().policy.get().unwrap_or(self.default_policy)
    }

    pub fn set_policy_for_thread(&self, policy: PlacementPolicy) {
        self.thread().policy.set(Some(policy));
    }

    /// Drops the kernels that `is_stale` picks, and their state. Other threads let go of them at their next op.
    pub(crate) fn forget_kernels(&self, is_stale: impl Fn(&Kernel) -> bool) {
        let stale = self.shared_kernels.lock().remove(is_stale);
        self.epoch.fetch_add(1, Ordering::Release);
        let names: rustc_hash::FxHashSet<_> = stale.iter().map(|kernel| kernel.node.name.as_str()).collect();
        let is_gone = |path: &str| path.split('/').next().is_some_and(|call| names.contains(call));
        self.engine.session.resources().forget_state(is_gone);
        self.engine.session.forget_plans();
        let _own = self.thread().kernels.try_borrow_mut().map(|mut kernels| std::mem::take(&mut *kernels));
    }

    /// All threads share a kernel that has state, or that takes long to make.
    fn kernel(&self, op: &Operation, device: DeviceId) -> Result<Arc<Kernel>> {
        // A function may have been replaced since the op was made.
        let mut current = Operation::new(self, op.name())?;
        current.add_attrs(op);
        let (signature, mut attr) = (current.signature(), current.all_attrs()?);
        attr.retain(|name, _| signature.attr.iter().any(|declared| declared.name == *name));
        let node = NodeDef { op: signature.name.clone(), device: device.to_string(), attr, ..Default::default() };
        let make = |node| Kernel::new(&self.engine.session, signature, node).map(Arc::new).context(|| op.name());
        if !signature.is_stateful && !op.is_call() {
            return make(node);
        }
        let (key, mut kernels) = (node.encode_to_vec(), self.shared_kernels.lock());
        kernels.get(&key).map_or_else(|| make(node).inspect(|kernel| kernels.insert(&key, kernel.clone())), Ok)
    }
}

impl Thread {
    #[inline]
    pub fn background(&self) -> Option<Arc<Background>> {
        self.executor.borrow().0.clone()
    }

    /// The cache may be in use: dropping a tensor runs a program's deallocator, which can run an op.
    #[inline]
    pub fn recent_kernel(&self, context: &Context, key: &[u8]) -> Option<Ref<'_, Arc<Kernel>>> {
        let is_current = self.epoch.get() == context.epoch.load(Ordering::Acquire);
        Ref::filter_map(self.kernels.try_borrow().ok().filter(|_| is_current)?, |kernels| kernels.recent(key)).ok()
    }

    #[cold]
    pub fn load_kernel(&self, context: &Context, op: &mut Operation, device: DeviceId) -> Result<Arc<Kernel>> {
        let Ok(mut kernels) = self.kernels.try_borrow_mut() else { return context.kernel(op, device) };
        let epoch = context.epoch.load(Ordering::Acquire);
        if self.epoch.replace(epoch) != epoch {
            *kernels = KernelCache::default();
        }
        if let Some(kernel) = kernels.get(op.key(device)) {
            return Ok(kernel);
        }
        let kernel = context.kernel(op, device)?;
        if let key = op.key(device)
            && key.len() <= MAX_KEY_LEN
        {
            kernels.insert(key, kernel.clone());
        }
        Ok(kernel)
    }
}
