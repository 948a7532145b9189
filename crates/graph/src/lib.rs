//! Nodes, functions, and the traits that an op implements and is given.
#![forbid(unsafe_code)]

pub mod array;
mod attrs;
mod device;
mod dim;
mod edit;
mod evaluate;
mod export;
mod fact;
mod function;
mod graph;
mod handle;
mod import;
mod inference;
mod inputs;
mod kinds;
mod library;
mod names;
mod new_node;
mod op;
mod packing;
mod reach;
mod registry;
mod rendezvous;
mod resources;
mod shapes;
mod signature;
mod to_function;
mod view;
mod wait;
mod while_loop;

pub use attrs::{AttrMap, Attrs, FromAttr, PortType, implied_attrs};
pub use device::DeviceName;
pub use dim::{Dim, Dims, PartialShape};
pub use fact::{Fact, Facts};
pub use function::FunctionBody;
pub use graph::{Graph, Node, NodeId, Output, split_tensor_name};
pub use handle::Handle;
pub use import::{ImportOptions, ImportResults};
pub use inputs::{Inputs, Operand};
pub use library::{Function, Library};
pub use new_node::NewNode;
pub use op::{Effect, Host, Op, Outputs, Prepared, Standalone};
pub use packing::{Packed, Packer};
pub use registry::{OpType, Registry, Setup};
pub use rendezvous::Rendezvous;
pub use resources::Resources;
pub use to_function::FunctionSpec;
pub use view::View;
pub use wait::{Pending, Waiting, WaitingOp};
pub use while_loop::LoopPart;

/// What a file of ops needs.
pub mod prelude {
    pub use std::sync::Arc;

    pub use smallvec::{SmallVec, smallvec, smallvec as facts, smallvec as outputs};
    pub use tenrill_kernels::Pool;
    pub use tenrill_tensor::{
        Bool, ByteString, Cell, Complex32, Complex64, DType, Element, Integers, Result, ResultExt, Shape, Tensor, bail,
        bf16, element_count, ensure, error, f16, for_cell, for_dtype, resolve_axis,
    };

    pub use crate::array::{Array, Backward, Gradient, Gradients, Slices, constant, constant_of};
    pub use crate::{
        Dim, Dims, Effect, Fact, Facts, Host, Inputs, Op, OpType, Outputs, Packed, Packer, PartialShape, Pending,
        Prepared, Setup, Waiting, WaitingOp, op,
    };
    pub use crate::{call, gradients};
}
