//! The command, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;
use tenrill_oracle::{fixture, repository};

/// Gives standard output on success, and standard error on an orderly failure.
fn finish(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    match output.status.code() {
        Some(0) if stderr.is_empty() => Ok(stdout),
        Some(1 | 2) => Err(stderr),
        code => panic!("it ended with {code:?}: {stderr}"),
    }
}

fn command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenrill"));
    command.current_dir(folder).args(line.split(' '));
    command
}

fn in_fixtures(line: &str) -> Result<String, String> {
    finish(&mut command(&fixture("model_files"), line))
}

#[track_caller]
fn assert_has(text: &str, expected: &[&str]) {
    assert!(expected.iter().all(|part| text.contains(part)), "{expected:?} should be in:\n{text}");
}

/// A graph in which each named node is this op on the placeholder `x`.
fn write_graph(folder: &Path, dtype: &str, op: &str, names: &[&str]) {
    let attr = |key| format!("attr {{ key: '{key}' value {{ type: {dtype} }} }}");
    let nodes = names.iter().map(|name| format!("node {{ name: '{name}' op: '{op}' input: 'x' {} }}", attr("T")));
    let graph = format!("node {{ name: 'x' op: 'Placeholder' {} }} {}", attr("dtype"), nodes.collect::<String>());
    fs::write(folder.join("graph.pbtxt"), graph).unwrap();
}

#[test]
fn the_example_reads_its_digits() {
    let report = finish(&mut command(repository(), "run examples/digits --input images=examples/digits.npy")).unwrap();
    assert_has(&report, &["digit: int64[5]\n[3, 1, 4, 1, 5]\n"]);
}

#[test]
fn inspect_lists_signatures_and_unsupported_ops() {
    let report = in_fixtures("inspect tf2").unwrap();
    assert_has(&report, &["tags: serve", "signature look_up", "x  float32[?, 4]", "Every op is supported"]);
    assert_has(&in_fixtures("inspect graphs/v1.meta").unwrap(), &["no signature needs: SaveSlices"]);
    let folder = tempdir().unwrap();
    write_graph(folder.path(), "DT_FLOAT", r"Levi\033tate", &["y"]);
    let report = finish(&mut command(folder.path(), "inspect graph.pbtxt")).unwrap();
    assert_has(&report, &[r"needs ops that are not supported: Levi\u{1b}tate"]);
}

#[test]
fn every_layout_of_an_array_reads_alike() {
    for name in ["x", "x_fortran", "x_big_endian"] {
        let report = in_fixtures(&format!("run tf2 --input x=arrays/{name}.npy")).unwrap();
        assert_eq!(report, "y: float32[2, 3]\n[[42.0, 48.0, 54.0],\n [114.0, 136.0, 158.0]]\n");
    }
    let report = in_fixtures("run stateless -i x=arrays/cube_fortran.npy").unwrap();
    assert_has(&report, &["[[[1.0, 2.0],\n  [3.0, 4.0],\n  [5.0, 6.0]],\n [[7.0, 8.0]"]);
    for name in ["words", "words_big_endian", "words_bytes"] {
        assert_has(&in_fixtures(&format!("run tf2 -s look_up -i words=arrays/{name}.npy")).unwrap(), &["[1, 0, -1]"]);
    }
}

#[test]
fn outputs_are_written_as_numpy_writes_them() {
    let (folder, arrays) = (tempdir().unwrap(), fixture("model_files").join("arrays"));
    let read = |path: &Path| {
        let bytes = fs::read(path).unwrap();
        let file = npyz::NpyFile::new(&bytes[..]).unwrap();
        (file.dtype(), file.shape().to_vec(), file.order(), file.into_inner().to_vec())
    };
    finish(command(&arrays, "run ../tf2 -i x=x.npy --output-dir").arg(folder.path())).unwrap();
    assert_eq!(read(&folder.path().join("y.npy")), read(&arrays.join("y.npy")));

    write_graph(folder.path(), "DT_STRING", "Identity", &["a/../../b", "a_.._.._b"]);
    fs::copy(arrays.join("words.npy"), folder.path().join("words.npy")).unwrap();
    finish(&mut command(folder.path(), "run graph.pbtxt -i x=words.npy -o out")).unwrap();
    for name in ["a_.._.._b.npy", "a_.._.._b_2.npy"] {
        assert_eq!(read(&folder.path().join("out").join(name)), read(&arrays.join("words_bytes.npy")));
    }
}

#[test]
fn tensors_can_stand_in_for_a_signature() {
    assert_has(&in_fixtures("run tf1 --tags gpu,serve -i x:0=arrays/x.npy --output y").unwrap(), &["[[42.0, 48.0"]);
}

#[test]
fn mistakes_are_explained() {
    for (line, expected) in [
        ("run tf2 -i z=arrays/x.npy", "the inputs are x"),
        ("run tf2 -i arrays/x.npy", "NAME=FILE"),
        ("run tf2 -i x=arrays/x_float64.npy", "input x is float32[?, 4], not float64"),
        ("run tf2 -i x=absent.npy", "absent.npy"),
        ("run tf2 -i x=words.txt", "words.txt: not a valid .npy file"),
        ("run tf2 -s look_up -i words=arrays/words_pickled.npy", "astype"),
        ("run tf2 -s other", "serving_default"),
        ("run tf2", "input x (float32[?, 4]) is missing"),
        ("bench stateless", "--shape x=SIZES"),
        ("bench tf2 --shape x=two", "whole numbers"),
        ("bench tf2 --seconds=-1", "seconds"),
    ] {
        assert_has(&in_fixtures(line).unwrap_err(), &[expected]);
    }
    let (folder, whole) = (tempdir().unwrap(), fs::read(fixture("model_files").join("arrays/x.npy")).unwrap());
    fs::write(folder.path().join("cut.npy"), &whole[..whole.len() - 1]).unwrap();
    let error = finish(command(folder.path(), "run -i x=cut.npy").arg(fixture("model_files").join("tf2"))).unwrap_err();
    assert_has(&error, &["cut.npy", "31 bytes"]);
}

#[test]
fn the_user_can_allow_more_files() {
    let root = fixture("model_files");
    let mut run = command(&root, "run escaping_asset -s look_up -i words=arrays/words.npy");
    assert_has(&finish(&mut run).unwrap_err(), &["TENRILL_ALLOW_FILES"]);
    assert_has(&finish(run.env("TENRILL_ALLOW_FILES", &root)).unwrap(), &["[1, 0, -1]"]);
}

#[test]
fn bench_makes_up_inputs() {
    let report = in_fixtures("bench tf2 --shape x=3,4 --callers 2 --seconds 0").unwrap();
    assert_has(&report, &["x float32[3, 4]", "first run", "p99", "runs/s over 2 runs"]);
}

#[test]
fn profile_lists_steps_and_writes_a_trace() {
    let folder = tempdir().unwrap();
    let mut profile = command(folder.path(), "profile --seconds 0 --trace trace.json");
    assert_has(&finish(profile.arg(fixture("model_files").join("tf2"))).unwrap(), &["GFLOP/s", "float32[1, 3]"]);
    let trace: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.path().join("trace.json")).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert!(events.iter().any(|event| event["ph"] == "X" && event["args"]["multiply-adds"] == 12), "{trace}");
}
