//! A logical CPU device. They all share the host's memory and cores.

use std::sync::Arc;

use smallvec::smallvec;
use tenrill_tensor::{DType, Result};

use crate::executor::{Background, Promise};
use crate::handle::State;
use crate::kernel::Kernel;
use crate::{Context, Device, DeviceId, Handle, Handles, Operation};

/// An op on no more elements than this takes less time than waking another thread for it.
const BRIEF_LEN: usize = 4096;

pub(crate) struct Cpu(pub DeviceId);

impl Device for Cpu {
    fn id(&self) -> DeviceId {
        self.0
    }

    fn is_physical(&self) -> bool {
        true
    }

    #[inline]
    fn execute(&self, context: &Context, op: &mut Operation, capacity: usize) -> Result<Handles> {
        let mut outputs = Handles::new();
        self.execute_into(context, op, capacity, &mut outputs).map(|()| outputs)
    }

    /// The copy shares the tensor's memory.
    fn copy_in(&self, context: &Context, handle: &Arc<Handle>) -> Result<Arc<Handle>> {
        let (device, dtype) = (self.0, handle.dtype());
        let home = if dtype == DType::Resource { handle.home } else { device };
        if let (None, State::Queued(..), Some(background)) = (handle.ready(), &handle.state, context.executor().0) {
            let source = handle.clone();
            let copy = move || Ok(smallvec![source.local()?.clone()]);
            return Ok(background.enqueue(Promise { dtypes: &[dtype], device, home }, copy)?.0.remove(0));
        }
        let mut copy = Handle::with(device, dtype, State::Local(handle.local()?.clone()));
        copy.home = home;
        Ok(Arc::new(copy))
    }
}

impl Cpu {
    #[inline]
    pub fn execute_into(
        &self,
        context: &Context,
        op: &mut Operation,
        capacity: usize,
        handles: &mut Handles,
    ) -> Result<()> {
        let thread = context.thread();
        let (cached, loaded);
        let kernel = match thread.recent_kernel(context, op.key(self.0)) {
            Some(kernel) => {
                cached = kernel;
                &*cached
            }
            None => {
                loaded = thread.load_kernel(context, op, self.0)?;
                &loaded
            }
        };
        kernel.check(&op.inputs, capacity)?;
        let ready_len = op.inputs.iter().try_fold(0usize, |len, input| Some(len.saturating_add(input.ready()?.len())));
        let is_brief = ready_len.is_some_and(|len| len <= BRIEF_LEN) && !kernel.is_call();
        let promise = Promise { dtypes: &kernel.outputs, device: self.0, home: self.0 };
        let background = thread.background();
        if let Some(background) = &background {
            let is_serial = context.engine.session.pool().threads() == 1 && ready_len.is_some();
            if !(is_brief || is_serial) || kernel.may_wait || !background.is_clear() {
                return enqueue(context, background, kernel, op, promise).map(|queued| *handles = queued);
            }
        }
        // The tensors are read where they are: moving them is much of the cost of a small op.
        let mut result = kernel.run(&context.engine, &mut op.inputs, is_brief, op.cancellation.as_deref());
        op.finish();
        match &mut result {
            Ok(tensors) => {
                while let Some(tensor) = tensors.pop() {
                    if tensors.len() < kernel.outputs.len() {
                        handles.push(Handle::on(self.0, tensor));
                    }
                }
                handles.reverse();
                Ok(())
            }
            Err(error) => {
                let error = kernel.explain(error.clone());
                background.map(|background| *handles = background.fail(promise, &error)).ok_or(error)
            }
        }
    }
}

fn enqueue(
    context: &Context,
    background: &Background,
    kernel: &Arc<Kernel>,
    op: &mut Operation,
    promise: Promise,
) -> Result<Handles> {
    let (engine, queued, cancellation) = (context.engine.clone(), kernel.clone(), op.cancellation.clone());
    let mut inputs = std::mem::take(&mut op.inputs);
    op.finish();
    let work = move || {
        queued
            .run(&engine, &mut inputs, queued.may_wait, cancellation.as_deref())
            .map_err(|error| queued.explain(error))
    };
    let (handles, ticket) = background.enqueue(promise, work)?;
    if kernel.is_call() {
        context.functions.lock().note_queued_call(ticket, kernel.clone());
    }
    Ok(handles)
}
