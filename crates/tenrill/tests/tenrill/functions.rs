//! Traced functions and their control flow, and loaded models as parts of them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenrill::Code::{FailedPrecondition, InvalidArgument, PermissionDenied, Unimplemented};
use tenrill::DType::F32;
use tenrill::{Array, Function, Model, Result, Tensor, Variable, array, cond, ones, ops, while_loop};
use tenrill_oracle::{fixture, repository};

use crate::{assert_fails, floats};

#[test]
fn a_function_is_traced_once_for_each_dtype_and_shape() -> Result<()> {
    let traces = AtomicUsize::new(0);
    let double = |x: Array| {
        traces.fetch_add(1, Relaxed);
        x * 2
    };
    let function = Function::new(double);
    assert_eq!(floats(function.call(array([1f32])?)), [2.]);
    assert_eq!(floats(function.call(array([3f32])?)), [6.]);
    assert_eq!(floats(function.call(array([1f32, 2.])?)), [2., 4.]);
    assert_eq!(function.call(array([4])?)?.to_vec::<i32>()?, [8]);
    assert_eq!(traces.swap(0, Relaxed), 3);

    let function = Function::new(double).with_shapes(&[&[-1]]);
    for len in 0..4usize {
        assert_eq!(floats(function.call(ones(F32, [len])?)), vec![2.; len]);
    }
    assert_eq!(traces.load(Relaxed), 1);
    assert_fails(function.call(ones(F32, [1, 1])?), InvalidArgument, &["input 0", "[?]", "[1, 1]"]);
    Ok(())
}

#[test]
fn effects_happen_on_each_call_in_their_order() -> Result<()> {
    let (v, offset) = (Variable::new("v", [1f32])?, array([100f32])?);
    let step = Function::new(|x: Array| {
        let before = v.read()?;
        assert_eq!(before.dims()?[..], [1]);
        v.assign_add(&x)?;
        v.assign(v.read()? * 2)?;
        let after = v.read()?;
        v.assign_sub([1])?;
        Ok([before, (after + &offset)?, x, offset.clone()])
    });
    let call = || step.call(array([3f32])?).map(|results| results.map(|result| floats(Ok(result))[0]));
    assert_eq!([call()?, call()?], [[1., 108., 3., 100.], [7., 120., 3., 100.]]);

    Function::new(|()| v.assign([0])).call(())?;
    assert_eq!(floats(v.read()), [0.]);
    Ok(())
}

#[test]
fn functions_call_functions() -> Result<()> {
    let v = Variable::new("v", 1f32)?;
    let inner = Function::new(|x: Array| v.assign_add(1).and_then(|()| x * &v));
    let outer = Function::new(|x: Array| {
        let shift = Function::new(|y: Array| y + &x);
        shift.call(inner.call(inner.call(x.clone())?)?)
    });
    assert_eq!(floats(outer.call(array(1f32)?)), [7.]);
    assert_eq!(floats(inner.call(array(1f32)?)), [4.]);
    Ok(())
}

#[test]
fn control_flow_gives_the_same_eagerly_and_traced() -> Result<()> {
    let (odd_steps, three) = (Variable::new("odd_steps", 0)?, array(3)?);
    let collatz = |start: Array| {
        let state = [start.clone(), start.expand_dims(0)?];
        let [_, path] = while_loop(
            state,
            |[n, _]| n.gt(1),
            |[n, path]| {
                let odd = || odd_steps.assign_add(1).and_then(|()| (&n * &three)? + 1);
                let next = cond(&n.floor_mod(2)?.eq(0)?, || &n / 2, odd)?;
                Ok([next.clone(), Array::concat([path, next.expand_dims(0)?], 0)?])
            },
        )?;
        path - start
    };
    let traced = Function::new(collatz);
    for results in [collatz(array(6)?), traced.call(array(6)?)] {
        assert_eq!(results?.to_vec::<i32>()?, [0, -3, 4, -1, 10, 2, -2, -4, -5]);
    }
    assert_eq!(traced.call(array(1)?)?.to_vec::<i32>()?, [0]);
    assert_eq!(odd_steps.read()?.to_scalar::<i32>()?, 4);
    Ok(())
}

