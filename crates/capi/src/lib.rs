//! TensorFlow's C API, with one module for each C object. The headers in `include/` document the functions.
//!
//! Types say who owns what: a parameter `Option<&T>` is borrowed, `Option<Box<T>>` changes hands, and either may be
//! null. Every function trusts its caller for what the headers require and C cannot check: that handles are live, and
//! that an array has the length given with it. A `SAFETY` comment that cites "the caller" means that.

mod api_def;
mod attr_values;
mod attrs;
mod boundary;
mod buffer;
mod by_name;
mod checkpoint;
mod consumers;
mod debug_string;
mod description;
mod device_list;
mod eager;
mod edit;
mod function;
mod gradients;
mod graph;
mod import;
mod model;
mod monitoring;
mod operation;
mod ops;
mod partial_run;
mod process;
mod session;
mod session_options;
mod shapes;
mod status;
mod step_stats;
mod string;
mod tape;
mod tensor;
mod unified;
mod unsupported;
mod while_loop;
mod xla;

use std::ffi::c_char;

#[unsafe(no_mangle)]
extern "C" fn TF_Version() -> *const c_char {
    concat!("2.22.1-tenrill.", env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
