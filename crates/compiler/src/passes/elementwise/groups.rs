//! Chooses the nodes to fuse, in time linear in the block.
//!
//! Nodes are taken from last to first, and each joins the groups that consume it. To keep clear of cycles, every group
//! has a depth, which is greater than that of any group it feeds. Groups merge only at a depth that keeps this true.

use rustc_hash::FxHashMap;
use tenrill_graph::prelude::*;

use super::member::{Member, may_be_equal};
use crate::program::{BlockId, NodeId, Program};

/// A larger formula gains nothing more, and its operands would not fit in the cache.
const MAX_MEMBERS: usize = 96;

/// A node that cannot be fused is a group with no members.
#[derive(Default)]
struct Group {
    /// With their positions in the block.
    members: Vec<(usize, NodeId, Member)>,
    depth: usize,
    /// No group seen so far that feeds this one is less deep.
    ceiling: usize,
    merged_into: Option<usize>,
}

impl Group {
    fn folded_axes(&self) -> Option<usize> {
        self.members.iter().find_map(|(_, _, member)| member.fold).map(|fold| fold.axes)
    }
}

/// The groups of a block, each in the order in which its nodes run.
pub fn find(program: &Program, block: BlockId) -> Vec<Vec<(NodeId, Member)>> {
    let nodes = program.nodes(block);
    let positions: FxHashMap<NodeId, usize> = nodes.iter().copied().zip(0..).collect();
    let mut followers = vec![SmallVec::<[usize; 4]>::new(); nodes.len()];
    let mut last_effect = None;
    for (position, &id) in nodes.iter().enumerate() {
        let effect_before = if program.effect(id) == Effect::None { None } else { last_effect.replace(position) };
        let producers = program.dependencies(id).into_iter().filter_map(|value| program.producer(value));
        producers
            .map(|producer| positions[&producer])
            .chain(effect_before)
            .for_each(|before| followers[before].push(position));
    }

    let mut groups: Vec<Group> = nodes.iter().map(|_| Group::default()).collect();
    for (position, &id) in nodes.iter().enumerate().rev() {
        let root = |&start: &usize| std::iter::successors(Some(start), |&group| groups[group].merged_into).last();
        let mut consumers: Vec<usize> = followers[position].iter().filter_map(root).collect();
        consumers.sort_unstable();
        consumers.dedup();

        let mut member = Member::of(program, id);
        let mut joined = member.as_ref().map_or_else(Vec::new, |member| joinable(&groups, &consumers, member));
        if member.is_some() && program.dtype(program.output(id)) == DType::Bool {
            // A formula has no boolean results.
            let escapes = joined.len() < consumers.len() || program.results(block).contains(&program.output(id));
            if escapes {
                (member, joined) = (None, Vec::new());
            }
        }

        let depth = depth_of(&groups, &consumers, &joined);
        let mut group = Group { members: Vec::new(), depth, ceiling: usize::MAX, merged_into: None };
        group.members.extend(member.map(|member| (position, id, member)));
        for consumer in consumers {
            let other = &mut groups[consumer];
            if joined.contains(&consumer) {
                group.members.append(&mut other.members);
                group.ceiling = group.ceiling.min(other.ceiling);
                other.merged_into = Some(position);
            } else {
                other.ceiling = other.ceiling.min(depth);
            }
        }
        groups[position] = group;
    }

    let in_order = |mut group: Group| {
        group.members.sort_unstable_by_key(|member| member.0);
        group.members.into_iter().map(|(_, id, member)| (id, member)).collect()
    };
    groups.into_iter().filter(|group| !group.members.is_empty()).map(in_order).collect()
}

/// The depth of a node that feeds `consumers`, and is one group with those of them that are `joined`.
fn depth_of(groups: &[Group], consumers: &[usize], joined: &[usize]) -> usize {
    consumers
        .iter()
        .map(|consumer| groups[*consumer].depth + usize::from(!joined.contains(consumer)))
        .max()
        .unwrap_or(0)
}

fn joinable(groups: &[Group], consumers: &[usize], member: &Member) -> Vec<usize> {
    let (mut joined, mut size, mut folded_axes) = (Vec::new(), 1, None);
    // The result of a reduction is not there until all of its tiles are done.
    for &consumer in consumers.iter().filter(|_| member.fold.is_none()) {
        let group = &groups[consumer];
        // A smaller operand stays out, or it would be computed again for each element that it is broadcast to.
        let fits = group.members.first().is_some_and(|(_, _, other)| may_be_equal(&other.dims, &member.dims))
            && size + group.members.len() <= MAX_MEMBERS
            && folded_axes.zip(group.folded_axes()).is_none_or(|(ours, theirs)| ours == theirs);
        if fits {
            joined.push(consumer);
            size += group.members.len();
            folded_axes = folded_axes.or(group.folded_axes());
        }
    }
    loop {
        let (depth, count) = (depth_of(groups, consumers, &joined), joined.len());
        joined.retain(|&group| groups[group].ceiling > depth);
        if joined.len() == count {
            return joined;
        }
    }
}
