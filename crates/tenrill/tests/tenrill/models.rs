//! Loading and running what TensorFlow wrote.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};
use tenrill::{ByteString, Code, DType, Model, Options, Result, Tensor};
use tenrill_oracle::{fixture, repository};

use crate::assert_fails;

fn at(name: &str) -> PathBuf {
    fixture("model_files").join(name)
}

fn x() -> Tensor {
    Tensor::new(&[1, 4], &[1f32, 0., 0., 2.]).unwrap()
}

fn words(words: &[&str]) -> Tensor {
    Tensor::vector(&words.iter().map(|word| ByteString::from(word.as_bytes())).collect::<Vec<_>>()).unwrap()
}

fn path_tensor(path: &Path) -> Tensor {
    Tensor::string(path.to_str().unwrap())
}

#[track_caller]
fn assert_multiplies(model: &Model) {
    let outputs = model.run([("x", x())]).unwrap();
    assert_eq!(outputs.get("y").unwrap(), &Tensor::new(&[1, 3], &[18f32, 21., 24.]).unwrap());
}

fn call(model: &Model, signature: &str, inputs: &[(&str, Tensor)], output: &str) -> Result<Tensor> {
    model.run_signature(model.signature(signature)?, inputs.iter().cloned())?.get(output).cloned()
}

/// A copy of a model to damage, in a folder whose name looks like a pattern.
fn copy(name: &str) -> (TempDir, PathBuf) {
    fn copy_folder(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
        }
    }
    let root = tempdir().unwrap();
    let folder = root.path().join("v[1]/model");
    copy_folder(&at(name), &folder);
    (root, folder)
}

fn load_text(graph: &str) -> Result<Model> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("graph.pbtxt"), graph).unwrap();
    Model::load(folder.path().join("graph.pbtxt"))
}

#[test]
fn saved_models_restore_variables_and_tables() {
    for name in ["tf2", "tf2_text", "tf1", "tf1_legacy_text"] {
        let (_root, folder) = copy(name);
        let model = Model::load(folder).unwrap();
        assert_multiplies(&model);
        let ids = call(&model, "look_up", &[("words", words(&["pear", "fig", "ápple"]))], "ids");
        assert_eq!(ids, Tensor::vector(&[1i64, -1, 0]), "{name}");
    }
}

#[test]
fn graph_files_get_a_signature() {
    for name in ["frozen.pb", "frozen.pbtxt", "v2.meta", "v2.meta.pbtxt", "v1.meta"] {
        assert_multiplies(&Model::load(at("graphs").join(name)).unwrap());
    }
    assert_multiplies(&Model::load(at("tf2/saved_model.pb")).unwrap());
}

#[test]
fn a_result_is_found_beyond_a_loop_that_reads_the_input() {
    let node = |name, op, inputs: &[&str]| format!("node {{ name: '{name}' op: '{op}' input: {inputs:?} }}");
    let graph = [
        "node { name: 'x' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }".into(),
        node("start", "Zero", &[]),
        "node { name: 'state' op: 'Merge' input: ['start', 'next'] \
         attr { key: 'T' value { type: DT_FLOAT } } attr { key: 'N' value { i: 2 } } }"
            .into(),
        node("sum", "Step", &["state", "x"]),
        "node { name: 'next' op: 'NextIteration' input: 'sum' attr { key: 'T' value { type: DT_FLOAT } } }".into(),
        node("y", "Finish", &["state"]),
    ];
    let signature = load_text(&graph.concat()).unwrap().default_signature().unwrap().clone();
    assert_eq!([&signature.inputs[0].name, &signature.outputs[0].name], ["x", "y"]);
}

#[test]
fn another_checkpoint_can_be_chosen() {
    let (_root, folder) = copy("graphs");
    let options = Options { checkpoint: Some(at("graphs/v1_sharded-?????-of-00002")), ..Default::default() };
    assert_multiplies(&Model::load_with(folder.join("v1_sharded.meta"), &options).unwrap());
    assert_fails(Model::load_with(folder.join("frozen.pb"), &options), Code::InvalidArgument, &["no saver"]);
}

#[test]
fn state_lasts_between_runs_and_defaults_fill_in() {
    let model = Model::load(at("tf2")).unwrap();
    assert_eq!(call(&model, "count", &[("step", Tensor::scalar(2))], "count"), Ok(Tensor::scalar(2)));
    assert_eq!(call(&model, "count", &[], "count"), Ok(Tensor::scalar(7)));
    let prices = call(&model, "look_up", &[("words", words(&["pear", "fig"]))], "prices");
    assert_eq!(prices, Tensor::vector(&[2.5f32, 0.]));
}

