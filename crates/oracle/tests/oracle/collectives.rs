use tenrill_oracle::prelude::*;

/// A member of a group of three, in either version of an op.
fn member<'a>(g: &'a Builder, op: &str, device: usize, input: Option<Input>) -> NodeBuilder<'a> {
    let node = input.into_iter().fold(g.op(op), NodeBuilder::input).device(&format!("/device:CPU:{device}"));
    match op {
        "CollectiveBcastSendV2" | "CollectiveBcastRecvV2" => node.input(3).input(1).input(7),
        _ if op.ends_with("V2") => node.input(3).input(1).input(7).inputs([0; 0]),
        _ => node.attr("group_size", 3).attr("group_key", 1).attr("instance_key", 7),
    }
}

/// The devices come out of their order, which must not change their ranks.
const DEVICES: [usize; 3] = [2, 0, 1];

fn run_twice(g: &Builder, results: [Value; 3]) {
    let mut sessions = g.sessions();
    sessions.run().fetch_all(results).check();
    sessions.run().fetch_all(results).check();
}

fn reducing<'a>(node: NodeBuilder<'a>, merge: &str, last: &str) -> NodeBuilder<'a> {
    node.attr("merge_op", merge).attr("final_op", last)
}

#[test]
fn reductions() {
    for (merge, last, dtype) in
        [("Add", "Id", F32), ("Add", "Div", I32), ("Mul", "Id", F64), ("Min", "Id", I64), ("Max", "Div", F16)]
    {
        for op in ["CollectiveReduce", "CollectiveReduceV2"] {
            let g = graph();
            let results = DEVICES.map(|device| {
                let node = reducing(member(&g, op, device, Some(random(dtype, &[5, 2]))), merge, last);
                if op.ends_with("V2") { node } else { node.attr("subdiv_offsets", [0]) }.output()
            });
            run_twice(&g, results);
        }
    }
}

#[test]
fn gathers() {
    for op in ["CollectiveGather", "CollectiveGatherV2"] {
        let g = graph();
        let results = DEVICES.map(|device| {
            let node = member(&g, op, device, Some(f32s(&[6, 2])));
            if op.ends_with("V2") { node } else { node.attr("shape", shape(&[6, 2])) }.output()
        });
        run_twice(&g, results);
    }
}

#[test]
fn broadcasts() {
    let g = graph();
    let receive =
        |device| member(&g, "CollectiveBcastRecv", device, None).attr("T", F32).attr("shape", shape(&[4])).output();
    let send = member(&g, "CollectiveBcastSend", 1, Some(f32s(&[4]))).attr("shape", shape(&[4])).output();
    run_twice(&g, [receive(0), send, receive(2)]);

    let g = graph();
    let receive = |device| member(&g, "CollectiveBcastRecvV2", device, None).input([2, 2]).attr("T", I64).output();
    run_twice(&g, [receive(0), receive(1), member(&g, "CollectiveBcastSendV2", 2, Some(i64s(&[2, 2]))).output()]);
}

#[test]
fn each_member_gets_its_piece_of_a_sum() {
    let scatter = |len| {
        let g = graph();
        let part = |device| member(&g, "CollectiveReduceScatterV2", device, Some(iota(&[len])));
        let results = DEVICES.map(|device| reducing(part(device), "Add", "Id").output());
        (g.sessions(), results)
    };
    let (mut sessions, results) = scatter(6);
    sessions.run().fetch_all(results).expect([[12f32, 15.0], [0.0, 3.0], [6.0, 9.0]]);
    let (mut sessions, results) = scatter(4);
    sessions.run().fetch_all(results).expect_code(Code::InvalidArgument);
}

#[test]
fn sums_follow_the_ranks_and_not_the_arrivals() {
    let g = graph();
    let part = |device: usize| member(&g, "CollectiveReduceV2", device, Some(scalar([1e30f32, -1e30, 1.0][device])));
    let results = DEVICES.map(|device| reducing(part(device), "Add", "Id").output());
    g.sessions().run().fetch_all(results).expect([1f32; 3]);
}

#[test]
fn each_member_gets_its_piece_of_every_input() {
    let g = graph();
    let part = |device: usize| vector(&[0, 1, 2].map(|piece| 10 * device as i32 + piece));
    let results = DEVICES.map(|device| member(&g, "CollectiveAllToAllV2", device, Some(part(device))).output());
    g.sessions().run().fetch_all(results).expect([[2, 12, 22], [0, 10, 20], [1, 11, 21]]);
}
