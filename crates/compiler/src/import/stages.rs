//! Dividing a run where it can wait, or moves to another device.
//!
//! A stage runs on one device, once the stages before it are done. Only its first node can wait, and all its others
//! depend on that one. So a node never waits for one that it does not depend on.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tenrill_graph::{DeviceName, NodeId};

use super::Importer;
use super::body::{Body, Scope};
use crate::program::Program;
use crate::stage::Stage;

type Ids = SmallVec<[usize; 2]>;

#[derive(Default)]
pub(super) struct Stages {
    /// The first is before all others.
    pub all: Vec<Stage<()>>,
    /// The stages that only follow others, by their device and those others.
    joins: FxHashMap<(usize, Ids), usize>,
    pub current: usize,
    /// The stage of each program node that was added before the current one began.
    pub of_nodes: Vec<usize>,
    /// Few runs need stages, so a first import only finds out whether this one does.
    pub are_used: bool,
    pub are_needed: bool,
    /// The device of each waiting node so far.
    pub waits: Vec<usize>,
    /// The functions with several waiting nodes, which may wait for each other, and so need stages.
    pub concurrent_functions: FxHashSet<String>,
}

impl Stages {
    pub fn new(device: usize, are_used: bool) -> Self {
        let all = vec![Stage { work: (), device, after: Vec::new() }];
        Self { all, are_used, ..Self::default() }
    }

    pub fn add(&mut self, device: usize, after: &[usize]) -> usize {
        self.all.push(Stage { work: (), device, after: after.to_vec() });
        self.all.len() - 1
    }

    /// The stage for a node that depends on nodes in these stages.
    pub fn after(&mut self, sources: impl Iterator<Item = usize>, device: usize, may_wait: bool) -> usize {
        let mut sources: Ids = sources.filter(|&source| source != 0).collect();
        sources.sort_unstable();
        sources.dedup();
        if let Some(&latest) = sources.last() {
            sources.retain(|source| self.all[latest].after.binary_search(source).is_err());
        }
        match sources[..] {
            _ if may_wait => self.add(device, &sources),
            [] if self.all[0].device == device => 0,
            [only] if self.all[only].device == device => only,
            _ => self.joins.get(&(device, sources.clone())).copied().unwrap_or_else(|| {
                let join = self.add(device, &sources);
                self.joins.insert((device, sources), join);
                join
            }),
        }
    }
}

impl Importer<'_> {
    /// Whether nodes that are added now can begin a stage. A branch or loop is in one stage, with all that is in it.
    fn is_staging(&self) -> bool {
        self.stages.are_used && self.level.block == Program::ROOT
    }

    pub(super) fn enter_stage(&mut self, stage: usize) {
        if self.is_staging() && stage != self.stages.current {
            self.stages.of_nodes.resize(self.program.size(), self.stages.current);
            self.stages.current = stage;
            self.level.close_guards();
        }
    }

    /// Moves to the stage for a node on the current device that depends on these nodes.
    pub(super) fn stage_after(&mut self, body: &Body, scope: &Scope, ids: &[NodeId], may_wait: bool) {
        if self.is_staging() {
            let nodes = ids.iter().map(|&id| &body.nodes[id]);
            let fed = nodes.flat_map(|node| node.awaited()).filter_map(|input| body.fed_stages.get(&input).copied());
            let sources = ids.iter().flat_map(|&id| body.sources_of(id)).map(|id| scope.stage_of(id));
            let stage = self.stages.after(sources.chain(fed).chain([scope.stage]), self.device, may_wait);
            self.enter_stage(stage);
        }
    }

    /// Moves to a stage in which all of these nodes are done.
    pub(super) fn stage_behind(&mut self, scope: &Scope, ids: &[NodeId]) {
        if self.is_staging() {
            let sources = ids.iter().map(|&id| scope.stage_of(id)).chain([scope.stage]);
            let stage = self.stages.after(sources, self.device, false);
            self.enter_stage(stage);
        }
    }

    /// Runs `import` with the device that a node asks for as the current one.
    pub(super) fn on_device<R>(&mut self, requested: &str, import: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.device;
        self.device = choose_device(self.devices, requested, outer);
        self.stages.are_needed |= self.device != outer && self.level.block == Program::ROOT;
        let result = import(self);
        self.device = outer;
        result
    }
}

/// The index of the device that comes nearest to the one requested, which a model from elsewhere may not find here.
pub fn choose_device(devices: &[DeviceName], requested: &str, otherwise: usize) -> usize {
    if devices.len() == 1 || requested.is_empty() {
        return otherwise;
    }
    let wanted: DeviceName = requested.parse().unwrap_or_default();
    let wanted = DeviceName { kind: wanted.kind, index: wanted.index, ..Default::default() };
    let mut candidates = [otherwise].into_iter().chain(0..devices.len());
    candidates.find(|&index| wanted.matches(&devices[index])).unwrap_or(otherwise)
}
