//! The rules for the names of nodes, and finding a node by its name.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::{Node, NodeId};

/// The attr that lists, as `loc:@name`, the nodes that a node is placed with.
pub(crate) const COLOCATION: &str = "_class";
pub(crate) const COLOCATION_MARK: &str = "loc:@";

pub(crate) fn is_valid_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '.')
        && name.bytes().all(|next| next.is_ascii_alphanumeric() || matches!(next, b'.' | b'_' | b'/' | b'-' | b'>'))
}

/// The ids of nodes, each with the hash of its name. The names stay in the nodes.
#[derive(Clone, Default)]
pub(crate) struct NameIndex(HashTable<(u64, NodeId)>);

impl NameIndex {
    pub fn find(&self, nodes: &[Node], name: &str) -> Option<NodeId> {
        let hash = FxBuildHasher.hash_one(name);
        self.0.find(hash, |&(other, id)| other == hash && nodes[id].def.name == name).map(|&(_, id)| id)
    }

    /// Says whether the name is new. If not, it now stands for this node.
    pub fn insert(&mut self, nodes: &[Node], id: NodeId) -> bool {
        let name = &nodes[id].def.name;
        let hash = FxBuildHasher.hash_one(name);
        let count = self.0.len();
        let is_same = |&(other, id): &(u64, NodeId)| other == hash && nodes[id].def.name == *name;
        self.0.entry(hash, is_same, |&(hash, _)| hash).insert((hash, id));
        self.0.len() > count
    }

    pub fn remove(&mut self, name: &str, id: NodeId) {
        if let Ok(entry) = self.0.find_entry(FxBuildHasher.hash_one(name), |&(_, other)| other == id) {
            entry.remove();
        }
    }

    pub fn reserve(&mut self, count: usize) {
        self.0.reserve(count, |&(hash, _)| hash);
    }
}
