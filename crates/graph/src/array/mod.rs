//! Code that builds ops is written once, on [`Array`]s. The current [`Builder`] runs, traces or records them.
//!
//! ```text
//! let hidden = (x.matmul(&weights) + &bias)?.relu()?;
//! let [values, indices] = call!("TopKV2", &hidden, 3).attr("sorted", false).outputs()?;
//! ```

mod arg;
mod attr;
mod backward;
mod builder;
mod call;
mod methods;
mod operators;
mod trace;
mod tracer;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use tenrill_tensor::{DType, Element, Integers, Result, Shape, Tensor, error};

pub use self::arg::{Arg, Literal, constant, constant_of};
pub use self::attr::{Attr, AttrItem};
pub use self::backward::{Backward, Derivative, Gradient, Gradients, IntoGradient, Rule, Slices};
pub use self::builder::{Builder, Entered, current_builder, enter, set_default_builder};
pub use self::call::{Call, CallBuilder, call};
pub use self::trace::{Trace, Traceable, cond, while_loop};
pub use self::tracer::{Tracer, is_tracing};
use crate::{Fact, PartialShape};

/// A tensor on a device, or one that is being traced. A clone is the same array.
#[derive(Clone)]
pub struct Array(Arc<dyn Content>);

pub type Arrays = SmallVec<[Array; 2]>;

/// What an array is to the builder that made it.
pub trait Content: Any + Send + Sync {
    fn dtype(&self) -> DType;

    fn shape(&self) -> PartialShape;

    /// The value, which this may wait for. An array that is being traced has one only if it is a constant.
    fn tensor(&self) -> Result<Tensor>;

    fn notes(&self) -> &Notes;

    /// All that is known of the value.
    fn fact(&self) -> Fact {
        self.tensor().map_or_else(|_| Fact::new(self.shape()), Fact::of_constant)
    }
}

/// Where tapes keep their records of an array, so that the records die with it. It holds one value, of one type.
#[derive(Default)]
pub struct Notes(OnceLock<Box<dyn Any + Send + Sync>>);

impl Notes {
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.get()?.downcast_ref()
    }

    pub fn get_or_default<T: Any + Default + Send + Sync>(&self) -> &T {
        self.0.get_or_init(|| Box::<T>::default()).downcast_ref().expect("all notes have one type")
    }
}

impl Array {
    pub fn from_content(content: Arc<dyn Content>) -> Self {
        Self(content)
    }

    pub fn content(&self) -> &Arc<dyn Content> {
        &self.0
    }

    pub fn downcast<T: Content>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// The content without another reference to it, or the array again if it has some other kind.
    pub fn into_content<T: Content>(self) -> Result<Arc<T>, Self> {
        if self.downcast::<T>().is_none() {
            return Err(self);
        }
        Ok((self.0 as Arc<dyn Any + Send + Sync>).downcast().expect("the type was checked"))
    }

    /// Equal for two live arrays only if one is a clone of the other.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn notes(&self) -> &Notes {
        self.0.notes()
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    /// What is known of the shape now. [`dynamic_shape`](Self::dynamic_shape) gives all of it, as an array.
    pub fn shape(&self) -> PartialShape {
        self.0.shape()
    }

    pub fn rank(&self) -> Option<usize> {
        self.shape().dims().map(<[_]>::len)
    }

    /// The shape, which must be known in full.
    pub fn dims(&self) -> Result<Shape> {
        let shape = self.shape();
        shape.concrete().ok_or_else(|| error!("shape {shape:?} is not known in full until it is computed"))
    }

    pub fn fact(&self) -> Fact {
        self.0.fact()
    }

    /// The elements of an integer array, such as a list of axes, if they are known now.
    pub fn integers(&self) -> Option<Integers> {
        self.fact().integers()
    }

    pub fn tensor(&self) -> Result<Tensor> {
        self.0.tensor()
    }

    /// The only element.
    pub fn to_scalar<T: Element>(&self) -> Result<T> {
        self.tensor()?.item().cloned()
    }

    /// The elements, in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.tensor()?.values()?.to_vec())
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.tensor() {
            Ok(tensor) => tensor.fmt(f),
            Err(_) => write!(f, "{} {:?}", self.dtype(), self.shape()),
        }
    }
}
