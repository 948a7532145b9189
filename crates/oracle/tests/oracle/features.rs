//! Embedding lookups and preprocessing layers, as TensorFlow's Python library writes them.

use std::sync::Arc;

use tenrill_graph::Graph;
use tenrill_oracle::prelude::*;
use tenrill_proto::{GraphDef, Message};
use tenrill_runtime::{Request, Session};

use crate::parsing::{batch, floats, integers, record, words};

fn graph_def() -> GraphDef {
    GraphDef::decode(&std::fs::read(fixture("features").join("graph.pb")).unwrap()[..]).unwrap()
}

#[test]
fn lookups_of_sparse_ids() {
    let mut sessions = Sessions::of_graph(&graph_def());
    let cases: [(&[i64], &[i64]); 7] = [
        (&[0, 0, 1, 3, 3, 3], &[1, 9, 1, 0, 2, 2]),
        (&[0, 1, 1, 2], &[-1, 3, -5, 4]),
        (&[3, 0, 3, 1], &[5, 6, 7, 8]),
        (&[], &[]),
        (&[0, 1], &[1, 10]),
        (&[0, 5], &[1, 2]),
        (&[0, 5], &[1, -2]),
    ];
    for (rows, ids) in cases {
        let indices: Vec<i64> = rows.iter().zip(0..).flat_map(|(&row, column)| [row, column]).collect();
        for output in ["plain:0", "safe:0", "narrow:0", "defaulted:0", "weighted:0"] {
            let run = sessions.run().feed("indices:0", tensor(&[ids.len(), 2], &indices)).feed("values:0", ids);
            run.feed("shape:0", [5i64, 6]).fetch(output).agrees();
        }
    }
}

fn random_records(count: usize) -> Input {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut one = || {
        let mut features = [
            ("s", words(&(0..rng.usize(..4)).map(|_| rng.u64(..).to_string()).collect::<Vec<_>>())),
            ("i", integers(&(0..rng.usize(1..4)).map(|_| rng.i64(-3..10)).collect::<Vec<_>>())),
            ("f", floats(&[rng.f32(), rng.f32()])),
        ];
        rng.shuffle(&mut features);
        record(&features[rng.usize(..2)..])
    };
    batch(&(0..count).map(|_| one()).collect::<Vec<_>>())
}

#[test]
fn lookups_of_parsed_ids() {
    let mut sessions = Sessions::of_graph(&graph_def());
    for output in ["joined:0", "mixed:0"] {
        for count in [0, 1, 33, 33, 700] {
            sessions.run().feed("records:0", random_records(count)).fetch(output).check();
        }
        for wrong in [("i", integers(&[10])), ("i", words(&["a"])), ("s", floats(&[1.0])), ("f", floats(&[1.0]))] {
            sessions.run().feed("records:0", batch(&[record(&[wrong])])).fetch(output).fails();
        }
    }
}

#[test]
fn preprocessing_layers() {
    let mut sessions = Sessions::of_graph(&graph_def());
    sessions.run().target("tables").check();
    let texts = ["The cat, the CAT!", "", "a é  dog sat on a mat", "...", " "];
    for texts in [&texts[..], &texts[..], &texts[1..2], &[]] {
        for output in ["tokens:0", "bigrams:0", "letters:0", "hashed:0", "crossed:0"] {
            sessions.run().feed("texts:0", strings(&[texts.len(), 1], texts)).fetch(output).agrees();
        }
    }
}

/// The ops of the plan that computes one output.
fn steps(feeds: &[(&str, Input)], output: &str) -> Vec<&'static str> {
    let mut graph = Graph::new(tenrill_ops::registry());
    graph.import(graph_def(), &Default::default()).unwrap();
    let fetches = &[graph.find_output(output).unwrap()];
    let (feeds, values): (Vec<_>, Vec<_>) =
        feeds.iter().map(|(name, input)| (graph.find_output(name).unwrap(), input.to_tensor(0))).unzip();
    let (session, mut steps) = (Session::new(Arc::new(graph.into()), &Default::default()), Vec::new());
    let request = Request { feeds: &feeds, values: &values, fetches, trace: Some(&mut steps), ..Default::default() };
    session.run(request).unwrap();
    steps.iter().map(|step| step.op).collect()
}

#[test]
fn lookups_are_fused() {
    assert_eq!(steps(&[("records", random_records(3))], "joined"), ["ParseExampleV2"]);
    assert!(!steps(&[("records", random_records(3))], "mixed").contains(&"EmbeddingLookup"));
    let ids = [("indices", [[1i64, 0]].into()), ("values", [3i64].into()), ("shape", [2i64, 1].into())];
    for output in ["plain", "safe", "narrow", "defaulted"] {
        let steps = steps(&ids, output);
        let links = ["Unique", "Where", "SparseReshape", "SparseFillEmptyRows", "Select"];
        assert!(!steps.iter().any(|step| links.contains(step)), "{output} has steps {steps:?}");
    }
}
