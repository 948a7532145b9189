//! Building and changing a program.

use std::sync::Arc;

use smallvec::SmallVec;
use tenrill_graph::{Dim, Effect, Fact, Op};
use tenrill_tensor::{ByteString, DType, Result, Tensor};

use super::{Block, BlockId, Kind, Loop, Node, NodeId, Origin, Program, Value, ValueInfo, Values};

/// Equal constants up to this size are one value, so that the nodes that use them can be merged.
const SMALL_CONSTANT_BYTES: usize = 256;

impl Default for Program {
    fn default() -> Self {
        let mut program = Self {
            values: Vec::new(),
            nodes: Vec::new(),
            blocks: Vec::new(),
            parameters: Vec::new(),
            cursor: (Self::ROOT, "".into()),
            small_constants: Default::default(),
            maybe_unused: Vec::new(),
            is_sorted: true,
            symbols: u32::MAX,
        };
        program.add_block();
        program.blocks[0].parent = None;
        program
    }
}

impl Program {
    /// Calls `rule` on every node in order, before those inside it. A rule adds nodes and then replaces values; what
    /// is left unused goes away. Added nodes are not visited. A rule may replace any value in the node's block, earlier
    /// or later, as long as that makes no cycle, counting the order of effects.
    pub fn rewrite(&mut self, mut rule: impl FnMut(&mut Self, NodeId) -> Result<()>) -> Result<()> {
        self.rewrite_block(Self::ROOT, &mut rule)?;
        self.sort()
    }

    fn rewrite_block(&mut self, block: BlockId, rule: &mut dyn FnMut(&mut Self, NodeId) -> Result<()>) -> Result<()> {
        self.visit(block, &mut |program, id| {
            rule(program, id)?;
            program.blocks(id).into_iter().try_for_each(|inner| program.rewrite_block(inner, rule))
        })
    }

    /// Like [`rewrite`](Self::rewrite) for one block, without entering those inside it. The caller sorts.
    pub fn visit(&mut self, block: BlockId, rule: &mut dyn FnMut(&mut Self, NodeId) -> Result<()>) -> Result<()> {
        let outer = self.cursor.clone();
        for id in std::mem::take(&mut self.blocks[block.0 as usize].nodes) {
            if self.is_in(id, block) {
                self.cursor = (block, self.node(id).name.clone());
                rule(self, id)?;
                self.blocks[block.0 as usize].nodes.push(id);
                self.sweep();
            }
        }
        self.cursor = outer;
        Ok(())
    }

    /// Sets the block that nodes are added to, and returns the one before.
    pub fn enter(&mut self, block: BlockId) -> BlockId {
        std::mem::replace(&mut self.cursor.0, block)
    }

    pub fn current_block(&self) -> BlockId {
        self.cursor.0
    }

    /// Sets the name of the nodes added next.
    pub fn set_name(&mut self, name: Arc<str>) {
        self.cursor.1 = name;
    }

    pub fn add_constant(&mut self, tensor: Tensor) -> Value {
        let text = || tensor.item::<ByteString>().map(|text| &text[..]);
        let small = tensor.bytes().or_else(|_| text()).ok().filter(|bytes| bytes.len() <= SMALL_CONSTANT_BYTES);
        let key = small.map(|bytes| (tensor.dtype(), tensor.shape().into(), SmallVec::from_slice(bytes)));
        if let Some(&value) = key.as_ref().and_then(|key| self.small_constants.get(key)) {
            return value;
        }
        let value = self.add_value(tensor.dtype(), Fact::of_constant(tensor), Origin::Constant);
        self.small_constants.extend(key.map(|key| (key, value)));
        value
    }

    pub fn add_absent(&mut self, dtype: DType) -> Value {
        self.add_value(dtype, Fact::UNKNOWN, Origin::Absent)
    }

    pub fn add_parameter(&mut self, block: BlockId, dtype: DType) -> Value {
        self.add_value(dtype, Fact::UNKNOWN, Origin::Parameter(block))
    }

    /// Adds an op with one output. `op_name` is for profiles and errors.
    pub fn add(&mut self, op_name: &'static str, op: impl Op, inputs: &[Value], dtype: DType) -> Value {
        self.add_op(op_name, Arc::new(op), inputs, &[dtype])[0]
    }

