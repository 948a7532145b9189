//! The unified API, in which the same calls run ops or trace a function. A `TF_AbstractTensor` is an [`Array`].

mod op;
mod output_list;

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tenrill_eager::Handle;
use tenrill_graph::array::{Array, Builder, Tracer};
use tenrill_graph::{Fact, Function, FunctionSpec, Library};
use tenrill_tensor::{bail, ensure, error};

use self::output_list::OutputList;
use crate::attr_values::shape;
use crate::boundary::{Text, guard, required};
use crate::eager::{ContextOptions, Lent, Shared};
use crate::status::Status;

#[derive(Clone)]
pub enum Context {
    Eager(Arc<tenrill_eager::Context>),
    Tracing(Arc<Tracing>),
}

impl Context {
    pub fn builder(&self) -> Arc<dyn Builder> {
        match self {
            Self::Eager(context) => context.clone(),
            Self::Tracing(tracing) => tracing.tracer.clone(),
        }
    }
}

pub struct Tracing {
    name: String,
    tracer: Arc<Tracer>,
    parameter_count: AtomicUsize,
    node_count: AtomicUsize,
}

impl Tracing {
    /// Each name gets a number, so that a program may repeat it.
    fn node_name(&self, name: &str) -> String {
        format!("{name}/_{}", self.node_count.fetch_add(1, Ordering::Relaxed))
    }
}

/// `TF_Shape`.
#[repr(C)]
struct Shape {
    rank: c_int,
    sizes: *const i64,
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetTracingImplementation(name: Text, status: Option<&mut Status>) {
    guard(status, || {
        ensure!(matches!(name.bytes(), b"graphdef" | b"mlir"), "{:?} is neither graphdef nor mlir", name.get());
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_CreateFunction(name: Text, status: Option<&mut Status>) -> Option<Box<Context>> {
    guard(status, || {
        let tracer = Tracer::new(tenrill_ops::registry(), Library::default());
        let tracing = Tracing { name: name.get().into(), tracer, parameter_count: 0.into(), node_count: 0.into() };
        Ok(Context::Tracing(tracing.into()).into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewEagerExecutionContext(
    options: Option<&ContextOptions>,
    status: Option<&mut Status>,
) -> Option<Box<Context>> {
    guard(status, || Ok(Context::Eager(required(options)?.new_context()?).into()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteExecutionContext(_: Option<Box<Context>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_ExecutionContextGetTFEContext(
    context: Option<&Context>,
    status: Option<&mut Status>,
) -> Option<Lent<tenrill_eager::Context>> {
    guard(status, || match required(context)? {
        Context::Eager(context) => Ok(Lent::of(context)),
        Context::Tracing(tracing) => bail!("the context traces {}, so it has no eager context", tracing.name),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_AddFunctionParameter(
    context: Option<&Context>,
    dtype: c_int,
    declared: Shape,
    status: Option<&mut Status>,
) -> Option<Box<Array>> {
    guard(status, || {
        let Context::Tracing(tracing) = required(context)? else { bail!("an eager context takes no parameters") };
        ensure!(declared.rank >= -1, "a shape cannot have rank {}", declared.rank);
        // SAFETY: the caller's array.
        let (dtype, shape) = (tenrill_proto::dtype(dtype)?, unsafe { shape(declared.sizes, declared.rank) }?);
        let name = tracing.node_name(&format!("input_{}", tracing.parameter_count.fetch_add(1, Ordering::Relaxed)));
        tracing.tracer.parameter(&name, dtype, Fact::new(shape)).map(Box::new)
    })
}

/// This deletes a tracing context, whether or not it succeeds.
#[unsafe(no_mangle)]
unsafe extern "C" fn TF_FinalizeFunction(
    context: *mut Context,
    results: Option<&OutputList>,
    status: Option<&mut Status>,
) -> Option<Box<Function>> {
    guard(status, || {
        // SAFETY: the caller's handle is live.
        let Context::Tracing(tracing) = required(unsafe { context.as_ref() })?.clone() else {
            bail!("an eager context traces no function")
        };
        // SAFETY: it came from `TF_CreateFunction`, and the caller gives it up.
        drop(unsafe { Box::from_raw(context) });
        let (name, results) = (&tracing.name, required(results)?.arrays()?);
        if let Some(index) = results.iter().position(|result| !tracing.tracer.owns(result)) {
            bail!(Unimplemented, "result {index} was not traced in {name}, and a function cannot capture it");
        }
        let naming = FunctionSpec { name, description: name, ..Default::default() };
        Ok(tracing.tracer.finish(naming, &results, &[])?.function.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteAbstractFunction(_: Option<Box<Function>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_ExecutionContextRegisterFunction(
    context: Option<&Context>,
    function: Option<&Function>,
    status: Option<&mut Status>,
) {
    guard(status, || match required(context)? {
        Context::Eager(context) => context.add_function(required(function)?),
        Context::Tracing(_) => bail!(Unimplemented, "a function can be registered only in an eager context"),
    });
}

#[unsafe(no_mangle)]
extern "C" fn TF_CreateAbstractTensorFromEagerTensor(
    handle: Option<Shared<Handle>>,
    status: Option<&mut Status>,
) -> Option<Box<Array>> {
    guard(status, || Ok(required(handle)?.into_arc().into_array().into()))
}

#[unsafe(no_mangle)]
extern "C" fn TF_AbstractTensorGetEagerTensor(
    array: Option<&Array>,
    status: Option<&mut Status>,
) -> Option<Lent<Handle>> {
    guard(status, || {
        let handle =
            required(array)?.clone().into_content().map_err(|_| error!("a traced tensor has no eager handle"))?;
        Ok(Lent::of(&handle))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteAbstractTensor(_: Option<Box<Array>>) {}
