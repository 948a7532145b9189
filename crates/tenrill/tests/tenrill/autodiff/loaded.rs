//! Graphs and models that TensorFlow wrote, against the gradients that it found for them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use tenrill::{Array, Function, Gradient, Model, Result, Tape, Tensor, array, gradients};
use tenrill_autodiff::add_gradients;
use tenrill_graph::{Graph, NodeId, Output};
use tenrill_oracle::fixture;
use tenrill_proto::{TensorProto, from_binary};
use tenrill_runtime::{Request, Session};
use tenrill_tensor::ResultExt;

const RUNS: usize = 3;
/// For these programs' weights, TensorFlow's gradients disagree with central differences of its own loss.
const WRONG_IN_TENSORFLOW: [&str; 2] = ["at_random-11-", "at_random-16-"];

fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    assert!(files.len() > 4);
    files
}

/// No gradient is right where TensorFlow's is zero.
fn agree(what: &str, actual: Option<&Tensor>, expected: &Tensor) -> Result<()> {
    let zeros = Tensor::zeros(expected.dtype(), expected.shape())?;
    let (actual, wanted) = (actual.unwrap_or(&zeros), expected.values::<f32>()?);
    let tolerance = 2e-4 * wanted.iter().fold(1f32, |largest, value| largest.max(value.abs()));
    let is_near = actual.values::<f32>()?.iter().zip(wanted).all(|(a, b)| (a - b).abs() <= tolerance);
    tenrill_tensor::ensure!(actual.shape() == expected.shape() && is_near, "{what} is {actual}, not {expected}");
    Ok(())
}