    /// Adds an op, infers what it can about the outputs, and returns them.
    pub fn add_op(&mut self, op_name: &'static str, op: Arc<dyn Op>, inputs: &[Value], dtypes: &[DType]) -> Values {
        let id = self.add_node(op_name, Kind::Op(op), inputs, dtypes);
        self.infer(id);
        self.node(id).outputs.clone()
    }

    pub fn add_node(&mut self, op_name: &'static str, kind: Kind, inputs: &[Value], dtypes: &[DType]) -> NodeId {
        let id = self.create_node(self.cursor.0, op_name, kind);
        self.blocks[self.cursor.0.0 as usize].nodes.push(id);
        self.set_inputs(id, inputs);
        for &dtype in dtypes {
            self.add_output(id, dtype);
        }
        id
    }

    pub fn add_output(&mut self, id: NodeId, dtype: DType) -> Value {
        let output = self.add_value(dtype, Fact::UNKNOWN, Origin::Node(id));
        self.node_mut(id).outputs.push(output);
        self.maybe_unused.push(output);
        output
    }

    /// Adds an empty block inside the current one.
    pub fn add_block(&mut self) -> BlockId {
        let block = BlockId(self.blocks.len() as u32);
        let end = self.create_node(block, "Yield", Kind::Yield);
        self.blocks.push(Block { parent: Some(self.cursor.0), nodes: Vec::new(), end });
        block
    }

    /// Adds the empty blocks of a loop, and its variables.
    pub fn add_loop_blocks(&mut self, dtypes: impl Iterator<Item = DType>) -> Loop {
        let cond = self.add_block();
        let outer = self.enter(cond);
        let body = self.add_block();
        self.enter(outer);
        Loop { carried: dtypes.map(|dtype| self.add_parameter(cond, dtype)).collect(), cond, body }
    }

    pub fn set_results(&mut self, block: BlockId, results: &[Value]) {
        self.set_inputs(self.end(block), results);
    }

    pub fn set_inputs(&mut self, id: NodeId, inputs: &[Value]) {
        for old in std::mem::take(&mut self.node_mut(id).inputs) {
            self.value_mut(old).uses -= 1;
            self.maybe_unused.push(old);
        }
        inputs.iter().for_each(|&input| self.add_input(id, input));
    }

    pub fn add_input(&mut self, id: NodeId, input: Value) {
        self.node_mut(id).inputs.push(input);
        let info = self.value_mut(input);
        info.uses += 1;
        info.consumers.push(id);
        self.is_sorted = false;
    }

    /// Changes what a node does, keeping its outputs and what is known of them.
    pub fn set_op(&mut self, id: NodeId, op_name: &'static str, op: Arc<dyn Op>, inputs: &[Value]) {
        let node = self.node_mut(id);
        (node.op_name, node.kind) = (op_name, Kind::Op(op));
        self.set_inputs(id, inputs);
    }

    /// Makes every use of `old` a use of `new`.
    pub fn replace(&mut self, old: Value, new: Value) {
        if old == new {
            return;
        }
        // A value that was made to stand for `old` inherits what is known of it.
        if self.uses(new) == 0 && self.producer(new).is_some() && self.home(old) == self.home(new) {
            self.learn(new, Fact::new(self.fact(old).shape.clone()));
        }
        let uses = std::mem::take(&mut self.value_mut(old).uses);
        let consumers = std::mem::take(&mut self.value_mut(old).consumers);
        for &id in &consumers {
            self.node_mut(id).inputs.iter_mut().filter(|input| **input == old).for_each(|input| *input = new);
        }
        self.value_mut(new).uses += uses;
        self.value_mut(new).consumers.extend(consumers);
        self.maybe_unused.push(old);
        self.is_sorted = false;
    }

    /// Replaces each of a node's outputs, and removes the node.
    pub fn replace_node(&mut self, id: NodeId, values: &[Value]) {
        for (old, &new) in self.node(id).outputs.clone().into_iter().zip(values) {
            self.replace(old, new);
        }
        self.remove(id);
    }

