//! The Python environment that has TensorFlow.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use crate::library::{Library, build_folder};

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/")
}

fn venv() -> PathBuf {
    repository().join(std::env::var_os("TENRILL_TEST_VENV").unwrap_or(".venv".into()))
}

pub(crate) fn tensorflow_package() -> PathBuf {
    let versions = fs::read_dir(venv().join("lib")).into_iter().flatten().flatten();
    let package = versions.map(|version| version.path().join("site-packages/tensorflow")).find(|path| path.exists());
    package.unwrap_or_else(|| panic!("{:?} has no TensorFlow: run `make venv`, or set TENRILL_TEST_VENV", venv()))
}

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/{name}.py"))
}

/// The command that starts `fixtures/NAME.py`.
pub fn python_script(name: &str) -> Command {
    let mut python = Library::tensorflow().command(venv().join("bin/python"));
    python.arg(script(name));
    python
}

/// Runs `fixtures/NAME.py`, which must succeed.
pub fn run_python(name: &str, arguments: &[&Path]) {
    let output = python_script(name).args(arguments).output().expect("Python starts: run `make venv`");
    assert!(output.status.success(), "{name}.py failed:\n{}", String::from_utf8_lossy(&output.stderr));
}

/// The folder that `fixtures/NAME.py` fills, given it as its argument. It is kept until the script changes.
pub fn fixture(name: &str) -> PathBuf {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let script = script(name);
    let mut hasher = DefaultHasher::new();
    fs::read(&script).unwrap_or_else(|error| panic!("{script:?}: {error}")).hash(&mut hasher);
    let folder = build_folder().join(format!("fixtures/{name}-{:016x}", hasher.finish()));
    let finished = folder.with_extension("finished");
    if !finished.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder).expect("a half-made fixture can be removed");
        }
        fs::create_dir_all(&folder).expect("the build folder is writable");
        run_python(name, &[&folder]);
        fs::write(finished, "").expect("the build folder is writable");
    }
    folder
}
