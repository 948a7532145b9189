//! One run, as its ops see it.

use std::cell::OnceCell;
use std::collections::HashSet;

use tenrill_graph::{Host, Outputs, Pending, Rendezvous};
use tenrill_kernels::Pool;
use tenrill_proto::NameAttrList;
use tenrill_storage::{Confined, FileSystem, Local};
use tenrill_tensor::{Error, Result, ResultExt, Tensor, ensure};

use crate::scheduler::execute;
use crate::{Limits, Session};

/// How deep a function may call itself. Each level takes some of the caller's stack.
const MAX_RECURSION: usize = 200;

pub(crate) struct Run<'a> {
    pub session: &'a Session,
    pub limits: Limits<'a>,
    /// The feeds whose paths a confined graph may use.
    grants: &'a [Tensor],
    files: OnceCell<Box<Confined>>,
    /// Where `Send` and `Recv` meet, if that outlives the run.
    shared_rendezvous: Option<&'a Rendezvous>,
    own_rendezvous: OnceCell<Rendezvous>,
    depth: usize,
}

impl<'a> Run<'a> {
    #[inline]
    pub fn new(session: &'a Session, limits: Limits<'a>, grants: &'a [Tensor]) -> Self {
        let (files, own_rendezvous) = Default::default();
        Self { session, limits, grants, files, shared_rendezvous: None, own_rendezvous, depth: 0 }
    }

    /// The run of a function that this one calls.
    pub fn deeper(&self) -> Result<Self> {
        ensure!(self.depth < MAX_RECURSION, ResourceExhausted, "a function recurses over {MAX_RECURSION} deep");
        Ok(Run { depth: self.depth + 1, ..Run::new(self.session, self.limits, self.grants) })
    }

    #[inline]
    pub fn meeting_at(self, rendezvous: &'a Rendezvous) -> Self {
        Self { shared_rendezvous: Some(rendezvous), ..self }
    }
}

impl Host for Run<'_> {
    fn pool(&self) -> Pool {
        self.session.pool
    }

    fn files(&self) -> Result<&dyn FileSystem> {
        Ok(match &self.session.confinement {
            Some(confined) => &**self.files.get_or_init(|| confined.granting(self.grants).into()),
            None => &Local,
        })
    }

    fn call(&self, function: &NameAttrList, arguments: &[Tensor]) -> Result<Outputs> {
        let inner = self.deeper().context(|| &function.name)?;
        let stages = self.session.function(function, 0)?.plans.plan(self.session, arguments)?;
        execute(&stages, arguments, &inner, None).map_err(without_repeats)
    }

    fn call_together(&self, function: &NameAttrList, calls: &[&[Tensor]]) -> Option<Vec<Result<Outputs>>> {
        if self.session.graph().read().signature(&function.name).ok()?.is_stateful {
            return None;
        }
        let Self { session, limits, grants, depth, .. } = *self;
        let mut results = vec![Ok(Outputs::new()); calls.len()];
        session.pool.chunks(&mut results, 1, |index, result| {
            result[0] = Run { depth, ..Run::new(session, limits, grants) }.call(function, calls[index]);
        });
        Some(results)
    }

    fn check_limits(&self) -> Result<()> {
        self.limits.check()
    }

    fn rendezvous(&self) -> Result<&Rendezvous> {
        Ok(self.shared_rendezvous.unwrap_or_else(|| self.own_rendezvous.get_or_init(Rendezvous::default)))
    }

    fn wait(&self, mut pending: Pending) -> Result<Outputs> {
        self.limits.block_on(|context| pending.as_mut().poll(context))
    }
}

/// Names each node once, however often a recursion passed through it.
fn without_repeats(error: Error) -> Error {
    let mut seen = HashSet::new();
    Error::new(
        error.code(),
        error.message().split(": ").filter(|&part| seen.insert(part)).collect::<Vec<_>>().join(": "),
    )
}
