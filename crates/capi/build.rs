//! Links the library so that programs built for TensorFlow's accept it.

use std::env::{VarError, var};
use std::process::Command;

fn main() -> Result<(), VarError> {
    println!("cargo::rerun-if-changed=versions.map");
    if var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libtensorflow.so.2");
    // Pool workers and thread-local destructors outlive a `dlclose`, so their code must too.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    let versions = format!("-Wl,--version-script={}/versions.map", var("CARGO_MANIFEST_DIR")?);
    if linker_accepts(&versions)? {
        println!("cargo::rustc-link-arg-cdylib={versions}");
    } else {
        println!(
            "cargo::warning=without lld the library has no symbol versions: programs built for TensorFlow will warn"
        );
    }
    Ok(())
}

/// GNU ld refuses named versions beside the anonymous one that rustc gives it.
fn linker_accepts(argument: &str) -> Result<bool, VarError> {
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args(["-", "--crate-type=cdylib", "--target", &var("TARGET")?, "--out-dir", &var("OUT_DIR")?]);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.arg(format!("-Clink-arg={argument}")).output().is_ok_and(|output| output.status.success()))
}
