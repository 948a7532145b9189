//! Operators, literals, typed ops and variables.

use tenrill::Code::{InvalidArgument, NotFound};
use tenrill::DType::{F16, F32, F64, I32, I64, U8};
use tenrill::{Array, Bool, Result, Tensor, Variable, array, array_of, call, ones, ops, random_normal, zeros};

use crate::{assert_fails, floats};

#[test]
fn a_formula_takes_arrays_results_and_numbers() -> Result<()> {
    let (x, y) = (array([1f32, 2.])?, array([[10f32], [20.]])?);
    assert_eq!(floats(&x * 2 + &y), [12., 14., 22., 24.]);
    assert_eq!(floats(1.5 - &x), [0.5, -0.5]);
    assert_eq!(floats(4 / &x), [4., 2.]);
    assert_eq!(floats(&x + x.square()), [2., 6.]);
    assert_eq!(floats(-&x), [-1., -2.]);
    assert_eq!(floats((x.gt(1) | x.lt(0)?)?.select(&x, [7, 8])), [7., 2.]);
    assert_eq!(floats(y.matmul([[1, 2]])?.t()?.mean([0])), [15., 30.]);
    assert_eq!(floats(Array::concat([&x, &x], 0)?.reshape([2, -1])?.sum_all()), [6.]);
    assert_eq!((array([7, -7])? / 2)?.to_vec::<i32>()?, [3, -3]);
    assert_eq!((!array([true])?)?.to_vec::<Bool>()?, [false.into()]);
    Ok(())
}

#[test]
fn a_literal_takes_the_dtype_that_is_implied_or_keeps_its_own() -> Result<()> {
    assert_eq!(
        [array(1.0)?, array(1i64)?, array([1usize])?, array(vec![1u8])?].map(|x| x.dtype()),
        [F64, I64, I32, U8]
    );
    assert_eq!((ones(F16, [2])? * 0.5)?.dtype(), F16);
    assert_eq!(ops::pow(2, array(3f32))?.to_scalar::<f32>()?, 8.);
    assert_eq!(Array::stack([array(1i64).into(), tenrill::Arg::from(2)], 0)?.to_vec::<i64>()?, [1, 2]);
    assert_eq!(array(i64::MAX)?.to_scalar::<i64>()?, i64::MAX);
    assert_eq!(zeros(F32, [2, 0, 3])?.dims()?[..], [2, 0, 3]);
    assert_eq!(array("text")?.tensor()?, Tensor::string("text"));

    assert_fails(array(1)? * 0.5, InvalidArgument, &["0.5", "int32"]);
    assert_fails(array_of(U8, 256), InvalidArgument, &["256", "uint8"]);
    assert_fails(array(1f32)? + true, InvalidArgument, &["float32", "bool"]);
    assert_fails(array(vec![vec![1], vec![2, 3]]), InvalidArgument, &["rows"]);
    Ok(())
}

#[test]
fn the_first_error_reaches_the_end_of_a_formula() -> Result<()> {
    let x = array([1f32, 2.])?;
    assert_fails(x.reshape([3]) * &x + &x, InvalidArgument, &["reshape"]);
    assert_fails(&x + array([1.0, 2.0]), InvalidArgument, &["AddV2", "float32", "float64"]);
    assert_fails(call("Nothing").output(), NotFound, &["Nothing"]);
    assert_fails(call("Mul").input(&x).output(), InvalidArgument, &["Mul", "\"y\""]);
    assert_fails(call("Neg").inputs([&x, &x]).output(), InvalidArgument, &["Neg", "one array"]);
    assert_fails(call("Unique").input(&x).output(), InvalidArgument, &["2 outputs"]);
    Ok(())
}

#[test]
fn typed_ops_take_lists_and_attrs() -> Result<()> {
    let x = ops::range(0f32, 4, 1)?;
    let halves = ops::split(0, &x, 2)?;
    assert_eq!(floats(ops::add_n(&halves)), [2., 4.]);
    assert_eq!(floats(ops::Cumsum::new().reverse(true).exclusive(true).call(&x, 0)), [6., 5., 3., 0.]);
    assert_eq!(floats(ops::conv2d(x.reshape([1, 2, 2, 1]), ones(F32, [2, 2, 1, 1]), &[1; 4], "VALID")), [6.]);
    assert_fails(ops::conv2d(&x, &x, &[1; 4], "WIDE"), InvalidArgument, &["padding", "WIDE"]);
    assert_eq!(floats(random_normal([3], 1)), floats(random_normal([3], 1)));
    assert_ne!(floats(random_normal([3], 1)), floats(random_normal([3], 2)));
    Ok(())
}

#[test]
fn a_variable_keeps_its_dtype_and_shape_and_leaves_earlier_reads_alone() -> Result<()> {
    let (v, twin) = (Variable::new("v", [1f32, 2.])?, Variable::new("v", [0f32])?);
    let before = v.read();
    v.assign_add([10, 10])?;
    v.assign_sub(&v.clone().read()? * 0.5)?;
    assert_eq!(
        (floats(before), floats(v.gather([1, 0])), floats(twin.read())),
        (vec![1., 2.], vec![6., 5.5], vec![0.])
    );
    assert_fails(v.assign([1, 2, 3]), InvalidArgument, &["variable v"]);
    assert_fails(v.assign(array([1, 2])), InvalidArgument, &["variable v", "int32"]);
    assert_eq!(floats(v.read()), [5.5, 6.]);
    Ok(())
}
