//! TensorFlow's C API, with one module for each C object. The headers in `include/` document the functions.
//!
//! Types say who owns what: a parameter `Option<&T>` is borrowed, `Option<Box<T>>` changes hands, and either may be
//! null. Every function trusts its caller for what the headers require and C cannot check: that handles are live, and
//! that an array has the length given with it. A `SAFETY` comment that cites "the caller" means that.

mod attrs;
mod boundary;
mod buffer;
mod device_list;
mod function;
mod gradients;
mod graph;
mod import;
mod operation;
mod partial_run;
mod session;
mod session_options;
mod status;
mod step_stats;
mod string;
mod tensor;

use std::ffi::c_char;

#[unsafe(no_mangle)]
extern "C" fn TF_Version() -> *const c_char {
    concat!("2.22.1-tenrill.", env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
