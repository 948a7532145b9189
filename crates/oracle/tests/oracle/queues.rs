use tenrill_oracle::prelude::*;
use tenrill_proto::TensorShapeProto;

/// A queue of a float32 and a string, and one node of each op on it.
struct Queue {
    sessions: Sessions,
    feeds: [Value; 3],
    enqueue: Value,
    enqueue_many: Value,
    dequeue: Vec<Value>,
    many: Vec<Value>,
    up_to: Vec<Value>,
    close: [Value; 2],
    state: [Value; 2],
}

fn queue(op: &str, shapes: &[TensorShapeProto], attrs: &[(&str, i64)]) -> Queue {
    let g = graph();
    let types = [F32, DType::String];
    let maker = g.op(op).attr("component_types", types).attr("shapes", shapes.to_vec());
    let handle = attrs.iter().fold(maker, |node, &(name, value)| node.attr(name, value)).output();
    let on = |name: &str| g.op(&format!("Queue{name}{}", if op.ends_with("V2") { "V2" } else { "" })).input(handle);
    let feeds = [F32, DType::String, I32].map(|dtype| g.placeholder(dtype));
    let [enqueue, enqueue_many] = ["Enqueue", "EnqueueMany"].map(|name| on(name).inputs([feeds[0], feeds[1]]).node());
    let [many, up_to] =
        ["DequeueMany", "DequeueUpTo"].map(|name| on(name).input(feeds[2]).attr("component_types", types).outputs());
    let dequeue = on("Dequeue").attr("component_types", types).outputs();
    let close = [false, true].map(|cancels| on("Close").attr("cancel_pending_enqueues", cancels).node());
    let state = ["Size", "IsClosed"].map(|name| on(name).output());
    Queue { sessions: g.sessions(), feeds, enqueue, enqueue_many, dequeue, many, up_to, close, state }
}

impl Queue {
    fn put(&mut self, shape: &[usize]) -> Run<'_> {
        let run = self.sessions.run().feed(self.feeds[0], f32s(shape));
        run.feed(self.feeds[1], random(DType::String, &[])).target(self.enqueue)
    }

    fn put_many(&mut self, shape: &[usize], strings: usize) -> Run<'_> {
        let run = self.sessions.run().feed(self.feeds[0], f32s(shape));
        run.feed(self.feeds[1], random(DType::String, &[strings])).target(self.enqueue_many)
    }

    fn take(&mut self) -> Run<'_> {
        self.sessions.run().fetch_all(&self.dequeue)
    }

    fn take_many(&mut self, count: i32) -> Run<'_> {
        self.sessions.run().feed(self.feeds[2], count).fetch_all(&self.many)
    }

    fn take_up_to(&mut self, count: i32) -> Run<'_> {
        self.sessions.run().feed(self.feeds[2], count).fetch_all(&self.up_to)
    }

    fn close(&mut self, cancels: bool) -> Run<'_> {
        self.sessions.run().target(self.close[usize::from(cancels)])
    }

    fn check_state(&mut self) {
        self.sessions.run().fetch_all(self.state).check();
    }
}

#[test]
fn every_kind_fills_drains_and_closes() {
    for kind in ["FIFOQueue", "PaddingFIFOQueue", "RandomShuffleQueue"] {
        let shuffled = [("min_after_dequeue", 2), ("seed", 5), ("seed2", 6)];
        for version in ["", "V2"] {
            let attrs = if kind.starts_with("Random") { &shuffled[..] } else { &[] };
            let mut queue = queue(&format!("{kind}{version}"), &[shape(&[2]), shape(&[])], attrs);
            queue.put(&[2]).check();
            queue.put_many(&[9, 2], 9).check();
            queue.put_many(&[0, 2], 0).check();
            queue.put(&[3]).fails();
            queue.put_many(&[2, 2], 3).fails();
            queue.put_many(&[2], 2).fails();
            queue.check_state();
            queue.take().check();
            queue.take_many(3).check();
            queue.take_many(0).check();
            queue.take_many(-1).fails();
            queue.take_up_to(2).check();
            queue.close(false).check();
            queue.close(false).agrees();
            queue.close(true).check();
            queue.put(&[2]).fails();
            queue.take_many(5).fails();
            queue.check_state();
            queue.take().check();
            queue.take_up_to(5).check();
            queue.take_up_to(5).fails();
            queue.take().fails();
        }
    }
}

