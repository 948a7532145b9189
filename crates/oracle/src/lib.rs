//! Tests that make the same C calls on Tenrill and on TensorFlow, each in a child process.
//!
//! ```text
//! case("Conv2D").input(f32s(&[1, 5, 5, 3])).input(f32s(&[3, 3, 3, 8]))
//!     .attr("strides", [1, 2, 2, 1]).attr("padding", "SAME").check();
//! case("Reshape").input(f32s(&[2, 3])).input([3, -1]).sweep("T").sweep("Tshape").check();
//! case("Reshape").input(f32s(&[2, 3])).input([4]).fails();
//! case("Log").input(f32s(&[40]).range(0.1, 9.0)).sweep("T").tolerance(1e-6).check();
//! case("Mean").input(filled(&[65536], 1.0).of(F16)).input(0).expect([filled(&[], 1.0).of(F16)]);
//!
//! let g = graph();
//! let variable = g.op("VarHandleOp").attr("dtype", F32).attr("shape", shape(&[2])).output();
//! let x = g.placeholder(F32);
//! let assign = g.op("AssignVariableOp").input(variable).input(x).node();
//! let read = g.op("ReadVariableOp").input(variable).attr("dtype", F32).output();
//! let mut sessions = g.sessions();
//! sessions.run().feed(x, f32s(&[2])).target(assign).check();
//! sessions.run().fetch(read).check();
//! ```
//!
//! [`Case`] tests one op, [`Builder`] and [`Sessions`] a graph, and [`Check`] lists the ways to end either.
#![forbid(unsafe_code)]

mod attr;
mod builder;
mod case;
mod check;
mod input;
mod library;
mod numbers;
mod python;
mod sessions;
mod shape_rule;
pub mod wire;

pub use attr::{Attr, attr_tensor, shape, unknown_shape};
pub use builder::{Builder, Function, NodeBuilder, Operand, Value, graph};
pub use case::{Case, case};
pub use check::Check;
pub use input::{
    Input, bools, f32s, f64s, filled, i32s, i64s, iota, random, scalar, string, strings, tensor, values, vector,
};
pub use library::Library;
pub use numbers::to_f64s;
pub use python::{fixture, python_script, repository, run_python};
pub use sessions::{Run, Sessions};

/// What a file of cases needs.
pub mod prelude {
    pub use tenrill_tensor::DType::{BF16, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    pub use tenrill_tensor::{ByteString, Code, DType, Tensor};

    pub use crate::*;
}
