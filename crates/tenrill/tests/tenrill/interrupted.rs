//! A save that is killed, or finds the disk full, at each of its file operations in turn.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use tempfile::tempdir;
use tenrill::{Code, DType, Export, Model, Result, Tensor, Variable, restore_checkpoint, save_checkpoint};

const TEST: &str = "interrupted::a_save_that_is_stopped_anywhere_leaves_one_whole_version";
const KIND_VARIABLE: &str = "SAVE_KIND";
/// How the child says that the disk was full.
const DISK_WAS_FULL: i32 = 28;

/// Versions differ in each of their files.
fn save(kind: &str, path: &Path, version: f32, begin: impl Fn()) -> Result<()> {
    let variable = Variable::new("v", [version; 2])?;
    let export = Export::new()
        .signature("serving_default", [("x", DType::F32, &[])], |[x]| Ok([("y", ((x * version)? + &variable)?)]))?;
    if kind == "loaded model" && path.exists() {
        let model = Model::load(path)?;
        // Its graph stays that of version 1.
        model.variables()?[0].assign([version * 2.0 - 1.0; 2])?;
        begin();
        return model.save(path);
    }
    begin();
    if kind == "checkpoint" { save_checkpoint(path, [&variable]) } else { export.save(path) }
}

fn saved_version(kind: &str, path: &Path) -> Result<f32> {
    if kind == "checkpoint" {
        let variable = Variable::new("v", [0f32; 2])?;
        restore_checkpoint(path, [&variable])?;
        return Ok(variable.read()?.to_vec()?[0]);
    }
    Ok(Model::load(path)?.run([("x", Tensor::scalar(1f32))])?.get("y")?.values::<f32>()?[0] / 2.0)
}

#[test]
fn a_save_that_is_stopped_anywhere_leaves_one_whole_version() -> Result<()> {
    if let Ok(kind) = env::var(KIND_VARIABLE) {
        let saved = save(&kind, Path::new("saved"), 2.0, || fs::create_dir("begin").unwrap());
        assert!(saved.as_ref().err().is_none_or(|error| error.code() == Code::ResourceExhausted), "{saved:?}");
        std::process::exit(if saved.is_ok() { 0 } else { DISK_WAS_FULL });
    }
    let scratch = tempdir()?;
    let (source, shim) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tenrill/interrupt.c"), scratch.path().join("shim.so"));
    assert!(Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&shim, &source]).status()?.success());

    for (kind, is_full) in
        ["checkpoint", "export", "loaded model"].into_iter().flat_map(|kind| [(kind, false), (kind, true)])
    {
        let mut old_survivals = 0;
        for stop in 0.. {
            let folder = tempdir()?;
            let path = &folder.path().join("saved");
            save(kind, path, 1.0, || ())?;
            let mut child = Command::new(env::current_exe()?);
            child.args([TEST, "--exact"]).current_dir(&folder).env("LD_PRELOAD", &shim).env(KIND_VARIABLE, kind);
            child.env("STOP_AT", stop.to_string()).envs(is_full.then_some(("DISK_FULL", "1")));
            let status = child.stdout(Stdio::null()).status()?;

            let (version, place) = (saved_version(kind, path)?, format!("{kind}, stopped at {stop}: {status}"));
            old_survivals += usize::from(version == 1.0);
            if status.success() {
                assert_eq!(version, 2.0, "{place}");
                break;
            } else if is_full {
                assert_eq!((status.code(), version), (Some(DISK_WAS_FULL), 1.0), "{place}");
                let left = fs::read_dir(&folder)?.count();
                assert_eq!(left, if kind == "checkpoint" { 2 } else { 1 }, "{place}");
            } else {
                assert!(status.signal().is_some() && [1.0, 2.0].contains(&version), "{place}: {version}");
                save(kind, path, 3.0, || ())?;
                assert_eq!(saved_version(kind, path)?, 3.0, "{place}");
            }
        }
        assert!(old_survivals >= 4, "{kind} was stopped only {old_survivals} times");
    }
    Ok(())
}
