//! A graph as one session has come to know it.
//!
//! A session never learns of changes to nodes that were there when it ran, so its plans never go stale and all of them
//! agree. It shares the graph, and is given its own copy of a node only when that node is about to change.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tenrill_tensor::{Result, ResultExt};

use crate::{Function, Graph, Node, NodeId};

pub struct View {
    /// How many nodes the graph has, readable without its lock.
    available: Arc<AtomicUsize>,
    seen: AtomicUsize,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    nodes: FxHashMap<NodeId, Node>,
    functions: FxHashMap<String, Function>,
}

impl View {
    /// Fixes the nodes that the graph has now, as a run does.
    #[inline]
    pub fn catch_up(&self) {
        let available = self.available.load(Relaxed);
        if available > self.seen.load(Relaxed) {
            self.seen.fetch_max(available, Relaxed);
        }
    }

    /// The graph to compile from, which must be the one that made this view.
    pub fn of<'a>(&self, graph: &'a Graph) -> Result<Cow<'a, Graph>> {
        graph.check_names()?;
        self.catch_up();
        let (kept, mut graph) = (self.kept.lock(), Cow::Borrowed(graph));
        for (&id, node) in &kept.nodes {
            graph.to_mut().nodes[id] = node.clone();
        }
        for function in kept.functions.values() {
            graph.to_mut().library.add(function, None).context(|| "a function was replaced after this session ran")?;
        }
        Ok(graph)
    }
}

/// The views of one graph. A copy of the graph has none.
#[derive(Default)]
pub(crate) struct Views {
    available: Arc<AtomicUsize>,
    all: Mutex<Vec<Weak<View>>>,
    /// Whether new nodes are kept from the views for now.
    pub is_paused: bool,
}

impl Clone for Views {
    fn clone(&self) -> Self {
        Self { available: Arc::new(self.available.load(Relaxed).into()), ..Self::default() }
    }
}

impl Views {
    pub fn publish(&self, node_count: usize) {
        if !self.is_paused {
            self.available.store(node_count, Relaxed);
        }
    }

    fn each_that_has_seen(&self, id: NodeId, keep: impl Fn(&mut Kept)) {
        for view in self.all.lock().iter().filter_map(Weak::upgrade).filter(|view| id < view.seen.load(Relaxed)) {
            keep(&mut view.kept.lock());
        }
    }

    pub fn keep_node(&self, id: NodeId, node: &Node) {
        self.each_that_has_seen(id, |kept| _ = kept.nodes.entry(id).or_insert_with(|| node.clone()));
    }

    pub fn keep_function(&self, function: &Function) {
        self.each_that_has_seen(0, |kept| _ = kept.functions.entry(function.name().into()).or_insert(function.clone()));
    }
}

impl Graph {
    pub fn new_view(&self) -> Arc<View> {
        let available = self.views.available.clone();
        let view = Arc::new(View { available, seen: AtomicUsize::new(0), kept: Mutex::default() });
        let mut all = self.views.all.lock();
        all.retain(|view| view.strong_count() > 0);
        all.push(Arc::downgrade(&view));
        view
    }
}
