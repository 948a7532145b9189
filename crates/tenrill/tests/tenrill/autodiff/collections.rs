use tenrill::DType::F64;
use tenrill::autodiff::{GradientCheck, Mode};
use tenrill::{Array, CallBuilder, Result, call};

use super::{check_twice, differentiated, doubles};

fn list(op: &str, input: &Array) -> CallBuilder {
    call(format!("TensorList{op}")).input(input)
}

fn read(op: &str, from: &Array) -> CallBuilder {
    list(op, from).attr("element_dtype", F64)
}

#[test]
fn lists() {
    check_twice(&[doubles(&[3, 2]), doubles(&[2])], |x| {
        let rows = list("FromTensor", &x[0]).input(-1).output()?;
        let set = list("SetItem", &rows).input(4).input(&x[1]).attr("resize_if_index_out_of_bounds", true).output()?;
        let pushed =
            list("PushBack", &list("SetItem", &set).input(0).input(x[1].sin()).output()?).input(&x[1]).output()?;
        let [popped, last] = read("PopBack", &pushed).input(-1).outputs()?;
        let scattered = list("ScatterIntoExistingList", &rows).input(x[0].square()).input([4, 0, 5]).output()?;
        Ok(vec![
            last,
            read("Stack", &popped).input(-1).output()?,
            read("GetItem", &rows).input(1).input(-1).output()?,
            read("Gather", &scattered).input([5, 1, 5, 0]).input(-1).output()?,
            read("Stack", &list("Resize", &rows).input(2).output()?).input(-1).output()?,
        ])
    });
    check_twice(&[doubles(&[3, 2])], |x| {
        let pieces = list("Split", &x[0]).input(-1).input([1, 2]).output()?;
        let scattered = list("ScatterV2", &x[0]).input([3, 0, 1]).input(-1).input(5).output()?;
        Ok(vec![
            read("Concat", &pieces).all()?.remove(0),
            read("GetItem", &pieces).input(1).input(-1).output()?,
            read("ConcatV2", &scattered).input(-1).input([0i64; 0]).all()?.remove(0),
            read("GetItem", &list("Scatter", &x[0]).input([2, 0, 1]).input(-1).output()?)
                .input(0)
                .input(-1)
                .output()?,
        ])
    });
}

#[test]
fn optionals() {
    check_twice(&[doubles(&[3]), doubles(&[])], |x| {
        let optional = call("OptionalFromValue").inputs(x).output()?;
        let shapes: Vec<_> = x.iter().map(Array::shape).collect();
        let get = call("OptionalGetValue").input(optional).attr("output_types", [F64; 2]).attr("output_shapes", shapes);
        Ok(vec![
            get.clone().all()?.remove(0),
            get.all()?.iter().try_fold(x[1].clone(), |product, part| product * part)?,
        ])
    });
}

#[test]
fn arrays() {
    let body = |x: &[Array]| -> Result<Vec<Array>> {
        let new = || call("TensorArrayV3").input(3).attr("dtype", F64).attr("clear_after_read", false).outputs();
        let ([rows, flow], [pieces, start]) = (new()?, new()?);
        let on = |op: &str, handle: &Array| call(format!("TensorArray{op}V3")).input(handle);
        let flow = on("Write", &rows).input(1).input(&x[1]).input(flow).output()?;
        let flow = on("Scatter", &rows).input([2, 0]).input(&x[0]).input(flow).output()?;
        let split = on("Split", &pieces).input(&x[0]).input([1, 0, 1]).input(start).output()?;
        Ok(vec![
            on("Read", &rows).input(1).input(&flow).attr("dtype", F64).output()?,
            on("Gather", &rows).input([1, 2]).input(&flow).attr("dtype", F64).output()?,
            on("Concat", &pieces).input(split).attr("dtype", F64).all()?.remove(0),
        ])
    };
    let mut check = GradientCheck::default();
    check.modes.retain(|&mode| mode != Mode::Forward);
    let inputs = [doubles(&[2, 2]), doubles(&[2])];
    check.run(&inputs, body).unwrap();
    check.run(&inputs, differentiated(body)).unwrap();
}
