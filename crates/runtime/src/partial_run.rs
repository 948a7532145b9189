//! A run whose feeds come, and whose fetches go, a few at a time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Poll;

use tenrill_compiler::{Feed, channel};
use tenrill_graph::{NodeId, Output, Outputs, PartialShape, Rendezvous};
use tenrill_tensor::{Bool, DType, Result, Tensor, ensure, error};

use crate::Session;
use crate::cache::{Stages, Subject, lay_out};
use crate::host::Run;
use crate::scheduler::Progress;

/// Each declared feed and fetch is used once. Every node runs at most once.
pub struct PartialRun {
    stages: Arc<Stages>,
    /// `None` once the run has ended.
    progress: Option<Progress>,
    rendezvous: Rendezvous,
    feeds: Ports,
    fetches: Ports,
    /// What was fed, since paths in it grant a confined graph access.
    values: Vec<Tensor>,
}

struct Ports {
    verb: &'static str,
    declared: Vec<Output>,
    is_used: Vec<bool>,
}

impl Ports {
    fn new(verb: &'static str, declared: &[Output]) -> Self {
        Self { verb, declared: declared.into(), is_used: vec![false; declared.len()] }
    }

    /// The positions of `outputs`, each of which must be declared and not yet used.
    fn find(&self, outputs: &[Output], name: &dyn Fn(Output) -> String) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for &output in outputs {
            let position = self.declared.iter().position(|&declared| declared == output);
            let position = position.ok_or_else(|| error!("{} was not declared to be {}", name(output), self.verb))?;
            let is_new = !self.is_used[position] && !positions.contains(&position);
            ensure!(is_new, "{} was already {}", name(output), self.verb);
            positions.push(position);
        }
        Ok(positions)
    }
}

impl Session {
    /// Declares all that a partial run may feed and fetch. Its targets run as soon as their feeds have come.
    pub fn partial_run(&self, feeds: &[Output], fetches: &[Output], targets: &[NodeId]) -> Result<PartialRun> {
        self.limits(None).check()?;
        let graph = self.read_graph()?;
        let fetches = &fetches.iter().copied().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>();
        let subject = Subject::of_run(&graph, feeds, fetches, targets)?;
        let describe = |&output| {
            Ok(Feed { output, dtype: graph.output_type(output)?.dtype, shape: PartialShape::UNKNOWN, handle: None })
        };
        let described = feeds.iter().map(describe).collect::<Result<Vec<_>>>()?;
        drop(graph);
        let stages = lay_out(&subject.compile(self, &described, true)?.0)?;
        Ok(PartialRun {
            progress: Some(Progress::new(&stages, &[])),
            stages,
            rendezvous: Rendezvous::default(),
            feeds: Ports::new("fed", feeds),
            fetches: Ports::new("fetched", fetches),
            values: Vec::new(),
        })
    }
}

impl PartialRun {
    pub fn has_ended(&self) -> bool {
        self.progress.is_none()
    }

    /// Goes on with the session that began this run. A wrong request changes nothing, but a failed node ends the run.
    pub fn run(
        &mut self,
        session: &Session,
        feeds: &[Output],
        values: &[Tensor],
        fetches: &[Output],
    ) -> Result<Outputs> {
        ensure!(!self.has_ended(), "the partial run has ended");
        let (fed, fetched) = self.check(session, feeds, values, fetches)?;
        // The run outlives this call, after which the caller may change its own memory.
        let values = values.iter().cloned().map(Tensor::into_exclusive).collect::<Result<Vec<_>>>()?;
        for (&position, value) in fed.iter().zip(values) {
            self.feeds.is_used[position] = true;
            self.values.extend((value.dtype() == DType::String).then(|| value.clone()));
            self.rendezvous.send(channel("feed", position), value);
        }
        fetched.iter().for_each(|&position| self.fetches.is_used[position] = true);
        let is_last = self.feeds.is_used.iter().chain(&self.fetches.is_used).all(|&is_used| is_used);

        let mut progress = self.progress.take().expect("the run has not ended");
        let run = Run::new(session, session.limits(None), &self.values).meeting_at(&self.rendezvous);
        let mut outputs = Outputs::new();
        run.limits.check()?;
        run.limits.block_on(|context| {
            let is_done = progress.advance(&self.stages, &run, None, context)?.is_ready();
            let arrived = |&position: &usize| self.rendezvous.try_receive(&channel("fetch", position));
            outputs.extend(fetched[outputs.len()..].iter().map_while(arrived));
            if outputs.len() == fetched.len() && (is_done || !is_last) { Poll::Ready(Ok(())) } else { Poll::Pending }
        })?;
        for (&position, &fetch) in fetched.iter().zip(fetches) {
            let is_live =
                self.rendezvous.try_receive(&channel("live", position)) == Some(Tensor::scalar(Bool::from(true)));
            ensure!(is_live, "{} is on a branch that was not taken", session.read_graph()?.output_name(fetch));
        }
        self.progress = (!is_last).then_some(progress);
        Ok(outputs)
    }

    /// The positions of the feeds and of the fetches.
    fn check(
        &self,
        session: &Session,
        feeds: &[Output],
        values: &[Tensor],
        fetches: &[Output],
    ) -> Result<(Vec<usize>, Vec<usize>)> {
        ensure!(values.len() == feeds.len(), "{} feeds came with {} values", feeds.len(), values.len());
        let graph = session.read_graph()?;
        let is_known = |output: &Output| output.node < graph.nodes().len();
        ensure!(feeds.iter().chain(fetches).all(is_known), "a node of the run is not in the session's graph");
        let name = |output| graph.output_name(output);
        let (fed, fetched) = (self.feeds.find(feeds, &name)?, self.fetches.find(fetches, &name)?);
        for (&feed, value) in feeds.iter().zip(values) {
            let dtype = graph.output_type(feed)?.dtype;
            ensure!(dtype == value.dtype(), "{} takes {dtype}, but was fed {}", name(feed), value.dtype());
        }
        let Ports { declared, is_used, .. } = &self.feeds;
        let is_missing = |input: &Output| {
            let position = declared.iter().position(|feed| feed == input);
            position.is_some_and(|position| !is_used[position] && !fed.contains(&position))
        };
        let needed = graph.needed_nodes(fetches.iter().map(|fetch| fetch.node), declared);
        match needed.iter().flat_map(|&id| graph.nodes()[id].awaited()).find(is_missing) {
            Some(missing) => Err(error!("a fetch needs {}, which has not been fed", name(missing))),
            None => Ok((fed, fetched)),
        }
    }
}
