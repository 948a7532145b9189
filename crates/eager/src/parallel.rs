//! A custom device that runs each op once on each of several devices.

use std::sync::{Arc, OnceLock};

use tenrill_graph::{Attrs, DeviceName};
use tenrill_runtime::Cancellation;
use tenrill_tensor::{Code, Error, Integers, Result, bail, ensure, error};

use crate::queue::{Queue, Ticket};
use crate::{Context, Device, DeviceId, DeviceValue, Executor, Handle, Handles, Operation};

/// Each component has a thread of its own, so that their collectives can meet.
///
/// An op must be placed on it by name, and its inputs must be parallel tensors. `TPUReplicatedInput` packs one of those,
/// and `TPUReplicatedOutput` unpacks it.
pub struct ParallelDevice {
    id: DeviceId,
    components: Vec<(DeviceId, Queue)>,
}

/// A tensor for each component.
struct ParallelValue(Vec<Arc<Handle>>);

impl ParallelDevice {
    /// Adds it to the context under a full name. The components may be named as for [`Context::find_device`].
    pub fn register(context: &Context, name: &str, components: &[impl AsRef<str>]) -> Result<Arc<Self>> {
        ensure!(!components.is_empty(), "a parallel device needs at least one component");
        let component = |name: &_| Ok((context.find_device(AsRef::as_ref(name))?.id(), Queue::default()));
        let components = components.iter().map(component).collect::<Result<_>>()?;
        let device = Arc::new(Self { id: DeviceId::new(&name.parse()?)?, components });
        context.add_device(device.clone()).map(|()| device)
    }

    pub fn components(&self) -> impl ExactSizeIterator<Item = DeviceId> {
        self.components.iter().map(|&(id, _)| id)
    }

    /// A parallel tensor, of one ordinary tensor for each component.
    pub fn pack(&self, context: &Context, parts: &[Arc<Handle>]) -> Result<Arc<Handle>> {
        let (id, count) = (self.id, self.components.len());
        ensure!(parts.len() == count, "{id} has {count} components, but got {} tensors to pack", parts.len());
        ensure!(parts.iter().all(|part| part.device() != id), "a tensor to pack is on {id} already");
        let moved = |(part, device): (&Arc<Handle>, DeviceId)| match part.device() == device {
            true => Ok(part.clone()),
            false => context.copy_to(part, device),
        };
        wrap(context, id, parts.iter().zip(self.components()).map(moved).collect::<Result<_>>()?)
    }

    /// The tensor on each component.
    pub fn unpack<'a>(&self, handle: &'a Handle) -> Result<&'a [Arc<Handle>]> {
        let (id, device, count) = (self.id, handle.device(), self.components.len());
        let value = handle.value().filter(|ParallelValue(parts)| device == id && parts.len() == count);
        Ok(&value.ok_or_else(|| error!("a tensor on {device} is not a parallel tensor of {id}: pack it first"))?.0)
    }

    /// Starts an op on every component, and takes its inputs. Ops run in the order that they are started.
    pub fn start(&self, context: &Context, op: &mut Operation, capacity: usize) -> Result<Started> {
        let inputs = op.inputs().iter().map(|input| self.unpack(input)).collect::<Result<Vec<_>>>()?;
        let mut started = Started::new(context.shared()?, self.id, op.cancellation.clone());
        for (index, (device, queue)) in self.components.iter().enumerate() {
            let mut part = Operation::like(op);
            inputs.iter().for_each(|input| part.add_input(input[index].clone()));
            part.place_on(*device);
            part.cancellation = Some(started.cancellation.clone());
            let (context, result) = (started.context.clone(), Arc::new(OnceLock::new()));
            let outcome = result.clone();
            let run = move |_: Option<&Error>| {
                let _ = outcome.set(run_component(&context, part, capacity));
                Ok(())
            };
            queue.clear_error();
            let ticket = queue.push(|_| Box::new(run)).inspect_err(|_| started.cancellation.cancel())?;
            started.components.push((ticket, result));
        }
        op.finish();
        Ok(started)
    }
}

fn run_component(context: &Context, mut op: Operation, capacity: usize) -> Result<Handles> {
    if context.executor().is_async() {
        context.set_executor_for_thread(Executor::default());
    }
    // The others may be waiting for this one in a collective.
    context.execute(&mut op, capacity).inspect_err(|_| op.cancellation.iter().for_each(|siblings| siblings.cancel()))
}

fn wrap(context: &Context, device: DeviceId, parts: Vec<Arc<Handle>>) -> Result<Arc<Handle>> {
    let dtypes: Vec<_> = parts.iter().map(|part| part.dtype().name()).collect();
    ensure!(dtypes.iter().all(|&dtype| dtype == dtypes[0]), Internal, "the components differ in dtype: {dtypes:?}");
    Ok(Handle::foreign(context, device, parts[0].dtype(), ParallelValue(parts)))
}

