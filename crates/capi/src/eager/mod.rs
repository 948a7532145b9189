//! The eager API: `TFE_Context`, `TFE_TensorHandle`, `TFE_Op` and what goes with them.

mod attr_builder;
mod cancellation;
mod cluster;
mod context;
mod custom_device;
mod dlpack;
mod executor;
mod functions;
mod handle;
mod memory;
mod op;
mod op_attrs;
mod parallel;
mod shapes;
mod shared;

pub use context::Options as ContextOptions;
pub use handle::read_handles;
pub use op::Op;
pub use shared::{Lent, Shared};
