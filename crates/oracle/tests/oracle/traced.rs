//! Which steps a graph from the placeholder `x` to the tensor `y` is compiled to.

use std::sync::Arc;

use prost::Message;
use tenrill_graph::Graph;
use tenrill_oracle::prelude::*;
use tenrill_proto::GraphDef;
use tenrill_runtime::{Request, Session};

pub fn fixture_graph(script: &str, name: &str) -> GraphDef {
    GraphDef::decode(&std::fs::read(fixture(script).join(format!("{name}.pb"))).unwrap()[..]).unwrap()
}

/// For each step whose op's name contains one of `kinds`, the first such kind.
pub fn steps(graph_def: GraphDef, x: Input, kinds: &[&str]) -> String {
    let mut graph = Graph::new(tenrill_ops::registry());
    graph.import(graph_def, &Default::default()).unwrap();
    let [feeds, fetches] = ["x", "y"].map(|name| [graph.find_output(name).unwrap()]);
    let (session, mut steps) = (Session::new(Arc::new(graph.into()), &Default::default()), Vec::new());
    let (values, trace) = (&[x.to_tensor(0)], Some(&mut steps));
    session.run(Request { feeds: &feeds, values, fetches: &fetches, trace, ..Default::default() }).unwrap();
    let kind = |op: &str| kinds.iter().copied().find(|kind| op.contains(kind));
    steps.iter().filter_map(|step| kind(step.op)).collect::<Vec<_>>().join(" ")
}
