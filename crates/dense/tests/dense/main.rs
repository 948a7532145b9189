//! Every kernel against a scalar float64 reference, on buffers that end at a guard page.

mod attention;
mod bottleneck;
mod chain;
mod conv;
mod matmul;
mod paired;
mod support;

use std::process::Command;

/// The level is fixed for the life of a process, so the other tests run again in a child for each lower one.
#[test]
fn lower_simd_levels_pass_too() {
    for level in ["avx2", "none"] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let result = child.args(["--skip", "lower_simd_levels"]).env("TENRILL_SIMD", level).output().unwrap();
        assert!(result.status.success(), "at {level}: {}", String::from_utf8_lossy(&result.stdout));
    }
}
