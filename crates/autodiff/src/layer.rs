//! A builder that sees each op on its way to the one beneath.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tenrill_graph::array::{Array, Arrays, Builder, Call, Entered, current_builder, enter};
use tenrill_graph::{Library, Registry};
use tenrill_proto::{FunctionDefLibrary, OpDef};
use tenrill_tensor::{Result, Tensor};

pub trait Intercept: Send + Sync + 'static {
    fn apply(self: Arc<Self>, below: &Arc<dyn Builder>, call: Call) -> Result<Arrays>;
}

struct Layer {
    below: Arc<dyn Builder>,
    intercept: Arc<dyn Intercept>,
    /// A layer that is left before those above it stays in their chain, and lets everything pass.
    is_left: AtomicBool,
}

/// Ops on this thread pass through a tape or an accumulator until this is dropped.
#[must_use = "recording stops when this is dropped"]
pub struct Recording {
    layer: Arc<Layer>,
    _entered: Entered,
}

impl Recording {
    pub(crate) fn start(intercept: Arc<dyn Intercept>) -> Result<Self> {
        let layer = Arc::new(Layer { below: current_builder()?, intercept, is_left: false.into() });
        Ok(Self { _entered: enter(layer.clone()), layer })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.layer.is_left.store(true, Ordering::Relaxed);
    }
}

impl Builder for Layer {
    fn apply(&self, call: Call) -> Result<Arrays> {
        match self.is_left.load(Ordering::Relaxed) {
            true => self.below.apply(call),
            false => self.intercept.clone().apply(&self.below, call),
        }
    }

    fn constant(&self, tensor: Tensor) -> Result<Array> {
        self.below.constant(tensor)
    }

    fn registry(&self) -> &'static Registry {
        self.below.registry()
    }

    fn functions(&self) -> Library {
        self.below.functions()
    }

    fn add_functions(&self, functions: FunctionDefLibrary) -> Result<()> {
        self.below.add_functions(functions)
    }

    fn signature(&self, op: &str) -> Result<Cow<'static, OpDef>> {
        self.below.signature(op)
    }
}