#[test]
fn batches_are_padded_or_need_shapes() {
    let mut padded = queue("PaddingFIFOQueueV2", &[shape(&[-1, 2, -1]), shape(&[])], &[]);
    for shape in [[1, 2, 3], [4, 2, 1], [0, 2, 2]] {
        padded.put(&shape).check();
    }
    padded.put(&[1, 3, 1]).fails();
    padded.take_many(0).check();
    padded.take_many(3).check();

    let mut free = queue("FIFOQueueV2", &[], &[]);
    free.put(&[3]).check();
    free.put_many(&[2, 1, 4], 2).check();
    free.take_many(1).fails();
    free.take().check();
    free.take().check();

    queue("FIFOQueueV2", &[shape(&[2])], &[]).put(&[2]).fails();
    queue("RandomShuffleQueueV2", &[], &[("capacity", 3), ("min_after_dequeue", 3)]).put(&[2]).fails();
}

#[test]
fn a_dequeue_and_its_enqueue_meet_in_one_run() {
    let g = graph();
    let handle =
        g.op("FIFOQueueV2").attr("component_types", [F32]).attr("shapes", [shape(&[])]).attr("capacity", 2).output();
    let batch = g.op("QueueDequeueManyV2").input(handle).input(7).attr("component_types", [F32]).output();
    let enqueue = g.op("QueueEnqueueManyV2").input(handle).inputs([f32s(&[8])]).node();
    let last = g.op("QueueDequeueV2").input(handle).attr("component_types", [F32]).output();
    let mut sessions = g.sessions();
    for _ in 0..2 {
        sessions.run().fetch(batch).target(enqueue).check();
        sessions.run().fetch(last).check();
    }
}

#[test]
fn nodes_share_a_queue_by_name_if_they_agree() {
    let g = graph();
    let handle = |capacity: i64| {
        g.op("FIFOQueueV2").attr("component_types", [I32]).attr("shared_name", "q").attr("capacity", capacity).output()
    };
    let enqueue = g.op("QueueEnqueueV2").input(handle(4)).inputs([7]).node();
    let sizes = [4, 5].map(|capacity| g.apply("QueueSizeV2", &[handle(capacity)]));
    let wrong_type = g.op("QueueEnqueueV2").input(handle(4)).inputs([7f32]).node();
    let mut sessions = g.sessions();
    sessions.run().target(enqueue).check();
    sessions.run().fetch(sizes[0]).check();
    sessions.run().fetch(sizes[1]).fails();
    sessions.run().target(wrong_type).fails();
}

#[test]
fn a_tensor_is_received_once_it_is_sent() {
    const DEVICE: &str = "/job:localhost/replica:0/task:0/device:CPU:0";
    for (send, receive) in [("Send", "Recv"), ("_Send", "_Recv"), ("_HostSend", "_HostRecv")] {
        let g = graph();
        let op = |op| {
            let node = g.op(op).attr("tensor_name", "t").attr("send_device_incarnation", 1);
            node.attr("send_device", DEVICE).attr("recv_device", DEVICE)
        };
        let received = [F32, I32].map(|dtype| op(receive).attr("tensor_type", dtype).output());
        let sent = op(send).input([1f32, 2.0]).node();
        let mut sessions = g.sessions();
        sessions.run().fetch(received[0]).target(sent).expect([[1f32, 2.0]]);
        sessions.run().fetch(received[1]).target(sent).expect_code(Code::InvalidArgument);
    }
}
