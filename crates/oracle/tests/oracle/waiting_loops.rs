//! Loops whose turns wait, for each other's nodes or for those outside.
//!
//! The results are stated, since TensorFlow runs collectives in a loop only after rewrites that these tests turn off.

use tenrill_oracle::prelude::*;

const STATE: &[DType] = &[F32, DType::Resource];

fn enqueue(g: &Builder, queue: Value, value: Value) -> Value {
    g.op("QueueEnqueueV2").input(queue).inputs([value]).node()
}

fn dequeue(g: &Builder, queue: Value) -> Value {
    g.op("QueueDequeueV2").input(queue).attr("component_types", [F32]).output()
}

/// Four times `x`, by a reduction between two devices.
fn reduced(g: &Builder, x: Value, devices: [&str; 2]) -> Value {
    let member = |device| {
        let node = g.op("CollectiveReduceV2").input(x).input(2).input(1).input(7).inputs([0; 0]);
        node.attr("merge_op", "Add").attr("final_op", "Id").device(device).output()
    };
    g.apply("AddV2", &devices.map(member))
}

/// Repeats `step`, from 1 on, while `measure` of the value is below 3.
fn check_loop(expected: f32, measure: fn(&Builder, Value) -> Value, step: fn(&Builder, Value, Value) -> Value) {
    let g = graph();
    let cond =
        g.function("cond", STATE, |f, state| vec![f.op("Less").input(measure(f, state[0])).input(3f32).output()]);
    let body = g.function("body", STATE, |f, state| vec![step(f, state[0], state[1]), state[1]]);
    let queue = g.op("FIFOQueueV2").attr("component_types", [F32]).output();
    let repeat = g.op("While").inputs([g.constant(1f32), queue]).attr("cond", &cond).attr("body", &body);
    let result = repeat.outputs()[0];
    g.sessions().run().fetch(result).expect([expected]);
}

#[test]
fn collectives_meet_within_a_turn() {
    check_loop(4.0, |_, x| x, |f, x, _| reduced(f, x, ["/cpu:0", "/cpu:1"]));
    check_loop(1.0, |f, x| reduced(f, x, ["/cpu:0", "/cpu:1"]), |f, x, _| f.apply("AddV2", &[x, x]));
}

#[test]
fn a_dequeue_waits_for_an_enqueue_of_the_same_turn() {
    check_loop(
        4.0,
        |_, x| x,
        |f, x, queue| {
            let sum = f.apply("AddV2", &[dequeue(f, queue), x]);
            f.op("Identity").input(sum).after(enqueue(f, queue, x)).output()
        },
    );
}

#[test]
fn a_turn_waits_for_a_node_outside_the_loop() {
    let g = graph();
    let cond = g.function("cond", STATE, |f, state| vec![f.op("Less").input(state[0]).input(3f32).output()]);
    let step = |f: &Builder, queue| reduced(f, dequeue(f, queue), ["/cpu:0", "/cpu:1"]);
    let body = g.function("body", STATE, |f, state| vec![step(f, state[1]), state[1]]);
    let queue = g.op("FIFOQueueV2").attr("component_types", [F32]).output();
    let result = g.op("While").inputs([g.constant(1f32), queue]).attr("cond", &cond).attr("body", &body).outputs()[0];
    let outside = enqueue(&g, queue, g.constant(2f32));
    let joined = g.op("Identity").input(result).after(outside).output();
    g.sessions().run().fetch(joined).expect([8f32]);
}
