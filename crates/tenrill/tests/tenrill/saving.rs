//! Checkpoints, SavedModels and summaries, read back here and by TensorFlow.

use std::fs;

use tempfile::tempdir;
use tenrill::Code::{FailedPrecondition, InvalidArgument, NotFound, Unimplemented};
use tenrill::DType::{F32, I32, String as Text};
use tenrill::{Export, Model, Result, SummaryWriter, Tensor, Variable};
use tenrill::{array, cond, ones, restore_checkpoint, save_checkpoint, while_loop};
use tenrill_oracle::{fixture, repository, run_python};

use crate::{assert_fails, floats};

fn export() -> Result<Export> {
    let (weights, calls) = (Variable::new("layer/weights", [[1f32, 2.], [3., 4.]])?, Variable::new("", 0)?);
    let (offset, digits) = (array([10f32, 20.])?, Model::load(repository().join("examples/digits"))?);
    Export::new()
        .signature("serving_default", [("x", F32, &[-1, 2]), ("bias", F32, &[])], |[x, bias]| {
            Ok([("y", ((x.matmul(&weights) + &offset)? + &bias)?), ("same", bias)])
        })?
        .signature("power", [("n", I32, &[])], |[n]| {
            calls.assign_add(1)?;
            let step = |[i, x]: [_; 2]| Ok([(i + 1)?, weights.read()?.matmul(x)?]);
            let [_, power] = while_loop([array(1)?, weights.read()?], |[i, _]| i.lt(&n), step)?;
            Ok([("power", cond(&n.gt(0)?, || Ok(power.clone()), || power.zeros_like())?), ("calls", calls.read()?)])
        })?
        .signature("digits", [], |[]| {
            let images = ones(F32, [1, 12, 12, 1]);
            Ok([("confidence", digits.call([("images", images)])?.get("confidence")?.clone())])
        })
}

/// `fixtures/read_saved.py` has the expected values.
#[test]
fn tensorflow_reads_what_is_saved() -> Result<()> {
    let root = tempdir()?;
    let at = |name| root.path().join(name);
    export()?.save(at("export"))?;

    let (kernel, words) = (Variable::new("layer/kernel.0", [1f32, 2.])?, Variable::new("words", "text")?);
    // The second save takes another way.
    (0..2).try_for_each(|_| save_checkpoint(at("checkpoint"), [&kernel, &words]))?;

    let model = Model::load(fixture("model_files").join("tf2"))?;
    model.trainable_variables()?[0].assign_sub(ones(F32, [4, 3]))?;
    model.save(at("tuned"))?;

    let log = SummaryWriter::new(at("log"))?;
    log.scalar("loss", 3, 0.5)?;
    log.histogram("kernel", 4, &kernel)?;

    run_python("read_saved", &[root.path(), &repository().join("examples/digits")]);
    Ok(())
}

#[test]
fn an_export_loads_here_with_its_state() -> Result<()> {
    let folder = tempdir()?;
    export()?.save(&folder)?;
    let count = |model: &Model| {
        let outputs = model.run_signature(model.signature("power")?, [("n", Tensor::scalar(2))])?;
        assert_eq!(outputs.get("power")?.values::<f32>()?, [7., 10., 15., 22.]);
        outputs.get("calls")?.item::<i32>().copied()
    };
    let model = Model::load(&folder)?;
    assert_eq!([count(&model)?, count(&model)?], [1, 2]);
    model.save(&folder)?;
    assert_eq!(count(&Model::load(&folder)?)?, 3);
    Ok(())
}

#[test]
fn a_save_keeps_what_is_not_the_models() -> Result<()> {
    let folder = tempdir()?;
    let (export, at) = (export()?, |name| folder.path().join(name));
    fs::write(at("notes.txt"), "mine")?;
    assert_fails(export.save(&folder), FailedPrecondition, &["no SavedModel"]);

    Model::load(fixture("model_files").join("tf2"))?.save(at("model"))?;
    fs::create_dir(at("model/assets.extra"))?;
    fs::write(at("model/assets.extra/warmup"), "mine")?;
    std::os::unix::fs::symlink(at("model"), at("latest"))?;
    export.save(at("latest"))?;
    assert_eq!(fs::read_to_string(at("model/assets.extra/warmup"))?, "mine");
    assert!(!at("model/assets").exists() && at("latest").is_symlink() && fs::read_dir(&folder)?.count() == 3);
    Model::load(at("model"))?.signature("power").map(drop)
}

#[test]
fn what_cannot_be_saved_says_so() -> Result<()> {
    let (folder, model) = (tempdir()?, Model::load(fixture("model_files").join("tf2"))?);
    let with_table = Export::new().signature("look_up", [("words", Text, &[-1])], |[words]| {
        Ok([("ids", model.call_signature(model.signature("look_up")?, [("words", words)])?.get("ids")?.clone())])
    })?;
    assert_fails(with_table.save(&folder), Unimplemented, &["look_up", "table"]);
    assert_fails(Export::new().save(&folder), FailedPrecondition, &["signature"]);
    let twice = Export::new().signature("s", [("x", F32, &[]), ("x", F32, &[])], |[x, _]| Ok([("y", x)]));
    assert_fails(twice, InvalidArgument, &["signature s", "\"x\""]);

    let [v, twin] = [Variable::new("v", 1)?, Variable::new("v", 2)?];
    assert_fails(save_checkpoint(folder.path().join("c"), [&v, &twin]), InvalidArgument, &["two variables", "v"]);
    assert_eq!(fs::read_dir(&folder)?.count(), 0);
    Ok(())
}

#[test]
fn a_restore_takes_all_of_the_variables_or_none() -> Result<()> {
    let (prefix, kernel) = (fixture("training").join("objects"), Variable::new("layer/kernel", [0f32; 2])?);
    let (absent, wrong) = (Variable::new("bias", 0f32)?, Variable::new("layer/kernel", [0f32; 3])?);
    assert_fails(restore_checkpoint(&prefix, [&kernel, &absent]), NotFound, &["bias"]);
    assert_fails(restore_checkpoint(&prefix, [&kernel, &wrong]), InvalidArgument, &["layer/kernel", "[3]", "[2]"]);
    assert_fails(restore_checkpoint("nowhere", [&kernel]), NotFound, &["nowhere"]);
    assert_eq!(floats(kernel.read()), [0.; 2]);
    restore_checkpoint(&prefix, [&kernel])?;
    assert_eq!(floats(kernel.read()), [1., 2.]);
    Ok(())
}

#[test]
fn a_model_is_saved_again_with_its_assets_or_not_at_all() -> Result<()> {
    let scratch = tempdir()?;
    let [folder, moved, copy] = ["model", "moved", "copy"].map(|name| scratch.path().join(name));
    Model::load(repository().join("examples/digits"))?.save(&folder)?;
    let companions = ["assets/words.txt", "keras_metadata.pb"].map(|name| folder.join(name));
    fs::create_dir_all(folder.join("assets"))?;
    companions.iter().try_for_each(|path| fs::write(path, "kept"))?;
    let model = Model::load(format!("file://{}", folder.display()))?;
    model.save(&folder)?;
    assert!(companions.iter().all(|path| fs::read(path).unwrap() == b"kept"));
    fs::rename(&folder, moved)?;
    assert_fails(model.save(&copy), NotFound, &["assets"]);
    Ok(())
}
