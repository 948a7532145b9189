//! Runs that wait for runs on other threads.

use std::sync::Arc;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use tenrill_graph::{Graph, Output, Outputs, split_tensor_name};
use tenrill_ops::state::collective;
use tenrill_oracle::prelude::*;
use tenrill_runtime::{Request, Session, SessionOptions};
use tenrill_tensor::{Result, error};

const SHORT: Option<Duration> = Some(Duration::from_millis(20));
/// Only a test that fails waits this long.
const LONG: Option<Duration> = Some(Duration::from_secs(20));

struct Running(Session);

impl Running {
    fn new(g: &Builder) -> Self {
        let mut graph = Graph::new(tenrill_ops::registry());
        graph.import(g.to_graph_def(), &Default::default()).unwrap();
        Self(Session::new(Arc::new(graph.into()), &SessionOptions { cpu_devices: 3, ..Default::default() }))
    }

    /// Fetches a value, or runs a node that has none.
    fn run(&self, node: Value, timeout: Option<Duration>) -> Result<Outputs> {
        let graph = self.0.graph().read();
        let id = graph.find(split_tensor_name(&node.to_string()).0).unwrap();
        let fetch = Some(Output { node: id, index: 0 }).filter(|&output| graph.check_output(output).is_ok());
        drop(graph);
        self.0.run(Request { fetches: fetch.as_slice(), targets: &[id], timeout, ..Default::default() })
    }

    fn integers(&self, node: Value) -> Vec<i64> {
        self.run(node, LONG).unwrap()[0].integers().unwrap().to_vec()
    }

