//! `TFE_Op`: its name, device and inputs, and running it.

use std::cell::{Cell, OnceCell};
use std::ffi::{CString, c_char, c_int};
use std::ptr::{NonNull, null};

use tenrill_eager::{Context, Handle, Handles, Operation};
use tenrill_proto::OpDef;
use tenrill_proto::op_def::ArgDef;
use tenrill_tensor::{Error, Result, ensure, error};

use super::handle::read_handles;
use super::{Lent, Shared};
use crate::boundary::{Text, c_string, guard, required, room, to_int};
use crate::status::Status;
use crate::tape;

pub struct Op {
    pub inner: Operation,
    /// It outlives every use of the op but its deletion.
    context: NonNull<Context>,
    name: OnceCell<CString>,
    /// The failure of a call that has no status, which waits for the run.
    pub(super) mistake: Option<Error>,
}

thread_local! {
    /// Language bindings make and delete an op for every run.
    static SPARE: Cell<Option<Box<Op>>> = const { Cell::new(None) };
}

impl Op {
    fn new(context: &Context, inner: Operation) -> Self {
        Self { inner, context: context.into(), name: OnceCell::new(), mistake: None }
    }

    /// Lets C see an operation as a `TFE_Op`.
    pub fn lend<R>(context: &Context, inner: &mut Operation, borrower: impl FnOnce(*mut Self) -> R) -> R {
        let mut op = Self::new(context, std::mem::take(inner));
        let result = borrower(&mut op);
        *inner = op.inner;
        result
    }

    #[inline]
    pub fn context<'a>(&self) -> &'a Context {
        // SAFETY: the caller keeps a context for as long as it uses its ops.
        unsafe { self.context.as_ref() }
    }

    #[inline]
    fn reset(&mut self, name: &[u8]) -> Result<()> {
        (self.name, self.mistake) = Default::default();
        self.inner.reset(self.context(), name)
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.mistake.as_ref().map_or(Ok(()), |mistake| Err(mistake.clone()))
    }

    /// Every op that C runs comes through here, so this is the place to record one.
    #[inline]
    pub fn execute(&mut self, capacity: usize, outputs: &mut Handles) -> Result<()> {
        self.check()?;
        // The kernel takes any number, but TensorFlow.js counts on this error.
        let count = self.inner.inputs().len();
        ensure!(count <= 2 || self.inner.name() != "Einsum", "Einsum: Expecting 1 or 2 inputs, but there are {count}");
        if tape::is_recording() {
            return tape::execute(self.context(), &mut self.inner, capacity).map(|handles| *outputs = handles);
        }
        self.context().execute_into(&mut self.inner, capacity, outputs)
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_NewOp(context: Option<&Context>, name: Text, status: Option<&mut Status>) -> Option<Box<Op>> {
    guard(status, || {
        let context = required(context)?;
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let mut op = spare.unwrap_or_else(|| Box::new(Op::new(context, Operation::default())));
        op.context = context.into();
        op.reset(name.bytes()).map(|()| op)
    })
}

#[unsafe(no_mangle)]
extern "C" fn TFE_DeleteOp(op: Option<Box<Op>>) {
    if let Some(mut op) = op {
        op.inner.clear();
        // This fails only while the thread exits, and then the op is freed.
        let _ = SPARE.try_with(|spare| spare.set(Some(op)));
    }
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpReset(op: Option<&mut Op>, name: Text, device: Text, status: Option<&mut Status>) {
    guard(status, || {
        let op = required(op)?;
        // Either text may be one that this op gave out.
        let (name, device) = (name.bytes(), device.get());
        let _old_name = op.name.take();
        op.reset(name).inspect_err(|error| op.mistake = Some(error.clone()))?;
        op.inner.set_device(&device)
    });
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetName(op: Option<&Op>, status: Option<&mut Status>) -> *const c_char {
    guard(status, || required(op).map(|op| op.name.get_or_init(|| c_string(op.inner.name())).as_ptr()))
        .unwrap_or(null())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetContext(op: Option<&Op>, status: Option<&mut Status>) -> Option<NonNull<Context>> {
    guard(status, || Ok(required(op)?.context))
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpSetDevice(op: Option<&mut Op>, device: Text, status: Option<&mut Status>) {
    guard(status, || required(op)?.inner.set_device(&device.get()));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetDevice(op: Option<&Op>, status: Option<&mut Status>) -> *const c_char {
    guard(status, || Ok(required(op)?.inner.device_text().as_ptr())).unwrap_or(null())
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpAddInput(op: Option<&mut Op>, input: Option<Lent<Handle>>, status: Option<&mut Status>) {
    guard(status, || {
        required(op)?.inner.add_input(required(input)?.share());
        Ok(())
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_OpAddInputList(
    op: Option<&mut Op>,
    inputs: *const Option<Lent<Handle>>,
    count: c_int,
    status: Option<&mut Status>,
) {
    // SAFETY: the caller's array.
    guard(status, || required(op)?.inner.add_input_list(&unsafe { read_handles(inputs, count) }?));
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetFlatInputCount(op: Option<&Op>, status: Option<&mut Status>) -> c_int {
    guard(status, || Ok(to_int(required(op)?.inner.inputs().len()))).unwrap_or(-1)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetFlatInput(op: Option<&Op>, index: c_int, status: Option<&mut Status>) -> Option<Lent<Handle>> {
    guard(status, || {
        let inputs = required(op)?.inner.inputs();
        let input = usize::try_from(index).ok().and_then(|index| inputs.get(index));
        input.map(Lent::of).ok_or_else(|| error!("the op has {} inputs, so no input {index}", inputs.len()))
    })
}

fn length(op: Option<&Op>, name: Text, status: Option<&mut Status>, side: fn(&OpDef) -> &[ArgDef]) -> c_int {
    let len = guard(status, || {
        let (op, name) = (&required(op)?.inner, name.get());
        let argument = side(op.signature()).iter().find(|argument| argument.name == name);
        op.argument_len(argument.ok_or_else(|| error!("{} has no such argument as {name:?}", op.name()))?)
    });
    len.map_or(-1, to_int)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetInputLength(op: Option<&Op>, name: Text, status: Option<&mut Status>) -> c_int {
    length(op, name, status, |signature| &signature.input_arg)
}

#[unsafe(no_mangle)]
extern "C" fn TFE_OpGetOutputLength(op: Option<&Op>, name: Text, status: Option<&mut Status>) -> c_int {
    length(op, name, status, |signature| &signature.output_arg)
}

/// Gives C the outputs that `run` makes when it is told how many there is room for.
///
/// # Safety
/// As for [`room`].
#[inline]
pub unsafe fn deliver(
    outputs: *mut Shared<Handle>,
    count: Option<&mut c_int>,
    run: impl FnOnce(usize, &mut Handles) -> Result<()>,
) -> Result<()> {
    let count = required(count)?;
    // SAFETY: the caller's promise.
    let slots = unsafe { room(outputs, *count) }?;
    let mut handles = Handles::new();
    run(slots.len(), &mut handles)?;
    *count = to_int(handles.len());
    while let Some(handle) = handles.pop() {
        slots[handles.len()].write(handle.into());
    }
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TFE_Execute(
    op: Option<&mut Op>,
    outputs: *mut Shared<Handle>,
    count: Option<&mut c_int>,
    status: Option<&mut Status>,
) {
    // SAFETY: the caller's array.
    guard(status, || unsafe { deliver(outputs, count, |capacity, handles| required(op)?.execute(capacity, handles)) });
}
