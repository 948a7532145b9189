//! A program laid out as a flat list of steps over numbered slots.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenrill_graph::{Op, Operand, Waiting};
use tenrill_ops::state::control::Selector;
use tenrill_tensor::{Result, Tensor};

use crate::StagedCall;
use crate::program::{BlockId, Kind, NodeId, Origin, Program, Value};

pub struct Plan {
    /// The last one is [`Action::Return`].
    pub steps: Vec<Step>,
    pub constants: Vec<Tensor>,
    /// Where each feed goes, if it is used.
    pub parameters: Vec<Option<u32>>,
    pub slot_count: usize,
}

pub struct Step {
    pub action: Action,
    pub operands: Box<[Operand]>,
    /// Where each output goes, if it is used.
    pub outputs: Box<[Option<u32>]>,
    /// The slots to empty after the action and before its outputs are stored.
    pub releases: Box<[u32]>,
    pub name: Arc<str>,
    pub op_name: &'static str,
}

pub enum Action {
    Op(Arc<dyn Op>),
    /// Starts a [`Waiting`] op or a [`StagedCall`], and goes on when it is done.
    Wait(Arc<dyn Op>),
    /// Outputs its operands, and goes on at this step.
    Jump(usize),
    /// Goes on at the step that its operand chooses.
    Branch(Selector, Vec<usize>),
    Return,
}

impl Plan {
    pub fn new(program: &Program) -> Result<Self> {
        let mut layout = Layout { program, steps: Vec::new(), aliases: <_>::default(), ends: <_>::default() };
        layout.block(Program::ROOT);
        layout.push(program.end(Program::ROOT), Action::Return, program.results(Program::ROOT), &[]);
        layout.assign_slots()
    }
}

/// A step that still names values.
struct Draft<'a> {
    node: NodeId,
    action: Action,
    inputs: &'a [Value],
    outputs: &'a [Value],
}

struct Layout<'a> {
    program: &'a Program,
    steps: Vec<Draft<'a>>,
    /// A loop's variable stays in the slot of the output that it ends as.
    aliases: FxHashMap<Value, Value>,
    /// The last step that needs each value.
    ends: FxHashMap<Value, usize>,
}

impl<'a> Layout<'a> {
    fn push(&mut self, node: NodeId, action: Action, inputs: &'a [Value], outputs: &'a [Value]) -> usize {
        self.steps.push(Draft { node, action, inputs, outputs });
        self.need(inputs);
        self.steps.len() - 1
    }

    /// Keeps values until the step pushed last.
    fn need(&mut self, values: &[Value]) {
        self.ends.extend(values.iter().map(|&value| (value, self.steps.len() - 1)));
    }

    /// Ends a branch or loop with a step that every path reaches, which frees what only it needed.
    fn join(&mut self, id: NodeId) -> usize {
        let unused = self.program.node(id).outputs.iter().map(|&output| (output, self.steps.len()));
        self.ends.extend(unused);
        self.push(id, Action::Jump(self.steps.len() + 1), &[], &[])
    }

