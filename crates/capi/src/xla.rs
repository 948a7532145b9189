//! XLA's switches. Every graph is compiled, by a compiler that has none of them, so they are only remembered.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::boundary::Text;
use crate::session_options::SessionOptions;

static AUTO_JIT: AtomicBool = AtomicBool::new(false);
static FOLDING_DISABLED: AtomicBool = AtomicBool::new(false);

#[unsafe(no_mangle)]
extern "C" fn TF_EnableXLACompilation(_options: Option<&mut SessionOptions>, _on: u8) {}

#[unsafe(no_mangle)]
extern "C" fn TF_SetXlaMinClusterSize(_size: c_int) {}

#[unsafe(no_mangle)]
extern "C" fn TF_SetXlaEnableLazyCompilation(on: u8) -> bool {
    static LAZY: AtomicBool = AtomicBool::new(true);
    LAZY.swap(on != 0, Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetTfXlaCpuGlobalJit(on: u8) -> bool {
    static GLOBAL_JIT: AtomicBool = AtomicBool::new(false);
    GLOBAL_JIT.swap(on != 0, Relaxed)
}

/// A mode is a level, `single-gpu(LEVEL)` or `fusible`.
#[unsafe(no_mangle)]
extern "C" fn TF_SetXlaAutoJitMode(mode: Text) {
    let mode = mode.get();
    let level = mode.trim_start_matches("single-gpu(").trim_end_matches(')').parse::<i32>();
    AUTO_JIT.store(mode == "fusible" || level.is_ok_and(|level| level > 0), Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetXlaAutoJitEnabled() -> bool {
    AUTO_JIT.load(Relaxed)
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetXlaConstantFoldingDisabled(on: u8) {
    FOLDING_DISABLED.store(on != 0, Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetXlaConstantFoldingDisabled() -> bool {
    FOLDING_DISABLED.load(Relaxed)
}
