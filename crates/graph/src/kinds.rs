//! Graphs repeat a few kinds of node many times, so each kind is checked once.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use tenrill_proto::OpDef;

use crate::{AttrMap, Op, PortType};

const SLOTS: usize = 128;

pub(crate) type Types = SmallVec<[PortType; 8]>;
/// For each argument, its length if it is a list.
pub(crate) type Arguments = SmallVec<[Option<u32>; 4]>;

/// What follows from a node's op, its given attrs and the types of its inputs.
pub(crate) struct Kind {
    pub signature: &'static OpDef,
    pub given: AttrMap,
    pub arguments: Arguments,
    pub input_types: Types,
    /// The given attrs, and those that the inputs imply.
    pub attrs: AttrMap,
    pub output_types: Types,
    pub rule: Arc<dyn Op>,
}

/// The latest kind for each hash.
#[derive(Clone, Default)]
pub(crate) struct Kinds(Vec<Option<Arc<Kind>>>);

fn slot(op: &str, given: &AttrMap, input_types: &[PortType]) -> usize {
    let first_dtype = input_types.first().map(|port| port.code());
    FxBuildHasher.hash_one((op, given.len(), input_types.len(), first_dtype)) as usize % SLOTS
}

impl Kinds {
    pub fn find(
        &self,
        op: &str,
        given: &AttrMap,
        arguments: &[Option<u32>],
        input_types: &[PortType],
    ) -> Option<&Kind> {
        self.0.get(slot(op, given, input_types))?.as_deref().filter(|kind| {
            kind.signature.name == op
                && kind.input_types[..] == *input_types
                && kind.arguments[..] == *arguments
                && kind.given == *given
        })
    }

    pub fn insert(&mut self, kind: Kind) {
        let slot = slot(&kind.signature.name, &kind.given, &kind.input_types);
        self.0.resize(SLOTS, None);
        self.0[slot] = Some(kind.into());
    }
}
