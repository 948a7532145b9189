use std::sync::Arc;

use tenrill::Code::{AlreadyExists, Internal, InvalidArgument, NotFound};
use tenrill::autodiff::{GradientCheck, RULE_ATTR, TapeOptions, gradients, register_gradient};
use tenrill::{Array, Gradient, Result, Tape, Variable, array, call, ops};

use super::{doubles, values, watched};
use crate::{assert_fails, floats};

#[test]
fn only_what_depends_on_a_watched_float_is_recorded() -> Result<()> {
    let ((x, tape), other, count) = (watched(3.0, Tape::new())?, array(5f32)?, array(2)?);
    tape.watch(&count);
    let (y, untracked) =
        tape.record(|| Ok(((&x * &other)?, [other.square()?, count.square()?, x.cast(count.dtype())?])))?;
    assert!(tape.tracks(&y) && !untracked.iter().any(|array| tape.tracks(array)) && tape.recorded_ops() == 1);
    assert_eq!(values(tape.gradient(&y, [&x, &other, &count])), [Some(vec![5.]), None, None]);
    Ok(())
}

#[test]
fn a_record_goes_with_the_last_use_of_its_outputs() -> Result<()> {
    let (x, tape) = (array([1f32, 2.])?, Tape::persistent());
    tape.watch(&x);
    let (first, second) = tape.record(|| {
        let [first, second] = call("Unpack").input(x.square()).attr("num", 2).outputs()?;
        Ok((first.sin()?, second))
    })?;
    assert_eq!(tape.recorded_ops(), 3);
    drop(first);
    assert_eq!(tape.recorded_ops(), 2);
    assert_eq!(floats(tape.dense_gradient(&second, &x)), [0., 4.]);
    drop(second);
    assert!(tape.recorded_ops() == 0 && tape.tracks(&x));
    Ok(())
}

