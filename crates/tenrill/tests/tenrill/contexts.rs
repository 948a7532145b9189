//! Devices, executors and the parallel device.

use tenrill::Code::InvalidArgument;
use tenrill::{Array, Context, ContextOptions, Executor, Function, PlacementPolicy, Result, SessionOptions, Variable};
use tenrill::{array, call, device_of, on_device};

use crate::{assert_fails, floats};

fn two_cpus(policy: PlacementPolicy) -> Context {
    let session = SessionOptions { cpu_devices: 2, ..Default::default() };
    Context::new(&ContextOptions { session, policy, ..Default::default() })
}

#[test]
fn ops_run_on_the_innermost_device() -> Result<()> {
    let context = two_cpus(PlacementPolicy::default());
    let (entered, devices) = (context.enter(), context.devices());
    let x = array([1f32, 2.])?;
    let [outer, inner] = on_device("/cpu:1", || Ok([(&x + 1)?, on_device("/cpu:0", || &x + 1)?]))?;
    assert_eq!([&inner, &outer].map(|array| device_of(array).unwrap())[..], devices);
    assert_eq!(floats(Function::new(|x: Array| on_device("/cpu:1", || &x * 2)? + &x).call(outer)), [6., 9.]);

    drop(entered);
    assert_fails(on_device("/cpu:1", || &x + 1), InvalidArgument, &["CPU:1"]);
    Ok(())
}

#[test]
fn an_explicit_policy_needs_a_copy() -> Result<()> {
    let context = two_cpus(PlacementPolicy::Explicit);
    let _entered = context.enter();
    let x = array([1f32])?;
    assert_fails(on_device("/cpu:1", || -&x), InvalidArgument, &["CPU:1"]);
    assert_eq!(floats(on_device("/cpu:1", || context.copy(&x, "CPU:1")?.neg())), [-1.]);
    Ok(())
}

#[test]
fn an_asynchronous_error_waits_for_a_read() -> Result<()> {
    let context = Context::new(&ContextOptions::default());
    let _entered = context.enter();
    context.set_executor(Executor::asynchronous(0));
    let x = (array([1f32, 2.])? * 2)?;
    let wrong = x.gather([5], 0)?;
    assert_fails(wrong.tensor(), InvalidArgument, &["5"]);
    assert_fails(context.wait(), InvalidArgument, &["5"]);
    assert_eq!(floats(x + 1), [3., 5.]);
    Ok(())
}

#[test]
fn a_parallel_device_runs_each_op_on_each_component() -> Result<()> {
    let context = two_cpus(PlacementPolicy::default());
    let device = context.add_parallel_device("/job:localhost/replica:0/task:0/device:CUSTOM:0", &["CPU:0", "CPU:1"])?;
    let parts =
        |array: &Array| device.unpack(array).unwrap().into_iter().map(|part| floats(Ok(part))).collect::<Vec<_>>();
    let x = device.pack(&[array([1f32])?, array([2f32, 3.])?])?;
    let y = device.run(|| {
        let total = Variable::new("total", 10f32)?;
        total.assign_add(x.sum(0))?;
        Function::new(|x: Array| x * &total).call((&x + 1)?)
    })?;
    assert_eq!(parts(&y), [vec![22.], vec![45., 60.]]);

    let started = device.start(call("Mul").input(&x).input(2))?;
    assert_eq!(parts(&started.join()?[0]), [vec![2.], vec![4., 6.]]);
    let unpacked = array(1f32)?;
    assert_fails(device.run(|| &x + &unpacked), InvalidArgument, &["pack"]);
    Ok(())
}

#[test]
fn a_tape_sees_a_copy() -> Result<()> {
    let context = two_cpus(PlacementPolicy::default());
    let _entered = context.enter();
    let x = array([3f32])?;
    let (_, found) = tenrill::gradients([&x], || context.copy(&x, "CPU:1")? * &x)?;
    assert_eq!(floats(found[0].as_ref().unwrap().dense()), [6.]);
    Ok(())
}