    fn wait_until(&self, size: Value, expected: i64) {
        let start = Instant::now();
        while self.integers(size) != [expected] {
            assert!(Some(start.elapsed()) < LONG, "the size never became {expected}");
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn code(run: ScopedJoinHandle<Result<Outputs>>) -> Code {
    run.join().unwrap().unwrap_err().code()
}

struct Queue<'a>(&'a Builder, Value);

impl<'a> Queue<'a> {
    fn new(g: &'a Builder, capacity: i64) -> Self {
        let node = g.op("FIFOQueueV2").attr("component_types", [I32]).attr("shapes", [shape(&[])]);
        Self(g, node.attr("capacity", capacity).output())
    }

    fn put(&self, values: &[i32]) -> Value {
        self.0.op("QueueEnqueueManyV2").input(self.1).inputs([vector(values)]).node()
    }

    fn take(&self, count: i32) -> Value {
        self.0.op("QueueDequeueManyV2").input(self.1).input(count).attr("component_types", [I32]).output()
    }

    fn close(&self, cancels: bool) -> Value {
        self.0.op("QueueCloseV2").input(self.1).attr("cancel_pending_enqueues", cancels).node()
    }

    fn size(&self) -> Value {
        self.0.apply("QueueSizeV2", &[self.1])
    }
}

#[test]
fn blocked_dequeues_are_woken_in_their_order() {
    let g = graph();
    let queue = Queue::new(&g, 2);
    let (one, rest, size) = (queue.put(&[1]), queue.put(&[2, 3, 4, 5, 6]), queue.size());
    let (first, second) = (queue.take(4), queue.take(2));
    let session = Running::new(&g);
    session.run(one, LONG).unwrap();
    thread::scope(|scope| {
        let first = scope.spawn(|| session.integers(first));
        session.wait_until(size, 0);
        let second = scope.spawn(|| session.integers(second));
        session.run(rest, LONG).unwrap();
        assert_eq!([first, second].map(|run| run.join().unwrap()), [vec![1, 2, 3, 4], vec![5, 6]]);
    });
}

#[test]
fn a_run_that_times_out_loses_no_element() {
    let g = graph();
    let queue = Queue::new(&g, 3);
    let (fill, more, too_many, all) = (queue.put(&[1, 2, 3]), queue.put(&[4]), queue.take(5), queue.take(3));
    let size = queue.size();
    let session = Running::new(&g);
    session.run(fill, LONG).unwrap();
    for blocked in [too_many, more, too_many] {
        assert_eq!(session.run(blocked, SHORT).unwrap_err().code(), Code::DeadlineExceeded);
    }
    assert_eq!((session.integers(all), session.integers(size)), (vec![1, 2, 3], vec![0]));
}

#[test]
fn closing_a_queue_lets_earlier_enqueues_finish_or_cancels_them() {
    for cancels in [false, true] {
        let g = graph();
        let queue = Queue::new(&g, 2);
        let (put, close, size) = (queue.put(&[1, 2, 3]), queue.close(cancels), queue.size());
        let (two, one) = (queue.take(2), queue.take(1));
        let session = Running::new(&g);
        thread::scope(|scope| {
            let put = scope.spawn(|| session.run(put, LONG));
            session.wait_until(size, 2);
            let close = scope.spawn(|| session.run(close, LONG));
            if cancels {
                assert_eq!(code(put), Code::Cancelled);
            }
            assert_eq!(session.integers(two), [1, 2]);
            if !cancels {
                assert_eq!(session.integers(one), [3]);
            }
            assert_eq!(session.run(one, LONG).unwrap_err().code(), Code::OutOfRange);
            close.join().unwrap().unwrap();
        });
    }
}

#[test]
fn closing_the_session_cancels_a_blocked_run() {
    let g = graph();
    let queue = Queue::new(&g, 2);
    let (put, take, size) = (queue.put(&[1]), queue.take(2), queue.size());
    let session = Running::new(&g);
    session.run(put, LONG).unwrap();
    thread::scope(|scope| {
        let blocked = scope.spawn(|| session.run(take, LONG));
        session.wait_until(size, 0);
        session.0.close();
        assert_eq!(code(blocked), Code::Cancelled);
    });
}

fn sum(g: &Builder, device: usize, input: &[i32], group_size: i32, timeout: f32) -> Value {
    let node = g.op("CollectiveReduceV2").input(vector(input)).input(group_size).input(1).input(1).inputs([0; 0]);
    let node = node.attr("merge_op", "Add").attr("final_op", "Id").attr("timeout_seconds", timeout);
    node.device(&format!("/device:CPU:{device}")).output()
}

#[test]
fn members_meet_across_runs_and_all_learn_of_a_mistake() {
    let g = graph();
    let (first, second) = (sum(&g, 0, &[1, 2], 2, 0.0), sum(&g, 1, &[10, 20], 2, 0.0));
    let mistakes = [sum(&g, 1, &[1], 2, 0.0), sum(&g, 1, &[1, 2], 3, 0.0)];
    let session = &Running::new(&g);
    thread::scope(|scope| {
        for mistake in mistakes {
            let runs = [first, mistake].map(|member| scope.spawn(move || session.run(member, LONG)));
            assert_eq!(runs.map(code), [Code::InvalidArgument; 2]);
        }
        let runs = [first, second].map(|member| scope.spawn(move || session.integers(member)));
        assert_eq!(runs.map(|run| run.join().unwrap()), [[11, 22]; 2]);
    });
}

#[test]
fn a_missing_member_is_a_timeout_and_an_abort_lasts() {
    let g = graph();
    let impatient = [0, 1].map(|device| sum(&g, device, &[1], 3, 0.02));
    let (patient, alone) = (sum(&g, 0, &[1], 3, 0.0), sum(&g, 0, &[1], 1, 0.0));
    let session = &Running::new(&g);
    thread::scope(|scope| {
        let runs = impatient.map(|member| scope.spawn(move || session.run(member, LONG)));
        assert_eq!(runs.map(code), [Code::DeadlineExceeded; 2]);
        assert_eq!(session.run(patient, SHORT).unwrap_err().code(), Code::DeadlineExceeded);
        assert_eq!(session.integers(alone), [1]);

        let blocked = scope.spawn(|| session.run(patient, LONG));
        thread::sleep(Duration::from_millis(20));
        collective::abort(session.0.resources(), error!(Unavailable, "a peer is down")).unwrap();
        assert_eq!(code(blocked), Code::Unavailable);
        assert_eq!(session.run(alone, LONG).unwrap_err().code(), Code::Unavailable);
    });
}
