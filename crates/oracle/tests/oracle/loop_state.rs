//! What the gradients of loops and branches keep and add up.

use tenrill_oracle::prelude::*;
use tenrill_proto::{GraphDef, Message};

#[test]
fn stacks_pop_in_reverse() {
    for version in ["", "V2"] {
        let g = graph();
        let op = |name: &str| g.op(&format!("{name}{version}"));
        let stack = if version.is_empty() { op("Stack") } else { op("Stack").input(2) }.attr("elem_type", F32).output();
        let push = |after, len| op("StackPush").input(stack).input(f32s(&[len])).after(after).output();
        let pop = |after| op("StackPop").input(stack).attr("elem_type", F32).after(after).output();
        let full = push(push(stack, 1), 2);
        let top = pop(full);
        let bottom = pop(top);
        let (beyond, over) = (pop(bottom), push(full, 3));
        let closed = pop(op("StackClose").input(stack).after(full).node());
        let mut sessions = g.sessions();
        for _ in 0..2 {
            sessions.run().fetch_all([full, top, bottom]).check();
        }
        sessions.run().fetch(beyond).fails();
        sessions.run().fetch(closed).fails();
        sessions.run().fetch(over).agrees();
    }
}

#[test]
fn arrays_of_gradients_sum_their_writes_and_start_as_zeros() {
    let g = graph();
    let array = g.op("TensorArrayV3").input(2).attr("dtype", F32).outputs();
    let write = |array: &[Value], index: i32, shape: &[usize]| {
        let node = g.op("TensorArrayWriteV3").input(array[0]).input(index).input(f32s(shape)).input(array[1]);
        [array[0], node.output()]
    };
    let read = |array: &[Value], index: i32| {
        g.op("TensorArrayReadV3").input(array[0]).input(index).input(array[1]).attr("dtype", F32).output()
    };
    let array = write(&write(&array, 0, &[2]), 1, &[3]);
    let cleared = read(&array, 1);
    let gradient = |source: &str, flow| {
        g.op("TensorArrayGradV3").input(array[0]).input(flow).attr("source", source).after(cleared).outputs()
    };
    let first = write(&gradient("a", array[1]), 0, &[2]);
    let second = write(&gradient("a", first[1]), 0, &[2]);
    let wide =
        g.op("TensorArrayGradWithShape").input(array[0]).input(array[1]).input([4]).attr("source", "w").outputs();
    let reads = [read(&second, 0), read(&second, 1), read(&gradient("b", second[1]), 0), read(&wide, 0)];
    let (outside, unlike) = (write(&first, 2, &[2])[1], write(&first, 0, &[5])[1]);
    let mut sessions = g.sessions();
    sessions.run().fetch_all(reads).check();
    sessions.run().fetch(outside).fails();
    sessions.run().fetch(unlike).fails();
}

#[test]
fn lists_are_added_and_zeroed() {
    let g = graph();
    let list = |len: i32, set: &[i32]| {
        let empty = g.op("TensorListReserve").input([2]).input(len).attr("element_dtype", F32).output();
        set.iter().fold(empty, |list, &at| g.op("TensorListSetItem").input(list).input(at).input(f32s(&[2])).output())
    };
    let stack = |list| g.op("TensorListStack").input(list).input([2]).attr("element_dtype", F32).output();
    let sum = g.op("AddN").inputs([list(4, &[0, 1]), list(4, &[1, 2]), list(4, &[1])]).output();
    let (results, unlike) = ([sum, g.apply("ZerosLike", &[sum])], g.op("AddN").inputs([sum, list(3, &[])]).output());
    let (results, unlike) = (results.map(stack), stack(unlike));
    let mut sessions = g.sessions();
    sessions.run().fetch_all(results).check();
    sessions.run().fetch(unlike).fails();
}

#[test]
fn optionals_are_read_added_and_zeroed() {
    let g = graph();
    let x = g.placeholder(F32);
    let some = g.op("OptionalFromValue").inputs([x, g.constant(i32s(&[]))]).output();
    let none = g.op("OptionalNone").output();
    let get = |optional| {
        let node = g.op("OptionalGetValue").input(optional).attr("output_types", [F32, I32]);
        node.attr("output_shapes", [shape(&[-1]), shape(&[])]).outputs()
    };
    let (sum, zeros) = (|a, b| g.op("AddN").inputs([a, b]).output(), |a| g.apply("ZerosLike", &[a]));
    let values = [some, sum(some, some), zeros(some)].map(get).concat();
    let flags = [some, none, sum(none, none), zeros(none)].map(|optional| g.apply("OptionalHasValue", &[optional]));
    let wrong = [none, sum(some, none)].map(|optional| get(optional)[0]);
    let mut sessions = g.sessions();
    sessions.run().feed(x, f32s(&[3])).fetch_all(&values).fetch_all(flags).check();
    sessions.run().feed(x, f32s(&[3, 1])).fetch(values[0]).fails();
    for fetch in wrong {
        sessions.run().feed(x, f32s(&[3])).fetch(fetch).fails();
    }
}

#[test]
fn a_fake_parameter_has_its_known_sizes() {
    for declared in [shape(&[2, 3]), shape(&[-1, 3]), unknown_shape()] {
        case("FakeParam").attr("dtype", F32).attr("shape", declared).shapes_only().check();
    }
}

fn train(version: &str) {
    let file = std::fs::read(fixture("loop_gradients").join(format!("{version}.pb"))).unwrap();
    let mut sessions = Sessions::of_graph(&GraphDef::decode(&file[..]).unwrap());
    sessions.run().target("init").check();
    for (steps, p) in [(3, true), (3, false), (1, true), (3, true)] {
        sessions.run().feed("x", f32s(&[steps, 4])).feed("p", p).target("train").check();
        sessions.run().feed("x", f32s(&[2, 4])).feed("p", p).fetch("loss").tolerance(1e-4).check();
    }
}

#[test]
fn training_through_stacks_and_arrays_follows_tensorflow() {
    train("v1");
}

#[test]
fn training_through_lists_and_optionals_follows_tensorflow() {
    train("v2");
}