#[test]
fn a_tape_lets_go_when_it_is_spent_or_dropped() -> Result<()> {
    for is_dropped in [false, true] {
        let (x, tape) = watched(3.0, Tape::new())?;
        let inner = tape.record(|| x.sin())?;
        let (y, unneeded) = tape.record(|| Ok((x.square()?, inner.exp()?)))?;
        let alive = Arc::downgrade(inner.content());
        drop(inner);
        assert!(alive.strong_count() > 0);
        if is_dropped {
            drop(tape);
        } else {
            assert_eq!(floats(tape.dense_gradient(&y, &x)), [6.]);
            assert_fails(tape.gradient(&unneeded, [&x]), Internal, &["spent", "persistent"]);
        }
        assert_eq!(alive.strong_count(), 0);
    }
    Ok(())
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let chain = |ending: fn(Array, Array, Tape) -> Result<()>| {
        let (x, tape) = watched(1.0, Tape::persistent())?;
        let y = tape.record(|| (0..5000).try_fold(x.clone(), |y, _| y.neg()))?;
        ending(x, y, tape)
    };
    let run = move || {
        chain(|x, y, tape| {
            assert_eq!(floats(tape.dense_gradient(&y, &x)), [1.]);
            drop(y);
            assert_eq!(tape.recorded_ops(), 0);
            Ok(())
        })?;
        chain(|_, _, _| Ok(()))
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(run).unwrap().join().unwrap().unwrap();
}

#[test]
fn targets_and_sources_may_be_anywhere() -> Result<()> {
    let ((x, tape), apart) = (watched(3.0, Tape::persistent())?, array(1f32)?);
    let (square, cube) = tape.record(|| x.square().and_then(|square| Ok((square.clone(), (square * &x)?))))?;
    assert_eq!(values(tape.gradient(&cube, [&square, &x, &cube, &x])), [3., 27., 1., 27.].map(|one| Some(vec![one])));
    assert_eq!(values(tape.gradient(&apart, [&apart, &x])), [Some(vec![1.]), None]);
    let seeds = [Some(array(10f32)?), None];
    assert_eq!(values(tape.gradient_with([&square, &cube], &seeds, [&x])), [Some(vec![87.])]);

    assert_fails(tape.gradient_with([&cube], &seeds, [&x]), InvalidArgument, &["2 output gradients for 1"]);
    let wrong = [Some(array([1f32, 2.])?)];
    assert_fails(tape.gradient_with([&cube], &wrong, [&x]), InvalidArgument, &["output gradient 0", "[2]"]);
    assert_fails(tape.dense_gradient(&cube, &apart), InvalidArgument, &["not watched"]);
    Ok(())
}

#[test]
fn pausing_and_stopping_cut_the_way() -> Result<()> {
    let (x, tape) = watched(3.0, Tape::new())?;
    let (y, stopped) = tape.record(|| {
        let paused = tape.pause();
        let unseen = x.square()?;
        drop(paused);
        let stopped = x.stop_gradient()?;
        Ok((((unseen + &stopped) * &x)?, stopped))
    })?;
    assert_eq!(values(tape.gradient(&y, [&x, &stopped])), [Some(vec![12.]), Some(vec![3.])]);
    Ok(())
}

#[test]
fn tapes_nest_and_may_end_in_any_order() -> Result<()> {
    let ((x, outer), inner) = (watched(2.0, Tape::new())?, Tape::new());
    inner.watch(&x);
    let (outer_recording, inner_recording) = (outer.start()?, inner.start()?);
    let slope = inner.dense_gradient(&x.pow(3)?, &x)?;
    drop(outer_recording);
    assert!(!outer.tracks(x.square()?));
    drop(inner_recording);
    assert_eq!([floats(Ok(slope.clone())), floats(outer.dense_gradient(&slope, &x))], [[12.], [12.]]);
    Ok(())
}

/// The rule reads an output that the program has dropped.
#[test]
fn a_persistent_tape_can_differentiate_its_own_gradient() -> Result<()> {
    let (logits, tape) = (array([[0f32, 0.]])?, Tape::persistent());
    tape.watch(&logits);
    let slope = tape.record(|| {
        let [loss, _] = ops::softmax_cross_entropy_with_logits(&logits, [[1., 0.]])?;
        tape.dense_gradient(&loss, &logits)?.gather(0, 1)
    })?;
    assert_eq!(floats(tape.dense_gradient(&slope, &logits)), [0.25, -0.25]);
    Ok(())
}

#[test]
fn variables_are_watched_and_gathers_stay_sparse() -> Result<()> {
    let (table, tape) = (Variable::new("table", [[1f32], [2.], [3.]])?, Tape::persistent());
    let rows = tape.record(|| table.gather([2, 2])?.sum_all() + table.read()?.gather([0i64], 0)?.sum_all()?)?;
    let Some(Gradient::Slices(slices)) = tape.gradient(&rows, [&table])?.remove(0) else { panic!("it is dense") };
    assert_eq!((slices.indices.dims()?[0], floats(Gradient::Slices(slices).dense())), (3, vec![1., 0., 2.]));
    let both = tape.record(|| &rows + table.read()?.sum_all()?)?;
    assert_eq!(floats(tape.dense_gradient(&both, &table)), [2., 1., 3.]);
    let picked = tape.record(|| {
        call("ResourceGatherNd").input(table.handle()).input([[1, 0], [1, 0]]).attr("dtype", table.dtype()).output()
    })?;
    assert_eq!(floats(tape.dense_gradient(&picked, &table)), [0., 2., 0.]);

    let tape = Tape::with_options(TapeOptions { watch_variables: false, ..Default::default() });
    assert_eq!(values(tape.gradient(&tape.record(|| table.read())?, [&table])), [None]);
    Ok(())
}

#[test]
fn an_op_without_a_gradient_is_an_error_only_on_the_way() -> Result<()> {
    let (x, tape) = watched(3.0, Tape::persistent())?;
    let (y, blocked) = tape.record(|| Ok((x.square()?, call("PreventGradient").input(&x).output()?)))?;
    assert_eq!(floats(tape.dense_gradient(&y, &x)), [6.]);
    assert_fails(tape.gradient(&blocked, [&x]), NotFound, &["PreventGradient"]);
    let unknown =
        tape.record(|| call("NearestNeighbors").input(x.reshape([1, 1])).input([[1f32]]).input(1).all())?.remove(1);
    assert_fails(tape.gradient(&unknown, [&x]), NotFound, &["no gradient is defined for NearestNeighbors"]);
    Ok(())
}

#[test]
fn registered_rules_are_used_and_checked() -> Result<()> {
    let with_rule = |rule: &str, x: &Array| call("Identity").input(x).attr(RULE_ATTR, rule).output();
    register_gradient("Doubled", |b| gradients![b => b.grad()? * 2])?;
    register_gradient("Stacked", |b| gradients![b => b.grad()?.expand_dims(0)])?;
    let x = array(3f32)?;
    assert_eq!(values(gradients([&x], || with_rule("Doubled", &x)).map(|both| both.1)), [Some(vec![2.])]);
    assert_fails(gradients([&x], || with_rule("Stacked", &x)), InvalidArgument, &["Identity", "input 0", "[1]"]);
    for name in ["Doubled", "Mul", "While"] {
        assert_fails(register_gradient(name, |b| gradients![b => ()]), AlreadyExists, &[name]);
    }
    let checked = GradientCheck::default().run(&[doubles(&[2])], |x| Ok(vec![with_rule("Doubled", &x[0])?]));
    assert_fails(checked, InvalidArgument, &["Eager", "input 0, at 0"]);
    Ok(())
}
