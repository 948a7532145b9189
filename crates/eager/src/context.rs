//! The devices, functions and state that eager ops share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use tenrill_graph::{DeviceName, Graph};
use tenrill_proto::{ConfigProto, RunMetadata};
use tenrill_runtime::{Session, SessionOptions};
use tenrill_tensor::{Result, ensure, error};
use thread_local::ThreadLocal;

use crate::cache::KernelCache;
use crate::cpu::Cpu;
use crate::functions::Functions;
use crate::threads::Thread;
use crate::{Device, DeviceId, Executor, PlacementPolicy};

#[derive(Clone, Debug, Default)]
pub struct ContextOptions {
    pub session: SessionOptions,
    /// Whether threads that have set no executor share an asynchronous one.
    pub is_async: bool,
    pub policy: PlacementPolicy,
    /// Whether an op that asks for an absent device runs on the CPU.
    pub soft_placement: bool,
    /// Whether each op's device is printed to stderr.
    pub log_placement: bool,
}

impl ContextOptions {
    pub fn set_config(&mut self, config: &ConfigProto) {
        self.session = SessionOptions::from_config(config);
        (self.soft_placement, self.log_placement) = (config.allow_soft_placement, config.log_device_placement);
    }
}

/// Any number of threads may use a context at once. Dropping it waits for the ops that its own executor has queued.
pub struct Context {
    pub(crate) this: Weak<Context>,
    pub(crate) devices: RwLock<Vec<Arc<dyn Device>>>,
    /// The devices behind each `COMPOSITE` device, by its number.
    pub(crate) composites: Mutex<Vec<Vec<DeviceId>>>,
    pub(crate) default_policy: PlacementPolicy,
    pub(crate) soft_placement: AtomicBool,
    pub(crate) log_placement: AtomicBool,
    pub(crate) default_executor: Executor,
    pub(crate) thread_executors: Mutex<FxHashMap<u64, Executor>>,
    pub(crate) threads: ThreadLocal<Thread>,
    pub(crate) shared_kernels: Mutex<KernelCache<16384>>,
    /// Changes when the threads' kernels may be stale.
    pub(crate) epoch: AtomicU64,
    pub(crate) functions: Mutex<Functions>,
    pub(crate) engine: Arc<Engine>,
}

/// What a running op needs of its context. A queued one may outlive the rest.
pub(crate) struct Engine {
    /// Its graph has functions and no nodes.
    pub session: Session,
    pub collects_graphs: AtomicBool,
    pub metadata: Mutex<RunMetadata>,
}