fn for_each_program(is_wanted: fn(&str) -> bool, check: fn(&Path) -> Result<()>) {
    let programs = files(&fixture("gradients").join("programs"));
    let named = programs.iter().map(|path| (path, path.file_name().unwrap().to_string_lossy()));
    let failures =
        named.filter(|(_, name)| is_wanted(name)).filter_map(|(path, name)| check(path).context(|| name).err());
    let failures: Vec<_> = failures.map(|failure| failure.to_string()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The session has run, and so fixed the nodes, before any gradient is added.
fn check_added_gradients(path: &Path) -> Result<()> {
    let mut graph = Graph::new(tenrill_ops::registry());
    graph.import(from_binary(fs::read(path)?.into())?, &Default::default())?;
    let session = Session::new(Arc::new(RwLock::new(graph)), &Default::default());
    let find = |name: &str| session.graph().read().find_output(name).unwrap();
    let run = |feeds: &[Output], values: &[Tensor], fetches: &[Output], targets: &[NodeId]| {
        session.run(Request { feeds, values, fetches, targets, ..Default::default() })
    };
    let reset = || run(&[], &[], &[], &[find("init").node]);
    reset()?;

    let (feeds, loss) = (["x", "n", "p"].map(find), find("loss"));
    let gradient = |y: Output, x: Output| {
        let graph = &mut *session.graph().write();
        let depends = graph.needed_nodes([y.node], &[]).contains(&x.node);
        if depends { Ok(add_gradients(graph, None, &[y], &[x], &[])?[0]) } else { Ok::<_, tenrill::Error>(None) }
    };
    let mut found = vec![("loss".to_owned(), Some(loss))];
    let has_weights = !WRONG_IN_TENSORFLOW.iter().any(|name| path.to_string_lossy().contains(name));
    let sources = if has_weights { &["x", "Variable", "Variable_1", "Variable_2"][..] } else { &["x"] };
    for (index, source) in sources.iter().enumerate() {
        found.push((format!("first_{index}"), gradient(loss, find(source))?));
    }
    if let Some(first) = found[1].1 {
        let mut sine = tenrill_graph::NewNode::new("Sin", "sine");
        sine.input(first);
        let node = session.graph().write().add(sine)?;
        found.push(("second".into(), gradient(Output { node, index: 0 }, feeds[0])?));
    }
    for number in 0..RUNS {
        let expected = |name: &str| {
            Ok::<_, tenrill::Error>(run(&[], &[], &[find(&format!("expected/{number}/{name}"))], &[])?.remove(0))
        };
        reset()?;
        let fetches: Vec<_> = found.iter().filter_map(|(_, output)| *output).collect();
        let results = run(&feeds, &[expected("x")?, expected("n")?, expected("p")?], &fetches, &[])?;
        let mut results = results.iter();
        for (name, output) in &found {
            agree(name, output.and_then(|_| results.next()), &expected(name)?).context(|| format!("run {number}"))?;
        }
        agree("the counter", run(&[], &[], &[find("counter")], &[])?.first(), &expected("counter")?)?;
    }
    Ok(())
}

#[test]
fn gradients_are_added_through_frames_and_switches() {
    for_each_program(|name| !name.ends_with("v2.pb"), check_added_gradients);
}

#[test]
fn gradients_are_added_through_functional_control_flow() {
    for_each_program(|name| name.ends_with("v2.pb"), check_added_gradients);
}

#[test]
fn tapes_go_through_calls_of_whole_graphs() {
    for_each_program(
        |name| !name.ends_with("references.pb"),
        |path| {
            let model = Model::load(path)?;
            let signature = model.signature_between(&["x", "n", "p"], &["loss"])?;
            for number in 0..RUNS {
                let fetch = |name: &str| model.run_tensors(&[], &[name], &[]).map(|mut tensors| tensors.remove(0));
                let expected = |name: &str| fetch(&format!("expected/{number}/{name}"));
                model.run_tensors(&[], &[], &["init"])?;
                let (x, outer) = (array(expected("x"))?, Tape::new());
                let inputs = [("x", x.clone()), ("n", array(expected("n"))?), ("p", array(expected("p"))?)];
                outer.watch(&x);
                let first = outer.record(|| {
                    let (_, mut found) =
                        gradients([&x], || model.call_signature(&signature, inputs)?.get("loss").cloned())?;
                    found.remove(0).map_or_else(|| x.zeros_like(), |first| first.dense())
                })?;
                agree("the gradient", Some(&first.tensor()?), &expected("first_0")?)?;
                let second = outer.gradient(&outer.record(|| first.sin())?, [&x])?.remove(0);
                let second = second.map(|second| second.dense()?.tensor()).transpose()?;
                agree("the second derivative", second.as_ref(), &expected("second")?)?;
                agree("the counter", Some(&fetch("counter")?), &expected("counter")?)?;
            }
            Ok(())
        },
    );
}

#[test]
fn keras_models_have_the_gradients_of_a_gradient_tape() -> Result<()> {
    let read = |path: &Path| array(from_binary::<TensorProto>(fs::read(path)?.into())?.to_tensor());
    for name in ["recurrent", "convolutional", "custom"] {
        let folder = fixture("gradients").join(name);
        let (model, x) = (Model::load(&folder)?, read(&folder.join("x.pb"))?);
        let variables = model.trainable_variables()?;
        let all = |x: Array| {
            let (_, found) = gradients(&variables, || model.call([("x", x)])?.get("loss").cloned())?;
            assert_eq!(found.iter().any(|one| matches!(one, Some(Gradient::Slices(_)))), name == "recurrent");
            found.iter().map(|one| one.as_ref().expect("every weight has one").dense()).collect::<Result<Vec<_>>>()
        };
        let weights = files(&folder.join("weights"));
        for found in [all(x.clone())?, Function::new(all).call(x)?] {
            assert_eq!(found.len(), weights.len());
            for path in &weights {
                let both = read(path)?;
                let value = both.gather(0, 0)?.to_vec::<f32>()?;
                let place = variables.iter().position(|variable| crate::floats(variable.read()) == value).unwrap();
                agree(variables[place].name(), Some(&found[place].tensor()?), &both.gather(1, 0)?.tensor()?)?;
            }
        }
    }
    Ok(())
}