impl Device for ParallelDevice {
    fn id(&self) -> DeviceId {
        self.id
    }

    fn execute(&self, context: &Context, op: &mut Operation, capacity: usize) -> Result<Handles> {
        let (id, count) = (self.id, self.components.len());
        ensure!(op.device().is_some(), Internal, "{} has an input on {id}: place it there, or unpack that", op.name());
        match (op.name(), op.inputs()) {
            ("TPUReplicatedInput", parts) => Ok([self.pack(context, parts)?].into_iter().collect()),
            ("TPUReplicatedOutput", [input]) => {
                let wanted: usize =
                    Attrs { signature: op.signature(), given: &op.given_attrs()? }.get("num_replicas")?;
                ensure!(wanted == count, "num_replicas is {wanted}, but {id} has {count} components");
                Ok(self.unpack(input)?.iter().cloned().collect())
            }
            ("_EagerConst", [input]) if input.device() != id => {
                Ok([self.pack(context, &vec![input.clone(); count])?].into_iter().collect())
            }
            _ => self.start(context, op, capacity)?.join(),
        }
    }

    fn copy_in(&self, _: &Context, _: &Arc<Handle>) -> Result<Arc<Handle>> {
        bail!(Unimplemented, "a tensor cannot be copied to {}: pack one for each component", self.id)
    }

    fn copy_out(&self, _: &Context, _: &Arc<Handle>, _: DeviceId) -> Result<Arc<Handle>> {
        bail!(Unimplemented, "a tensor cannot be copied from {}: unpack it", self.id)
    }
}

/// The components are asked for their shapes only when someone needs this one.
impl DeviceValue for ParallelValue {
    fn shape(&self) -> Result<Integers> {
        let mut common = self.0[0].sizes()?;
        for part in &self.0[1..] {
            let sizes = part.sizes()?;
            ensure!(sizes.len() == common.len(), Unimplemented, "the components differ in rank: {common:?}, {sizes:?}");
            common.iter_mut().zip(sizes).filter(|(a, b)| **a != *b).for_each(|(size, _)| *size = -1);
        }
        Ok(common)
    }

    fn summary(&self) -> Result<Option<String>> {
        let task = |part: &Handle| DeviceName { kind: None, index: None, ..part.device().name().clone() };
        let is_one_task = self.0.iter().all(|part| task(part) == task(&self.0[0]));
        let entry = |part: &Arc<Handle>| {
            let name = part.device().to_string();
            let short = name.rsplit_once("/device:").filter(|_| is_one_task).map_or(&*name, |(_, short)| short);
            Ok(format!("{short:?}: {}", part.summary()?))
        };
        Ok(Some(format!("{{{}}}", self.0.iter().map(entry).collect::<Result<Vec<_>>>()?.join(", "))))
    }
}

/// An op that is running on the components of a parallel device.
#[must_use = "an op that is started must be joined"]
pub struct Started {
    context: Arc<Context>,
    device: DeviceId,
    components: Vec<(Ticket, Arc<OnceLock<Result<Handles>>>)>,
    /// Each op has its own, so that one failure does not cancel later ops.
    cancellation: Arc<Cancellation>,
    /// The caller's, and the token of the callback that passes it on.
    callers: Option<(Arc<Cancellation>, i64)>,
}

impl Started {
    fn new(context: Arc<Context>, device: DeviceId, callers: Option<Arc<Cancellation>>) -> Self {
        let cancellation = Arc::new(Cancellation::default());
        let callers = callers.map(|callers| {
            let (token, own) = (callers.token(), cancellation.clone());
            if !callers.register(token, move || own.cancel()) {
                cancellation.cancel();
            }
            (callers, token)
        });
        Self { context, device, components: Vec::new(), cancellation, callers }
    }

    /// Waits for every component, even after an error, and reports the first error that is not a cancellation.
    pub fn join(self) -> Result<Handles> {
        let finish = |(ticket, result): &(Ticket, Arc<OnceLock<Result<Handles>>>)| {
            ticket.wait()?;
            result.get().cloned().unwrap_or_else(|| Err(error!(Internal, "a bug in Tenrill: a component panicked")))
        };
        let mut results: Vec<_> = self.components.iter().map(finish).collect();
        results.sort_by_key(|result| result.as_ref().is_err_and(|error| error.code() == Code::Cancelled));
        let results = results.into_iter().collect::<Result<Vec<_>>>()?;
        let counts: Vec<_> = results.iter().map(Handles::len).collect();
        ensure!(counts.iter().all(|&count| count == counts[0]), Internal, "the components gave {counts:?} outputs");
        let parts = |index: usize| results.iter().map(|outputs| outputs[index].clone()).collect();
        (0..counts[0]).map(|index| wrap(&self.context, self.device, parts(index))).collect()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if let Some((callers, token)) = &self.callers {
            callers.try_deregister(*token);
        }
    }
}