#[test]
fn a_sparse_input_is_three_tensors() {
    let model = Model::load(at("tf1")).unwrap();
    let names: Vec<_> = model.signature("total").unwrap().inputs.iter().map(|input| &input.name).collect();
    assert_eq!(names, ["x.indices", "x.values", "x.dense_shape"]);
    let values = Tensor::vector(&[1f32, 2.]).unwrap();
    assert_eq!(call(&model, "total", &[("x.values", values)], "total"), Ok(Tensor::scalar(3f32)));
}

#[test]
fn tags_choose_the_meta_graph() {
    let load = |tags: &[&str]| {
        let tags = Some(tags.iter().map(|&tag| tag.into()).collect());
        Model::load_with(at("tf1"), &Options { tags, ..Default::default() })
    };
    assert_eq!(load(&["gpu", "serve"]).unwrap().default_signature().unwrap().name, "other");
    assert_fails(load(&["gpu"]), Code::NotFound, &["gpu", "serve"]);
    assert_eq!(tenrill::inspect(at("tf1")).unwrap().len(), 2);
}

#[test]
fn any_tensors_can_be_fed_and_fetched() {
    let model = Model::load(at("graphs/frozen.pb")).unwrap();
    let feeds = [("x:0", x()), ("weights", Tensor::zeros(DType::F32, &[4, 3]).unwrap())];
    assert_eq!(model.run_tensors(&feeds, &["y:0"], &[]).unwrap(), [Tensor::zeros(DType::F32, &[1, 3]).unwrap()]);
    let signature = model.signature_between(&["weights"], &["y"]).unwrap();
    let inputs: Vec<_> = signature.inputs.iter().map(|input| format!("{} {input}", input.name)).collect();
    assert_eq!(inputs, ["weights float32[4, 3]", "x float32[?, 4]"]);
    assert_fails(model.run_tensors(&[], &["z"], &[]), Code::NotFound, &["\"z\"", "placeholders are x", "ends in y"]);
}

#[test]
fn wrong_inputs_are_explained() {
    let model = Model::load(at("tf2")).unwrap();
    assert_fails(model.signature("lookup"), Code::NotFound, &["lookup", "count, look_up, read"]);
    assert_fails(model.run([("z", x())]), Code::InvalidArgument, &["\"z\"", "the inputs are x"]);
    assert_fails(model.run([]), Code::InvalidArgument, &["input x (float32[?, 4]) is missing"]);
    assert_fails(model.run([("x", x()), ("x", x())]), Code::InvalidArgument, &["twice"]);
    assert_fails(model.run([("x", Tensor::scalar(1))]), Code::InvalidArgument, &["input x", "not int32"]);
    assert_fails(model.run([("x", x().reshape(&[2, 2]).unwrap())]), Code::InvalidArgument, &["input x", "[2, 2]"]);
    assert_fails(model.run([("x", x())]).unwrap().get("z"), Code::InvalidArgument, &["the outputs are y"]);
}

#[test]
fn keras_models_must_be_exported() {
    let ones = || Tensor::new(&[1, 3], &[1f32; 3]).unwrap();
    let exported = call(&Model::load(at("keras")).unwrap(), "serve", &[("x", ones())], "output_0");
    assert_eq!(exported, Tensor::new(&[1, 2], &[6f32, 6.]));
    let untracked = Model::load(at("keras_untracked")).unwrap();
    assert_fails(
        untracked.run([("inputs", ones())]),
        Code::FailedPrecondition,
        &["head/kernel", "head/bias", "model.export"],
    );
}

#[test]
fn missing_and_damaged_files_are_named() {
    const SHARD: &str = "variables/variables.data-00000-of-00001";
    let cut: fn(&Path) = |path| fs::write(path, &fs::read(path).unwrap()[..4]).unwrap();
    let scramble =
        |path: &Path| fs::write(path, fs::read(path).unwrap().iter().map(|byte| !byte).collect::<Vec<_>>()).unwrap();
    let remove = |path: &Path| fs::remove_file(path).unwrap();
    let cases = [
        (SHARD, cut, Code::OutOfRange),
        (SHARD, scramble, Code::DataLoss),
        (SHARD, remove, Code::NotFound),
        ("variables/variables.index", cut, Code::DataLoss),
        ("variables/variables.index", remove, Code::NotFound),
        ("saved_model.pb", cut, Code::DataLoss),
        ("saved_model.pb", remove, Code::NotFound),
        ("assets/words.txt", remove, Code::NotFound),
    ];
    for (file, damage, code) in cases {
        let (_root, folder) = copy("tf2");
        damage(&folder.join(file));
        assert_fails(Model::load(&folder), code, &[file]);
    }
    assert_fails(Model::load(at("absent")), Code::NotFound, &["absent"]);
    assert_fails(Model::load(at("words.txt")), Code::InvalidArgument, &["words.txt"]);
    assert_fails(load_text(""), Code::InvalidArgument, &["no graph"]);
}

