use tenrill::Code::{InvalidArgument, NotFound};
use tenrill::autodiff::{hessian_vector_product, jacobian, jvp};
use tenrill::{Accumulator, Function, Result, Tape, Variable, array, call};

use super::watched;
use crate::{assert_fails, floats};

#[test]
fn tangents_add_up_and_die_with_their_arrays() -> Result<()> {
    let (x, other, accumulator) = (array(3f32)?, array(5f32)?, Accumulator::new());
    accumulator.watch(&x, &array(1f32)?)?;
    accumulator.watch(&x, &array(0.5f32)?)?;
    let (y, apart) = accumulator.record(|| Ok(((x.square()? * &other)?, other.square()?)))?;
    assert_eq!(accumulator.tangent(&y)?.unwrap().to_scalar::<f32>()?, 45.);
    assert!(accumulator.tangent(&apart)?.is_none() && accumulator.held_tangents() == 2);
    drop((x, y));
    assert_eq!(accumulator.held_tangents(), 0);
    Ok(())
}

#[test]
fn wrong_and_missing_tangents_are_errors() -> Result<()> {
    let (x, table, accumulator) = (array([3f32])?, Variable::new("table", [1f32, 2.])?, Accumulator::new());
    assert_fails(accumulator.watch(&x, &array(1f32)?), InvalidArgument, &["tangent", "[1]", "[]"]);
    assert_fails(accumulator.watch(&x, &array([1f64])?), InvalidArgument, &["float32", "float64"]);
    assert_fails(accumulator.watch(&table, &x), InvalidArgument, &["[2]", "[1]"]);
    assert_fails(accumulator.watch(array(1)?, &array(1)?), InvalidArgument, &["int32"]);
    accumulator.watch(&x, &x)?;
    let y = accumulator.record(|| call("PreventGradient").input(&x).output()?.square())?;
    assert_eq!(floats(Ok(y.clone())), [9.]);
    assert_fails(accumulator.tangent(&y), NotFound, &["PreventGradient"]);
    Ok(())
}

#[test]
fn variables_have_tangents_in_and_out_of_functions() -> Result<()> {
    let table = Variable::new("table", [1f32, 2., 3.])?;
    let body = || table.gather([2, 0])? * table.read()?.sum_all()?;
    let function = Function::new(|()| body());
    let tangents = [array([1f32, 0., 10.])?];
    for (_, tangent) in [jvp([&table], &tangents, body)?, jvp([&table], &tangents, || function.call(()))?] {
        assert_eq!(tangent.unwrap().to_vec::<f32>()?, [93., 17.]);
    }
    Ok(())
}

#[test]
fn outer_accumulators_and_tapes_see_the_inner_one_s_work() -> Result<()> {
    let ((x, tape), one) = (watched(2.0, Tape::new())?, [array(1f32)?]);
    let slope = || jvp([&x], &one, || x.pow(3)).map(|(_, tangent)| tangent.unwrap());
    assert_eq!(jvp([&x], &one, slope)?.1.unwrap().to_scalar::<f32>()?, 12.);
    assert_eq!(floats(tape.dense_gradient(&tape.record(slope)?, &x)), [12.]);
    Ok(())
}

#[test]
fn jacobians_and_hessian_products() -> Result<()> {
    let (x, weights) = (array([1f32, 2.])?, Variable::new("weights", [3f32, 4.])?);
    let found = jacobian(&x, || x.square()?.expand_dims(0)? * x.sum_all()?)?.unwrap();
    assert_eq!((&found.dims()?[..], found.to_vec::<f32>()?), (&[1, 2, 2][..], vec![7., 1., 4., 16.]));
    assert!(jacobian(&x, || weights.read())?.is_none());

    let (sources, vectors) = ([&x, weights.handle()], [array([1f32, 0.])?, array([0f32, 1.])?]);
    let products = hessian_vector_product(sources, &vectors, || x.square()? * &weights)?;
    assert_eq!(products.into_iter().map(|one| floats(Ok(one.unwrap()))).collect::<Vec<_>>(), [[6., 4.], [2., 0.]]);
    assert_fails(hessian_vector_product([&x], &vectors, || x.square()), InvalidArgument, &["2 tangents for 1"]);
    Ok(())
}