impl Context {
    pub fn new(options: &ContextOptions) -> Arc<Self> {
        let session = Session::new(Arc::new(RwLock::new(Graph::new(tenrill_ops::registry()))), &options.session);
        let cpus = session.devices().iter().flat_map(DeviceId::new).map(|id| Arc::new(Cpu(id)) as Arc<dyn Device>);
        let devices = RwLock::new(cpus.collect());
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            devices,
            composites: Mutex::default(),
            default_policy: options.policy,
            soft_placement: options.soft_placement.into(),
            log_placement: options.log_placement.into(),
            default_executor: if options.is_async { Executor::asynchronous(0) } else { Executor::default() },
            thread_executors: Mutex::default(),
            threads: ThreadLocal::new(),
            shared_kernels: Mutex::default(),
            epoch: AtomicU64::new(0),
            functions: Mutex::default(),
            engine: Arc::new(Engine { session, collects_graphs: false.into(), metadata: Mutex::default() }),
        })
    }

    /// Another reference to it. This fails only while it is being dropped.
    pub fn shared(&self) -> Result<Arc<Self>> {
        self.this.upgrade().ok_or_else(|| error!(FailedPrecondition, "the context is being deleted"))
    }

    /// The session that runs its functions and holds its named resources.
    pub fn session(&self) -> &Session {
        &self.engine.session
    }

    /// The physical devices.
    pub fn devices(&self) -> Vec<DeviceId> {
        self.devices.read().iter().filter(|device| device.is_physical()).map(|device| device.id()).collect()
    }

    pub fn add_device(&self, device: Arc<dyn Device>) -> Result<()> {
        let (id, mut devices) = (device.id(), self.devices.write());
        ensure!(devices.iter().all(|known| known.id() != id), AlreadyExists, "there is a device {id} already");
        devices.push(device);
        Ok(())
    }

    /// Makes it so that the task that `prefix` names, or else this one, has `count` CPU devices.
    pub fn add_cpu_devices(&mut self, count: usize, prefix: &DeviceName) -> Result<()> {
        const MAX_COUNT: usize = 1024;
        ensure!(count <= MAX_COUNT, "{count} CPU devices were asked for, and the limit is {MAX_COUNT}");
        let task = DeviceName { kind: None, index: None, ..prefix.clone() };
        let ids = (0..count).map(|index| DeviceId::new(&task.or(&DeviceName::local("CPU", index))));
        let added: Vec<_> = ids.filter(|id| *id != Ok(DeviceId::HOST)).collect::<Result<_>>()?;
        for &id in &added {
            ensure!(self.device(id).is_err(), "there is a device {id} already");
        }
        // An op's error stays for whoever waits next.
        self.executors().iter().for_each(|executor| drop(executor.wait()));
        let names = self.devices().iter().chain(&added).map(|id| id.name().clone()).collect();
        let busy = || error!(FailedPrecondition, "devices cannot be added while ops are queued");
        Arc::get_mut(&mut self.engine).ok_or_else(busy)?.session.set_devices(names);
        self.forget_kernels(|kernel| kernel.is_call());
        added.into_iter().try_for_each(|id| self.add_device(Arc::new(Cpu(id))))
    }

    pub fn device(&self, id: DeviceId) -> Result<Arc<dyn Device>> {
        self.first_device(|device| device.id() == id).ok_or_else(|| error!("the context has no device {id}"))
    }

    /// The device with this full name, or the first physical one that a part such as `/cpu:1` or `CPU:1` describes.
    pub fn find_device(&self, name: &str) -> Result<Arc<dyn Device>> {
        let wanted = name.parse().or_else(|error| format!("/device:{name}").parse().map_err(|_| error))?;
        self.matching_device(&wanted).ok_or_else(|| self.no_such_device(&wanted))
    }

    pub(crate) fn matching_device(&self, wanted: &DeviceName) -> Option<Arc<dyn Device>> {
        self.first_device(|device| match device.is_physical() {
            true => wanted.matches(device.id().name()),
            false => wanted == device.id().name(),
        })
    }

    fn first_device(&self, is_wanted: impl Fn(&dyn Device) -> bool) -> Option<Arc<dyn Device>> {
        self.devices.read().iter().find(|device| is_wanted(&***device)).cloned()
    }

    pub(crate) fn no_such_device(&self, wanted: &DeviceName) -> tenrill_tensor::Error {
        error!("there is no device {wanted}; there are {:?}", self.devices())
    }

    pub fn set_soft_placement(&self, is_on: bool) {
        self.soft_placement.store(is_on, Ordering::Relaxed);
    }

    pub fn set_log_placement(&self, is_on: bool) {
        self.log_placement.store(is_on, Ordering::Relaxed);
    }

    /// Drops every kernel, so that seeded random streams start again. Named resources stay.
    pub fn clear_caches(&self) {
        self.forget_kernels(|_| true);
    }

    pub(crate) fn executors(&self) -> Vec<Executor> {
        [&self.default_executor].into_iter().chain(self.thread_executors.lock().values()).cloned().collect()
    }

    /// Waits for the queued ops of every thread. Clears their executors' errors, and reports the first.
    pub fn wait(&self) -> Result<()> {
        let results: Vec<_> =
            self.executors().iter().map(|each| each.wait().inspect_err(|_| each.clear_error())).collect();
        results.into_iter().collect()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Nobody is left to hear of an error.
        let _ = self.default_executor.wait();
        // A custom device may still use the context while it is deleted.
        drop(std::mem::take(self.devices.get_mut()));
    }
}
