//! Sessions on one graph in several libraries, run in step.

use std::fmt::Display;
use std::path::Path;

use tenrill_proto::{GraphDef, Message, TensorProto};

use crate::check::{Comparison, Expectation, Outcome, Source};
use crate::library::Worker;
use crate::wire::{self, Command, Open, Reply};
use crate::{Check, Input, Library};

/// One library's session, opened by its first run. If it cannot be opened, every run fails for that reason.
pub(crate) struct Session {
    library: Library,
    open: Open,
    worker: Option<Worker>,
}

impl Session {
    pub fn new(library: Library, open: &Open) -> Self {
        Self { open: Open { config: library.config(), ..open.clone() }, library, worker: None }
    }

    pub fn run(&mut self, run: &wire::Run) -> Outcome {
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => {
                let mut worker = Worker::lease(&self.library);
                match outcome(worker.call(Command::Open(self.open.clone()))) {
                    Outcome::Values(_) => worker,
                    failure => return failure,
                }
            }
        };
        // TensorFlow's results may share memory with its constants and variables.
        let reply =
            worker.call(Command::Run(wire::Run { overwrite_results: !self.library.is_tensorflow(), ..run.clone() }));
        self.worker = Some(worker);
        outcome(reply)
    }
}

fn outcome(reply: Result<Reply, String>) -> Outcome {
    let read = |proto: &TensorProto| proto.to_tensor().expect("only numbers and strings are fetched");
    match reply {
        Ok(Reply { code: 0, tensors, .. }) => Outcome::Values(tensors.iter().map(read).collect()),
        Ok(Reply { code, message, .. }) => Outcome::Status(code, message),
        Err(how) => Outcome::Death(how),
    }
}

pub(crate) fn open_graph(graph_def: &GraphDef) -> Open {
    Open { graph_def: graph_def.encode_to_vec().into(), ..Default::default() }
}

/// TensorFlow's session, and Tenrill's with and without optimization.
pub struct Sessions {
    tensorflow: Session,
    ours: Vec<Session>,
    /// Seeds the random feeds, which differ from run to run.
    feeds_given: u64,
}

impl Sessions {
    pub fn of_graph(graph_def: &GraphDef) -> Self {
        Self::new(&open_graph(graph_def))
    }

    /// The meta graph with the tag `serve`.
    pub fn of_saved_model(folder: impl AsRef<Path>) -> Self {
        Self::new(&Open { saved_model: Some(folder.as_ref().display().to_string()), ..Default::default() })
    }

    fn new(open: &Open) -> Self {
        let sessions = Self { tensorflow: Session::new(Library::tensorflow(), open), ours: Vec::new(), feeds_given: 0 };
        sessions.on([Library::tenrill(), Library::unoptimized()])
    }

    /// Tests Tenrill with these settings instead.
    pub fn on(self, libraries: impl IntoIterator<Item = Library>) -> Self {
        Self {
            ours: libraries.into_iter().map(|library| Session::new(library, &self.tensorflow.open)).collect(),
            ..self
        }
    }

    /// Gives Tenrill another form of the graph, with and without optimization.
    pub fn on_graph(self, graph_def: &GraphDef) -> Self {
        Self { ours: Self::of_graph(graph_def).ours, ..self }
    }

    pub fn run(&mut self) -> Run<'_> {
        Run { sessions: self, request: wire::Run::default(), comparison: Comparison::default() }
    }
}

/// A run that a method of [`Check`] starts. A tensor is a [`Value`](crate::Value), or a name such as `"node:0"`.
#[must_use]
pub struct Run<'a> {
    sessions: &'a mut Sessions,
    request: wire::Run,
    comparison: Comparison,
}

impl Run<'_> {
    pub fn feed(mut self, tensor: impl Display, input: impl Into<Input>) -> Self {
        self.sessions.feeds_given += 1;
        self.request.feed(tensor, &input.into().to_tensor(self.sessions.feeds_given));
        self
    }

    pub fn fetch(self, tensor: impl Display) -> Self {
        self.fetch_all([tensor])
    }

    pub fn fetch_all(mut self, tensors: impl IntoIterator<Item = impl Display>) -> Self {
        self.request.fetches.extend(tensors.into_iter().map(|tensor| tensor.to_string()));
        self
    }

    pub fn target(mut self, node: impl Display) -> Self {
        self.request.targets.push(node.to_string());
        self
    }
}

impl wire::Run {
    pub(crate) fn feed(&mut self, name: impl Display, value: &tenrill_tensor::Tensor) {
        self.feeds.push(name.to_string());
        self.values.push(TensorProto::from_tensor(value).expect("an input can be serialized"));
    }
}

impl Check for Run<'_> {
    fn comparison(&mut self) -> &mut Comparison {
        &mut self.comparison
    }

    fn verify(self, expectation: Expectation) -> Result<Outcome, String> {
        let Sessions { tensorflow, ours, .. } = self.sessions;
        let mut outcomes: Vec<_> = ours.iter_mut().map(|session| session.run(&self.request)).collect();
        let standard = expectation.standard(|source| match source {
            Source::TensorFlow => tensorflow.run(&self.request),
            Source::Tenrill => outcomes[0].clone(),
        });
        expectation.admit(&standard)?;
        for (session, outcome) in ours.iter().zip(&outcomes) {
            self.comparison.compare(outcome, &standard).map_err(|why| format!("on {}, {why}", session.library))?;
        }
        Ok(outcomes.swap_remove(0))
    }
}
