//! What ops are given to, and which one is current.

use std::any::Any;
use std::borrow::Cow;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::RwLock;
use tenrill_proto::{FunctionDefLibrary, OpDef};
use tenrill_tensor::{Result, Tensor, error};

use super::{Array, Arrays, Call};
use crate::{Library, Registry};

/// An eager context, a graph under construction, or a layer such as a tape, which forwards to the one beneath it.
pub trait Builder: Any + Send + Sync {
    /// Runs or traces a call, and gives all of its outputs. Its inputs may be another builder's arrays.
    fn apply(&self, call: Call) -> Result<Arrays>;

    fn constant(&self, tensor: Tensor) -> Result<Array>;

    fn registry(&self) -> &'static Registry;

    /// The functions that calls can name.
    fn functions(&self) -> Library;

    /// Adds functions, by the rule of [`Library::extend`].
    fn add_functions(&self, functions: FunctionDefLibrary) -> Result<()>;

    /// The signature of an op, or of a function that is called as one.
    fn signature(&self, op: &str) -> Result<Cow<'static, OpDef>> {
        match self.registry().get(op) {
            Ok((_, signature)) => Ok(Cow::Borrowed(signature)),
            Err(unknown) => self.functions().signature(op).cloned().map(Cow::Owned).map_err(|_| unknown),
        }
    }
}

impl dyn Builder {
    pub fn downcast<T: Builder>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

static DEFAULT: RwLock<Option<Arc<dyn Builder>>> = RwLock::new(None);

thread_local! {
    /// A builder that is left out of turn leaves a gap, so that the others keep their places.
    static STACK: RefCell<Vec<Option<Arc<dyn Builder>>>> = const { RefCell::new(Vec::new()) };
}

/// Sets the builder of threads that have entered none.
pub fn set_default_builder(builder: Arc<dyn Builder>) {
    let _previous = DEFAULT.write().replace(builder);
}

/// The builder that this thread entered last, or else the default one.
pub fn current_builder() -> Result<Arc<dyn Builder>> {
    let entered = STACK.with_borrow(|stack| stack.last().cloned().flatten());
    let builder = entered.or_else(|| DEFAULT.read().clone());
    builder.ok_or_else(|| error!(FailedPrecondition, "there is no context to run ops in: enter one first"))
}

/// Makes a builder current on this thread, until the result is dropped.
pub fn enter(builder: Arc<dyn Builder>) -> Entered {
    STACK.with_borrow_mut(|stack| {
        stack.push(Some(builder));
        Entered { place: stack.len() - 1, same_thread: PhantomData }
    })
}

#[must_use = "the builder is current only while this lives"]
pub struct Entered {
    place: usize,
    same_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        // The builder is dropped after the stack is released, since its own drop may enter another.
        let _builder = STACK.try_with(|stack| {
            let mut stack = stack.borrow_mut();
            let builder = stack[self.place].take();
            while stack.pop_if(|top| top.is_none()).is_some() {}
            builder
        });
    }
}
