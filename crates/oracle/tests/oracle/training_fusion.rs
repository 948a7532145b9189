//! Steps that write their variables give TensorFlow's results, optimized or not, and take few passes over memory.

use std::sync::Arc;

use tenrill_graph::Graph;
use tenrill_oracle::prelude::*;
use tenrill_runtime::{Request, Session};

use crate::traced::fixture_graph;

fn libraries() -> [Library; 4] {
    let optimized = Library::tenrill;
    [optimized().threads(1), optimized().threads(3), optimized().env("TENRILL_SIMD", "none"), Library::unoptimized()]
}

#[test]
fn steps_follow_tensorflow() {
    for name in ["adam", "nesterov", "read-between-writes", "swapped", "sums"] {
        println!("{name}");
        let mut sessions = Sessions::of_graph(&fixture_graph("updates", name)).on(libraries());
        sessions.run().target("init").check();
        // A batch size that comes again is bound.
        for batch in [3, 1, 3, 3, 8] {
            sessions.run().feed("x", f32s(&[batch, 6, 6, 3])).fetch("y").tolerance(1e-4).check();
        }
        sessions.run().fetch("state").tolerance(1e-4).check();
    }
}

#[test]
fn a_step_may_change_the_shapes_of_its_variables() {
    let graph = fixture_graph("updates", "growing");
    let mut sessions = Sessions::of_graph(&graph).on(libraries());
    sessions.run().target("init").check();
    // TensorFlow's optimizer trusts the declared shapes, so the libraries are held to each other.
    let size_of_state = |sessions: &mut Sessions| sessions.run().fetch("state").results()[0].len() / 2;
    for size in [2, 5, 11, 17] {
        assert_eq!(size_of_state(&mut sessions), size);
        drop(sessions.run().feed("x", f32s(&[2, 6, 6, 3])).fetch("y").results());
    }
}

#[test]
fn another_run_may_change_the_shape_of_a_variable() {
    let g = graph();
    let (variable, x) =
        (g.op("VarHandleOp").attr("dtype", F32).attr("shape", shape(&[2])).output(), g.placeholder(F32));
    let assign = g.op("AssignVariableOp").input(variable).input(x).node();
    let read = g.op("ReadVariableOp").input(variable).attr("dtype", F32).output();
    let double = g.op("AssignAddVariableOp").input(variable).input(g.op("Abs").input(read).output()).node();
    let size = g.op("Size").input(read).output();
    let mut sessions = g.sessions().on(libraries());
    for len in [2, 2, 5, 2] {
        drop(sessions.run().feed(x, filled(&[len], 1.0)).target(assign).results());
        sessions.run().fetch(size).target(double).expect([len as i32]);
        sessions.run().fetch(read).expect([filled(&[len], 2.0)]);
    }
}

/// A session that has run `init`, and a way to take a step that tells which ops ran.
fn stepper(name: &str) -> impl Fn() -> Vec<&'static str> {
    let mut graph = Graph::new(tenrill_ops::registry());
    graph.import(fixture_graph("updates", name), &Default::default()).unwrap();
    let ([feeds, fetches], init) =
        (["x", "y"].map(|name| [graph.find_output(name).unwrap()]), graph.find_output("init").unwrap());
    let session = Session::new(Arc::new(graph.into()), &Default::default());
    session.run(Request { targets: &[init.node], ..Default::default() }).unwrap();
    move || {
        let (values, mut steps) = (&[f32s(&[3, 6, 6, 3]).to_tensor(0)], Vec::new());
        session
            .run(Request { feeds: &feeds, values, fetches: &fetches, trace: Some(&mut steps), ..Default::default() })
            .unwrap();
        steps.iter().map(|step| step.op).collect()
    }
}

#[test]
fn a_variable_and_its_slots_are_updated_in_one_step() {
    for (name, updates) in [("adam", 11), ("nesterov", 6)] {
        let ops = stepper(name)();
        let count = |kind: &str| ops.iter().filter(|op| op.contains(kind)).count();
        assert_eq!(
            [count("UpdateVariables"), count("Assign"), count("BroadcastGradientArgs")],
            [updates, 0, 0],
            "{ops:?}"
        );
    }
}
