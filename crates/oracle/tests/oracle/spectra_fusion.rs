//! Signal graphs that are fused, and near misses that must be left right.

use tenrill_oracle::prelude::*;

use crate::traced::{fixture_graph, steps};

/// Checks a graph on inputs of these shapes, and which of the ops that can be fused remain, in order.
#[track_caller]
fn check(name: &str, shapes: &[&[usize]], expected: &str) {
    let graph_def = fixture_graph("spectra", name);
    let mut sessions = Sessions::of_graph(&graph_def);
    for shape in shapes.iter().chain(shapes) {
        sessions.run().feed("x", f32s(shape)).fetch("y").tolerance(1e-4).check();
    }
    let kinds = ["Gather", "RFFT", "ComplexAbs", "Linear", "Stft", "AudioSpectrogram", "AudioMfcc"];
    assert_eq!(steps(graph_def, f32s(shapes[0]), &kinds), expected);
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
    check("dense-bank", &[&[2020]], "Stft Linear");
    check("shuffled-pieces", &[&[40]], "Stft");
    check("frames-along-rows", &[&[90, 8]], "Gather Stft");
    check("padded-in-front", &[&[20, 12]], "Stft");
    check("scaled-rows", &[&[16, 16]], "Stft");
    check("mfcc-of-magnitudes", &[&[3000, 2]], "AudioSpectrogram");
}
