//! Signal graphs that are fused, and near misses that must be left right.

use std::sync::Arc;

use prost::Message;
use tenrill_graph::Graph;
use tenrill_oracle::prelude::*;
use tenrill_proto::GraphDef;
use tenrill_runtime::{Request, Session};

/// Checks a graph on inputs of these shapes, and which of the ops that can be fused remain, in order.
#[track_caller]
fn check(name: &str, shapes: &[&[usize]], expected: &str) {
    let file = std::fs::read(fixture("spectra").join(format!("{name}.pb"))).unwrap();
    let graph_def = GraphDef::decode(&file[..]).unwrap();
    let mut sessions = Sessions::of_graph(&graph_def);
    for shape in shapes.iter().chain(shapes) {
        sessions.run().feed("x", f32s(shape)).fetch("y").tolerance(1e-4).check();
    }

    let mut graph = Graph::new(tenrill_ops::registry());
    graph.import(graph_def, &Default::default()).unwrap();
    let [feeds, fetches] = ["x", "y"].map(|name| [graph.find_output(name).unwrap()]);
    let (session, mut steps) = (Session::new(Arc::new(graph.into()), &Default::default()), Vec::new());
    let (values, trace) = (&[f32s(shapes[0]).to_tensor(0)], Some(&mut steps));
    session.run(Request { feeds: &feeds, values, fetches: &fetches, trace, ..Default::default() }).unwrap();
    let kinds = ["Gather", "RFFT", "ComplexAbs", "MatMul", "Stft", "AudioSpectrogram", "AudioMfcc"];
    let kind = |op: &str| kinds.into_iter().find(|kind| op.contains(kind));
    assert_eq!(steps.iter().filter_map(|step| kind(step.op)).collect::<Vec<_>>().join(" "), expected);
}

#[test]
fn features_are_one_step() {
    check("mel", &[&[2020]], "Stft");
    check("mel-of-any-size", &[&[3, 900], &[1, 30], &[2, 0], &[0, 200]], "Stft");
    check("mel-by-tensordot", &[&[3, 2020]], "Stft");
    check("complex", &[&[500], &[49], &[10]], "Stft");
    check("mfcc", &[&[3000, 2], &[200, 1], &[10, 1]], "AudioMfcc");
}

#[test]
fn what_others_need_is_kept() {
    check("shared-frames", &[&[3, 2020]], "Gather Stft");
    check("shared-magnitudes", &[&[2020]], "Stft");
}

#[test]
fn near_misses() {
    check("dense-bank", &[&[2020]], "Stft MatMul");
    check("shuffled-pieces", &[&[40]], "Stft");
    check("frames-along-rows", &[&[90, 8]], "Gather Stft");
    check("padded-in-front", &[&[20, 12]], "Stft");
    check("scaled-rows", &[&[16, 16]], "Stft");
    check("mfcc-of-magnitudes", &[&[3000, 2]], "AudioSpectrogram");
}
