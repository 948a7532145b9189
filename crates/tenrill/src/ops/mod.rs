//! A function for each op, which takes its inputs and then the attrs that have no default.
//!
//! An op with optional attrs also has a type, with a method for each of them.
//!
//! ```
//! use tenrill::{array, ops};
//!
//! let x = array([[1f32, 2.], [3., 4.]])?;
//! let [largest, _] = ops::top_kv2(&x, 1)?;
//! let product = ops::MatMul::new().transpose_a(true).call(&x, &largest)?;
//! assert_eq!(product.to_vec::<f32>()?, [14., 20.]);
//! # Ok::<(), tenrill::Error>(())
//! ```
// Attrs keep TensorFlow's names.
#![allow(non_snake_case, clippy::too_many_arguments)]

use tenrill_graph::array::{Arg, Array, CallBuilder};
use tenrill_proto::{NameAttrList, TensorProto};
use tenrill_tensor::{DType, Result};

use crate::{PartialShape, Structure, call};

/// The type of an input, or how it is given. `[]` marks a list.
macro_rules! input {
    () => { impl Into<Arg> };
    ([]) => { impl IntoIterator<Item: Into<Arg>> };
    ($call:ident, $input:ident) => { $call.input($input) };
    ($call:ident, $input:ident []) => { $call.inputs($input) };
}

/// Some attrs are named like Rust's keywords.
macro_rules! attr_name {
    ($attr:ident) => {
        stringify!($attr).trim_start_matches("r#")
    };
}

/// `function = Op(inputs; required attrs) -> outputs; optional attrs`.
macro_rules! op {
    ($function:ident = $op:ident $arguments:tt -> $outputs:ty $(; $($optional:ident: $type:ty),+)?) => {
        op!(@function #[doc = concat!("The `", stringify!($op), "` op.")] $function() call(stringify!($op)), $arguments -> $outputs);
        op!(@options $op $arguments -> $outputs $(; $($optional: $type),+)?);
    };
    (@function #[$doc:meta] $function:ident($($self:ident)?) $start:expr,
        ($($input:ident $([$($list:tt)*])?),* $(; $($attr:ident: $type:ty),+)?) -> $outputs:ty) => {
        #[$doc]
        #[inline]
        pub fn $function($($self,)? $($input: input!($([$($list)*])?),)* $($($attr: $type),+)?) -> Result<$outputs> {
            let call = $start;
            $(let call = input!(call, $input $([$($list)*])?);)*
            finish(call$($(.attr(attr_name!($attr), $attr))+)?)
        }
    };
    (@options $op:ident $arguments:tt -> $outputs:ty) => {};
    (@options $op:ident $arguments:tt -> $outputs:ty; $($optional:ident: $type:ty),+) => {
        #[doc = concat!("The `", stringify!($op), "` op, with its optional attrs.")]
        #[derive(Clone)]
        #[must_use]
        pub struct $op(CallBuilder);

        #[allow(clippy::new_without_default, clippy::wrong_self_convention)]
        impl $op {
            #[inline]
            pub fn new() -> Self {
                Self(call(stringify!($op)))
            }

            $(#[inline]
            pub fn $optional(self, value: $type) -> Self {
                Self(self.0.attr(attr_name!($optional), value))
            })+

            op!(@function #[doc = "Applies the op."] call(self) self.0, $arguments -> $outputs);
        }
    };
}

fn finish<O: Structure>(call: CallBuilder) -> Result<O> {
    O::from_arrays(call.all()?.into_iter())
}

include!("generated.rs");
