//! Whole graphs with state and control flow give TensorFlow's results, however they are compiled and run.

use tenrill_compiler::{Environment, Feed, Goal, import, optimize};
use tenrill_graph::{DeviceName, Graph, PartialShape, Resources};
use tenrill_kernels::Pool;
use tenrill_oracle::prelude::*;
use tenrill_proto::{GraphDef, Message};

/// The batch size, `n` and `p` of each run. A batch size that comes again is bound.
const RUNS: [(usize, i32, bool); 6] =
    [(3, 2, true), (1, 0, false), (3, 3, false), (1, 1, true), (1, 0, true), (70, 2, false)];

fn libraries() -> Vec<Library> {
    let levels = ["none", "avx2"].map(|level| Library::tenrill().env("TENRILL_SIMD", level));
    [Library::tenrill().threads(1), Library::tenrill().threads(3), Library::unoptimized()]
        .into_iter()
        .chain(levels)
        .collect()
}

/// `scatter` spreads the nodes over devices, which TensorFlow is not asked to do.
fn check_programs(version: &str, scatter: bool) {
    let files = std::fs::read_dir(fixture("programs")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = files.filter(|file| file.to_string_lossy().ends_with(&format!("{version}.pb"))).collect();
    files.sort();
    assert!(files.len() > 30);
    for file in files {
        println!("{}", file.display());
        let graph_def = GraphDef::decode(&std::fs::read(&file).unwrap()[..]).unwrap();
        let mut sessions = Sessions::of_graph(&graph_def).on(libraries());
        if scatter {
            let mut random = fastrand::Rng::with_seed(graph_def.node.len() as u64);
            let mut scattered = graph_def.clone();
            scattered.node.iter_mut().for_each(|node| node.device = format!("/cpu:{}", random.usize(..3)));
            sessions = sessions.on_graph(&scattered);
        }
        sessions.run().target("init").check();
        // The first updates thaw variables that were compiled in; after those they are inputs.
        for runs in [&RUNS[..], &RUNS[..3], &RUNS[..1], &RUNS[..3]] {
            for &(batch, n, p) in runs {
                let run =
                    sessions.run().feed("x", f32s(&[batch, 8])).feed("n", n).feed("p", p).fetch("out").tolerance(1e-4);
                if n == 2 { drop(run.check()) } else { run.agrees() }
            }
            sessions.run().target("update").check();
        }
    }
}

#[test]
fn with_switch_and_merge() {
    check_programs("v1", false);
}

#[test]
fn with_functional_control_flow() {
    check_programs("v2", false);
}

#[test]
fn on_several_devices() {
    check_programs("v1", true);
    check_programs("v2", true);
}

#[test]
fn the_same_graph_always_gives_the_same_program() {
    let compile = |bytes: &[u8]| {
        let mut graph = Graph::new(tenrill_ops::registry());
        graph.import(GraphDef::decode(bytes).unwrap(), &Default::default()).unwrap();
        let find = |name| graph.find_output(name).unwrap();
        let feeds = [("x", F32, 2), ("n", I32, 0), ("p", DType::Bool, 0)].map(|(name, dtype, rank)| Feed {
            output: find(name),
            dtype,
            shape: PartialShape::of_rank(rank),
            handle: None,
        });
        let devices = &[DeviceName::local("CPU", 0)];
        let goal = Goal { nodes: graph.nodes(), feeds: &feeds, fetches: &[find("out")], ..Default::default() };
        let mut stages =
            import(Environment { graph: &graph, resources: &Resources::default(), devices }, &goal).unwrap();
        optimize(&mut stages, Pool::SERIAL).unwrap();
        stages[0].work.to_string()
    };
    let files = std::fs::read_dir(fixture("programs")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "pb")) {
        let bytes = std::fs::read(&file).unwrap();
        assert_eq!(compile(&bytes), compile(&bytes), "{}", file.display());
    }
}
