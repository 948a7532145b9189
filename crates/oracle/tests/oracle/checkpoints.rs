use std::path::Path;

use tempfile::tempdir;
use tenrill_oracle::prelude::*;

const V1_DTYPES: [DType; 13] =
    [F16, F32, F64, I8, I16, I32, I64, U8, U16, DType::Complex64, DType::Complex128, DType::Bool, DType::String];

fn path(path: impl AsRef<Path>) -> Input {
    string(path.as_ref().to_str().unwrap())
}

fn written(name: &str) -> Input {
    path(fixture("model_files").join(name))
}

fn restore(prefix: &Input, names: &[&str], slices: &[&str], dtypes: &[DType]) -> Case {
    case("RestoreV2").input(prefix).input(names).input(slices).attr("dtypes", dtypes.to_vec())
}

fn save(prefix: &Input, names: &[&str], slices: &[&str], tensors: &[Tensor]) -> Case {
    case("SaveV2").input(prefix).input(names).input(slices).inputs(tensors.to_vec())
}

#[test]
fn restores_every_dtype() {
    for (name, dtypes) in [("v1", V1_DTYPES.to_vec()), ("v2", [&V1_DTYPES[..], &[BF16, U32, U64]].concat())] {
        let names: Vec<_> = dtypes.iter().map(|dtype| dtype.name()).collect();
        let prefix = &written(&format!("checkpoints/{name}"));
        restore(prefix, &names, &vec![""; names.len()], &dtypes).check();
        for slice in ["4 3 1,2:-", "4 3 0,3:2,1"] {
            restore(prefix, &["uint8", "float64", "int32"], &[slice; 3], &[U8, F64, I32]).check();
        }
    }
}

#[test]
fn restores_across_slices_and_shards() {
    for name in ["graphs/v2", "graphs/v1", "graphs/v1_sharded-?????-of-00002"] {
        restore(&written(name), &["weights"; 3], &["", "4 3 1,2:1,2", "4 3 2,2:-"], &[F32; 3]).check();
    }
    case("Restore").input(written("graphs/v1")).input("weights").attr("dt", F32).check();
    case("RestoreSlice").input(written("graphs/v1")).input("weights").input("4 3 1,2:-").attr("dt", F32).check();
}

#[test]
fn bad_restores_fail() {
    let prefix = &written("checkpoints/v2");
    restore(prefix, &["absent"], &[""], &[F32]).fails();
    restore(prefix, &["float32"], &[""], &[I32]).fails();
    restore(prefix, &["float32"], &["5 3 1,2:-"], &[F32]).fails();
    restore(prefix, &["float32"], &["4 3 3,2:-"], &[F32]).expect_code(Code::InvalidArgument);
    restore(prefix, &["float32", "int32"], &["", ""], &[F32]).fails();
    restore(&written("checkpoints/absent"), &["float32"], &[""], &[F32]).fails();
}

#[test]
fn tensorflow_restores_what_we_save() {
    let folder = tempdir().unwrap();
    let [first, second, merged] = ["old/first", "old/second", "merged"].map(|name| path(folder.path().join(name)));
    let tensors = V1_DTYPES.map(|dtype| random(dtype, &[2, 3]).to_tensor(0));
    let names = V1_DTYPES.map(DType::name);
    save(&first, &names, &[""; 13], &tensors).expect(Vec::<Input>::new());
    // Offsets of several bytes, and a name that needs escaping in a key.
    let long = i32s(&[9000, 2]).to_tensor(0);
    let pieces = [(0, 100), (100, 8100), (8200, 800)].map(|(start, len)| long.view(2 * start, &[len, 2]).unwrap());
    let slices = ["9000 2 0,100:-", "9000 2 100,8100:-", "9000 2 8200,800:0,2"];
    save(&second, &["a\0b"; 3], &slices, &pieces).expect(Vec::<Input>::new());

    let g = graph();
    let sources = g.op("Pack").inputs([&first, &second]).output();
    let merge = g.op("MergeV2Checkpoints").input(sources).input(&merged).node();
    g.sessions().on([Library::tenrill()]).run().target(merge).expect(Vec::<Input>::new());
    assert!(!folder.path().join("old").exists());
    assert_eq!(restore(&merged, &names, &[""; 13], &V1_DTYPES).reference(), tensors);
    assert_eq!(restore(&merged, &["a\0b"], &[""], &[I32]).reference(), [long]);
}

#[test]
fn bad_saves_fail() {
    let folder = tempdir().unwrap();
    let (prefix, value) = (&path(folder.path().join("model")), f32s(&[2]).to_tensor(0));
    save(prefix, &["a", "a"], &["", ""], &[value.clone(), value.clone()]).fails();
    save(prefix, &["a"], &["4 0,3"], &[value]).fails();
    for allow_missing in [false, true] {
        let merge = case("MergeV2Checkpoints").input(prefix.clone().shaped(&[1])).input(prefix);
        merge.attr("allow_missing_files", allow_missing).fails();
    }
}

#[test]
fn file_names_and_contents() {
    case("ShardedFilename").input("base").input(3).input(123_456).check();
    case("ShardedFilespec").input("base").input(3).check();
    case("ReadFile").input(written("words.txt")).check();
    case("ReadFile").input(written("absent")).fails();
    case("ReadFile").input(written("graphs")).fails();
}

#[test]
fn saved_models_load_through_the_c_api() {
    for (name, x, y) in [("tf1", "x:0", "y:0"), ("keras", "serve_x:0", "StatefulPartitionedCall:0")] {
        let columns = if name == "tf1" { 4 } else { 3 };
        Sessions::of_saved_model(fixture("model_files").join(name)).run().feed(x, f32s(&[2, columns])).fetch(y).check();
    }
}
