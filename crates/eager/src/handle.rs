//! A tensor on a device, which may not have been computed yet.

use std::any::Any;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tenrill_graph::array::{Content, Notes};
use tenrill_graph::{Dim, Dims, Fact, PartialShape};
use tenrill_ops::state::variable::Variable;
use tenrill_tensor::{DType, Integers, Result, Tensor, bail, error};

use crate::queue::Ticket;
use crate::{Context, DeviceId, DeviceValue};

/// It is always in an `Arc`, which is both a `TFE_TensorHandle*` and an `Array`.
pub struct Handle {
    dtype: DType,
    device: DeviceId,
    /// For a resource, the device that it was made on, wherever the handle has been copied since.
    pub(crate) home: DeviceId,
    pub(crate) state: State,
    /// The copies that were made for ops on other devices.
    mirrors: OnceLock<Box<Mutex<Handles>>>,
    notes: Notes,
}

pub type Handles = SmallVec<[Arc<Handle>; 2]>;

pub(crate) enum State {
    Local(Tensor),
    /// The result of a queued op. It must not be read before the ticket is done.
    Queued(Ticket, OnceLock<Result<Tensor>>),
    Failed(tenrill_tensor::Error),
    /// A part for each of several devices.
    Packed(Vec<Arc<Handle>>),
    Foreign(Foreign),
    /// The op that had the last reference took the tensor.
    Spent,
}

pub(crate) struct Foreign {
    value: Box<dyn DeviceValue>,
    pub context: Weak<Context>,
    handle: Weak<Handle>,
}

impl Handle {
    /// A tensor on the first CPU.
    #[inline]
    pub fn new(tensor: Tensor) -> Arc<Self> {
        Self::on(DeviceId::HOST, tensor)
    }

    /// A tensor that is in the host's memory, and counts as being on `device`.
    #[inline]
    pub fn on(device: DeviceId, tensor: Tensor) -> Arc<Self> {
        Arc::new(Self::with(device, tensor.dtype(), State::Local(tensor)))
    }

    /// A tensor that only `device`, which is one of the context's, can read.
    pub fn foreign(context: &Context, device: DeviceId, dtype: DType, value: impl DeviceValue) -> Arc<Self> {
        Arc::new_cyclic(|handle| {
            let foreign = Foreign { value: Box::new(value), context: context.this.clone(), handle: handle.clone() };
            Self::with(device, dtype, State::Foreign(foreign))
        })
    }

