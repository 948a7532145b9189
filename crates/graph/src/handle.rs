//! The op that names a resource.

use std::any::Any;
use std::sync::Arc;

use smallvec::smallvec;
use tenrill_tensor::{DType, Result, Tensor};

use crate::{Effect, Fact, Facts, Host, Inputs, Op, Outputs, Setup};

pub enum Handle {
    /// The resource that the node's `container` and `shared_name` name.
    Shared(Tensor),
    /// A new resource on each run.
    Anonymous(Box<dyn Fn() -> Tensor + Send + Sync>),
}

impl Handle {
    /// The `shared_name` that asks for a new resource each time.
    pub const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

    /// `create` is given the resource's name.
    pub fn new<T: Any + Send + Sync>(node: &Setup, create: impl Fn(&str) -> T + Send + Sync + 'static) -> Result<Self> {
        let handle = |resource: Arc<T>| Tensor::from_object(DType::Resource, resource);
        if node.get::<&str>("shared_name")? == Self::ANONYMOUS {
            return Ok(Self::Anonymous(Box::new(move || handle(Arc::new(create(""))))));
        }
        Ok(Self::Shared(handle(node.shared(|name| Ok(create(name)))?)))
    }
}

impl Op for Handle {
    fn infer(&self, _: &[&Fact]) -> Result<Facts> {
        Ok(smallvec![match self {
            Self::Shared(handle) => Fact::of_constant(handle.clone()),
            Self::Anonymous(_) => Fact::scalar(),
        }])
    }

    fn run(&self, _: &mut Inputs, _: &dyn Host) -> Result<Outputs> {
        Ok(smallvec![match self {
            Self::Shared(handle) => handle.clone(),
            Self::Anonymous(create) => create(),
        }])
    }

    fn effect(&self) -> Effect {
        if matches!(self, Self::Shared(_)) { Effect::None } else { Effect::Reads }
    }
}
