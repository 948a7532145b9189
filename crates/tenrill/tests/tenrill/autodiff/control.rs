use tenrill::Code::NotFound;
use tenrill::DType::F32;
use tenrill::{Array, Function, Gradient, Result, Tape, Variable, array, call, cond, gradients, ones, ops, while_loop};

use super::{check_twice, doubles, values, watched};
use crate::{assert_fails, floats};

/// Applies `body` to the state this many times, in one loop if it is traced.
fn repeat(turns: &Array, state: Array, mut body: impl FnMut(&Array, Array) -> Result<Array>) -> Result<Array> {
    let turn = |[index, state]: [Array; 2]| Ok([(&index + 1)?, body(&index, state)?]);
    while_loop([array(0)?, state], |[index, _]| index.lt(turns), turn).map(|[_, state]| state)
}

#[test]
fn conditionals_and_nested_loops_have_second_derivatives() {
    let function = Function::new(|[x, weights, turns]: [Array; 3]| {
        repeat(&turns, x.clone(), |outer, state| {
            let state = repeat(outer, state, |_, state| (state.matmul(&weights)? + &x)?.tanh())?;
            cond(&outer.eq(1)?, || state.sin()? * &x, || Array::concat([&state, &state], 0)?.mean_keepdim(0))
        })
    });
    for turns in [0, 3] {
        let inputs = [doubles(&[1, 2]), doubles(&[2, 2])];
        check_twice(&inputs, |x| Ok(vec![function.call([x[0].clone(), x[1].clone(), array(turns)?])?]));
    }
}

#[test]
fn loop_variables_may_grow_and_change_places() {
    let function = Function::new(|[a, b]: [Array; 2]| {
        let turn = |[a, b]: [Array; 2]| Ok([b.clone(), Array::concat([a.sin()?, b], 0)?]);
        while_loop([a, b], |[a, _]| a.dynamic_len()?.lt(4), turn)
    });
    check_twice(&[doubles(&[1]), doubles(&[2])], |x| Ok(function.call([x[0].clone(), x[1].clone()])?.into()));
}

#[test]
fn effects_happen_once_and_random_values_are_kept() -> Result<()> {
    let (calls, scale) = (Variable::new("calls", 0)?, Variable::new("scale", 2f32)?);
    let noisy = |x: Array| {
        calls.assign_add(1)?;
        let y = ((x * &scale) * ops::random_uniform([4], F32)?)?;
        scale.assign_add(1.0).map(|()| y)
    };
    let function = Function::new(|x: Array| {
        repeat(&array(2)?, noisy(x)?, |index, x| cond(&index.eq(0)?, || noisy(x.clone()), || Ok(x.clone())))
    });
    let both = |x: Array| {
        let (y, slopes) = gradients([&x], || function.call(x.clone()))?;
        Ok([y, slopes[0].as_ref().unwrap().dense()?])
    };
    for [y, slope] in [both(ones(F32, [4])?)?, Function::new(both).call(ones(F32, [4])?)?] {
        assert!(floats((&slope / &y)? - 1).iter().all(|error| error.abs() < 1e-5), "{y:?} {slope:?}");
    }
    assert_eq!(calls.read()?.to_scalar::<i32>()?, 4);
    Ok(())
}

#[test]
fn gathers_stay_sparse_through_calls_branches_and_loops() -> Result<()> {
    let table = Variable::new("table", ones(F32, [100, 2])?)?;
    let function = Function::new(|turns: Array| {
        repeat(&turns, ones(F32, [2])?, |index, sum| {
            cond(&index.ne(1)?, || &sum + table.gather(index)?, || Ok(sum.clone()))
        })
    });
    for (turns, expected) in [(4, vec![3i64, 2, 0]), (0, vec![])] {
        let (_, mut found) = gradients([&table], || function.call(array(turns)?))?;
        let Some(Gradient::Slices(slices)) = found.remove(0) else { panic!("it is not sparse") };
        assert_eq!(slices.values.dims()?[..], [expected.len(), 2]);
        assert_eq!(slices.indices.to_vec::<i64>()?, expected);
    }
    Ok(())
}

#[test]
fn an_output_without_a_gradient_spoils_no_other() -> Result<()> {
    let function = Function::new(|[x, _]: [Array; 2]| Ok([x.square()?, call("PreventGradient").input(x).output()?]));
    let ((x, tape), unused) = (watched(3.0, Tape::persistent())?, array(1f32)?);
    tape.watch(&unused);
    let [y, blocked] = tape.record(|| function.call([x.clone(), unused.clone()]))?;
    assert_eq!(values(tape.gradient(&y, [&x, &unused])), [Some(vec![6.]), None]);
    assert_fails(tape.gradient(&blocked, [&x]), NotFound, &["PreventGradient"]);
    Ok(())
}

#[test]
fn a_table_is_not_watched_as_a_variable_is() -> Result<()> {
    let table = call("MutableHashTableV2").attr("key_dtype", tenrill::DType::I64).attr("value_dtype", F32).output()?;
    let (scale, tape) = (Variable::new("scale", 2f32)?, Tape::new());
    let function =
        Function::new(|()| call("LookupTableFindV2").input(&table).input(1i64).input(5f32).output()? * &scale);
    assert_eq!(floats(tape.dense_gradient(&tape.record(|| function.call(()))?, &scale)), [5.]);
    Ok(())
}

#[test]
fn shapes_that_keep_changing_share_one_gradient() -> Result<()> {
    let context = tenrill::Context::new(&Default::default());
    let _entered = context.enter();
    let function = Function::new(|x: Array| x.square()?.mean_all()?.square()).with_shapes(&[&[-1]]);
    let functions_after = |lens: std::ops::Range<usize>| {
        for len in lens {
            let x = ones(F32, [len])?;
            let slopes = values(gradients([&x], || function.call(x.clone())).map(|both| both.1));
            assert_eq!(slopes, [Some(vec![4.0 / len as f32; len])]);
        }
        Ok::<_, tenrill::Error>(context.eager().session().graph().read().library.functions().len())
    };
    assert_eq!(functions_after(1..8)?, functions_after(8..20)?);
    Ok(())
}