    #[inline]
    pub(crate) fn with(device: DeviceId, dtype: DType, state: State) -> Self {
        Self { dtype, device, home: device, state, mirrors: OnceLock::new(), notes: Notes::default() }
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the op that made it ran.
    #[inline]
    pub fn device(&self) -> DeviceId {
        self.device
    }

    /// Where its bytes are.
    pub fn backing_device(&self) -> DeviceId {
        let is_own = matches!(self.state, State::Foreign(_) | State::Packed(_)) || self.device.kind() == c"CPU";
        if is_own { self.device } else { DeviceId::HOST }
    }

    /// What its device keeps, if that is a `T`.
    pub fn value<T: DeviceValue>(&self) -> Option<&T> {
        let State::Foreign(foreign) = &self.state else { return None };
        (&*foreign.value as &dyn Any).downcast_ref()
    }

    /// The tensor, once it is computed. It must be in the host's memory.
    #[inline]
    pub fn local(&self) -> Result<&Tensor> {
        if let State::Local(tensor) = &self.state { Ok(tensor) } else { self.wait() }
    }

    fn wait(&self) -> Result<&Tensor> {
        match &self.state {
            State::Local(tensor) => Ok(tensor),
            State::Queued(ticket, result) => {
                ticket.wait()?;
                let result = result.get().ok_or_else(|| error!(Internal, "the op that makes this tensor panicked"))?;
                result.as_ref().map_err(Clone::clone)
            }
            State::Failed(error) => Err(error.clone()),
            State::Packed(_) => bail!("a packed handle is not one tensor: pass it to an op"),
            State::Foreign(_) | State::Spent => bail!("the tensor on {} is not in the host's memory", self.device),
        }
    }

    /// The tensor, if it is in the host's memory now.
    #[inline]
    pub(crate) fn ready(&self) -> Option<&Tensor> {
        match &self.state {
            State::Local(tensor) => Some(tensor),
            State::Queued(ticket, result) if ticket.is_done() => result.get()?.as_ref().ok(),
            _ => None,
        }
    }

    /// Takes the tensor out of a handle that nothing else refers to, so that an op can reuse its buffer.
    #[inline]
    pub(crate) fn take_if_last(handle: &mut Arc<Self>) -> Option<Tensor> {
        // The plain load spares the usual case a locked instruction.
        if Arc::strong_count(handle) > 1 || handle.local().is_err() {
            return None;
        }
        let handle = Arc::get_mut(handle)?;
        handle.mirrors.take();
        match std::mem::replace(&mut handle.state, State::Spent) {
            State::Local(tensor) => Some(tensor),
            State::Queued(_, result) => result.into_inner()?.ok(),
            _ => None,
        }
    }

    /// The tensor, once it is computed, and copied to the host if it is elsewhere.
    pub fn resolve(&self) -> Result<Tensor> {
        let State::Foreign(foreign) = &self.state else { return self.local().cloned() };
        let gone = || error!(FailedPrecondition, "the context of {} has been deleted", self.device);
        let (context, handle) = foreign.context.upgrade().zip(foreign.handle.upgrade()).ok_or_else(gone)?;
        context.copy_to(&handle, DeviceId::HOST)?.local().cloned()
    }

    /// The size of each dimension, once that is known. A custom device may give -1 for one.
    pub fn sizes(&self) -> Result<Integers> {
        match &self.state {
            State::Foreign(foreign) => foreign.value.shape(),
            State::Packed(parts) => parts[0].sizes(),
            _ => Ok(self.local()?.shape().iter().map(|&size| size as i64).collect()),
        }
    }

    /// The value in words.
    pub fn summary(&self) -> Result<String> {
        let own = if let State::Foreign(foreign) = &self.state { foreign.value.summary()? } else { None };
        own.map_or_else(|| Ok(format!("{:?}", self.resolve()?)), Ok)
    }

    /// The copy on `device`, which `copy` makes unless it is there already.
    pub(crate) fn mirror(&self, device: DeviceId, copy: impl FnOnce() -> Result<Arc<Self>>) -> Result<Arc<Self>> {
        let mirrors = self.mirrors.get_or_init(Box::default);
        if let Some(known) = mirrors.lock().iter().find(|mirror| mirror.device == device) {
            return Ok(known.clone());
        }
        let mirror = copy()?;
        // A queued copy can fail because of an op that has nothing to do with it.
        if !matches!(mirror.state, State::Queued(..) | State::Failed(_)) {
            mirrors.lock().push(mirror.clone());
        }
        Ok(mirror)
    }
}

impl Content for Handle {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> PartialShape {
        let dim = |size| if size < 0 { Dim::UNKNOWN } else { Dim::new(size) };
        self.sizes().map_or(PartialShape::UNKNOWN, |sizes| sizes.into_iter().map(dim).collect::<Dims>().into())
    }

    fn tensor(&self) -> Result<Tensor> {
        self.resolve()
    }

    fn fact(&self) -> Fact {
        let Ok(tensor) = self.local() else { return Fact::new(self.shape()) };
        match tensor.object::<Variable>() {
            Ok(variable) => Fact::holding(variable.declared_shape().clone()),
            Err(_) => Fact::of_constant(tensor.clone()),
        }
    }

    fn notes(&self) -> &Notes {
        &self.notes
    }
}
