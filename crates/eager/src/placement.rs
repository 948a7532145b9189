//! Choosing an op's device, and bringing its inputs there.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tenrill_graph::DeviceName;
use tenrill_runtime::metrics::EAGER_OPS;
use tenrill_tensor::{DType, Result, bail, ensure, error};

use crate::cpu::Cpu;
use crate::handle::State;
use crate::{Context, Device, DeviceId, Handle, Handles, Operation};

/// What becomes of an input that is on another physical device than its op.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PlacementPolicy {
    /// It is an error.
    Explicit = 0,
    /// It is copied, with a warning on stderr.
    Warn = 1,
    /// It is copied.
    #[default]
    Silent = 2,
    /// It is copied if it is int32, and is otherwise an error.
    SilentForInt32 = 3,
}

impl Context {
    /// Runs an op, or queues it, and takes its inputs. It fails if it has more than `capacity` outputs.
    #[inline]
    pub fn execute(&self, op: &mut Operation, capacity: usize) -> Result<Handles> {
        let mut outputs = Handles::new();
        self.execute_into(op, capacity, &mut outputs).map(|()| outputs)
    }

    /// Like [`execute`](Self::execute), into an empty list. Returning that is a tenth of the cost of a small op.
    #[inline]
    pub fn execute_into(&self, op: &mut Operation, capacity: usize, outputs: &mut Handles) -> Result<()> {
        EAGER_OPS.add(&[], 1);
        let is_on_host = |input: &Arc<Handle>| input.device() == DeviceId::HOST && input.home == DeviceId::HOST;
        if op.allows_host() && op.inputs.iter().all(is_on_host) && !self.log_placement.load(Ordering::Relaxed) {
            op.place_on(DeviceId::HOST);
            return Cpu(DeviceId::HOST).execute_into(self, op, capacity, outputs);
        }
        self.place_and_execute(op, capacity).map(|handles| *outputs = handles)
    }

    fn place_and_execute(&self, op: &mut Operation, capacity: usize) -> Result<Handles> {
        let requested = op.device().and_then(|name| self.matching_device(name));
        let custom = self.custom_device_for(op, requested.clone().filter(|device| !device.is_physical()))?;
        let device = match custom {
            Some(device) => device,
            None => {
                let device = self.physical_device_for(op, requested)?;
                self.gather_inputs(op, device.id())?;
                op.place_on(device.id());
                device
            }
        };
        if self.log_placement.load(Ordering::Relaxed) {
            eprintln!("{} runs on {}", op.name(), device.id());
        }
        let outputs = device.execute(self, op, capacity)?;
        op.finish();
        let (name, count) = (op.name(), outputs.len());
        ensure!(count <= capacity, "{name} has {count} outputs, but there is room for {capacity}");
        Ok(outputs)
    }

    fn custom_device_for(
        &self,
        op: &mut Operation,
        requested: Option<Arc<dyn Device>>,
    ) -> Result<Option<Arc<dyn Device>>> {
        let mut holder: Option<Arc<dyn Device>> = None;
        for input in &op.inputs {
            let Some(device) = self.custom_device_of(input)? else { continue };
            let (first, id) = (holder.get_or_insert_with(|| device.clone()).id(), device.id());
            ensure!(first == id, "{} has inputs on two custom devices, {first} and {id}", op.name());
        }
        let Some(holder) = holder else { return Ok(requested) };
        let first_resource =
            op.inputs.iter().find(|input| input.dtype() == DType::Resource).map(|input| input.device());
        Ok(match (holder.shall_pin(self, op)?, first_resource) {
            (Some(shall_pin), _) => shall_pin.then_some(holder),
            (None, Some(device)) if device == holder.id() => Some(holder),
            (None, None) if op.device().is_none() => Some(holder),
            _ => requested,
        })
    }

    fn physical_device_for(&self, op: &Operation, requested: Option<Arc<dyn Device>>) -> Result<Arc<dyn Device>> {
        let pins = |input: &&Arc<Handle>| {
            input.dtype() == DType::Resource && !matches!(input.state, State::Packed(_) | State::Foreign(_))
        };
        if let Some(resource) = op.inputs.iter().find(pins).filter(|_| !op.is_call()) {
            return self.device(resource.home);
        }
        match (op.device(), requested) {
            (Some(_), Some(device)) if device.is_physical() => Ok(device),
            (Some(name), None) if !self.soft_placement.load(Ordering::Relaxed) => {
                Err(self.no_such_device(name).context(op.name()))
            }
            (Some(name), None) => {
                let same_task = self.matching_device(&DeviceName { kind: None, index: None, ..name.clone() });
                same_task.ok_or_else(|| self.no_such_device(name).context(op.name()))
            }
            _ => self.device(DeviceId::HOST),
        }
    }

    fn gather_inputs(&self, op: &mut Operation, device: DeviceId) -> Result<()> {
        let is_call = op.is_call();
        for index in 0..op.inputs.len() {
            let input = &op.inputs[index];
            op.inputs[index] = match &input.state {
                _ if input.device() == device => continue,
                State::Packed(_) if is_call && input.dtype() == DType::Resource => continue,
                State::Packed(parts) => {
                    let part = parts.iter().find(|part| part.home == device);
                    part.ok_or_else(|| error!("input {index} of {} has no part on {device}", op.name()))?.clone()
                }
                // A custom device decides for itself, each time.
                _ if self.custom_device_of(input)?.is_some() => self.copy_to(input, device)?,
                _ => {
                    if !is_call && input.home != device {
                        self.check_policy(op, index, device)?;
                    }
                    input.mirror(device, || self.copy_to(input, device))?
                }
            };
        }
        Ok(())
    }

    fn check_policy(&self, op: &Operation, index: usize, device: DeviceId) -> Result<()> {
        let input = &op.inputs[index];
        let problem = || format!("{} runs on {device}, but input {index} is on {}", op.name(), input.device());
        match self.policy() {
            PlacementPolicy::Silent => {}
            PlacementPolicy::SilentForInt32 if input.dtype() == DType::I32 => {}
            PlacementPolicy::Warn => eprintln!("{}, so it is copied", problem()),
            _ => bail!("{}: copy it, or choose a placement policy that does", problem()),
        }
        Ok(())
    }
}