#[test]
fn only_a_model_without_variables_can_lack_their_folder() {
    let without_variables = |name| {
        let (_root, folder) = copy(name);
        fs::remove_dir_all(folder.join("variables")).unwrap();
        Model::load(folder)
    };
    let model = without_variables("stateless").unwrap();
    assert_eq!(call(&model, "serving_default", &[("x", Tensor::scalar(1f32))], "y"), Ok(Tensor::scalar(2f32)));
    assert_fails(without_variables("tf1"), Code::NotFound, &["variables.index"]);
}

#[test]
fn nodes_that_a_run_does_not_need_do_no_harm() {
    let graph = r#"
        node { name: "x" op: "Placeholder" device: "/device:GPU:0" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Neg" input: "x" device: "/device:GPU:0" attr { key: "T" value { type: DT_FLOAT } } }
        node {
            name: "misdeclared" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
            attr { key: "value" value { tensor { dtype: DT_FLOAT } } }
            attr { key: "_output_shapes" value { list { shape { dim { size: 7 } } } } }
        }
        node { name: "novel" op: "Levitate" input: "x" }
        node { name: "jax" op: "XlaCallModule" input: "x" }"#;
    let model = load_text(graph).unwrap();
    let run = |fetch| model.run_tensors(&[("x", Tensor::scalar(1f32))], &[fetch], &[]);
    assert_eq!(run("y"), Ok(vec![Tensor::scalar(-1f32)]));
    assert_fails(run("novel"), Code::NotFound, &["Levitate"]);
    assert_fails(run("jax"), Code::NotFound, &["XlaCallModule", "TensorFlow back end"]);
    assert_fails(load_text(r#"node { name: "empty" op: "Const" }"#), Code::FailedPrecondition, &["empty"]);
}

#[test]
fn a_model_reads_only_its_folder_and_what_it_is_fed() {
    let model = Model::load(at("tf2")).unwrap();
    let expected = Ok(Tensor::string("ápple\npear\n"));
    assert_eq!(call(&model, "read", &[("path", path_tensor(&at("words.txt")))], "contents"), expected);
    let climb = |depth: i32| call(&model, "read_beside_asset", &[("depth", Tensor::scalar(depth))], "contents");
    assert_eq!(climb(1), expected);
    assert_fails(climb(3), Code::PermissionDenied, &["words.txt", "TENRILL_ALLOW_FILES"]);
    assert_fails(Model::load(at("escaping_asset")), Code::PermissionDenied, &["words.txt", "TENRILL_ALLOW_FILES"]);
}

#[test]
fn a_model_saves_to_a_prefix_that_it_is_fed() {
    let folder = tempdir().unwrap();
    let prefix = folder.path().join("new/saved");
    let model = Model::load(at("graphs/v2.meta")).unwrap();
    model.run_tensors(&[("save/Const", path_tensor(&prefix))], &["save/Identity"], &[]).unwrap();
    assert_eq!(fs::read_dir(folder.path().join("new")).unwrap().count(), 3);
    let options = Options { checkpoint: Some(prefix), ..Default::default() };
    assert_multiplies(&Model::load_with(at("graphs/v2.meta"), &options).unwrap());
    assert_fails(model.run_tensors(&[], &["save/Identity"], &[]), Code::PermissionDenied, &["may not write"]);
}

#[test]
fn threads_share_a_model() {
    let model = Model::load(repository().join("examples/digits")).unwrap();
    let run = |batch| {
        let images = Tensor::zeros(DType::F32, &[batch, 12, 12, 1]).unwrap();
        model.run([("images", images)]).unwrap().get("digit").unwrap().values::<i64>().unwrap().to_vec()
    };
    let digit = run(1)[0];
    std::thread::scope(|scope| {
        (2..6).for_each(|batch| _ = scope.spawn(move || assert_eq!(run(batch), vec![digit; batch])))
    });
}
