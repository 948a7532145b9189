//! Optimizers, against the losses that Keras's give in `fixtures/training.py`.

use std::fs;
use std::path::Path;

use tenrill::Code::InvalidArgument;
use tenrill::DType::F32;
use tenrill::{
    Array, Function, Gradient, Method, Model, Optimizer, Result, Variable, array, gradients, ones, ops, random_normal,
};
use tenrill::{restore_checkpoint, save_checkpoint};
use tenrill_oracle::fixture;

use crate::{assert_fails, floats};

/// A convolution and an embedding, side by side under a dense layer.
struct Network([Variable; 4]);

impl Network {
    fn new() -> Result<Self> {
        let new = |name, shape: &[i32], seed| Variable::new(name, random_normal(shape, seed)? * 0.3);
        let (filter, table) = (new("filter", &[3, 3, 1, 4], 1)?, new("table", &[9, 16], 2)?);
        Ok(Self([filter, table, new("kernel", &[16, 3], 3)?, new("bias", &[3], 4)?]))
    }

    fn loss(&self, images: &Array) -> Result<Array> {
        let [filter, table, kernel, bias] = &self.0;
        let features = ops::conv2d(images, filter, &[1; 4], "VALID")?.relu()?;
        let features = ops::max_pool(features, &[1, 2, 2, 1], &[1, 2, 2, 1], "VALID")?.reshape([-1, 16]);
        let logits = (features + table.gather([0, 5, 5, 2, 7, 0])?)?.tanh()?.matmul(kernel)? + bias;
        let [losses, _] = ops::sparse_softmax_cross_entropy_with_logits(logits, [0, 1, 2, 2, 1, 0])?;
        losses.mean_all()
    }
}

fn batch(step: usize) -> Result<Array> {
    random_normal([6, 6, 6, 1], 100 + step as i64)
}

#[test]
fn twenty_steps_follow_tensorflow_eagerly_and_traced() -> Result<()> {
    let momentum = |nesterov| Method::Momentum { momentum: 0.8, nesterov };
    let methods =
        [("sgd", Method::Sgd), ("momentum", momentum(false)), ("nesterov", momentum(true)), ("adam", Method::ADAM)];
    for ((name, method), is_traced) in methods.into_iter().flat_map(|method| [(method, false), (method, true)]) {
        let network = Network::new()?;
        let optimizer = Optimizer::new(&network.0, 0.05, method)?;
        let eager = |images: Array| optimizer.minimize(|| network.loss(&images));
        let traced = Function::new(eager);
        let expected = fs::read_to_string(fixture("training").join(name))?;
        assert_eq!(expected.lines().count(), 20);
        for (step, expected) in expected.lines().map(|line| line.parse::<f32>().unwrap()).enumerate() {
            let loss = floats(if is_traced { traced.call(batch(step)?) } else { eager(batch(step)?) })[0];
            assert!((loss - expected).abs() < 2e-4 * expected, "{name}, step {step}: {loss} is not {expected}");
        }
        assert_eq!(optimizer.steps().read()?.to_scalar::<i64>()?, 20);
    }
    Ok(())
}

#[test]
fn a_sparse_gradient_changes_only_its_rows() -> Result<()> {
    for method in [Method::Sgd, Method::Momentum { momentum: 0.9, nesterov: false }, Method::ADAM] {
        let table = Variable::new("table", ones(F32, [3, 1]))?;
        let (_, found) = gradients([&table], || table.gather([2, 2])?.sum_all())?;
        assert!(matches!(found[..], [Some(Gradient::Slices(_))]));

        let optimizer = Optimizer::new([&table], 0.25, method)?;
        optimizer.apply(&found)?;
        let first = floats(table.read());
        optimizer.minimize(|| table.gather([0])?.sum_all())?;
        let second = floats(table.read());
        assert!(first[2] < 1. && second[0] < 1. && second[1..] == [1., first[2]], "{first:?} {second:?}");
    }
    Ok(())
}

#[test]
fn a_traced_step_follows_a_change_of_rate() -> Result<()> {
    let x = Variable::new("x", 0f32)?;
    let optimizer = Optimizer::sgd([&x], 1.0)?;
    let step = Function::new(|()| optimizer.minimize(|| x.read()));
    step.call(())?;
    optimizer.rate().assign(0.25)?;
    assert_eq!([floats(step.call(())), floats(x.read())], [[-1.], [-1.25]]);
    Ok(())
}

#[test]
fn wrong_gradients_change_nothing() -> Result<()> {
    let [a, b] = [Variable::new("a", [1f32])?, Variable::new("b", [1f32])?];
    let optimizer = Optimizer::adam([&a, &b], 0.1)?;
    let dense = |values: &[f32]| Some(Gradient::Dense(array(values).unwrap()));
    assert_fails(optimizer.apply(&[dense(&[1.]), dense(&[1., 2.])]), InvalidArgument, &["variable b", "[2]"]);
    assert_fails(optimizer.apply(&[dense(&[1.])]), InvalidArgument, &["1 gradients for 2"]);
    assert_fails(optimizer.minimize(|| array(1f32)), InvalidArgument, &["does not depend"]);
    assert_eq!((floats(a.read()), optimizer.steps().read()?.to_scalar::<i64>()?), (vec![1.], 0));

    assert_fails(Optimizer::sgd([&a, &a], 0.1), InvalidArgument, &["twice"]);
    assert_fails(Optimizer::sgd([&Variable::new("n", 1)?], 0.1), InvalidArgument, &["int32"]);
    Ok(())
}

#[test]
fn training_resumes_from_a_checkpoint() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let prefix = folder.path().join("state");
    let train = |steps, resume: Option<&Path>| {
        let x = Variable::new("x", [1f32, -2.])?;
        let optimizer = Optimizer::adam([&x], 0.3)?;
        resume.map_or(Ok(()), |prefix| restore_checkpoint(prefix, optimizer.state()))?;
        (0..steps).try_for_each(|_| optimizer.minimize(|| x.read()?.square()?.sum_all()).map(drop))?;
        save_checkpoint(&prefix, optimizer.state()).and(x.read())
    };
    let unbroken = floats(train(5, None));
    train(2, None)?;
    assert_eq!(floats(train(3, Some(&prefix))), unbroken);
    Ok(())
}

#[test]
fn a_loaded_model_is_tuned_eagerly_and_traced() -> Result<()> {
    let model = Model::load(fixture("model_files").join("tf2"))?;
    let optimizer = Optimizer::sgd(&model.trainable_variables()?, 0.5)?;
    let eager = |x: Array| optimizer.minimize(|| model.call([("x", x)])?.get("y")?.sum_all());
    let x = ones(F32, [1, 4])?;
    assert_eq!([floats(eager(x.clone())), floats(Function::new(eager).call(x.clone()))], [[66.], [60.]]);
    assert_eq!(model.run([("x", x.tensor()?)])?.get("y")?.values::<f32>()?, [14., 18., 22.]);
    Ok(())
}

#[test]
fn adam_refuses_a_beta_that_rounds_to_one() -> Result<()> {
    let variable = Variable::new("coarse", array([1f32])?.cast(tenrill::DType::BF16))?;
    assert_fails(Optimizer::adam([&variable], 0.1).map(drop), InvalidArgument, &["coarse", "bfloat16"]);
    Ok(())
}
