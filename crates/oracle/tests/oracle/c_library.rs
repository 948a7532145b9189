//! The installed library, as C programs meet it. The tests in `c/` run on TensorFlow's library too.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tenrill_oracle::prelude::*;
use tenrill_proto::{ConfigProto, FunctionDef, GraphDef, Message, RunOptions, TensorProto, from_text};

const WARNINGS: [&str; 4] = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"];
const VALGRIND: [&str; 3] = ["--quiet", "--leak-check=full", "--error-exitcode=1"];

/// Holds an installation of the library that Cargo just built, and whatever is compiled against it.
static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installed");
    if prefix.exists() {
        fs::remove_dir_all(&prefix).unwrap();
    }
    let built = format!("BUILT={}", Library::tenrill().path().parent().unwrap().display());
    let mut make = command("make");
    run(make.env_remove("MAKEFLAGS").args(["install-library", &built, &format!("PREFIX={}", prefix.display())]));
    prefix
});

static TESTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = repository().join("crates/oracle/c");
    write_messages(&fs::read_to_string(folder.join("messages.txt")).unwrap());
    let mut cc = command("cc");
    cc.current_dir(folder).args(WARNINGS).args(["-D_GNU_SOURCE", "-pthread"]).args(c_sources()).args(pkg_config());
    // TensorFlow lacks some of the functions that only our own tests call.
    link(cc.arg("-Wl,-z,lazy"), "tests")
});

/// The names of the C files, all of which have tests but those that end in `harness.c`.
fn c_sources() -> Vec<String> {
    let names = fs::read_dir(repository().join("crates/oracle/c")).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).filter(|name| name.ends_with(".c")).collect()
}

fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Library::tenrill().command(program);
    command.current_dir(repository());
    command
}

/// The output of a command that must succeed, and write nothing to stderr.
#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success() && stderr.is_empty(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout
}

fn link(compiler: &mut Command, name: &str) -> PathBuf {
    run(compiler.arg("-o").arg(PREFIX.join(name)));
    PREFIX.join(name)
}

fn pkg_config() -> Vec<String> {
    let mut pkg_config = command("pkg-config");
    pkg_config.env("PKG_CONFIG_PATH", PREFIX.join("lib/pkgconfig")).args(["--cflags", "--libs", "tensorflow"]);
    run(&mut pkg_config).split_whitespace().map(String::from).collect()
}

