//! The kernels, through their public interfaces.

mod copy;
mod elementwise;
mod math;
mod normalize;
mod philox;
mod pool;
mod reduce;
mod spectrum;

/// The level is chosen once in a process, so each runs the other tests in a child.
#[test]
fn lower_simd_levels() {
    for level in ["none", "avx2"] {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let result = child.args(["--skip", "lower_simd_levels"]).env("TENRILL_SIMD", level).output().unwrap();
        assert!(result.status.success(), "at level {level}: {}", String::from_utf8_lossy(&result.stdout));
    }
}
