//! The compiler's one representation: values, and nodes in nested blocks.
//!
//! A block's nodes are in the order in which they run, and may use any value of an enclosing block. There are no
//! control edges: nodes with effects keep their order. There are no dead tensors: they became branches on import.

mod edit;
mod order;
mod print;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tenrill_graph::{Effect, Fact, Op};
use tenrill_ops::state::control::Selector;
use tenrill_tensor::{DType, Shape, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    /// How many nodes were added before this one.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockId(u32);

pub type Values = SmallVec<[Value; 4]>;

#[derive(Clone)]
pub struct Node {
    /// The graph node that this one came from, for errors and profiles.
    pub name: Arc<str>,
    pub op_name: &'static str,
    pub kind: Kind,
    pub inputs: Values,
    pub outputs: Values,
    pub block: BlockId,
}

#[derive(Clone)]
pub enum Kind {
    Op(Arc<dyn Op>),
    /// Its input chooses the block whose results are its outputs.
    Branch(Selector, Vec<BlockId>),
    Loop(Loop),
    /// The end of a block. Its inputs are the block's results.
    Yield,
    Removed,
}

/// `carried` start as the node's inputs, become `body`'s results while `cond`'s is true, and end as its outputs.
/// `body` is inside `cond`, and so may use its values.
#[derive(Clone)]
pub struct Loop {
    pub carried: Values,
    pub cond: BlockId,
    pub body: BlockId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Node(NodeId),
    /// A parameter of the program, or the carried value of the loop with this condition.
    Parameter(BlockId),
    Constant,
    /// A stand-in for the result of a branch that did not run. Nothing that runs reads it.
    Absent,
}

#[derive(Clone)]
struct ValueInfo {
    dtype: DType,
    fact: Fact,
    origin: Origin,
    uses: usize,
    /// Every consumer, among nodes that once were.
    consumers: SmallVec<[NodeId; 2]>,
}

#[derive(Clone)]
struct Block {
    parent: Option<BlockId>,
    /// Without `end`.
    nodes: Vec<NodeId>,
    end: NodeId,
}

#[derive(Clone)]
pub struct Program {
    values: Vec<ValueInfo>,
    nodes: Vec<Node>,
    blocks: Vec<Block>,
    pub parameters: Vec<Value>,
    /// Where nodes are added, and what they are named.
    cursor: (BlockId, Arc<str>),
    small_constants: FxHashMap<(DType, Shape, SmallVec<[u8; 32]>), Value>,
    maybe_unused: Vec<Value>,
    is_sorted: bool,
    symbols: u32,
}

impl Program {
    pub const ROOT: BlockId = BlockId(0);

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    pub fn inputs(&self, id: NodeId) -> &[Value] {
        &self.node(id).inputs
    }

    /// The node's first output.
    pub fn output(&self, id: NodeId) -> Value {
        self.node(id).outputs[0]
    }

    /// The node's op, unless it is control flow.
    pub fn any_op(&self, id: NodeId) -> Option<&Arc<dyn Op>> {
        match &self.node(id).kind {
            Kind::Op(op) => Some(op),
            _ => None,
        }
    }

    /// The node's op, if it is a `T`.
    pub fn op<T: Op>(&self, id: NodeId) -> Option<&T> {
        self.any_op(id)?.downcast()
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.value(value).dtype
    }

    pub fn fact(&self, value: Value) -> &Fact {
        &self.value(value).fact
    }

    pub fn facts(&self, values: &[Value]) -> SmallVec<[&Fact; 6]> {
        values.iter().map(|&value| self.fact(value)).collect()
    }

    pub fn constant(&self, value: Value) -> Option<&Tensor> {
        self.fact(value).constant().filter(|_| self.origin(value) == Origin::Constant)
    }

    pub fn origin(&self, value: Value) -> Origin {
        self.value(value).origin
    }

    /// The node that computes a value, if it is in the block being rewritten. So no pattern spans blocks.
    pub fn producer(&self, value: Value) -> Option<NodeId> {
        match self.origin(value) {
            Origin::Node(id) if self.node(id).block == self.cursor.0 => Some(id),
            _ => None,
        }
    }

    /// The op and inputs of the [`producer`](Self::producer), if it is a `T`.
    pub fn produced_by<T: Op>(&self, value: Value) -> Option<(&T, &[Value])> {
        let id = self.producer(value)?;
        Some((self.op(id)?, self.inputs(id)))
    }

    /// How many inputs and results, in any block, are this value.
    pub fn uses(&self, value: Value) -> usize {
        self.value(value).uses
    }

    /// The nodes, in any block, that take this value. They include the end of a block whose result it is.
    pub fn consumers(&self, value: Value) -> SmallVec<[NodeId; 4]> {
        let mut consumers: SmallVec<[NodeId; 4]> = self.value(value).consumers.iter().copied().collect();
        consumers.sort_unstable();
        consumers.dedup();
        consumers.retain(|id| self.inputs(*id).contains(&value));
        consumers
    }

    /// The node with the value's only use, if it is in the block being rewritten.
    pub fn sole_consumer(&self, value: Value) -> Option<NodeId> {
        (self.uses(value) == 1).then(|| self.consumers(value)[0]).filter(|&id| self.node(id).block == self.cursor.0)
    }

    pub fn results(&self, block: BlockId) -> &[Value] {
        self.inputs(self.end(block))
    }

    pub fn end(&self, block: BlockId) -> NodeId {
        self.blocks[block.0 as usize].end
    }

    /// The nodes of a block, in order. While [`rewrite`](Self::rewrite) is in the block, only those it has passed.
    pub fn nodes(&self, block: BlockId) -> Vec<NodeId> {
        self.blocks[block.0 as usize].nodes.iter().copied().filter(|&id| self.is_in(id, block)).collect()
    }

    /// The blocks directly inside a node.
    pub fn blocks(&self, id: NodeId) -> SmallVec<[BlockId; 2]> {
        match &self.node(id).kind {
            Kind::Branch(_, branches) => branches.iter().copied().collect(),
            Kind::Loop(repeat) => [repeat.cond, repeat.body].into(),
            _ => SmallVec::new(),
        }
    }

    /// Every block, with the root last.
    pub fn all_blocks(&self) -> Vec<BlockId> {
        self.descendants(Self::ROOT).into_iter().flat_map(|id| self.blocks(id)).chain([Self::ROOT]).collect()
    }

    /// Every node in a block and in the blocks inside it, with their ends.
    pub fn descendants(&self, block: BlockId) -> Vec<NodeId> {
        let (mut nodes, mut pending) = (Vec::new(), vec![block]);
        while let Some(block) = pending.pop() {
            let own = self.nodes(block);
            pending.extend(own.iter().flat_map(|&id| self.blocks(id)));
            nodes.extend(own.into_iter().chain([self.end(block)]));
        }
        nodes
    }

    /// Every node inside a branch or loop.
    pub fn nested_nodes(&self, id: NodeId) -> Vec<NodeId> {
        self.blocks(id).into_iter().flat_map(|block| self.descendants(block)).collect()
    }

    pub fn effect(&self, id: NodeId) -> Effect {
        match self.any_op(id) {
            Some(op) => op.effect(),
            None => (self.nested_nodes(id).into_iter().filter_map(|id| self.any_op(id)))
                .fold(Effect::None, |effect, op| effect.max(op.effect())),
        }
    }

    /// The node's inputs, and the values from around it that its blocks use.
    pub fn dependencies(&self, id: NodeId) -> Values {
        let node = self.node(id);
        let nested = self.nested_nodes(id).into_iter().flat_map(|inner| self.inputs(inner));
        node.inputs.iter().chain(nested.filter(|&&value| self.is_visible(value, node.block))).copied().collect()
    }

    /// Whether the value is defined in this block or one around it.
    pub fn is_visible(&self, value: Value, block: BlockId) -> bool {
        let home = self.home(value);
        std::iter::successors(Some(block), |block| self.blocks[block.0 as usize].parent).any(|block| block == home)
    }

    /// The block that defines a value.
    pub fn home(&self, value: Value) -> BlockId {
        match self.origin(value) {
            Origin::Node(id) => self.node(id).block,
            Origin::Parameter(block) => block,
            Origin::Constant | Origin::Absent => Self::ROOT,
        }
    }

    pub fn is_removed(&self, id: NodeId) -> bool {
        matches!(self.node(id).kind, Kind::Removed)
    }

    /// How many nodes were ever added.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    fn is_in(&self, id: NodeId, block: BlockId) -> bool {
        !self.is_removed(id) && self.node(id).block == block
    }

    fn value(&self, value: Value) -> &ValueInfo {
        &self.values[value.0 as usize]
    }
}