fn write_messages(text: &str) {
    let text = text.replace(" FLOAT", r#" attr { key: "T" value { type: DT_FLOAT } }"#);
    let text = text.replace(" DTYPE", r#" attr { key: "dtype" value { type: DT_FLOAT } }"#);
    for section in text.split("\n== ").skip(1) {
        let (title, body) = section.split_once('\n').unwrap();
        let (kind, name) = title.split_once(' ').unwrap();
        let encoded = match kind {
            "ConfigProto" => from_text::<ConfigProto>(body).unwrap().encode_to_vec(),
            "FunctionDef" => from_text::<FunctionDef>(body).unwrap().encode_to_vec(),
            "RunOptions" => from_text::<RunOptions>(body).unwrap().encode_to_vec(),
            "TensorProto" => from_text::<TensorProto>(body).unwrap().encode_to_vec(),
            _ => from_text::<GraphDef>(body).unwrap().encode_to_vec(),
        };
        fs::write(PREFIX.join(name), encoded).unwrap();
    }
}

fn test_arguments(file: &str) -> [PathBuf; 3] {
    [file.into(), PREFIX.clone(), "examples/digits".into()]
}

/// Tenrill must also stay silent.
fn run_on_both(file: &str) {
    assert_eq!(run(command(&*TESTS).args(test_arguments(file))), "");

    let (tensorflow, links) = (Library::tensorflow(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(tensorflow.path(), links.path().join("libtensorflow.so.2")).unwrap();
    let search_path = std::env::join_paths([links.path(), tensorflow.path().parent().unwrap()]).unwrap();
    let mut tests = tensorflow.command(&*TESTS);
    tests.current_dir(repository()).env("LD_LIBRARY_PATH", search_path).args(test_arguments(file));
    let output = tests.output().unwrap();
    assert!(
        output.status.success(),
        "on TensorFlow:\n{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

/// `TENRILL_C_TESTS=import.c,host.c` narrows the files.
#[test]
fn c_tests_pass_on_both_libraries() {
    let chosen = std::env::var("TENRILL_C_TESTS").ok();
    let is_chosen = |file: &&String| chosen.as_ref().is_none_or(|chosen| chosen.split(',').any(|name| name == *file));
    let files = c_sources();
    let files = files.iter().filter(is_chosen).filter(|file| !file.ends_with("harness.c"));
    let failed: Vec<_> = files.filter(|file| std::panic::catch_unwind(|| run_on_both(file)).is_err()).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn values_are_clean_under_valgrind() {
    run(command("valgrind").args(VALGRIND).arg(&*TESTS).args(test_arguments("values.c")));
}

#[test]
fn eager_objects_are_clean_under_valgrind() {
    for file in ["eager_handles.c", "custom_devices.c"] {
        run(command("valgrind").args(VALGRIND).arg(&*TESTS).args(test_arguments(file)));
    }
}

#[test]
fn the_logging_device_logs() {
    let mut cc = command("cc");
    let example = link(cc.args(WARNINGS).arg("examples/c/logging_device.c").args(pkg_config()), "logging_device");
    assert_eq!(run(&mut command(example)), "copy in\nrun Mul\ncopy out\n9\n");
}

#[test]
fn the_example_is_right_and_clean_under_valgrind() {
    let example = link(command("cc").args(WARNINGS).arg("examples/c/digits.c").args(pkg_config()), "digits");
    let printed = run(command("valgrind").args(VALGRIND).arg(example).arg("examples/digits"));
    assert!(printed.starts_with("digit 7,"), "{printed}");
}

#[test]
fn the_fine_tuning_example_learns_and_saves() {
    let example = link(command("cc").args(WARNINGS).arg("examples/c/fine_tune.c").args(pkg_config()), "fine_tune");
    let tuned = tempfile::tempdir().unwrap();
    let confidences = |model: &Path| -> Vec<f32> {
        run(command(&example).arg(model).arg(tuned.path())).split(' ').filter_map(|word| word.parse().ok()).collect()
    };
    let [_, before, digit, after] = confidences("examples/digits".as_ref())[..] else { panic!("it prints four") };
    assert!(before > 0.6 && after < before - 0.2 && digit > 0.9, "{before} {digit} {after}");
    assert!(confidences(tuned.path())[1] <= after + 0.05);
}

fn headers() -> Vec<PathBuf> {
    run(command("find").arg(PREFIX.join("include")).args(["-name", "*.h"])).lines().map(PathBuf::from).collect()
}

#[test]
fn each_header_compiles_alone_as_c_and_as_cpp() {
    for language in [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]] {
        let mut cc = command("cc");
        run(cc.args(language).args(WARNINGS).args(["-fsyntax-only", "-I"]).arg(PREFIX.join("include")).args(headers()));
    }
}

#[test]
fn the_library_exports_what_the_headers_declare() {
    let text: String = headers().iter().map(|header| fs::read_to_string(header).unwrap()).collect();
    let name = |text: &str| Some(text.split('(').next()?.rsplit([' ', ':', '*']).next()?.to_owned());
    let declarations = text.lines().filter(|line| line.starts_with("TF_CAPI_EXPORT"));
    let declared: BTreeSet<_> = declarations.filter_map(name).collect();
    // DLPack's functions are there under C++ names too.
    let mut nm = command("nm");
    let symbols =
        run(nm.args(["--dynamic", "--defined-only", "--demangle", "-j"]).arg(PREFIX.join("lib/libtensorflow.so")));
    let exported: BTreeSet<_> = symbols.lines().filter_map(name).collect();
    let unmatched: Vec<_> = exported.symmetric_difference(&declared).collect();
    assert!(unmatched.is_empty(), "only declared or only exported: {unmatched:?}");
    let dynamic = run(command("readelf").arg("--dynamic").arg(PREFIX.join("lib/libtensorflow.so")));
    assert!(dynamic.contains("[libtensorflow.so.2]") && dynamic.contains("NODELETE"), "{dynamic}");
}

/// Each program is linked against a stand-in with the name and symbol version of one of TensorFlow's libraries.
#[test]
fn programs_built_for_tensorflow_start_silently() {
    for (soname, version) in [("libtensorflow.so.2", "VERS_1.0"), ("libtensorflow_cc.so.2", "tensorflow")] {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
        write("versions.map", &format!("{version} {{ global: *; }};"));
        write("library.c", "const char* TF_Version(void) { return 0; }");
        write("main.c", "const char* TF_Version(void); int main(void) { return !TF_Version(); }");
        let link_options = format!("-Wl,--version-script=versions.map,-soname,{soname}");
        run(command("cc").current_dir(&folder).args(["-shared", "-fPIC", "library.c", &link_options, "-o", soname]));
        run(command("cc").current_dir(&folder).args(["main.c", soname, "-o", "main"]));
        run(command(folder.path().join("main")).env("LD_LIBRARY_PATH", PREFIX.join("lib")));
    }
}

#[test]
fn damaged_saved_models_are_refused_by_name() {
    let scratch = tempfile::tempdir().unwrap();
    let model = scratch.path().join("v[1]");
    run(command("cp").args(["-R", "examples/digits"]).arg(&model));
    let open = || Sessions::of_saved_model(&model);
    let images = "serving_default_images";
    let results = open().run().feed(images, f32s(&[2, 12, 12, 1])).fetch("StatefulPartitionedCall:1").results();
    assert_eq!(results[0].shape(), [2]);

    let shard = "variables.data-00000-of-00001";
    fs::write(model.join("variables").join(shard), [0; 4]).unwrap();
    assert!(open().run().target(images).expect_code(Code::OutOfRange).contains(shard));
    for file in [shard, "variables.index"] {
        fs::remove_file(model.join("variables").join(file)).unwrap();
    }
    assert!(open().run().target(images).expect_code(Code::NotFound).contains("variables.index"));
}