#[test]
fn mistakes_in_a_trace_are_named_and_leave_eager_execution_on() -> Result<()> {
    let fails = |body: fn(Array) -> Result<Array>, code, mentions: &[&str]| {
        assert_fails(Function::new(body).call(array([1f32, 2.]).unwrap()), code, mentions);
    };
    fails(|x| array(x.to_vec::<f32>()?), InvalidArgument, &["traced array has no value"]);
    fails(|x| Variable::new("w", x)?.read(), FailedPrecondition, &["variable w", "outside"]);
    fails(|x| x.reshape([3]), InvalidArgument, &["Reshape"]);
    fails(|x| cond(&x.gt(0)?, || -&x, || -&x), InvalidArgument, &["bool scalar"]);
    fails(|x| cond(&x.sum(0)?.gt(0)?, || -&x, || array(1)), InvalidArgument, &["branches", "float32", "int32"]);
    fails(|x| while_loop(x, |x| x.sum(0)?.gt(0), |x| x.gt(0)), InvalidArgument, &["loop", "float32", "bool"]);
    fails(|x| ops::assert(x.sum(0)?.lt(0), ["too large"]).and(Ok(x)), InvalidArgument, &["too large"]);

    let mut leaked = None;
    Function::new(|x: Array| Ok(leaked.insert(x).clone())).call(array(1)?)?;
    assert_fails(leaked.unwrap() + 1, InvalidArgument, &["traced"]);
    assert_eq!(floats(array(1f32)? + 1), [2.]);
    Ok(())
}

#[test]
fn a_called_model_shares_its_state_with_its_runs() -> Result<()> {
    let model = Model::load(fixture("model_files").join("tf2"))?;
    let x = Tensor::new(&[1, 4], &[1f32, 0., 0., 2.])?;
    let traced = Function::new(|x: Array| model.call([("x", x)])?.get("y")? + 1);
    assert_eq!(floats(traced.call(array(&x)?)), [19., 22., 25.]);

    let [weights] = &model.trainable_variables()?[..] else { panic!("only the weights are floats") };
    weights.assign(ones(F32, [4, 3]))?;
    assert_eq!(floats(traced.call(array(&x)?)), [4.; 3]);
    assert_eq!(floats(model.call([("x", &x)])?.get("y").cloned()), [3.; 3]);
    assert_eq!(model.run([("x", x)])?.get("y")?.values::<f32>()?, [3.; 3]);

    let call = |name, inputs: &[(&str, Tensor)], output| {
        model.call_signature(model.signature(name)?, inputs.iter().cloned())?.get(output).cloned()
    };
    assert_eq!(call("count", &[], "count")?.to_scalar::<i32>()?, 5);
    assert_eq!(floats(call("look_up", &[("words", Tensor::string("pear").reshape(&[1])?)], "prices")), [2.5]);
    assert_fails(call("look_up", &[], "prices"), InvalidArgument, &["words", "missing"]);
    assert_fails(call("read", &[("path", Tensor::string("x"))], "contents"), PermissionDenied, &["ReadFile"]);
    Ok(())
}

#[test]
fn a_call_gives_what_a_run_does() -> Result<()> {
    let model = Model::load(repository().join("examples/digits"))?;
    let images = tenrill::random_uniform([3, 12, 12, 1], 0)?;
    let (called, ran) = (model.call([("images", &images)])?, model.run([("images", images.tensor()?)])?);
    assert_eq!(called.get("digit")?.tensor()?, *ran.get("digit")?);
    assert_eq!(model.trainable_variables()?.len(), 6);

    let old = Model::load(fixture("model_files").join("tf1"))?;
    assert_fails(old.call([("x", ones(F32, [1, 4]))]), Unimplemented, &["reference variable"]);
    Ok(())
}
