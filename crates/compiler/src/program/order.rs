//! Putting nodes back in an order in which they can run.

use tenrill_graph::Effect;
use tenrill_tensor::{Result, ensure};

use super::{BlockId, NodeId, Origin, Program};

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    New,
    Open,
    Placed,
}

impl Program {
    /// Moves nodes ahead of their consumers, and changes the order no more than that needs.
    pub fn sort(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            let count = self.nodes.len();
            self.sort_block(Self::ROOT, &mut vec![Mark::New; count], &mut vec![None; count])?;
        }
        Ok(())
    }

    fn sort_block(&mut self, block: BlockId, marks: &mut [Mark], effect_before: &mut [Option<NodeId>]) -> Result<()> {
        let nodes = self.nodes(block);
        let mut last_effect = None;
        for &id in &nodes {
            self.blocks(id).into_iter().try_for_each(|inner| self.sort_block(inner, marks, effect_before))?;
            if self.effect(id) != Effect::None {
                effect_before[id.0 as usize] = last_effect.replace(id);
            }
        }
        let mut order = Vec::with_capacity(nodes.len());
        let mut stack: Vec<_> = nodes.into_iter().rev().map(|id| (id, false)).collect();
        while let Some((id, is_ready)) = stack.pop() {
            let mark = &mut marks[id.0 as usize];
            if is_ready {
                *mark = Mark::Placed;
                order.push(id);
            } else if *mark != Mark::Placed {
                ensure!(*mark == Mark::New, Internal, "a rewrite made a cycle through {}", self.node(id).name);
                *mark = Mark::Open;
                stack.push((id, true));
                let producers = self.dependencies(id).into_iter().rev().filter_map(|value| match self.origin(value) {
                    Origin::Node(producer) if self.node(producer).block == block => Some(producer),
                    _ => None,
                });
                stack.extend(producers.chain(effect_before[id.0 as usize]).map(|id| (id, false)));
            }
        }
        self.blocks[block.0 as usize].nodes = order;
        Ok(())
    }
}