    fn block(&mut self, block: BlockId) {
        let program = self.program;
        for id in program.nodes(block) {
            let node = program.node(id);
            match &node.kind {
                Kind::Op(op) => {
                    let waits = op.downcast::<Waiting>().is_some() || op.downcast::<StagedCall>().is_some();
                    let action = if waits { Action::Wait } else { Action::Op };
                    self.push(id, action(op.clone()), &node.inputs, &node.outputs);
                }
                Kind::Branch(selector, blocks) => {
                    let branch = self.push(id, Action::Return, &node.inputs, &[]);
                    let (mut starts, mut exits) = (Vec::new(), Vec::new());
                    for &block in blocks {
                        starts.push(self.steps.len());
                        self.block(block);
                        exits.push(self.push(id, Action::Return, program.results(block), &node.outputs));
                    }
                    let join = self.join(id);
                    self.steps[branch].action = Action::Branch(*selector, starts);
                    exits.into_iter().for_each(|exit| self.steps[exit].action = Action::Jump(join));
                }
                Kind::Loop(repeat) => {
                    self.aliases.extend(repeat.carried.iter().copied().zip(node.outputs.iter().copied()));
                    let top = self.push(id, Action::Jump(self.steps.len() + 1), &node.inputs, &node.outputs) + 1;
                    self.block(repeat.cond);
                    let test = self.push(id, Action::Return, program.results(repeat.cond), &[]);
                    // The loop may end here, so no step before this one is a variable's last reader.
                    repeat.carried.iter().for_each(|carried| _ = self.ends.remove(carried));
                    self.block(repeat.body);
                    self.push(id, Action::Jump(top), program.results(repeat.body), &node.outputs);
                    let join = self.join(id);
                    self.steps[test].action = Action::Branch(Selector::Truth, vec![join, test + 1]);
                    self.need(&program.dependencies(id)[node.inputs.len()..]);
                }
                Kind::Yield | Kind::Removed => {}
            }
        }
    }

    fn assign_slots(self) -> Result<Plan> {
        let Self { program, steps, aliases, ends } = self;
        let mut ending = vec![Vec::new(); steps.len()];
        ends.iter().for_each(|(&value, &step)| ending[step].push(value));
        let mut slots = Slots { taken: FxHashMap::default(), free: Vec::new(), count: 0 };
        let (mut constants, mut constant_indices) = (Vec::new(), FxHashMap::default());
        let parameters = program.parameters.iter().map(|p| ends.contains_key(p).then(|| slots.of(*p))).collect();

        let mut laid_out = Vec::with_capacity(steps.len());
        for (position, (draft, mut ending)) in steps.into_iter().zip(ending).enumerate() {
            let mut counts = FxHashMap::<Value, usize>::default();
            draft.inputs.iter().for_each(|&input| *counts.entry(input).or_default() += 1);
            let mut operands = Vec::with_capacity(draft.inputs.len());
            for &input in draft.inputs {
                operands.push(if matches!(program.origin(input), Origin::Constant | Origin::Absent) {
                    let index = *constant_indices.entry(input).or_insert(constants.len());
                    if index == constants.len() {
                        let stand_in = || Tensor::zeros(program.dtype(input), &[]);
                        constants.push(program.constant(input).cloned().map_or_else(stand_in, Ok)?);
                    }
                    Operand::Constant(index as u32)
                } else {
                    let slot = slots.of(*aliases.get(&input).unwrap_or(&input));
                    let is_last = ends.get(&input) == Some(&position) && counts[&input] == 1;
                    if is_last { Operand::Last(slot) } else { Operand::Shared(slot) }
                });
            }
            ending.sort_unstable();
            let release = |value| match aliases.get(&value) {
                Some(output) => slots.taken.get(output).copied(),
                None => slots.release(value),
            };
            let releases = ending.into_iter().filter_map(release).collect();
            let outputs =
                draft.outputs.iter().map(|output| ends.contains_key(output).then(|| slots.of(*output))).collect();
            let node = program.node(draft.node);
            let (name, op_name) = (node.name.clone(), node.op_name);
            laid_out.push(Step { action: draft.action, operands: operands.into(), outputs, releases, name, op_name });
        }
        Ok(Plan { steps: laid_out, constants, parameters, slot_count: slots.count as usize })
    }
}

struct Slots {
    taken: FxHashMap<Value, u32>,
    free: Vec<u32>,
    count: u32,
}

impl Slots {
    fn of(&mut self, value: Value) -> u32 {
        *self.taken.entry(value).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.count += 1;
                self.count - 1
            })
        })
    }

    fn release(&mut self, value: Value) -> Option<u32> {
        self.taken.remove(&value).inspect(|&slot| self.free.push(slot))
    }
}
