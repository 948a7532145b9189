//! The rarer control ops, temporary variables, and tensors of lists.

use std::time::UNIX_EPOCH;

use tenrill_oracle::prelude::*;

#[test]
fn counted_loops() {
    let g = graph();
    let body = g.function("body", &[I32, I32], |f, x| {
        vec![f.op("Add").input(f.op("Mul").input(x[1]).input(3).output()).input(x[0]).output()]
    });
    let repeat = |[start, limit, delta]: [i32; 3]| {
        g.op("For").input(start).input(limit).input(delta).inputs([[1, 2]]).attr("body", &body).output()
    };
    let (good, bad) = ([[0, 5, 2], [4, -3, -3], [2, 2, 0]].map(repeat), [[0, 5, -1], [0, 5, 0]].map(repeat));
    let mut sessions = g.sessions();
    sessions.run().fetch_all(good).check();
    bad.into_iter().for_each(|result| drop(sessions.run().fetch(result).fails()));
}

#[test]
fn batched_and_remote_calls() {
    let g = graph();
    let add = g.function("add", &[F32, F32], |f, x| vec![f.apply("Add", &[x[0], x[1]])]);
    let (x, y) = (g.constant(f32s(&[2, 3])), g.constant(f32s(&[3])));
    let batched = (g.op("BatchFunction").inputs([x]).inputs([y]).attr("f", &add).attr("Tout", [F32]))
        .attr("num_batch_threads", 1)
        .attr("max_batch_size", 2)
        .attr("batch_timeout_micros", 10)
        .output();
    let remote = |target| g.op("RemoteCall").input(target).inputs([x, y]).attr("f", &add).attr("Tout", [F32]).output();
    let (near, far) =
        (["/job:localhost/replica:0/task:0/cpu:0", "/device:CPU:0"].map(remote), remote("/job:other/task:3"));
    let mut sessions = g.sessions();
    sessions.run().fetch(batched).fetch_all(near).check();
    sessions.run().fetch(far).expect_code(Code::Unimplemented);
}

#[test]
fn small_ops() {
    for names in [&["GPU", "CPU"][..], &["TPU"], &[]] {
        case("DeviceIndex").attr("device_names", names).check();
    }
    case("SyncDevice").check();
    for input in [scalar(0f32), scalar(2f32), f32s(&[0, 2]), filled(&[1], 0.0)] {
        case("ToBool").input(input).sweep_over("T", &[F32, F64, I32, I64, U8, DType::Bool]).check();
    }
    ["", "text"].into_iter().for_each(|text| drop(case("ToBool").input(text).check()));
    for op in ["GuaranteeConst", "DeepCopy"] {
        case(op).input(f32s(&[2, 3])).sweep_over("T", &[F32, F16, I64, DType::Bool, DType::String]).check();
    }
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let (g, before) = (graph(), now());
    let clock = g.apply("Timestamp", &[]);
    let time = g.sessions().run().fetch(clock).shapes_only().check().remove(0);
    assert!((before..=now()).contains(time.item::<f64>().unwrap()));
}

#[test]
fn selected_and_temporary_variables() {
    let g = graph();
    let variable = |op| g.op(op).attr("dtype", I32).attr("shape", shape(&[2]));
    let set = |variable, value: [i32; 2]| g.op("Assign").input(variable).input(value).output();
    let (variables, index) = ([0, 1].map(|_| variable("VariableV2").output()), g.placeholder(I32));
    let initial = [set(variables[0], [1, 2]), set(variables[1], [3, 4])];
    let grow = |variable| g.op("AssignAdd").input(variable).input([10, 20]).output();
    let chosen = grow(g.op("RefSelect").input(index).inputs(variables).output());
    let temporary = grow(set(variable("TemporaryVariable").attr("var_name", "t").output(), [5, 6]));
    let last = g.op("DestroyTemporaryVariable").input(temporary).attr("var_name", "t").output();
    let mut sessions = g.sessions();
    sessions.run().fetch_all(initial).check();
    sessions.run().feed(index, 1).fetch(chosen).check();
    sessions.run().fetch_all(variables).check();
    sessions.run().feed(index, 2).fetch(chosen).fails();
    (0..2).for_each(|_| drop(sessions.run().fetch(last).check()));
}

#[test]
fn tensors_of_lists() {
    let g = graph();
    // TensorFlow would refuse the whole graph for shapes that it knew to be wrong.
    let opaque = |input: Input| g.op("PlaceholderWithDefault").input(input).attr("shape", unknown_shape()).output();
    let list = |shape: &[usize]| {
        g.op("TensorListFromTensor").input(f32s(shape)).input(opaque([shape[1] as i32].into())).output()
    };
    let stack = |list| g.op("TensorListStack").input(list).input(-1).attr("element_dtype", F32).output();
    let both = |lists| g.op("Unpack").input(lists).attr("num", 2).outputs().into_iter().map(stack).collect::<Vec<_>>();
    let concat = |a, b| g.op("TensorListConcatLists").input(a).input(b).attr("element_dtype", F32).output();
    let lists = g.op("Pack").inputs([list(&[1, 3]), list(&[0, 3])]).output();
    let push = |shape: &[usize]| g.op("TensorListPushBackBatch").input(lists).input(opaque(f32s(shape))).output();
    let good = [both(push(&[2, 3])), both(concat(lists, push(&[2, 3]))), both(lists)].concat();
    let single = stack(concat(list(&[2, 3]), list(&[1, 3])));
    let bad = [push(&[3, 3]), push(&[2, 4])];
    let bad = bad.map(|lists| both(lists)[0]);
    let misshapen = stack(concat(list(&[2, 3]), list(&[1, 4])));
    let mut sessions = g.sessions();
    sessions.run().fetch_all(good).fetch(single).check();
    bad.into_iter().chain([misshapen]).for_each(|result| drop(sessions.run().fetch(result).fails()));
}
