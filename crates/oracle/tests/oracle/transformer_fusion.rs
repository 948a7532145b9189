//! Dense layers and attention that are fused, and near misses that must be left right.

use tenrill_oracle::prelude::*;

use crate::traced::{fixture_graph, steps};

/// Checks a network with and without a known length, and which of the ops that can be fused remain, in order.
#[track_caller]
fn check(name: &str, expected: &str) {
    let any: &[[usize; 3]] = &[[2, 50, 24], [1, 1, 24], [3, 4, 24], [1, 131, 24], [2, 50, 24]];
    for (suffix, shapes) in [("", any), ("-fixed", &[[2, 50, 24], [2, 50, 24], [9, 50, 24]])] {
        let graph_def = fixture_graph("transformers", &format!("{name}{suffix}"));
        let mut sessions = Sessions::of_graph(&graph_def);
        for shape in shapes {
            sessions.run().feed("x", f32s(shape)).fetch("y").tolerance(1e-4).check();
        }
        let kinds = ["Linear", "MatMul", "Einsum", "Transpose", "Softmax", "Attention", "Perceptron"];
        assert_eq!(steps(graph_def, f32s(&shapes[0]), &kinds), expected, "{name}{suffix}");
    }
}

#[test]
fn attention_from_keras() {
    for name in ["keras", "keras-masked", "keras-causal", "keras-causal-masked", "keras-with-dropout", "keras-grouped"]
    {
        check(name, "Linear Linear Linear Attention Linear");
    }
}

#[test]
fn attention_by_hand() {
    for name in ["by-hand", "shared-keys", "biased", "causal", "weakly-masked"] {
        check(name, "Linear Linear Linear Attention");
    }
    check("one-head", "Attention");
    check("matrices", "Attention");
}

#[test]
fn near_misses() {
    let unfused = "Linear Transpose Linear Transpose MatMul Softmax Linear Transpose MatMul Transpose";
    check("squashed", unfused);
    check("likelihoods-used", unfused);
    check("regrouped-rows", "Linear");
}

#[test]
fn dense_layers() {
    check("feed-forward", "Perceptron");
    check("perceptron", "Perceptron");
    check("forked", "Linear Linear");
}