    /// Removes a node whose outputs are unused, whatever its effect.
    pub fn remove(&mut self, id: NodeId) {
        for id in self.nested_nodes(id).into_iter().chain([id]) {
            self.set_inputs(id, &[]);
            self.node_mut(id).kind = Kind::Removed;
            for output in self.node(id).outputs.clone() {
                self.value_mut(output).fact = Fact::UNKNOWN;
            }
        }
    }

    /// Moves a node, with the blocks inside it, to where nodes are being added.
    pub fn move_here(&mut self, id: NodeId) {
        let block = self.cursor.0;
        let old = std::mem::replace(&mut self.node_mut(id).block, block);
        self.blocks[block.0 as usize].nodes.push(id);
        for inner in self.blocks(id) {
            let parent = &mut self.blocks[inner.0 as usize].parent;
            *parent = parent.filter(|&parent| parent != old).or(Some(block));
        }
    }

    /// Keeps only the chosen outputs of a branch or loop.
    pub fn retain_outputs(&mut self, id: NodeId, keep: &[bool]) {
        let kept =
            |values: &[Value]| values.iter().zip(keep).filter(|pair| *pair.1).map(|pair| *pair.0).collect::<Values>();
        let node = self.node_mut(id);
        node.outputs = kept(&node.outputs);
        let sources: Vec<NodeId> = match &mut node.kind {
            Kind::Loop(repeat) => {
                repeat.carried = kept(&repeat.carried);
                let body = repeat.body;
                vec![id, self.end(body)]
            }
            _ => self.blocks(id).into_iter().map(|block| self.end(block)).collect(),
        };
        for source in sources {
            self.set_inputs(source, &kept(self.inputs(source)));
        }
    }

    /// Applies an op's shape rule. Returns false if the rule finds that the op must fail, which is left to the run.
    pub fn infer(&mut self, id: NodeId) -> bool {
        let Some(Ok(facts)) = self.any_op(id).map(|op| op.infer(&self.facts(self.inputs(id)))) else { return false };
        for (output, fact) in self.node(id).outputs.clone().into_iter().zip(facts) {
            self.learn(output, fact);
        }
        true
    }

    /// Adds to what is known of a value, and gives each of its unknown sizes a symbol.
    pub fn learn(&mut self, value: Value, fact: Fact) {
        let known = self.fact(value);
        let mut shape = known.shape.merge(&fact.shape).unwrap_or_else(|_| fact.shape.clone());
        let mut fact = if fact == fact.like() { known.clone() } else { fact };
        for dim in shape.0.iter_mut().flatten().filter(|dim| **dim == Dim::UNKNOWN) {
            // Counting down makes a merge keep the older symbol.
            self.symbols -= 1;
            *dim = Dim::symbol(self.symbols);
        }
        fact.shape = shape;
        self.value_mut(value).fact = fact;
    }

    /// Removes the ops that the last edits left unused, and frees the constants.
    pub fn sweep(&mut self) {
        while let Some(value) = self.maybe_unused.pop() {
            match self.origin(value) {
                _ if self.uses(value) > 0 => {}
                Origin::Node(id) if self.is_needless(id) => self.remove(id),
                Origin::Constant if self.is_large(value) => self.value_mut(value).fact = Fact::UNKNOWN,
                _ => {}
            }
        }
    }

    fn is_needless(&self, id: NodeId) -> bool {
        self.any_op(id).is_some_and(|op| op.effect() < Effect::Writes)
            && self.node(id).outputs.iter().all(|&output| self.uses(output) == 0)
    }

    fn is_large(&self, constant: Value) -> bool {
        self.constant(constant).is_some_and(|tensor| tensor.len() * tensor.dtype().size() > SMALL_CONSTANT_BYTES)
    }

    fn add_value(&mut self, dtype: DType, fact: Fact, origin: Origin) -> Value {
        self.values.push(ValueInfo { dtype, fact, origin, uses: 0, consumers: SmallVec::new() });
        Value(self.values.len() as u32 - 1)
    }

    fn create_node(&mut self, block: BlockId, op_name: &'static str, kind: Kind) -> NodeId {
        let name = self.cursor.1.clone();
        self.nodes.push(Node { name, op_name, kind, inputs: Values::new(), outputs: Values::new(), block });
        NodeId(self.nodes.len() as u32 - 1)
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }

    fn value_mut(&mut self, value: Value) -> &mut ValueInfo {
        &mut self.values[value.0 as usize]
    }
}
