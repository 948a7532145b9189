//! Where ops run: contexts, devices and executors.

use std::sync::{Arc, LazyLock};

use tenrill_eager::{ContextOptions, Executor, Handle, Operation};
use tenrill_graph::array::{Array, Arrays, Builder, Call, CallBuilder, Entered};
use tenrill_graph::array::{current_builder, enter, set_default_builder};
use tenrill_graph::{Library, Registry};
use tenrill_proto::FunctionDefLibrary;
use tenrill_tensor::{Result, Tensor};

/// Runs ops eagerly, and holds devices and functions. A clone is the same context.
#[derive(Clone)]
pub struct Context(Arc<tenrill_eager::Context>);

/// Every way to a first array passes through here.
pub(crate) fn ensure_default() {
    Context::global();
}

impl Context {
    /// The context of threads that have entered none. It has one CPU device, which uses every core.
    pub fn global() -> &'static Self {
        static GLOBAL: LazyLock<Context> = LazyLock::new(|| {
            let context = Context::new(&ContextOptions::default());
            set_default_builder(context.0.clone());
            context
        });
        &GLOBAL
    }

    pub fn new(options: &ContextOptions) -> Self {
        Self(tenrill_eager::Context::new(options))
    }

    /// Runs this thread's ops here, until the result is dropped. Start any tape after this.
    pub fn enter(&self) -> Entered {
        enter(self.0.clone())
    }

    /// The full names of the physical devices.
    pub fn devices(&self) -> Vec<String> {
        self.0.devices().iter().map(ToString::to_string).collect()
    }

    /// The array on a device, which a part of its name such as `CPU:1` may stand for.
    pub fn copy(&self, array: &Array, device: &str) -> Result<Array> {
        let device = self.0.find_device(device)?.id();
        // A tape sees only ops.
        let may_be_recorded = current_builder()?.downcast::<tenrill_eager::Context>().is_none();
        if may_be_recorded && (array.dtype().is_float() || array.dtype().is_complex()) {
            let policy = self.0.policy();
            self.0.set_policy_for_thread(tenrill_eager::PlacementPolicy::Silent);
            let copy = crate::call("Identity").input(array).device(device.to_string()).output();
            self.0.set_policy_for_thread(policy);
            return copy;
        }
        self.0.copy_to(&Handle::from_array(array.clone())?, device).map(Handle::into_array)
    }

    /// Sets what runs this thread's ops.
    pub fn set_executor(&self, executor: Executor) {
        self.0.set_executor_for_thread(executor);
    }

    /// Waits for the queued ops of every thread, and reports and clears the first error.
    pub fn wait(&self) -> Result<()> {
        self.0.wait()
    }

    /// Adds a device that runs each op on each of `components`, under a full name such as
    /// `/job:localhost/replica:0/task:0/device:CUSTOM:0`.
    pub fn add_parallel_device(&self, name: &str, components: &[&str]) -> Result<ParallelDevice> {
        let device = tenrill_eager::ParallelDevice::register(&self.0, name, components)?;
        Ok(ParallelDevice { context: self.0.clone(), device, name: name.into() })
    }

    /// The layer beneath, for custom devices, cancellation and run metadata.
    pub fn eager(&self) -> &Arc<tenrill_eager::Context> {
        &self.0
    }
}

/// The full name of the device that an array is on. A traced one is on none.
pub fn device_of(array: &Array) -> Option<String> {
    array.downcast::<Handle>().map(|handle| handle.device().to_string())
}

/// Places the ops of `body` on a device, such as `/cpu:1`, eagerly or in a trace. The innermost placement counts.
pub fn on_device<T>(device: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    ensure_default();
    let _entered = enter(Arc::new(Placement { beneath: current_builder()?, device: device.into(), parallel: None }));
    body()
}

/// Runs each op on several devices at once. Its arrays have a part on each of them.
#[derive(Clone)]
pub struct ParallelDevice {
    context: Arc<tenrill_eager::Context>,
    device: Arc<tenrill_eager::ParallelDevice>,
    name: String,
}

impl ParallelDevice {
    /// An array of this device, from one for each component.
    pub fn pack(&self, parts: &[Array]) -> Result<Array> {
        let parts = parts.iter().cloned().map(Handle::from_array).collect::<Result<Vec<_>>>()?;
        self.device.pack(&self.context, &parts).map(Handle::into_array)
    }

    pub fn unpack(&self, array: &Array) -> Result<Vec<Array>> {
        Ok(self.device.unpack(&*Handle::from_array(array.clone())?)?.iter().cloned().map(Handle::into_array).collect())
    }

    /// Runs the ops of `body` on every component. Arrays from outside must be packed; new constants are the same on all.
    pub fn run<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let _entered = enter(Arc::new(self.placement()));
        body()
    }

    /// Starts one op on every component, and returns at once.
    pub fn start(&self, call: CallBuilder) -> Result<Started> {
        let mut op = Operation::from_call(&self.context, call.finish(&self.placement())?)?;
        self.device.start(&self.context, &mut op, usize::MAX).map(Started)
    }

    fn placement(&self) -> Placement {
        Placement { beneath: self.context.clone(), device: self.name.clone(), parallel: Some(self.clone()) }
    }
}

/// An op that is running on a [`ParallelDevice`].
#[must_use = "an op that is started must be joined"]
pub struct Started(tenrill_eager::Started);

impl Started {
    /// Waits for every component, and gives the op's outputs.
    pub fn join(self) -> Result<Vec<Array>> {
        Ok(self.0.join()?.into_iter().map(Handle::into_array).collect())
    }
}

/// The layer that gives a device to each call without one.
struct Placement {
    beneath: Arc<dyn Builder>,
    device: String,
    parallel: Option<ParallelDevice>,
}

impl Builder for Placement {
    fn apply(&self, mut call: Call) -> Result<Arrays> {
        call.device.get_or_insert_with(|| self.device.clone());
        self.beneath.apply(call)
    }

    fn constant(&self, tensor: Tensor) -> Result<Array> {
        let constant = self.beneath.constant(tensor)?;
        match &self.parallel {
            Some(parallel) => parallel.pack(&vec![constant; parallel.device.components().len()]),
            None => Ok(constant),
        }
    }

    fn registry(&self) -> &'static Registry {
        self.beneath.registry()
    }

    fn functions(&self) -> Library {
        self.beneath.functions()
    }

    fn add_functions(&self, functions: FunctionDefLibrary) -> Result<()> {
        self.beneath.add_functions(functions)
    }
}
